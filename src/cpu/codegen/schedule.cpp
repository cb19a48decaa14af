#include "cpu/codegen/schedule.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "cpu/codegen/access.h"

namespace lazuli::cpu {
namespace {

using Action = Member::Action;

// Costs, in instructions.
constexpr double kScatteredLaneCost = 2;
constexpr double kCostlyOpCost = 20;
constexpr double kLaneSumCost = 10;

// A core issues two loads and two multiply-adds a cycle, and each multiply-add waits four cycles for the last.
constexpr double kChainLatency = 8;
constexpr double kTurnOverhead = 2;
constexpr double kVectorLoadCost = 1.25;  // Vectors come from further away than broadcast elements do.
constexpr int64_t kSmallProduct = 1 << 20;
constexpr int64_t kLongestTileSide = 12;
constexpr int64_t kPlainTileSide = 8;
// Columns are reduced a few vectors at a time, for whole cache lines and independent sums, if the code stays small.
constexpr int64_t kColumnUnroll = 4;
constexpr int64_t kMostUnrolledExpressions = 160;
constexpr int64_t kLinesThatStayInCache = 256;
constexpr int64_t kBytesInCache = 16 << 20;

class Scheduler {
 public:
  Scheduler(Nest& nest, const ir::Graph& graph, const Target& target)
      : nest_(nest), exprs_(nest.exprs), graph_(graph), target_(target) {
    const std::vector<int> stages = nest.last_stages();
    for (ExprId id = 0; id < exprs_.size(); ++id) {
      if (stages[id] >= 0) live_.push_back(id);
    }
    schedule_.target = target;
    schedule_.unroll.resize(nest.loops.size(), 1);
  }

  Schedule run(Company company) {
    merge_loops();
    const auto cost_of = [&](int64_t loop) { return cost(loop); };
    if (company == Company::Product) {
      // Tiles begin at any row, but only at whole vectors of columns.
      schedule_.epilogue = true;
      const bool has_columns = !schedule_.outer.empty() && nest_.loops[schedule_.outer.back()].role == Role::Column;
      if (has_columns) schedule_.vector = schedule_.outer.back();
    } else {
      Dims candidates = ir::join(ir::join({kNoLoop}, schedule_.outer), schedule_.inner);
      candidates.erase_if([&](int64_t loop) { return loop != kNoLoop && !may_fill_lanes(loop); });
      if (company == Company::Kernels && candidates.size() > 2) candidates = {kNoLoop, candidates.back()};
      std::ranges::reverse(candidates);
      schedule_.vector = *std::ranges::min_element(candidates, {}, cost_of);
      for (Dims* loops : {&schedule_.outer, &schedule_.inner}) {
        if (ir::contains(*loops, schedule_.vector)) *loops = with_innermost(*loops, schedule_.vector);
      }
    }
    schedule_.cost = cost(schedule_.vector);
    if (schedule_.inner.empty()) {
      if (company == Company::None) finish_cache_lines();
      return schedule_;
    }

    const Member& first = nest_.members[0];
    const bool multiplies = reduces_by(ir::Op::Dot);
    const bool sums_segments = reduces_by(ir::Op::SumSegments);
    if (multiplies || sums_segments) clip(first);
    // Each row is in one segment.
    if (sums_segments) schedule_.cost /= static_cast<double>(graph_[first.write.value].type.dims[0]);
    if (multiplies) {
      tile_product(first);
    } else if (ir::contains(schedule_.outer, schedule_.vector)) {
      const int64_t repeated = std::ranges::count_if(
          live_, [&](ExprId id) { return exprs_[id].form != Form::Index && exprs_.depends(id, schedule_.vector); });
      const int64_t affordable = std::max<int64_t>(kMostUnrolledExpressions / (repeated + 1), 1);
      const int64_t vectors = std::max<int64_t>(extent(schedule_.vector) / target_.lanes, 1);
      // The rows of a segment are mostly gathered from far apart, so it takes as much of each as it can.
      const int64_t wanted = sums_segments ? target_.registers / 2 : kColumnUnroll;
      const auto most = static_cast<uint64_t>(std::min({wanted, affordable, vectors}));
      schedule_.unroll[schedule_.vector] = static_cast<int64_t>(std::bit_floor(most));
      const bool has_more_turns = extent(schedule_.vector) > schedule_.step(schedule_.vector);
      if (sums_segments && has_more_turns && bytes_of(largest_load(first)) > kBytesInCache)
        schedule_.fetching_stage = 0;
      if (first.action == Action::Scatter) scatter_whole_rows();
    } else if (schedule_.vector != kNoLoop && !schedule_.outer.empty()) {
      // A second pass finds its row in cache, and would leave memory idle.
      schedule_.fetching_stage = 1;
    }
    return schedule_;
  }

