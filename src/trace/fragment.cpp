#include "trace/fragment.h"

#include <algorithm>

#include "ir/attributes.h"
#include "trace/starts.h"

namespace lazuli::trace {
namespace {

constexpr size_t kSharedIdsKept = 1 << 14;

int64_t id_for(const Fragment& fragment) {
  static int64_t count = 0;
  static auto& shared = *new Memo<int64_t>(kSharedIdsKept);
  const auto fresh = [] { return count++; };
  return fragment.starts.empty() ? fresh() : shared.get(key_without_starts(fragment.graph), fresh);
}

}  // namespace

Fragment::Fragment(const ir::Graph& source) : has_work(!source.checks.empty()) {
  const std::vector<bool> needed = live_nodes(source);
  std::vector<ir::Value> moved(source.size());
  for (ir::Id old = 0; old < source.size(); ++old) {
    if (!needed[old]) continue;
    const ir::Node& node = source[old];
    if (node.op == ir::Op::Parameter || node.op == ir::Op::Number) {
      auto& positions = node.op == ir::Op::Parameter ? parameters : numbers;
      moved[old] = graph.add({node.op, node.type, {}, {{std::ssize(positions)}}, node.origin});
      positions.push_back(ir::position_of(node));
    } else {
      moved[old] = graph.adopt(node, moved);
    }
    if (node.op == ir::Op::Number) number_dtypes.push_back(node.type.dtype);
    if (node.op == ir::Op::Exchange) group = ir::Collective::of(node).group;
    has_product |= node.op == ir::Op::Dot || node.kind() == ir::Kind::Composite;
  }
  graph.precision = source.precision;
  graph.origin = source.origin;
  for (const ir::Check& check : source.checks) graph.adopt(check, moved);
  for (const ir::Id old : source.outputs) {
    const ir::Value output = moved[old];
    graph.outputs.push_back(output.id);
    handed_on.push_back(output.op() == ir::Op::Parameter ? ir::position_of(output.node()) : kComputed);
    has_work |= handed_on.back() == kComputed;
    largest_output_bytes = std::max(largest_output_bytes, output.type().bytes());
  }
}

FragmentPtr fragment_of(const ir::Graph& graph) {
  auto fragment = std::make_shared<Fragment>(graph);
  fragment->starts = starts_of(fragment->graph);
  fragment->id = id_for(*fragment);
  return fragment;
}

FragmentPtr fragment_of(ir::Value value) {
  value.graph->outputs = {value.id};
  return fragment_of(*value.graph);
}

}  // namespace lazuli::trace
