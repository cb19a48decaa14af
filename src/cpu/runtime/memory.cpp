#include "cpu/runtime/memory.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <limits>

#include "cpu/plan/memory_plan.h"
#include "cpu/runtime/fence.h"
#include "cpu/target.h"
#include "support/error.h"
#include "support/host.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kAllowance = 64 << 20;
// More than the small graphs that may come between two large ones in a step, for logging say.
constexpr int64_t kSmallRunsBeforeShrinking = 256;

// Sixteen sizes for each power of two, so that similar sizes share blocks.
int64_t size_class(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 16;
  return round_up(std::max<int64_t>(bytes, 1), std::max(step, kWidestVector));
}

std::byte* fresh_memory(int64_t bytes) {
  void* start = nullptr;
  const bool huge = bytes >= 2 * kHugePage;
  if (posix_memalign(&start, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  if (huge) madvise(start, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(start);
}

UserError out_of_memory(int64_t bytes) {
  return {ErrorKind::OutOfMemory, concat("the xla device cannot allocate ", bytes, " bytes of host memory")};
}

}  // namespace

Memory::~Memory() { trim(0); }

Block Memory::allocate(int64_t bytes) {
  if (bytes > std::numeric_limits<int64_t>::max() / 2) throw out_of_memory(bytes);
  if (kFencesMemory) return fenced_block(bytes, Flush::Either);
  const int64_t size = size_class(bytes);
  std::unique_lock lock(mutex_);
  std::byte* start = nullptr;
  if (const auto found = kept_.lower_bound({size, -clock_}); found != kept_.end() && found->first.first == size) {
    start = found->second;
    kept_sizes_.erase(-found->first.second);
    kept_.erase(found);
    kept_bytes_ -= size;
  } else {
    start = fresh_or_throw(size, bytes);
  }
  used_bytes_ += size;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_ + arena_bytes_);
  lock.unlock();
  return {start, [self = shared_from_this(), size](std::byte* freed) { self->release(freed, size); }};
}

Block Memory::adopt(Block block, int64_t bytes) {
  const auto count = [self = shared_from_this()](int64_t change) {
    const std::scoped_lock lock(self->mutex_);
    self->used_bytes_ += change;
  };
  count(bytes);
  std::byte* const start = block.get();
  return {start, [count, bytes, owner = std::move(block)](std::byte* /*start*/) { count(-bytes); }};
}

Block Memory::arena(int64_t bytes) {
  // The threads' scratch is at its end.
  if (kFencesMemory) return fenced_block(round_up(bytes, kAlignment), Flush::End);
  const std::scoped_lock lock(mutex_);
  if (is_arena_too_large(bytes) || arena_bytes_ < bytes || arena_.use_count() != 1) {
    arena_.reset();
    arena_bytes_ = 0;
    small_runs_ = 0;
    arena_.reset(fresh_or_throw(bytes + kWidestVector, bytes), std::free);
    arena_bytes_ = bytes;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_ + arena_bytes_);
  }
  return arena_;
}

bool Memory::is_arena_too_large(int64_t bytes) {
  small_runs_ = bytes < (arena_bytes_ - kAllowance) / 2 ? small_runs_ + 1 : 0;
  return small_runs_ >= kSmallRunsBeforeShrinking;
}

std::byte* Memory::fresh_or_throw(int64_t size, int64_t asked) {
  if (std::byte* const start = fresh_memory(size)) return start;
  trim(0);
  if (std::byte* const start = fresh_memory(size)) return start;
  throw out_of_memory(asked);
}

backend::MemoryUse Memory::use() {
  const std::scoped_lock lock(mutex_);
  return {used_bytes_ + arena_bytes_, peak_bytes_, host_memory_bytes()};
}

void Memory::release(std::byte* start, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  ++clock_;
  kept_[{bytes, -clock_}] = start;
  kept_sizes_[clock_] = bytes;
  kept_bytes_ += bytes;
  used_bytes_ -= bytes;
  trim(used_bytes_ + kAllowance);
}

void Memory::trim(int64_t limit) {
  while (kept_bytes_ > limit) {
    const auto oldest = kept_sizes_.extract(kept_sizes_.begin());
    std::free(kept_.extract({oldest.mapped(), -oldest.key()}).mapped());
    kept_bytes_ -= oldest.mapped();
  }
}

}  // namespace lazuli::cpu