 private:
  int64_t extent(int64_t loop) const { return nest_.loops[loop].extent; }

  bool reduces_by(ir::Op op) const {
    return nest_.members[0].action == Action::Reduce && graph_[nest_.members[0].write.value].op == op;
  }

  // Lanes with different segments could not narrow the loop over rows.
  bool may_fill_lanes(int64_t loop) const {
    if (nest_.loops[loop].role == Role::Serial) return false;
    return !reduces_by(ir::Op::SumSegments) || !exprs_.depends(nest_.members[0].guard, loop);
  }

  // Two loops are one if every index steps through them as through one.
  void merge_loops() {
    for (int64_t loop = 0; loop < std::ssize(nest_.loops); ++loop) {
      Dims& loops = nest_.loops[loop].is_inner() ? schedule_.inner : schedule_.outer;
      const auto in_step = [&](ExprId id) {
        const Affine& affine = exprs_[id].affine;
        const auto factor = [&](int64_t which) { return affine.factor_of(static_cast<ExprId>(which)); };
        return factor(loops.back()) == factor(loop) * extent(loop);
      };
      if (!loops.empty() && nest_.loops[loops.back()].role == nest_.loops[loop].role &&
          std::ranges::all_of(live_, in_step)) {
        nest_.loops[loop].extent *= std::exchange(nest_.loops[loops.back()].extent, 1);
        exprs_.erase_loop(loops.back());
        loops.pop_back();
      }
      loops.push_back(loop);
    }
  }

  double access_cost(ExprId offset, int64_t vector) const {
    if (vector == kNoLoop) return 1;
    const std::optional<int64_t> stride = lane_stride(exprs_, offset, vector);
    if (stride == 0 || stride == 1) return 1;
    if (stride && is_short_stride(*stride)) return static_cast<double>(2 * std::abs(*stride));
    return kScatteredLaneCost * static_cast<double>(target_.lanes);
  }

  double own_cost(ExprId id, int64_t vector) const {
    const Expr& expr = exprs_[id];
    const bool in_lanes = vector != kNoLoop && exprs_.depends(id, vector);
    switch (expr.form) {
      case Form::Load: return access_cost(expr.operands[0], vector);
      case Form::Apply: return info(expr.op).has(ir::kCostly) ? kCostlyOpCost : 1;
      case Form::InRange: return in_lanes ? 4 : 1;
      case Form::Quotient: return in_lanes ? kScatteredLaneCost * static_cast<double>(target_.lanes) : 1;
      default: return 0;
    }
  }

  double cost(int64_t vector) const {
    const auto turns = [&](const Dims& loops) {
      double count = 1;
      for (const int64_t loop : loops) {
        count *= static_cast<double>(loop == vector ? ceil_div(extent(loop), target_.lanes) : extent(loop));
      }
      return count;
    };
    const double inner_turns = turns(schedule_.inner);
    const auto times = [&](ExprId id) {
      return std::ranges::any_of(schedule_.inner, [&](int64_t loop) { return exprs_.depends(id, loop); }) ? inner_turns
                                                                                                          : 1;
    };
    double total = 1;
    for (const ExprId id : live_) total += times(id) * own_cost(id, vector);
    for (const Member& member : nest_.members) {
      if (member.stored) total += times(member.offset) * access_cost(member.offset, vector);
      if (member.action != Action::Reduce) continue;
      total += inner_turns + (ir::contains(schedule_.inner, vector) ? kLaneSumCost : 0);
    }
    return total * turns(schedule_.outer);
  }

