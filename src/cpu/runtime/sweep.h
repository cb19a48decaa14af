// Sorts and scans, which run as routines of their own since a generated loop computes each element by itself.
#pragma once

#include <memory>
#include <span>

#include "cpu/plan/layout.h"

namespace lazuli::cpu {

// Dense memory as [outer, length, inner]. A sweep runs along the middle axis.
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;

  int64_t count() const { return outer * inner; }
};

class Sweep {
 public:
  virtual ~Sweep() = default;

  virtual int64_t scratch_bytes(int64_t /*threads*/) const { return 0; }
  // `buffers` are the operands and then the result.
  virtual void run(std::span<std::byte* const> buffers, std::byte* scratch) const = 0;
  // For a routine that makes its result in memory of its own, which `run` would have to copy. Others do nothing.
  virtual std::shared_ptr<std::byte> run_elsewhere(const std::byte* /*operand*/) const { return nullptr; }
};

// The operands and the result of `id` are dense, with one order of axes.
std::unique_ptr<const Sweep> plan_sweep(const LaidOutGraph& graph, ir::Id id);

// sort.cpp
std::unique_ptr<const Sweep> plan_argsort(const Lines& lines, ir::DType keys, int64_t kept);
// scan.cpp: Scan and Recurrence.
std::unique_ptr<const Sweep> plan_scan(const Lines& lines, const ir::Node& node);

}  // namespace lazuli::cpu
