#include "ir/graph.h"

#include "ir/attributes.h"
#include "ir/verify.h"

namespace lazuli::ir {

UserError Check::error(int64_t witness_value) const {
  std::string text = message;
  if (const size_t hole = text.find("{}"); hole != std::string::npos) {
    text.replace(hole, 2, std::to_string(witness_value));
  }
  return {kind, text};
}

Value Graph::add(Node node) {
  verify(*this, node);
  if (!origin.empty()) node.origin = origin;
  nodes_.push_back(std::move(node));
  return {this, size() - 1};
}

std::vector<Value> Graph::inline_graph(const Graph& callee, std::span<const Value> parameters,
                                       std::span<const Value> numbers) {
  std::vector<Value> moved;
  moved.reserve(callee.size());
  for (Id id = 0; id < callee.size(); ++id) {
    const Node& node = callee[id];
    if (node.op == Op::Parameter || node.op == Op::Number) {
      const auto arguments = node.op == Op::Parameter ? parameters : numbers;
      const int64_t position = position_of(node);
      ensure(position < std::ssize(arguments) && arguments[position].type() == node.type,
             "inlining a graph: ", info(node.op).name, " ", position, " is missing or has another type");
      moved.push_back(arguments[position]);
      continue;
    }
    moved.push_back(adopt(node, moved));
  }
  for (const Check& check : callee.checks) adopt(check, moved);
  std::vector<Value> results;
  results.reserve(callee.outputs.size());
  for (const Id output : callee.outputs) results.push_back(moved[output]);
  return results;
}

Value Graph::adopt(const Node& node, std::span<const Value> moved) {
  Node& copy = nodes_.push_back(node);
  if (!origin.empty()) copy.origin = origin;
  for (Id& operand : copy.operands) operand = moved[operand].id;
  return {this, size() - 1};
}

void Graph::adopt(Check check, std::span<const Value> moved) {
  check.holds = moved[check.holds].id;
  check.witness = moved[check.witness].id;
  checks.push_back(std::move(check));
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const Id output : graph.outputs) live[output] = true;
  for (const Check& check : graph.checks) live[check.holds] = live[check.witness] = true;
  for (Id id = graph.size() - 1; id >= 0; --id) {
    if (graph[id].kind() == Kind::Effect) live[id] = true;
    if (!live[id]) continue;
    for (const Id operand : graph[id].operands) live[operand] = true;
  }
  return live;
}

std::string to_string(const Graph& graph) {
  std::ostringstream text;
  for (Id id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text << '%' << id << " = " << to_string(node.type) << ' ' << info(node.op).name;
    for (const Id operand : node.operands) text << " %" << operand;
    if (node.op == Op::Constant) {
      std::visit([&](auto value) { text << ' ' << value; }, literal_of(node));
    } else {
      const bool combines = node.op == Op::Reduce || node.op == Op::Scatter || node.op == Op::Scan;
      if (combines) text << ' ' << info(combiner_of(node)).name;
      const size_t shown = combines ? 1 : node.attributes.lists().size();
      for (size_t i = 0; i < shown; ++i) text << ' ' << to_string(node.attributes[i]);
    }
    text << '\n';
  }
  for (const Check& check : graph.checks) text << "check %" << check.holds << " %" << check.witness << '\n';
  text << "return";
  for (const Id output : graph.outputs) text << " %" << output;
  text << '\n';
  return text.str();
}

}  // namespace lazuli::ir
