#include "cpu/codegen/emitter.h"

#include <algorithm>

#include "cpu/codegen/evaluator.h"
#include "ir/build.h"

namespace lazuli::cpu {
namespace {

using Action = Member::Action;
using llvm::Value;
using llvm::Values;

constexpr int kArguments = 3;
constexpr int kBoundsArgument = 2;
// A long run of additions loses the low bits of each term, so sums start afresh this often and are added in turn.
constexpr int64_t kTurnsInOneSum = 16;

class Emitter {
 public:
  Emitter(const Nest& nest, const Schedule& schedule)
      : nest_(nest),
        schedule_(schedule),
        target_(schedule.target),
        evaluator_(nest, schedule, target_, function_, source_),
        tile_(nest.loops.size(), 1),
        results_(nest.members.size(), kNone) {
    const std::vector<int> stages = nest.last_stages();
    for (ExprId id = 0; id < nest.exprs.size(); ++id) {
      if (stages[id] >= 0 && nest.exprs[id].form == Form::Reduced) results_[nest.exprs[id].number] = id;
      if (stages[id] >= 0 && nest.exprs[id].form == Form::Load) loads_.push_back(id);
    }
    for (size_t i = 0; i < nest.members.size(); ++i) {
      if (nest.members[i].stored || results_[i] != kNone) members_.push_back(&nest.members[i]);
    }
  }

  KernelSource run() {
    outer_loops(0, 0);
    source_.text = std::make_shared<KernelText>(KernelText{function_.definition(), function_.declarations()});
    return std::move(source_);
  }

 private:
  using Members = std::vector<const Member*>;
  using Turn = std::function<Values(const Values&)>;

  ir::DType dtype_of(const Member& member) const { return nest_.exprs[member.value].dtype; }

  // The vector loop's places change fastest, so that a broadcast element is done with before the next is loaded.
  void for_each_place(const std::function<void()>& visit) {
    Dims order = schedule_.outer;
    if (ir::contains(order, schedule_.vector)) order = with_innermost(order, schedule_.vector);
    const Dims sides = ir::pick(tile_, order);
    const Dims strides = ir::row_major_strides(sides);
    for (int64_t flat = 0; flat < ir::product(sides); ++flat) {
      for (size_t i = 0; i < order.size(); ++i) evaluator_.places[order[i]] = flat / strides[i] % sides[i];
      visit();
    }
    std::ranges::fill(evaluator_.places, 0);
  }

  void hoist(const Members& members, LoopSet open) {
    for (const Member* member : members) {
      for (const ExprId root : {member->value, member->guard}) evaluator_.hoist(root, open);
      if (member->action == Action::Scatter) evaluator_.hoist(member->offset, open);
    }
  }

  void fetch_rows(int64_t loop) {
    const int64_t turns = nest_.loops[loop].extent;
    for (const ExprId id : loads_) {
      const Expr& load = nest_.exprs[id];
      evaluator_.fetch_row(static_cast<ir::Id>(load.number), load.dtype, load.operands[0], loop, turns);
    }
    for (const Member* member : members_) {
      if (member->action != Action::Scatter) continue;
      evaluator_.fetch_row(member->write.value, dtype_of(*member), member->offset, loop, turns);
    }
  }

  // One loop over whole tiles, and if the extent leaves some over, another over single elements or masked vectors.
  Values run_loop(int64_t loop, const Value& begin, const Value& end, Values carried, const Turn& turn) {
    const int64_t extent = nest_.loops[loop].extent;
    const int64_t step = schedule_.step(loop);
    const int64_t unit = step / schedule_.unroll[loop];
    const auto part = [&](const Value& from, const Value& to, int64_t length, bool masked) {
      tile_[loop] = length;
      carried = function_.loop(from, to, unit * length, carried, [&](const Value& counter, const Values& current) {
        evaluator_.enter_loop();
        evaluator_.counters[loop] = counter;
        if (masked) evaluator_.tail = lanes_below(function_.binary("sub", to, counter));
        Values next = turn(current);
        if (masked) evaluator_.tail = {};
        evaluator_.leave_loop();
        return next;
      });
    };
    if (extent % step == 0) {
      part(begin, end, schedule_.unroll[loop], false);
      return carried;
    }
    Value rest = begin;
    if (extent > step) {
      const Value length = function_.binary("sub", end, begin);
      rest = function_.binary("sub", end, function_.binary("urem", length, llvm::index_constant(step)));
      part(begin, rest, schedule_.unroll[loop], false);
    }
    part(rest, end, 1, extent % unit != 0);
    return carried;
  }

