#include "cpu/plan/short_axes.h"

#include <algorithm>
#include <optional>

#include "cpu/plan/long_sums.h"
#include "ir/build.h"
#include "passes/rewrite.h"

namespace lazuli::cpu {
namespace {

using ir::Value;

constexpr int64_t kFewestVectors = 4;
// The extra value is at most this fraction of the large one.
constexpr int64_t kLeastSaving = 4;

struct InnerAxes {
  int64_t next;
  int64_t last;
};

std::optional<InnerAxes> inner_axes_if_short(const LaidOutGraph& graph, Value value, const Target& target) {
  if (value.rank() < 3) return std::nullopt;
  Dims order = order_of(graph.layout(value).strides);
  order.erase_if([&](int64_t axis) { return value.dim(axis) == 1; });
  if (order.size() < 3 || value.dim(order.back()) >= kFewestVectors * target.lanes) return std::nullopt;
  return InnerAxes{order[order.size() - 2], order.back()};
}

}  // namespace

Value reduce_short_axis_last(const LaidOutGraph& graph, Value reduction, const Target& target) {
  const Value x = reduction.operand(0);
  const auto inner = inner_axes_if_short(graph, x, target);
  Dims others = axes_of(reduction.node());
  const bool splits = inner && ir::contains(others, inner->last) && !ir::contains(others, inner->next) &&
                      x.elements() >= kLeastSaving * reduction.elements() * x.dim(inner->last) &&
                      x.op() != ir::Op::Window;
  if (!splits) return split_long_reduce(graph, reduction);
  others.erase_if([&](int64_t axis) { return axis == inner->last; });
  const ir::Op combiner = combiner_of(reduction.node());
  const int64_t last = inner->last - std::ranges::count_if(others, [&](int64_t axis) { return axis < inner->last; });
  return reduce(combiner, split_long_reduce(graph, reduce(combiner, x, others)), {last});
}

Value repeat_along_short_axis(LaidOutGraph& graph, Value elementwise, const Target& target) {
  const auto inner = inner_axes_if_short(graph, elementwise, target);
  if (!inner || elementwise.dim(inner->last) >= target.lanes) return elementwise;
  const Dims& dims = elementwise.dims();
  std::vector<Value> operands;
  bool repeats = false;
  for (const ir::Id id : elementwise.node().operands) {
    Value& operand = operands.emplace_back(elementwise.graph, id);
    if (operand.op() != ir::Op::Broadcast) continue;
    const Value small = operand.operand(0);
    const Dims& axes = axes_of(operand.node());
    const bool is_small = kLeastSaving * small.elements() * dims[inner->last] <= elementwise.elements();
    if (!is_small || ir::contains(axes, inner->last) || !ir::contains(axes, inner->next)) continue;
    Dims wider = ir::join(axes, {inner->last});
    std::ranges::sort(wider);
    const int64_t added = std::ranges::find(wider, inner->last) - wider.begin();
    const Value repeated = copy(broadcast(small, ir::pick(dims, wider), ir::other_axes(std::ssize(wider), {added})));
    graph.choose(repeated, order_of(ir::pick(graph.layout(elementwise).strides, wider)));
    operand = broadcast(repeated, dims, wider);
    repeats = true;
  }
  return repeats ? passes::with_operands(elementwise, operands) : elementwise;
}

}  // namespace lazuli::cpu
