// Host memory for buffers and for the arena. Fresh pages cost a fault each, so freed blocks are kept for reuse: at most
// as much as is in use, plus a small allowance, the oldest going first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "backend/backend.h"

namespace lazuli::cpu {

constexpr int64_t kWidestVector = 128;  // Bytes.

// Aligned for vectors. One whole vector can be read from the start of even the smallest.
using Block = std::shared_ptr<std::byte>;

class Memory : public std::enable_shared_from_this<Memory> {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  Block allocate(int64_t bytes);
  // Counts a block that a library has made.
  Block adopt(Block block, int64_t bytes);
  // The one arena that all graphs share; a second, while another run holds the first. It grows if need be, and shrinks
  // once many runs in a row have used little of it.
  Block arena(int64_t bytes);
  // Counts the arena, but not the blocks that are only kept.
  backend::MemoryUse use();

 private:
  void release(std::byte* start, int64_t bytes);
  void trim(int64_t limit);
  std::byte* fresh_or_throw(int64_t size, int64_t asked);
  bool is_arena_too_large(int64_t bytes);

  std::mutex mutex_;
  // By size, then by minus the time of freeing: the block freed last is the likeliest to be in cache.
  std::map<std::pair<int64_t, int64_t>, std::byte*> kept_;
  std::map<int64_t, int64_t> kept_sizes_;  // By when they were freed.
  int64_t clock_ = 0;
  int64_t kept_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  Block arena_;
  int64_t arena_bytes_ = 0;
  int64_t small_runs_ = 0;
};

}  // namespace lazuli::cpu
