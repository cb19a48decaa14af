#include "cpu/plan/memory_plan.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "cpu/target.h"

namespace lazuli::cpu {
namespace {

using Area = Place::Area;

constexpr int64_t kForever = std::numeric_limits<int64_t>::max();

// Best fit, with neighbouring gaps merged.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const bool gap_at_end = !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_;
      const int64_t offset = gap_at_end ? gaps_.rbegin()->first : end_;
      if (gap_at_end) remove(offset);
      end_ = offset + bytes;
      return offset;
    }
    const auto [size, offset] = *fit;
    remove(offset);
    if (size > bytes) give_back(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += remove(offset);
      }
    }
    gaps_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }

  int64_t size() const { return end_; }

 private:
  int64_t remove(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> gaps_;  // Sizes by offset.
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

// Memory that one value after another lives in.
struct Home {
  Place place;
  int64_t bytes;
  int64_t first_step;
  int64_t last_step;
  ir::Id tenant;
};

class Planner {
 public:
  Planner(const LaidOutGraph& graph, FusedGraph& fused, std::span<const backend::Donation> donations)
      : laid_out_(graph),
        graph_(graph.graph),
        fused_(fused),
        last_use_(graph_.size(), -1),
        output_of_(graph_.size(), -1),
        home_of_(graph_.size(), -1) {
    for (int64_t i = 0; i < std::ssize(graph_.outputs); ++i) output_of_[graph.source(graph_.outputs[i])] = i;
    for (const auto& [input, output] : donations) {
      donor_of_[output] = input;
      donated_.insert(input);
    }
  }

  MemoryPlan run() {
    find_last_uses();
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      const ir::Op op = graph_[id].op;
      if ((op != ir::Op::Parameter && op != ir::Op::Number) || last_use_[id] < 0) continue;
      const int64_t position = position_of(graph_[id]);
      if (op == ir::Op::Parameter) input_homes_[position] = std::ssize(homes_);
      found_home(id, {op == ir::Op::Parameter ? Area::Input : Area::Number, position}, -1);
    }
    for (int64_t step = 0; step < std::ssize(fused_.steps); ++step) house_step(step);

    MemoryPlan plan{std::vector<Place>(graph_.size()), lay_out_arena()};
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      if (home_of_[id] >= 0) plan.places[id] = homes_[home_of_[id]].place;
    }
    return plan;
  }

 private:
  // The loads of a step, by value: the one offset that they share or kNone, and the last stage that makes one.
  struct Access {
    ExprId offset;
    int last_stage;
  };

  std::map<ir::Id, Access> accesses(const Step& step) const {
    std::map<ir::Id, Access> found;
    const std::vector<int> stages = step.nest.last_stages();
    for (ExprId id = 0; id < step.nest.exprs.size(); ++id) {
      const Expr& expr = step.nest.exprs[id];
      if (expr.form != Form::Load || stages[id] < 0) continue;
      Access& access = found.try_emplace(static_cast<ir::Id>(expr.number), expr.operands[0], 0).first->second;
      access = {access.offset == expr.operands[0] ? access.offset : kNone, std::max(access.last_stage, stages[id])};
    }
    if (const auto routine = step.routine()) {
      for (const ir::Id operand : graph_[*routine].operands) found[laid_out_.source(operand)] = {kNone, 0};
    }
    return found;
  }

  void find_last_uses() {
    std::map<ir::Id, int64_t> starts;
    for (int64_t i = 0; i < std::ssize(fused_.steps); ++i) {
      const Step& step = fused_.steps[i];
      for (const auto& [value, access] : accesses_.emplace_back(accesses(step))) last_use_[value] = i;
      for (const Member& member : step.nest.members) last_use_[member.write.value] = i;
      if (const auto routine = step.routine()) last_use_[*routine] = i;
      if (step.exchange) starts[*step.exchange] = i;
    }
    // A step that reads an exchange waits for it. One that nothing reads may go on until the run ends.
    for (const auto& [exchange, start] : starts) {
      if (last_use_[exchange] < start) last_use_[exchange] = kForever;
    }
    for (const ir::Check& check : graph_.checks) {
      for (const ir::Id id : {check.holds, check.witness}) last_use_[id] = kForever;
    }
    for (const ir::Id output : graph_.outputs) last_use_[laid_out_.source(output)] = kForever;
  }

  void found_home(ir::Id value, Place place, int64_t step) {
    home_of_[value] = std::ssize(homes_);
    homes_.push_back({place, graph_[value].type.bytes(), step, last_use_[value], value});
  }

  // Whether the home is free by the time that `member` (null for a routine) of `step` stores there.
  bool is_free(const Home& home, ir::Id value, int64_t step, const Member* member) const {
    if (home.last_step > step || home.bytes != graph_[value].type.bytes()) return false;
    if (home.place.area == Area::Input) {
      if (!donated_.contains(home.place.position) || std::cmp_less(step, fused_.settled_after)) return false;
    } else if (home.place.area != Area::Arena) {
      return false;
    }
    if (home.last_step < step) return true;
    if (member == nullptr || !is_complete(graph_, member->write)) return false;
    const std::vector<Member>& members = fused_.steps[step].nest.members;
    const auto access = accesses_[step].find(home.tenant);
    const bool last = member->action != Member::Action::StoreInner;
    return access != accesses_[step].end() && access->second.offset == member->offset &&
           graph_[home.tenant].type.elements() == graph_[value].type.elements() &&
           (last || access->second.last_stage <= member->stage) &&
           std::ranges::none_of(members, [&](const Member& other) {
             return other.write.value == home.tenant && other.stage >= member->stage;
           });
  }

  void house(ir::Id value, int64_t step, const Member* member) {
    if (home_of_[value] >= 0) return;
    const int64_t output = output_of_[value];
    std::vector<int64_t> candidates;
    if (donor_of_.contains(output) && input_homes_.contains(donor_of_[output])) {
      candidates.push_back(input_homes_[donor_of_[output]]);
    }
    for (const auto& [input, access] : accesses_[step]) {
      // A donated input is kept for its own successor, which an update of it is or leads to.
      const bool updates = member != nullptr && member->write.operand == 0;
      if (home_of_[input] >= 0 && (updates || homes_[home_of_[input]].place.area == Area::Arena)) {
        candidates.push_back(home_of_[input]);
      }
    }
    for (const int64_t candidate : candidates) {
      Home& home = homes_[candidate];
      if (!is_free(home, value, step, member)) continue;
      if (output >= 0 && home.place.area == Area::Arena) home.place = {Area::Output, output};
      home.last_step = last_use_[value];
      home.tenant = value;
      home_of_[value] = candidate;
      return;
    }
    found_home(value, output >= 0 ? Place{Area::Output, output} : Place{Area::Arena}, step);
  }

  void house_step(int64_t index) {
    Step& step = fused_.steps[index];
    if (const auto routine = step.routine()) house(*routine, index, nullptr);
    for (Member& member : step.nest.members) {
      if (!member.stored) continue;
      house(member.write.value, index, &member);
      const Expr& value = step.nest.exprs[member.value];
      const bool copies = value.form == Form::Load && member.combiner == ir::Op::Copy;
      if (copies && home_of_[value.number] == home_of_[member.write.value] && value.operands[0] == member.offset) {
        member.stored = false;
      }
    }
  }

  int64_t lay_out_arena() {
    Arena arena;
    std::multimap<int64_t, const Home*> occupied;  // By last step.
    for (Home& home : homes_) {
      if (home.place.area != Area::Arena) continue;
      while (!occupied.empty() && occupied.begin()->first < home.first_step) {
        const Home* left = occupied.extract(occupied.begin()).mapped();
        arena.give_back(left->place.position, round_up(left->bytes, kAlignment));
      }
      home.place = {Area::Arena, arena.take(round_up(home.bytes, kAlignment)), home.bytes};
      occupied.emplace(home.last_step, &home);
    }
    return arena.size();
  }

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  FusedGraph& fused_;
  std::map<int64_t, int64_t> donor_of_;  // Inputs by output.
  std::set<int64_t> donated_;
  std::vector<std::map<ir::Id, Access>> accesses_;  // By step.

  // By value.
  std::vector<int64_t> last_use_;
  std::vector<int64_t> output_of_;
  std::vector<int64_t> home_of_;

  std::vector<Home> homes_;  // In the order of their first steps.
  std::map<int64_t, int64_t> input_homes_;
};

}  // namespace

MemoryPlan plan_memory(const LaidOutGraph& graph, FusedGraph& fused, std::span<const backend::Donation> donations) {
  return Planner(graph, fused, donations).run();
}

}  // namespace lazuli::cpu