  // In a transposition each lane has a cache line of its own. The loop that goes along those lines runs innermost, or
  // they would be gone from the cache before their next element is wanted.
  void finish_cache_lines() {
    if (schedule_.vector == kNoLoop || extent(schedule_.vector) <= kLinesThatStayInCache) return;
    for (const ExprId id : live_) {
      const auto stride = lane_stride(exprs_, id, schedule_.vector);
      if (exprs_[id].form != Form::Index || !stride || std::abs(*stride) < target_.lanes) continue;
      const auto along =
          std::ranges::find_if(schedule_.outer, [&](int64_t loop) { return lane_stride(exprs_, id, loop) == 1; });
      if (along == schedule_.outer.end()) continue;
      schedule_.outer = with_innermost(schedule_.outer, *along);
      return;
    }
  }

  // Down the columns, each turn would go to other pages. So the row runs innermost, and threads share only it.
  void scatter_whole_rows() {
    schedule_.outer.insert(schedule_.outer.end() - 1, schedule_.inner.begin(), schedule_.inner.end());
    schedule_.inner.clear();
  }

  void collect(ExprId id, Form form, std::vector<ExprId>& found) const {
    if (id == kNone) return;
    if (exprs_[id].form == form) {
      if (std::ranges::find(found, id) == found.end()) found.push_back(id);
    } else {
      exprs_[id].for_each_child([&](ExprId child) { collect(child, form, found); });
    }
  }

  int64_t bytes_of(ExprId load) const {
    return load == kNone ? 0 : graph_[static_cast<ir::Id>(exprs_[load].number)].type.bytes();
  }

  // The one from the largest value; kNone if the member has no load.
  ExprId largest_load(const Member& member) const {
    std::vector<ExprId> loads = {kNone};
    collect(member.value, Form::Load, loads);
    return *std::ranges::max_element(loads, {}, [&](ExprId load) { return bytes_of(load); });
  }

  struct Side {
    int64_t loop = kNoLoop;
    int64_t length = 1;
  };

  // The time of one turn of the inner loops, in half cycles.
  double tile_time(const std::vector<ExprId>& loads, Side first, Side second) const {
    double load_time = 0;
    for (const ExprId load : loads) {
      double count = schedule_.vector != kNoLoop && exprs_.depends(load, schedule_.vector) ? kVectorLoadCost : 1;
      for (const Side& side : {first, second}) {
        if (side.loop != kNoLoop && exprs_.depends(load, side.loop)) count *= static_cast<double>(side.length);
      }
      load_time += count;
    }
    const auto sums = static_cast<double>(first.length * second.length);
    return std::max({sums, load_time, kChainLatency}) + kTurnOverhead + load_time / 4;
  }

  // The time of all tiles, with the leftovers that are done one by one, for each result.
  double tiling_time(const std::vector<ExprId>& loads, Side first, Side second) const {
    const auto shares = [&](Side side) -> std::array<std::pair<Side, double>, 2> {
      if (side.loop == kNoLoop) return {{{side, 1}, {side, 0}}};
      const int64_t unit = side.loop == schedule_.vector ? target_.lanes : 1;
      const auto all = static_cast<double>(ceil_div(extent(side.loop), unit));
      const int64_t whole = extent(side.loop) / (unit * side.length);
      const double left = all - static_cast<double>(whole * side.length);
      return {{{side, static_cast<double>(whole) / all}, {{side.loop, 1}, left / all}}};
    };
    double time = 0;
    for (const auto& [one, one_share] : shares(first)) {
      for (const auto& [other, other_share] : shares(second))
        time += one_share * other_share * tile_time(loads, one, other);
    }
    return time;
  }

  // Such a product waits for its loads, so constant sizes and a tile that suits them gain little. In attention over a
  // growing sequence they would cost a compile for every token.
  bool is_small_matrix_vector(const std::vector<ExprId>& loads) const {
    const Dims loops = ir::join(schedule_.outer, schedule_.inner);
    int64_t points = 1;
    for (const int64_t loop : loops) points *= extent(loop);
    return points <= kSmallProduct && std::ranges::any_of(loads, [&](ExprId load) {
             return std::ranges::all_of(loops, [&](int64_t loop) { return exprs_.depends(load, loop); });
           });
  }

