// Gives every stored value a place. Temporaries share one arena; a value is built over one that it outlives where the
// kernel allows; and no input is overwritten before the graph's checks have passed and its exchanges have ended.
#pragma once

#include "cpu/plan/fusion.h"

namespace lazuli::cpu {

constexpr int64_t kAlignment = 64;

struct Place {
  enum class Area : uint8_t { Nowhere, Input, Number, Output, Arena };

  Area area = Area::Nowhere;
  int64_t position = 0;  // Which input, number or output; in the arena, the offset in bytes.
  int64_t bytes = 0;     // In the arena.

  bool operator==(const Place&) const = default;
};

struct MemoryPlan {
  std::vector<Place> places;  // By value. An output whose place is an input reuses that donated input.
  int64_t arena_bytes = 0;
};

// Members that would only copy a value onto itself are no longer stored.
MemoryPlan plan_memory(const LaidOutGraph& graph, FusedGraph& fused, std::span<const backend::Donation> donations);

}  // namespace lazuli::cpu
