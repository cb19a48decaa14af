// A group of ranks, as tensors see it. An exchange takes the first of these ways that is open:
// - our CPU compiler runs it inside the step's graph, if the ranks are processes;
// - a PJRT client runs it as an executable of its own, if the ranks are threads on that client's devices;
// - else pending work runs, and the tensor goes through the host.
#pragma once

#include <ATen/core/Tensor.h>

#include "distributed/gloo_group.h"

namespace lazuli::distributed {

class Ranks {
 public:
  // One rank, alone.
  Ranks() = default;
  // `devices` has each rank's index if they are threads of this process, and is otherwise empty.
  Ranks(std::shared_ptr<GlooGroup> group, int64_t rank, int64_t size, ir::Dims devices);

  int64_t rank() const { return rank_; }
  int64_t size() const { return size_; }

  // `ir::exchange`, into a new tensor on the same device, which may be any. Fills in the collective's group.
  at::Tensor exchange(const at::Tensor& tensor, ir::Collective collective) const;
  void barrier() const;
  void give_up(std::string_view cause) const;
  // Runs what the others may be waiting for, and leaves.
  void close() const;

 private:
  at::Tensor in_graph(const at::Tensor& tensor, const ir::Collective& collective) const;
  // Undefined if the client cannot.
  at::Tensor in_client(const at::Tensor& tensor, const ir::Collective& collective) const;
  at::Tensor through_host(const at::Tensor& tensor, const ir::Collective& collective) const;

  // The others cannot know that this rank has skipped a collective, so any failure of `work` ends the group.
  template <typename Work>
  auto or_give_up(const Work& work) const;

  std::shared_ptr<GlooGroup> group_;
  int64_t number_ = 0;
  int64_t rank_ = 0;
  int64_t size_ = 1;
  ir::Dims devices_;
};

}  // namespace lazuli::distributed
