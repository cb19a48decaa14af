#include "cpu/plan/materialize.h"

#include <algorithm>
#include <set>

#include "cpu/target.h"

namespace lazuli::cpu {
namespace {

using ir::Op;

// Enough for a 3x3 pool.
constexpr int64_t kMostTermsWrittenOut = 9;
// A deeper product is worth a register tile, although that keeps it out of its users.
constexpr int64_t kMostProductsWrittenOut = 4;
// Bounds the size of kernels, and the depth of the recursion that builds them.
constexpr int64_t kLargestExpression = 160;
constexpr int64_t kLargestScalarExpression = 8;

// Costs an element, in bytes moved.
constexpr double kOpCost = 0.25;
constexpr double kInlineFunctionCost = 5;
constexpr double kCostlyOpCost = 16;
constexpr double kSplitLoopCost = 8;  // A reshape that is no view splits its users' loops into short ones.
constexpr double kDearMask = 32;
constexpr double kStoreFactor = 1.5;
constexpr double kBroadcastFactor = 0.125;  // What is broadcast mostly stays in registers or in cache.

struct Cost {
  double work = 0;
  int64_t size = 0;
};

double ratio(const ir::Node& above, const ir::Node& below) {
  return static_cast<double>(above.type.elements()) / static_cast<double>(below.type.elements());
}

// How often each element of a value is asked for, if each user that is not a view is computed once. Pointwise users
// that all lead to one other are a single expression, and count as one.
std::vector<double> count_evaluations(const LaidOutGraph& laid_out, const std::vector<bool>& live) {
  const ir::Graph& graph = laid_out.graph;
  std::vector<double> evaluations(graph.size());
  constexpr ir::Id kUnused = -1;
  constexpr ir::Id kSeveral = -2;
  std::vector<ir::Id> expression(graph.size(), kUnused);  // The root of the one that a value is part of.
  std::set<std::pair<ir::Id, ir::Id>> counted;
  for (const ir::Id output : graph.outputs) expression[output] = kSeveral;
  for (ir::Id id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const ir::Node& node = graph[id];
    const bool pointwise = node.kind() == ir::Kind::Elementwise;
    const ir::Id root = !pointwise ? kSeveral : expression[id] >= 0 ? expression[id] : id;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      ir::Id& owner = expression[node.operands[i]];
      owner = owner == kUnused || owner == root ? root : kSeveral;
      if (pointwise && !counted.emplace(node.operands[i], root).second) continue;
      const ir::Node& operand = graph[node.operands[i]];
      double times = 1;
      if (laid_out.is_view(id)) times = evaluations[id] * ratio(node, operand);
      if (node.op == Op::Gather && i == 0) times = ratio(node, operand);
      if (node.op == Op::Dot) times = ratio(node, operand) * static_cast<double>(ir::product(term_dims(graph, node)));
      evaluations[node.operands[i]] += times;
    }
  }
  return evaluations;
}

// Whether a scatter only moves rows, perhaps scaled or masked, into a constant. They then need no place of their own.
bool moves_rows_afresh(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != Op::Scatter || graph[node.operands[0]].op != Op::Constant) return false;
  const auto gathers = [&](ir::Id id) { return graph[id].op == Op::Gather; };
  const ir::Node& updates = graph[node.operands[1]];
  const bool is_light = updates.kind() == ir::Kind::Elementwise && !info(updates.op).has(ir::kCostly);
  return updates.type.elements() > graph[node.operands[2]].type.elements() &&
         (gathers(node.operands[1]) || (is_light && std::ranges::any_of(updates.operands, gathers)));
}

std::vector<bool> required_values(const LaidOutGraph& laid_out, const std::vector<bool>& live,
                                  const std::vector<double>& evaluations) {
  const ir::Graph& graph = laid_out.graph;
  std::vector<bool> required(graph.size());
  for (const ir::Id output : graph.outputs) required[laid_out.source(output)] = graph[output].type.elements() > 0;
  for (const ir::Check& check : graph.checks) required[check.holds] = required[check.witness] = true;
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const ir::Node& node = graph[id];
    const bool is_input = node.op == Op::Parameter || node.op == Op::Number;
    const bool sweeps = node.kind() == ir::Kind::Sweep;
    if (is_input || is_assembled(node) || has_inner_loops(graph, node) || sweeps) required[id] = true;
    const bool multiplies = node.op == Op::Dot && has_inner_loops(graph, node);
    const bool updates = node.op == Op::UpdateSlice || node.op == Op::Scatter;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (i == 1 && moves_rows_afresh(graph, node)) continue;
      const ir::Id source = laid_out.source(node.operands[i]);
      // Any other work in a product's innermost loop competes with its multiply-adds. An update is computed before its
      // base is overwritten, since it may depend on the base. A barrier needs a step to wait for.
      const bool wanted = multiplies ? evaluations[source] > 1 : (updates || node.op == Op::Barrier) && i > 0;
      if (laid_out.layout(id).gemm() || sweeps) {
        required[source] = true;
      } else if (wanted) {
        // Halves are widened as they are loaded, at little cost.
        const bool widens =
            multiplies && graph[source].op == Op::Convert && is_half(graph[graph[source].operands[0]].type.dtype);
        const ir::Id stored = widens ? laid_out.source(graph[source].operands[0]) : source;
        if (graph[stored].kind() != ir::Kind::Source) required[stored] = true;
      }
    }
  }
  return required;
}

