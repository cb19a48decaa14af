// Gathers the writes of materialised values into steps, and orders the steps. A write joins the step that computes its
// last input, or one that reads the same data, if their loops match.
#pragma once

#include "backend/backend.h"
#include "cpu/plan/nest.h"

namespace lazuli::cpu {

struct Step {
  std::optional<ir::Id> product;  // A matrix product, to each tile of which `nest` is applied while it is in cache.
  Nest nest;
  std::optional<ir::Id> sweep;     // A sort or a scan, whose step has an empty nest.
  std::optional<ir::Id> exchange;  // Likewise. It starts in the value's own memory, which an earlier step has filled.
  size_t awaited_exchanges = 0;    // How many of the graph's first must have ended.

  // The value that is computed by a routine, from operands in memory.
  std::optional<ir::Id> routine() const { return product ? product : sweep; }
};

struct FusedGraph {
  std::vector<Step> steps;
  size_t checked_after = 0;  // The graph's checks are made once this many steps have run.
  size_t settled_after = 0;  // By then its exchanges have started too. Once they end, nothing can fail.
};

FusedGraph fuse(const LaidOutGraph& graph, std::span<const backend::Donation> donations);

}  // namespace lazuli::cpu