  Value lanes_below(const Value& count) {
    const llvm::Type i32 = llvm::integer(32);
    return function_.compare("icmp slt", llvm::vector_constant(i32, ir::sequence(target_.lanes)),
                             function_.cast("trunc", count, i32));
  }

  void outer_loops(size_t depth, LoopSet open) {
    if (depth == schedule_.outer.size()) return body();
    hoist(members_, open);
    const int64_t loop = schedule_.outer[depth];
    const auto bound = [&](size_t which) {
      return function_.entry_load(llvm::kIndex, llvm::Function::argument(kBoundsArgument),
                                  static_cast<int64_t>(2 * depth + which));
    };
    const Value begin = bound(0);
    if (depth + 1 == schedule_.outer.size() && schedule_.inner.empty() && !schedule_.epilogue) fetch_rows(loop);
    run_loop(loop, begin, bound(1), {}, [&](const Values&) {
      // What varies within a tile would take the registers that the tile needs.
      outer_loops(depth + 1, schedule_.unroll[loop] == 1 ? open | loop_bit(loop) : open);
      return Values{};
    });
  }

  void body() {
    LoopSet open = kAfterReduction;
    for (const int64_t loop : schedule_.outer) open |= loop_bit(loop);
    const int stages = 1 + std::ranges::max(members_, {}, &Member::stage)->stage;
    std::vector<Values> sums(nest_.members.size());
    for (int stage = 0; stage < stages; ++stage) {
      Members members = members_;
      std::erase_if(members,
                    [&](const Member* member) { return member->action == Action::Store || member->stage != stage; });
      evaluator_.fetches_next_turn = stage == schedule_.fetching_stage;
      if (!members.empty()) pass(members, open, sums);
    }
    evaluator_.fetches_next_turn = false;
    size_t place = 0;
    for_each_place([&] {
      std::vector<std::pair<const Member*, Value>> stores;
      for (const Member* member : members_) {
        if (member->action == Action::Store) stores.emplace_back(member, evaluator_.value(member->value));
        if (member->action == Action::Reduce) stores.emplace_back(member, sums[member - nest_.members.data()][place]);
      }
      store_all(stores);
      ++place;
    });
  }

  // All values come before any store, since a member may overwrite what another reads.
  void store_all(const std::vector<std::pair<const Member*, Value>>& stores) {
    for (const auto& [member, value] : stores) {
      if (member->stored) evaluator_.store(member->write.value, dtype_of(*member), member->offset, value);
    }
  }

  // In the order in which loops carry them.
  void for_each_sum(const Members& members, const std::function<void(const Member&)>& visit) {
    for_each_place([&] {
      for (const Member* member : members) {
        if (member->action == Action::Reduce) visit(*member);
      }
    });
  }

  Values empty_sums(const Members& members) {
    Values sums;
    for_each_sum(members, [&](const Member& member) {
      const Value start =
          evaluator_.arithmetic().constant(dtype_of(member), identity(member.combiner, dtype_of(member)));
      sums.push_back(function_.broadcast(start, schedule_.vector == kNoLoop ? 1 : target_.lanes));
    });
    return sums;
  }

  Values add_sums(const Members& members, const Values& totals, const Values& parts) {
    Values sums;
    for_each_sum(members, [&](const Member& member) {
      const size_t next = sums.size();
      sums.push_back(evaluator_.arithmetic().combine(member.combiner, dtype_of(member), totals[next], parts[next]));
    });
    return sums;
  }

  // One run through the inner loops. Leaves each reduction's results, by place in the tile, in `sums`.
  void pass(const Members& members, LoopSet open, std::vector<Values>& sums) {
    const Values carried = inner_loops(members, 0, open, empty_sums(members));
    auto next = carried.begin();
    for_each_sum(members, [&](const Member& member) {
      Value sum = *next++;
      if (ir::contains(schedule_.inner, schedule_.vector)) {
        sum = evaluator_.arithmetic().combine_lanes(member.combiner, dtype_of(member), sum);
      }
      const auto position = &member - nest_.members.data();
      sums[position].push_back(sum);
      if (results_[position] != kNone) evaluator_.bind(results_[position], sum);
    });
  }

