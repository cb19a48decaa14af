#include <map>
#include <tuple>

#include "ir/build.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace lazuli::passes {
namespace {

using ir::Op;
using ir::Value;

// The operands of one merged product all live until it runs.
constexpr int64_t kMostMerged = 64;

bool is_sum(const ir::Node& node) { return node.op == Op::Add && is_float(node.type.dtype); }

// Joining the operands must move less memory than the separate results would.
bool is_shallow_product(const ir::Graph& graph, const ir::Node& node) {
  return node.op == Op::Dot && !ir::Contraction::of(node).lhs_summed.empty() &&
         graph[node.operands[0]].type.elements() + graph[node.operands[1]].type.elements() <= node.type.elements();
}

// A term of a sum: a product, or its transpose.
struct Term {
  explicit Term(Value term)
      : product(term.op() == Op::Transpose ? term.operand(0) : term),
        order(term == product ? ir::sequence(term.rank()) : axes_of(term.node())) {}

  // Equal for the terms that can be merged.
  auto kind() const {
    return std::tuple(order, ir::Contraction::of(product.node()).lists(), product.operand(0).dims(),
                      product.operand(1).dims());
  }

  Value product;
  ir::Dims order;
};

class Merger {
 public:
  explicit Merger(const ir::Graph& graph) : graph_(graph), uses_(graph.size()), user_(graph.size(), -1) {
    const std::vector<bool> live = live_nodes(graph);
    for (ir::Id id = 0; id < graph.size(); ++id) {
      for (const ir::Id operand : live[id] ? graph[id].operands : ir::Operands()) {
        ++uses_[operand];
        user_[operand] = id;
      }
    }
    for (const ir::Id output : graph.outputs) ++uses_[output];
  }

  Value operator()(Value value, ir::Id original) {
    const ir::Node& node = graph_[original];
    int64_t products = is_shallow_product(graph_, node) ? 1 : 0;
    if (is_sum(node)) products = products_in(value.operand(0)) + products_in(value.operand(1));
    if (node.op == Op::Transpose && value.operand(0).op() == Op::Dot) products = products_in(value.operand(0));
    const bool continues = uses_[original] == 1 && user_[original] >= 0 && products < kMostMerged &&
                           (is_sum(graph_[user_[original]]) || node.op == Op::Dot);
    if (!continues) return products > 1 ? merged_sum(value) : value;
    if (products > 0) products_[value.id] = products;
    return value;
  }

 private:
  int64_t products_in(Value value) const {
    const auto found = products_.find(value.id);
    return found == products_.end() ? 0 : found->second;
  }

  // Two sums often share one side, as the gradients of a recurrent cell's two weights do.
  Value joined(const std::vector<Term>& terms, size_t side, int64_t axis) {
    std::vector<Value> parts;
    std::vector<int64_t> key = {axis};
    for (const Term& term : terms) key.push_back(parts.emplace_back(term.product.operand(side)).id);
    Value& whole = joined_[key];
    if (!whole) whole = concatenate(parts, axis);
    return whole;
  }

  Value merged(const std::vector<Term>& terms) {
    const auto contraction = ir::Contraction::of(terms[0].product.node());
    const Value lhs = joined(terms, 0, contraction.lhs_summed[0]);
    return transpose(dot(lhs, joined(terms, 1, contraction.rhs_summed[0]), contraction), terms[0].order);
  }

  Value merged_sum(Value sum) {
    std::vector<Value> addends;
    std::map<decltype(Term(sum).kind()), std::vector<Term>> products;
    for (std::vector<Value> left = {sum}; !left.empty();) {
      const Value next = left.back();
      left.pop_back();
      if (next != sum && products_in(next) == 0) {
        addends.push_back(next);
      } else if (next.op() == Op::Add) {
        left.insert(left.end(), {next.operand(1), next.operand(0)});
      } else {
        products[Term(next).kind()].emplace_back(next);
      }
    }
    if (std::ssize(products) == products_in(sum.operand(0)) + products_in(sum.operand(1))) return sum;
    for (const auto& [kind, terms] : products) addends.push_back(merged(terms));
    Value total;
    for (const Value addend : addends) total = total ? total + addend : addend;
    return total;
  }

  const ir::Graph& graph_;
  std::vector<int> uses_;
  std::vector<ir::Id> user_;
  // By value of the new graph, if nothing else uses it but the sum that it is part of.
  std::map<ir::Id, int64_t> products_;
  std::map<std::vector<int64_t>, Value> joined_;
};

}  // namespace

ir::Graph merge_products(const ir::Graph& graph) {
  ir::Graph result;
  rewrite_into(result, graph, Merger(graph));
  return result;
}

}  // namespace lazuli::passes
