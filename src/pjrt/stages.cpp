#include "pjrt/stages.h"

#include <algorithm>

#include "ir/build.h"
#include "passes/passes.h"

namespace lazuli::pjrt {
namespace {

using ir::DType;
using ir::Id;
using ir::Kind;
using ir::Value;

// cuDNN has no convolution of integers, and none with more than three spatial axes.
bool has_unusual_convolution(const ir::Graph& graph) {
  for (Id id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.kind() == Kind::Composite && (!is_float(node.type.dtype) || node.type.rank() > 5)) return true;
  }
  return false;
}

// The first check to fail wins. A reduction keeps the graph shallow where there are thousands of checks.
Value verdict(ir::Graph& graph) {
  std::vector<Value> holds;
  std::vector<Value> witnesses;
  for (const ir::Check& check : graph.checks) {
    holds.push_back(reshape(Value{&graph, check.holds}, {1}));
    witnesses.push_back(reshape(Value{&graph, check.witness}, {1}));
  }
  const int64_t count = std::ssize(holds);
  const Value index = iota(graph, {DType::I64, {count}}, 0);
  const Value first =
      reshape(reduce(ir::Op::Min, select(concatenate(holds, 0), full_like(index, count), index), {0}), {1});
  const Value passed = binary(ir::Op::Equal, first, full_like(first, count));
  return ir::concatenate(
      {select(passed, full_like(first, Verdict::kPassed), first), gather(concatenate(witnesses, 0), {0}, {first})}, 0);
}

// The gate's values that the body takes as they are. Movement, and arithmetic on the inputs alone, it does again.
std::vector<Id> handed_over(const ir::Graph& graph, const std::vector<bool>& in_gate) {
  std::vector<bool> is_costly(graph.size());
  for (Id id = 0; id < graph.size(); ++id) {
    const Kind kind = graph[id].kind();
    is_costly[id] = (kind != Kind::Source && kind != Kind::Elementwise && kind != Kind::Movement) ||
                    std::ranges::any_of(graph[id].operands, [&](Id operand) { return is_costly[operand]; });
  }
  std::vector<bool> in_body(graph.size());
  for (const Id output : graph.outputs) in_body[output] = true;
  std::vector<Id> ids;
  for (Id id = graph.size() - 1; id >= 0; --id) {
    if (!in_body[id]) continue;
    if (in_gate[id] && is_costly[id] && graph[id].kind() != Kind::Movement) {
      ids.push_back(id);
    } else {
      for (const Id operand : graph[id].operands) in_body[operand] = true;
    }
  }
  return ids;
}

// Keeps every node's id.
ir::Graph with_parameters_for(const ir::Graph& graph, const std::vector<Id>& ids, int64_t first_position) {
  std::vector<int64_t> positions(graph.size(), -1);
  for (int64_t i = 0; i < std::ssize(ids); ++i) positions[ids[i]] = first_position + i;
  ir::Graph result;
  for (Id id = 0; id < graph.size(); ++id) {
    positions[id] < 0 ? result.add(graph[id]) : parameter(result, positions[id], graph[id].type);
  }
  result.outputs = graph.outputs;
  return result;
}

}  // namespace

Stages stages_of(const ir::Graph& graph, int64_t input_count) {
  const ir::Graph plain = passes::decompose_segments(graph);
  ir::Graph whole = has_unusual_convolution(plain) ? passes::optimize_and_decompose(plain)
                                                   : passes::merge_duplicates(passes::simplify(plain));
  if (whole.checks.empty()) return {std::nullopt, std::move(whole)};
  ir::Graph gate = whole;
  gate.outputs = {verdict(gate).id};
  gate.checks.clear();
  const std::vector<Id> shared = handed_over(whole, live_nodes(gate));
  gate.outputs = ir::join(gate.outputs, shared);
  return {std::move(gate), with_parameters_for(whole, shared, input_count)};
}

}  // namespace lazuli::pjrt
