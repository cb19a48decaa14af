#include "cpu/plan/fusion.h"

#include <algorithm>
#include <ranges>

#include "cpu/plan/materialize.h"

namespace lazuli::cpu {
namespace {

using ir::Op;

// Larger kernels run out of registers and of prefetch streams, and are less often found compiled.
constexpr size_t kMostMembers = 12;
constexpr ExprId kMostExpressions = 600;
constexpr size_t kSiblingsTried = 4;
// A step this small runs as early as it can, so that it does not stand between two that could be one.
constexpr int64_t kSmallStep = 4096;

// Steps run in rising order of this. Small steps share the round of the step that they follow.
struct Position {
  int64_t round = 0;
  int64_t step = -1;

  auto operator<=>(const Position&) const = default;
};

class Fuser {
 public:
  Fuser(const LaidOutGraph& graph, std::span<const backend::Donation> donations)
      : laid_out_(graph),
        graph_(graph.graph),
        materialized_(choose_materialized(graph)),
        builder_(graph, materialized_),
        written_(graph_.size()),
        readers_(graph_.size()),
        replaces_(graph_.size(), -1),
        checked_(graph_.size()),
        is_sent_(graph_.size()),
        exchanges_until_(graph_.size()) {
    std::map<int64_t, ir::Id> parameters;
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      if (materialized_[id] && graph_[id].op == Op::Parameter) parameters[position_of(graph_[id])] = id;
      if (materialized_[id] && graph_[id].op == Op::Exchange)
        is_sent_[id] = is_sent_[graph.source(graph_[id].operands[0])] = true;
    }
    for (const auto& [input, output] : donations) {
      if (parameters.contains(input)) replaces_[graph.source(graph_.outputs[output])] = parameters[input];
    }
    for (const ir::Check& check : graph_.checks) checked_[check.holds] = checked_[check.witness] = true;
  }

  FusedGraph run() {
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      const ir::Node& node = graph_[id];
      if (!materialized_[id] || node.op == Op::Parameter || node.op == Op::Number) continue;
      if (!is_assembled(node)) place({id});
      const int writes = node.op == Op::Scatter ? 2 : static_cast<int>(node.operands.size());
      for (int operand = 0; is_assembled(node) && operand < writes; ++operand) place({id, operand});
      if (node.op == Op::Exchange) place_exchange(id);
      if (checked_[id]) last_check_ = std::max(last_check_, written_[id]);
    }
    mark_stored();
    std::ranges::sort(positions_);
    FusedGraph fused;
    for (const Position& position : positions_) {
      fused.steps.push_back(std::move(steps_[position.step]));
      if (position == last_check_) fused.checked_after = fused.steps.size();
      if (position == settled()) fused.settled_after = fused.steps.size();
    }
    return fused;
  }

 private:
  Position settled() const { return std::max(last_check_, last_exchange_); }

  // The materialised values that the element of `id` is computed from, or waits for.
  void collect(ir::Id id, std::vector<ir::Id>& inputs) const {
    if (!laid_out_.layout(id).padded && materialized_[laid_out_.source(id)]) {
      for (; laid_out_.is_view(id); id = graph_[id].operands[0]) {
        if (graph_[id].op == Op::Barrier) collect(graph_[id].operands[1], inputs);
      }
    }
    if (materialized_[id]) {
      if (std::ranges::find(inputs, id) == inputs.end()) inputs.push_back(id);
      return;
    }
    for (const ir::Id operand : graph_[id].operands) collect(operand, inputs);
  }

  std::vector<ir::Id> inputs_of(const Write& write) const {
    const ir::Node& node = graph_[write.value];
    std::vector<ir::Id> inputs;
    const bool takes_all = write.operand == Write::kWhole || (node.op == Op::Scatter && write.operand == 1);
    const int end = takes_all ? static_cast<int>(node.operands.size()) : write.operand + 1;
    for (int i = write.operand == Write::kWhole ? 0 : write.operand; i < end; ++i) collect(node.operands[i], inputs);
    return inputs;
  }

  bool stands_alone(const Write& write) const {
    const ir::Node& node = graph_[write.value];
    if (node.kind() == ir::Kind::Sweep) return true;
    if (node.op == Op::Scatter) return write.operand == 1;
    return (node.op == Op::Dot || node.op == Op::SumSegments) && has_inner_loops(graph_, node);
  }

  int64_t points_of(const Write& write) const {
    const ir::Node& node = graph_[write.value];
    if (write.operand != Write::kWhole) return graph_[node.operands[write.operand]].type.elements();
    return node.type.elements() * (has_inner_loops(graph_, node) ? ir::product(term_dims(graph_, node)) : 1);
  }

  bool try_join(const Position& position, const Write& write) {
    Step& step = steps_[position.step];
    const std::vector<Member>& members = step.nest.members;
    if (step.sweep || step.exchange || members.size() >= kMostMembers || step.nest.exprs.size() > kMostExpressions)
      return false;
    if (step.product || stands_alone(members[0].write)) {
      // Only an epilogue may follow a product, and nothing may follow a scatter.
      const ir::Node& head = graph_[step.product.value_or(members.empty() ? 0 : members[0].write.value)];
      const bool reduces = has_inner_loops(graph_, graph_[write.value]);
      if (head.op == Op::Scatter || reduces || points_of(write) != head.type.elements()) return false;
    }
    std::optional<Nest> nest = builder_.extend(step.nest, write, step.product);
    if (nest) step.nest = std::move(*nest);
    return nest.has_value();
  }