  int64_t units(int64_t loop) const { return extent(loop) / (loop == schedule_.vector ? target_.lanes : 1); }

  std::pair<Side, Side> plain_tile(const Member& product) const {
    for (const int64_t loop : schedule_.outer | std::views::reverse) {
      if (units(loop) < 2 || exprs_.depends(product.guard, loop)) continue;
      return {{loop, std::min<int64_t>(kPlainTileSide, std::bit_floor<uint64_t>(units(loop)))}, {}};
    }
    return {};
  }

  std::pair<Side, Side> fastest_tile(const Member& product, const std::vector<ExprId>& loads) const {
    std::vector<Side> sides = {Side{}};
    for (const int64_t loop : schedule_.outer) {
      const int64_t longest = std::min(kLongestTileSide, units(loop));
      for (int64_t length = 2; length <= longest && !exprs_.depends(product.guard, loop); ++length)
        sides.push_back({loop, length});
    }
    const bool is_wide = schedule_.vector != kNoLoop && byte_size(exprs_[product.value].dtype) == sizeof(double);
    const int64_t vectors = target_.registers / (is_wide ? 2 : 1);
    std::pair<Side, Side> best;
    double best_time = tiling_time(loads, {}, {});
    for (const Side& first : sides) {
      for (const Side& second : sides) {
        const int64_t registers = first.length * second.length + std::min(first.length, second.length) + 1;
        if (first.loop >= second.loop || registers > vectors) continue;
        // On a tie the inner loops win, whose data lie closer together.
        if (const double time = tiling_time(loads, first, second); time <= best_time) {
          best = {first, second};
          best_time = time;
        }
      }
    }
    return best;
  }

  // Keeps a tile of sums in registers, so that each loaded element is used several times.
  void tile_product(const Member& product) {
    std::vector<ExprId> loads;
    collect(product.value, Form::Load, loads);
    schedule_.is_tiled = !is_small_matrix_vector(loads);
    const auto [first, second] = schedule_.is_tiled ? fastest_tile(product, loads) : plain_tile(product);
    for (const Side& side : {first, second}) {
      if (side.loop != kNoLoop) schedule_.unroll[side.loop] = side.length;
    }
    // The larger operand is read once: the loops that do not move in it go inside.
    const ExprId largest = largest_load(product);
    std::ranges::stable_partition(schedule_.outer, [&](int64_t loop) { return exprs_.depends(largest, loop); });
  }

  void clip(const Member& product) {
    std::vector<ExprId> conditions = {product.guard};
    while (!conditions.empty()) {
      const ExprId id = conditions.back();
      conditions.pop_back();
      if (id == kNone) continue;
      const Expr& expr = exprs_[id];
      if (expr.form == Form::Apply && expr.op == ir::Op::And) {
        conditions.insert(conditions.end(), expr.operands.begin(), expr.operands.end());
      }
      if (expr.form != Form::InRange || (schedule_.vector != kNoLoop && exprs_.depends(id, schedule_.vector))) continue;
      const auto last = std::ranges::find_if(schedule_.inner.rbegin(), schedule_.inner.rend(),
                                             [&](int64_t loop) { return exprs_.depends(id, loop); });
      if (last != schedule_.inner.rend() && std::abs(lane_stride(exprs_, id, *last).value_or(0)) == 1) {
        schedule_.clips.push_back({*last, id});
      }
    }
  }

  Nest& nest_;
  Expressions& exprs_;
  const ir::Graph& graph_;
  Target target_;
  std::vector<ExprId> live_;
  Schedule schedule_;
};

}  // namespace

Schedule schedule(Nest& nest, const ir::Graph& graph, const Target& target, Company company) {
  return Scheduler(nest, graph, target).run(company);
}

std::optional<int64_t> lane_stride(const Expressions& exprs, ExprId index, int64_t loop) {
  const Affine& affine = exprs[index].affine;
  const auto bends = [&](const Affine::Term& term) { return term.atom != loop && exprs.depends(term.atom, loop); };
  if (std::ranges::any_of(affine.terms, bends)) return std::nullopt;
  return affine.factor_of(static_cast<ExprId>(loop));
}

}  // namespace lazuli::cpu
