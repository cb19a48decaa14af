#include "ir/origins.h"

#include <algorithm>

namespace lazuli::ir {
namespace {

constexpr size_t kMostNames = 8;

bool is_work(const Node& node) { return node.kind() != Kind::Source && !info(node.op).has(kRestrides); }

}  // namespace

std::string name_for_ops(const Graph& graph, std::span<const Id> nodes) {
  std::vector<std::string_view> names;
  // Ops share their constants and views, whose origin is then any one of them. Those count only if nothing else does.
  for (const bool wants_work : {true, false}) {
    for (const Id id : nodes) {
      const Node& node = graph[id];
      if (node.origin.empty() || (wants_work && !is_work(node))) continue;
      if (names.size() <= kMostNames && std::ranges::count(names, node.origin) == 0) names.push_back(node.origin);
    }
    if (!names.empty()) break;
  }
  if (names.empty()) return "copy";
  if (names.size() > kMostNames) names.back() = "...";
  std::string text(names[0]);
  for (const std::string_view name : std::span(names).subspan(1)) text.append("+").append(name);
  return text;
}

}  // namespace lazuli::ir