double op_cost(const ir::Node& node) {
  if (!info(node.op).has(ir::kCostly)) return kOpCost;
  return node.type.dtype != ir::DType::F32 || info(node.op).has(ir::kDearest) ? kCostlyOpCost : kInlineFunctionCost;
}

Cost cost_inlined(const ir::Graph& graph, const ir::Node& node, const std::vector<Cost>& costs) {
  Cost cost{0, 1};
  for (const ir::Id operand : node.operands) {
    cost.work += costs[operand].work;
    cost.size += costs[operand].size;
  }
  if (node.op == Op::Broadcast && ratio(node, graph[node.operands[0]]) > 1) cost.work *= kBroadcastFactor;
  if (node.kind() == ir::Kind::Elementwise) cost.work += op_cost(node);
  if (node.kind() == ir::Kind::Reduction) {
    const int64_t terms = ir::product(term_dims(graph, node));
    cost = {(cost.work + kOpCost) * static_cast<double>(terms), cost.size * terms};
  }
  return cost;
}

}  // namespace

Dims term_dims(const ir::Graph& graph, const ir::Node& node) {
  const Dims& dims = graph[node.operands[0]].type.dims;
  if (node.op == Op::Reduce) return ir::pick(dims, axes_of(node));
  if (node.op == Op::Dot) return ir::pick(dims, ir::Contraction::of(node).lhs_summed);
  if (node.op == Op::SumSegments) return {dims[0]};
  // Without dilation only every stride-th tap can lie on a given place.
  auto windows = ir::Windows::of(node);
  for (size_t i = 0; i < windows.size.size(); ++i) {
    if (windows.dilation[i] == 1) windows.size[i] = ceil_div(windows.size[i], windows.stride[i]);
  }
  return windows.size;
}

bool has_inner_loops(const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::SumSegments && graph[node.operands[0]].type.dims[0] > 1) return true;
  return node.kind() == ir::Kind::Reduction &&
         ir::product(term_dims(graph, node)) > (node.op == Op::Dot ? kMostProductsWrittenOut : kMostTermsWrittenOut);
}

bool is_assembled(const ir::Node& node) {
  return node.op == Op::Concat || node.op == Op::UpdateSlice || node.op == Op::Scatter || node.op == Op::Exchange;
}

std::vector<bool> choose_materialized(const LaidOutGraph& laid_out) {
  const ir::Graph& graph = laid_out.graph;
  const std::vector<bool> live = live_nodes(graph);
  const std::vector<double> evaluations = count_evaluations(laid_out, live);
  std::vector<bool> materialized = required_values(laid_out, live, evaluations);
  std::vector<Cost> costs(graph.size());
  std::vector<bool> summed(graph.size());
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (live[id] && graph[id].op == Op::Reduce) summed[laid_out.source(graph[id].operands[0])] = true;
  }
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const ir::Node& node = graph[id];
    const auto bytes = static_cast<double>(byte_size(node.type.dtype));
    const bool scalar = node.type.elements() == 1;
    Cost& cost = costs[id] = cost_inlined(graph, node, costs);
    if (node.op == Op::Reshape && !laid_out.is_view(id)) cost.work += kSplitLoopCost;
    if (!materialized[id] && !laid_out.is_view(id) && !node.operands.empty()) {
      const double times = evaluations[id];
      // A scalar is computed outside every loop, so only its size counts.
      const bool dear = scalar ? times > 1 && cost.size > kLargestScalarExpression
                               : (times - 1) * cost.work > (times + kStoreFactor) * bytes;
      // A mask is the smallest form that its work will take. What is summed is mostly used again while it is in cache.
      const bool cheap_to_keep = node.type.dtype == ir::DType::Bool
                                     ? cost.work > kDearMask
                                     : summed[id] && times > 1 && info(node.op).has(ir::kCostly);
      // A copy exists to give its users another layout.
      materialized[id] = dear || (cheap_to_keep && !scalar) || node.op == Op::Copy;
    }
    if (materialized[id]) cost = {bytes, 1};
    // A value that only cuts a long expression should stay inside its kernel, so its users still bear its work.
    if (cost.size > kLargestExpression && !laid_out.is_view(id)) {
      materialized[id] = true;
      cost = {std::min(cost.work, 2 * kDearMask), 1};
    }
    if (scalar) cost.work = 0;
  }
  return materialized;
}

}  // namespace lazuli::cpu
