#include "cpu/plan/describe.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/origins.h"

namespace lazuli::cpu {
namespace {

std::string describe_product(const ir::Graph& graph, ir::Id dot) {
  const ir::Node& node = graph[dot];
  return concat(to_string(graph[node.operands[0]].type), " @ ", to_string(graph[node.operands[1]].type), " -> ",
                to_string(node.type));
}

std::string describe_nest(const ir::Graph& graph, const Nest& nest) {
  std::string text;
  for (const Member& member : nest.members) {
    if (!member.stored) continue;
    const ir::Id value = member.write.value;
    text += graph[value].op == ir::Op::Dot ? describe_product(graph, value) : info(graph[value].op).name;
    text += ' ';
  }
  if (text.empty()) return text;
  Dims outer;
  Dims inner;
  for (const Loop& loop : nest.loops) {
    if (loop.extent > 1) (loop.is_inner() ? inner : outer).push_back(loop.extent);
  }
  std::set<int64_t> loaded;
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    if (nest.exprs[id].form == Form::Load) loaded.insert(nest.exprs[id].number);
  }
  return concat(text, "over ", ir::to_string(outer), inner.empty() ? "" : ir::to_string(inner), " from ", loaded.size(),
                " values");
}

}  // namespace

std::string describe(const LaidOutGraph& graph, const Step& step) {
  if (const auto value = step.sweep ? step.sweep : step.exchange) {
    return concat(info(graph.graph[*value].op).name, " -> ", to_string(graph.graph[*value].type));
  }
  std::string nest = describe_nest(graph.graph, step.nest);
  if (!step.product) return nest;
  return concat(describe_product(graph.graph, *step.product), nest.empty() ? "" : ", then ", nest);
}

std::vector<std::vector<ir::Id>> nodes_of_steps(const ir::Graph& graph, std::span<const Step> steps) {
  std::vector<bool> is_written(graph.size());
  for (const Step& step : steps) {
    if (step.routine()) is_written[*step.routine()] = true;
    for (const Member& member : step.nest.members) is_written[member.write.value] = true;
  }
  std::vector<std::vector<ir::Id>> result;
  std::vector<const Step*> seen_by(graph.size());
  for (const Step& step : steps) {
    std::vector<ir::Id>& nodes = result.emplace_back();
    const auto add = [&](ir::Id id) {
      if (std::exchange(seen_by[id], &step) != &step) nodes.push_back(id);
    };
    const auto add_inlined = [&](ir::Id id) {
      if (!is_written[id] && graph[id].op != ir::Op::Parameter && graph[id].op != ir::Op::Number) add(id);
    };
    const auto add_write = [&](const Write& write) {
      const ir::Node& node = graph[write.value];
      add(write.value);
      if (node.op == ir::Op::Concat && write.operand != Write::kWhole) return add_inlined(node.operands[write.operand]);
      std::ranges::for_each(node.operands, add_inlined);
    };
    if (step.exchange) add(*step.exchange);
    if (step.routine()) add_write({*step.routine()});
    for (const Member& member : step.nest.members) add_write(member.write);
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!is_written[nodes[i]]) std::ranges::for_each(graph[nodes[i]].operands, add_inlined);
    }
    std::ranges::sort(nodes);
  }
  return result;
}

std::vector<std::string> names_of_steps(const ir::Graph& graph, std::span<const Step> steps) {
  std::vector<std::string> names;
  std::vector<bool> is_named(graph.size());
  for (std::vector<ir::Id>& nodes : nodes_of_steps(graph, steps)) {
    // The writes that assemble one value leave a later step with nothing of its own.
    const auto is_old = [&](ir::Id id) -> bool { return is_named[id]; };
    if (!std::ranges::all_of(nodes, is_old)) std::erase_if(nodes, is_old);
    for (const ir::Id id : nodes) is_named[id] = true;
    names.push_back(ir::name_for_ops(graph, nodes));
  }
  return names;
}

}  // namespace lazuli::cpu