  Values inner_loops(const Members& members, size_t depth, LoopSet open, const Values& carried) {
    if (depth == schedule_.inner.size()) return inner_turn(members, carried);
    for_each_place([&] { hoist(members, open); });
    const int64_t loop = schedule_.inner[depth];
    if (depth + 1 == schedule_.inner.size() && members[0]->action == Action::Scatter) fetch_rows(loop);
    Value begin = llvm::index_constant(0);
    Value end = evaluator_.size(nest_.loops[loop].extent);
    for (const Clip& clip : schedule_.clips) {
      if (clip.loop == loop) narrow(clip, begin, end);
    }
    const Turn turn = [&](const Values& current) {
      for (const Clip& clip : schedule_.clips) {
        if (clip.loop == loop) evaluator_.bind(clip.condition, llvm::integer_constant(llvm::kBool, 1));
      }
      return inner_loops(members, depth + 1, open | loop_bit(loop), current);
    };
    // A product's tile leaves no registers for second sums.
    if (carried.empty() || schedule_.is_tiled) return run_loop(loop, begin, end, carried, turn);
    const int64_t block = depth + 1 == schedule_.inner.size() ? kTurnsInOneSum * schedule_.step(loop) : 1;
    if (block == 1) {
      return run_loop(loop, begin, end, carried,
                      [&](const Values& totals) { return add_sums(members, totals, turn(empty_sums(members))); });
    }
    return function_.loop(begin, end, block, carried, [&](const Value& first, const Values& totals) {
      const Value last =
          function_.intrinsic("smin", {end, function_.binary("add", first, llvm::index_constant(block))});
      return add_sums(members, totals, run_loop(loop, first, last, empty_sums(members), turn));
    });
  }

  // The condition is that rest + counter, or rest - counter, is at least 0 and below a count.
  void narrow(const Clip& clip, Value& begin, Value& end) {
    const Expr& condition = nest_.exprs[clip.condition];
    const Value rest = function_.binary("add", evaluator_.moving_part(clip.condition, clip.loop),
                                        evaluator_.size(condition.affine.constant));
    const Value first = condition.affine.factor_of(static_cast<ExprId>(clip.loop)) > 0
                            ? function_.binary("sub", llvm::index_constant(0), rest)
                            : function_.binary("sub", rest, evaluator_.size(condition.number - 1));
    begin = function_.intrinsic("smax", {begin, first});
    end = function_.intrinsic("smin", {end, function_.binary("add", first, evaluator_.size(condition.number))});
  }

  Values inner_turn(const Members& members, const Values& carried) {
    Values next;
    for_each_place([&] {
      std::vector<std::pair<const Member*, Value>> stores;
      for (const Member* member : members) {
        if (member->action == Action::Reduce) {
          next.push_back(accumulate(*member, carried[next.size()]));
          continue;
        }
        Value value = evaluator_.value(member->value);
        if (member->combiner != ir::Op::Copy) {
          const Value old = evaluator_.load(member->write.value, dtype_of(*member), member->offset, kNone);
          value = evaluator_.arithmetic().combine(member->combiner, dtype_of(*member), old, value);
        }
        stores.emplace_back(member, value);
      }
      store_all(stores);
    });
    return next;
  }

  Value accumulate(const Member& member, const Value& sum) {
    const Expr& term = nest_.exprs[member.value];
    const bool fuses =
        member.combiner == ir::Op::Add && is_float(term.dtype) && term.form == Form::Apply && term.op == ir::Op::Mul;
    Value next =
        fuses ? function_.intrinsic("fmuladd",
                                    {evaluator_.value(term.operands[0]), evaluator_.value(term.operands[1]), sum})
              : evaluator_.arithmetic().combine(member.combiner, term.dtype, sum, evaluator_.value(member.value));
    if (member.guard != kNone) next = function_.select(evaluator_.value(member.guard), next, sum);
    const bool partial = evaluator_.tail && ir::contains(schedule_.inner, schedule_.vector);
    return partial ? function_.select(evaluator_.tail, next, sum) : next;
  }

  const Nest& nest_;
  const Schedule& schedule_;
  Target target_;
  KernelSource source_;
  llvm::Function function_{kArguments};
  Evaluator evaluator_;
  Dims tile_;                    // By loop: how many places the code being written covers.
  std::vector<ExprId> results_;  // By member: the expression by which others use its reduction.
  // Those that matter.
  Members members_;
  std::vector<ExprId> loads_;
};

}  // namespace

KernelSource emit_kernel(const Nest& nest, const Schedule& schedule) { return Emitter(nest, schedule).run(); }

}  // namespace lazuli::cpu