  // The earliest step that a write may be part of, and the latest that it must come strictly after.
  std::pair<Position, Position> bounds(const Write& write, const std::vector<ir::Id>& inputs) const {
    const ir::Node& node = graph_[write.value];
    Position earliest;
    Position after;
    for (const ir::Id input : inputs) {
      Position& bound = is_assembled(graph_[input]) ? after : earliest;
      bound = std::max(bound, written_[input]);
    }
    if (!is_complete(graph_, write)) {
      if (node.op != Op::Concat) after = std::max(after, written_[write.value]);
      return {earliest, after};
    }
    // What may be overwritten in place, a base or a donated input, is first read by all who need it.
    const ir::Id base = write.operand == 0 ? laid_out_.source(node.operands[0]) : -1;
    for (const ir::Id old : {base, replaces_[write.value]}) {
      if (old < 0) continue;
      for (const Position& reader : readers_[old]) earliest = std::max(earliest, reader);
      if (graph_[old].op == Op::Parameter) after = std::max(after, settled());
    }
    return {earliest, after};
  }

  size_t awaited_by(const std::vector<ir::Id>& inputs) const {
    size_t count = 0;
    for (const ir::Id input : inputs) count = std::max(count, exchanges_until_[input]);
    return count;
  }

  // It follows the checks so far, so that other ranks never take in the results of a step that fails.
  void place_exchange(ir::Id id) {
    steps_.push_back({.nest = {{}, Expressions(Dims()), {}}, .exchange = id});
    last_exchange_ = positions_.emplace_back(std::max(written_[id], settled()).round, std::ssize(steps_) - 1);
    written_[id] = last_exchange_;
    exchanges_until_[id] = ++exchanges_;
  }

  Position find_step(const Write& write, const std::vector<ir::Id>& inputs) {
    const auto [earliest, after] = bounds(write, inputs);
    const int64_t points = points_of(write);
    std::vector<Position> candidates;
    for (const ir::Id input : inputs) {
      if (written_[input] == earliest) candidates.push_back(earliest);
    }
    for (const ir::Id input : inputs) {
      if (graph_[input].type.elements() < points || write.operand == 0) continue;
      for (const Position& reader : readers_[input] | std::views::reverse | std::views::take(kSiblingsTried)) {
        if (!steps_[reader.step].product) candidates.push_back(reader);
      }
    }
    for (auto candidate = candidates.begin(); !stands_alone(write) && candidate != candidates.end(); ++candidate) {
      const bool tried = std::find(candidates.begin(), candidate, *candidate) != candidate;
      if (!tried && *candidate >= earliest && *candidate > after && try_join(*candidate, write)) return *candidate;
    }
    // The later a step waits for an exchange, and the earlier one starts, the more work overlaps with it.
    const bool is_early = (points <= kSmallStep || is_sent_[write.value]) && awaited_by(inputs) == 0;
    const int64_t round = is_early ? std::max(earliest, after).round : ++rounds_;
    const bool gemm = laid_out_.layout(write.value).gemm();
    if (graph_[write.value].kind() == ir::Kind::Sweep) {
      steps_.push_back({std::nullopt, {{}, Expressions(Dims()), {}}, write.value});
    } else {
      steps_.push_back({gemm ? std::optional(write.value) : std::nullopt, builder_.start(write)});
    }
    return positions_.emplace_back(round, std::ssize(steps_) - 1);
  }

  void place(const Write& write) {
    const std::vector<ir::Id> inputs = inputs_of(write);
    const Position position = find_step(write, inputs);
    written_[write.value] = std::max(written_[write.value], position);
    size_t& awaited = steps_[position.step].awaited_exchanges;
    awaited = std::max(awaited, awaited_by(inputs));
    for (const ir::Id input : inputs) {
      if (readers_[input].empty() || readers_[input].back() != position) readers_[input].push_back(position);
    }
  }

  // A value reaches memory only if something loads it from there.
  void mark_stored() {
    std::vector<bool> needed = checked_;
    for (const ir::Id output : graph_.outputs) needed[laid_out_.source(output)] = true;
    for (const Step& step : steps_) {
      for (ExprId id = 0; id < step.nest.exprs.size(); ++id) {
        if (step.nest.exprs[id].form == Form::Load) needed[step.nest.exprs[id].number] = true;
      }
      if (step.exchange) needed[*step.exchange] = true;
      const std::optional<ir::Id> routine = step.routine();
      if (!routine) continue;
      for (const ir::Id operand : graph_[*routine].operands) needed[laid_out_.source(operand)] = true;
    }
    for (Step& step : steps_) {
      for (Member& member : step.nest.members) member.stored = needed[member.write.value];
    }
  }

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  std::vector<bool> materialized_;
  NestBuilder builder_;

  // By value.
  std::vector<Position> written_;
  std::vector<std::vector<Position>> readers_;
  std::vector<ir::Id> replaces_;  // The donated input whose place it takes, or -1.
  std::vector<bool> checked_;
  std::vector<bool> is_sent_;            // An exchange, or what one takes.
  std::vector<size_t> exchanges_until_;  // For an exchange, how many have started once it has; else 0.

  std::vector<Step> steps_;  // In the order of their making.
  std::vector<Position> positions_;
  Position last_check_;
  Position last_exchange_;
  size_t exchanges_ = 0;
  int64_t rounds_ = 0;
};

}  // namespace

FusedGraph fuse(const LaidOutGraph& graph, std::span<const backend::Donation> donations) {
  return Fuser(graph, donations).run();
}

}  // namespace lazuli::cpu
