// Exchanges host memory through PyTorch's Gloo back end, on threads that live while there is work.
// Gloo aborts, or mixes data up, if ranks disagree. So they first tell each other what they are about to do.
#pragma once

#include <unistd.h>

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "backend/group.h"

namespace lazuli::distributed {

// Starts the message of an error that is another rank's doing.
constexpr std::string_view kCollectiveFailed = "A collective failed: ";

class GlooGroup final : public backend::Group, public std::enable_shared_from_this<GlooGroup> {
 public:
  // `members` are the ranks' numbers in the whole job, for messages. `timeout` is the one that `gloo` has.
  GlooGroup(c10::intrusive_ptr<c10d::Backend> gloo, ir::Dims members, std::chrono::duration<double> timeout)
      : gloo_(std::move(gloo)), members_(std::move(members)), timeout_(timeout) {}

  // A send ends at once, with a copy on its way.
  backend::Transfer start(const ir::Collective& collective, const ir::Type& type,
                          std::shared_ptr<std::byte> elements) override;
  void give_up(std::string_view cause) override;

  // Ends once all ranks have come with the same purpose.
  backend::Transfer meet(const std::string& purpose);
  // Waits until this rank's sends have arrived, and then leaves. Throws if one did not.
  void close();

 private:
  // Transfers in one lane run in order. Those that all ranks take part in have the empty one.
  using Lane = ir::Dims;

  struct Queue {
    std::deque<std::packaged_task<void()>> jobs;
    backend::Transfer last;
  };

  // Needs the mutex.
  backend::Transfer post(const Lane& lane, std::packaged_task<void()> job);
  void serve(const Lane& lane);
  backend::Transfer enqueue(const Lane& lane, std::string purpose, std::function<void()> work);
  void attempt(const std::string& purpose, const std::function<void()>& work);
  std::vector<std::string> tell_all(const std::string& purpose);
  void expect_same(const std::string& own, int64_t rank, const std::string& theirs) const;
  void agree(const std::string& purpose);
  void move_among_all(const ir::Collective& collective, const at::Tensor& elements);
  void permute(const ir::Dims& pairs, const at::Tensor& bytes);

  c10::intrusive_ptr<c10d::Backend> gloo_;
  ir::Dims members_;
  std::chrono::duration<double> timeout_;
  pid_t process_ = getpid();

  std::mutex mutex_;
  std::map<Lane, Queue> busy_;
  std::optional<UserError> failure_;
  backend::Transfer farewell_;
};

// The same on all ranks that agree, as in "a sum of f32[8, 16]".
std::string describe(const ir::Collective& collective, const ir::Type& type);

}  // namespace lazuli::distributed
