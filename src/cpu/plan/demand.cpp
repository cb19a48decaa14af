#include "cpu/plan/demand.h"

namespace lazuli::cpu {

using ir::Op;

Demand::Demand(const ir::Graph& graph)
    : graph_(graph), sources_(graph.size()), reads_(graph.size()), gathered_(graph.size()) {
  const std::vector<bool> live = live_nodes(graph);
  for (ir::Id id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    const bool is_view = info(node.op).has(ir::kRestrides);
    sources_[id] = is_view ? sources_[node.operands[0]] : id;
    if (is_view || !live[id]) continue;
    if (node.op == Op::Gather) {
      gathered_[node.operands[0]] += node.type.elements();
    } else {
      for (const ir::Id operand : node.operands) ++reads_[sources_[operand]];
    }
  }
}

}  // namespace lazuli::cpu
