#include "cpu/plan/arrange.h"

#include <set>

#include "cpu/plan/demand.h"
#include "cpu/plan/products.h"
#include "cpu/plan/reshapes.h"
#include "cpu/plan/short_axes.h"
#include "ir/build.h"
#include "passes/rewrite.h"

namespace lazuli::cpu {
namespace {

using ir::Op;
using ir::Value;

// An update is written over its base in place, so what it reads of the base is set aside first.
Value detach_from_base(const LaidOutGraph& graph, Value update) {
  std::vector<Value> operands = {update.operand(0)};
  for (size_t i = 1; i < update.node().operands.size(); ++i) {
    const Value operand = update.operand(i);
    operands.push_back(graph.source(operand.id) == graph.source(operands[0].id) ? copy(operand) : operand);
  }
  return passes::with_operands(update, operands);
}

bool covers_source(const LaidOutGraph& graph, Value value) {
  const Layout& layout = graph.layout(value);
  return !layout.padded && layout.offset == 0 && is_dense(value.dims(), layout.strides) &&
         value.elements() == graph.graph[layout.source].type.elements();
}

// A sweep's routine takes dense operands, and its result has the order of axes that they share.
Value with_dense_operands(LaidOutGraph& graph, Value sweep) {
  const Dims order = sweep.op() == Op::Fourier ? ir::sequence(sweep.rank())
                                               : order_of(graph.layout(sweep.node().operands.back()).strides);
  std::vector<Value> operands;
  for (const ir::Id id : sweep.node().operands) {
    Value& operand = operands.emplace_back(sweep.graph, id);
    if (covers_source(graph, operand) && graph.layout(id).strides == dense_strides(operand.dims(), order)) continue;
    operand = copy(operand);
    graph.choose(operand, order);
  }
  const Value result = passes::with_operands(sweep, operands);
  graph.choose(result, order);
  return result;
}

// Gathers that take each element several times take whole vectors, from a copy with the longest free axis innermost.
Value with_contiguous_rows(LaidOutGraph& graph, Value gather, int64_t gathered, const Target& target) {
  constexpr int64_t kTimesThatPay = 3;
  const Value source = gather.operand(0);
  const Dims free = ir::other_axes(source.rank(), axes_of(gather.node()));
  if (free.empty() || gathered < kTimesThatPay * source.elements()) return gather;
  const int64_t longest = *std::ranges::max_element(free, {}, [&](int64_t axis) { return source.dim(axis); });
  if (source.dim(longest) < target.lanes || ir::contains(ir::pick(graph.layout(source).strides, free), 1))
    return gather;
  ir::Node node = gather.node();
  node.operands[0] = graph.copy_along(source, longest).id;
  return graph.graph.add(std::move(node));
}

}  // namespace

std::unique_ptr<LaidOutGraph> arrange(const ir::Graph& graph, const std::vector<Dims>& parameter_strides,
                                      std::span<const backend::Donation> donations, const Target& target) {
  auto result = std::make_unique<LaidOutGraph>(parameter_strides);
  ProductPlanner products(*result, target);
  std::vector<const ir::Type*> parameter_types(parameter_strides.size());
  const Demand demand(graph);
  const auto arranged = [&](Value value, const ir::Node& original) {
    if (value.node().kind() == ir::Kind::Elementwise) return repeat_along_short_axis(*result, value, target);
    switch (value.op()) {
      case Op::Parameter: parameter_types.at(position_of(value.node())) = &value.type(); return value;
      case Op::Dot: return products.plan(value, demand.is_input_read_once(original.operands[1]));
      case Op::Gather: return with_contiguous_rows(*result, value, demand.gathered(original.operands[0]), target);
      case Op::Reduce: return reduce_short_axis_last(*result, value, target);
      case Op::UpdateSlice:
      case Op::Scatter: return detach_from_base(*result, value);
      default: return value.node().kind() == ir::Kind::Sweep ? with_dense_operands(*result, value) : value;
    }
  };
  passes::rewrite_into(result->graph, graph, [&](Value value, ir::Id original) {
    return put_off_reshapes(*result, value, [&](Value fine) { return arranged(fine, graph[original]); });
  });

  std::vector<ir::Id>& outputs = result->graph.outputs;
  std::vector<const Dims*> wanted(outputs.size());
  for (const auto& [input, output] : donations) {
    const ir::Type* type = parameter_types.at(input);
    if (type == nullptr || *type != result->graph[outputs.at(output)].type) continue;
    // Row-major is only how values arrive. An order that a computation chose is kept, so layouts settle in one step.
    const bool chosen = !is_row_major(parameter_strides[input]);
    if (chosen) wanted[output] = &parameter_strides[input];
  }
  std::set<ir::Id> taken;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value output{&result->graph, outputs[i]};
    if (output.elements() == 0) continue;
    const Layout& layout = result->layout(output);
    const Op source = result->graph[layout.source].op;
    const bool fits = covers_source(*result, output) && (wanted[i] == nullptr || *wanted[i] == layout.strides);
    if (fits && source != Op::Parameter && source != Op::Number && taken.insert(layout.source).second) continue;
    const Value own = copy(output);
    if (wanted[i] != nullptr) result->choose(own, order_of(*wanted[i]));
    outputs[i] = own.id;
  }
  for (ir::Check& check : result->graph.checks) {
    for (ir::Id* id : {&check.holds, &check.witness}) {
      if (result->is_view(*id)) *id = ir::copy({&result->graph, *id}).id;
    }
  }
  return result;
}

}  // namespace lazuli::cpu
