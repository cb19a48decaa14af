#include "backend/group.h"

#include <map>
#include <mutex>

#include "support/interruption.h"

namespace lazuli::backend {
namespace {

struct Groups {
  std::mutex mutex;
  std::map<int64_t, std::weak_ptr<Group>> by_number;
  int64_t count = 0;
};

Groups& groups() {
  static auto* const instance = new Groups;
  return *instance;
}

}  // namespace

int64_t number_group(const std::shared_ptr<Group>& group) {
  auto& [mutex, by_number, count] = groups();
  const std::scoped_lock lock(mutex);
  std::erase_if(by_number, [](const auto& entry) { return entry.second.expired(); });
  by_number[count] = group;
  return count++;
}

std::shared_ptr<Group> find_group(int64_t number) {
  auto& [mutex, by_number, count] = groups();
  const std::scoped_lock lock(mutex);
  const auto found = by_number.find(number);
  return found == by_number.end() ? nullptr : found->second.lock();
}

void await(const Transfer& transfer) {
  while (transfer.wait_for(kInterruptionInterval) != std::future_status::ready) check_for_interruption();
  transfer.get();
}

}  // namespace lazuli::backend
