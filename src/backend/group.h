// The ranks that an Exchange is among, as one of them sees the rest.
#pragma once

#include <cstddef>
#include <future>
#include <memory>
#include <string_view>

#include "ir/attributes.h"

namespace lazuli::backend {

using Transfer = std::shared_future<void>;

// Any call may come from any thread.
class Group {
 public:
  virtual ~Group() = default;

  // Returns at once. The row-major `elements` are replaced by the result, and are held until then. The ranks' exchanges
  // are matched in the order in which they start. A transfer that fails throws a UserError, as all later ones do.
  virtual Transfer start(const ir::Collective& collective, const ir::Type& type,
                         std::shared_ptr<std::byte> elements) = 0;
  // Makes all later exchanges fail, on every rank, so that none waits for what this one will not start.
  virtual void give_up(std::string_view cause) = 0;
};

// Gives the group the number by which graphs name it, for as long as it lives.
int64_t number_group(const std::shared_ptr<Group>& group);
// Null if the group is gone.
std::shared_ptr<Group> find_group(int64_t number);

// Throws the transfer's error, if it has one. Ctrl-C ends the wait.
void await(const Transfer& transfer);

}  // namespace lazuli::backend
