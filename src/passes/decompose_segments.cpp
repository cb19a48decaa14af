#include "ir/build.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace lazuli::passes {
namespace {

using ir::Op;
using ir::Value;

// Each row goes to the sum that is numbered by how many bounds are at or before it. The first and the last of those
// sums take the rows that are in no segment.
Value decomposed(Value sums) {
  if (sums.op() != Op::SumSegments) return sums;
  const Value rows = sums.operand(0);
  const Value bounds = sums.operand(1);
  const Value none = constant(*sums.graph, {bounds.dtype(), {rows.dim(0) + 1}}, 0);
  const Value bounds_here = ir::scatter(Op::Add, none, {0}, {bounds}, full_like(bounds, 1));
  const Value places = scan(Op::Add, slice_axis(bounds_here, 0, 0, rows.dim(0)), 0);
  ir::Type with_spares = sums.type();
  with_spares.dims[0] += 2;
  return slice_axis(ir::scatter(Op::Add, constant(*sums.graph, with_spares, 0), {0}, {places}, rows), 0, 1,
                    sums.dim(0));
}

}  // namespace

ir::Graph decompose_segments(const ir::Graph& graph) { return rewrite(graph, decomposed); }

}  // namespace lazuli::passes
