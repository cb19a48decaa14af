#include "cpu/plan/nest.h"

#include <algorithm>
#include <limits>

#include "cpu/plan/indexing.h"
#include "cpu/plan/materialize.h"

namespace lazuli::cpu {
namespace {

using ir::Op;
using Action = Member::Action;

constexpr int64_t kShortestSharedRow = 8;

void split(std::vector<Loop>& loops, const LoopSplit& where) {
  loops[where.loop].extent /= where.inner;
  loops.insert(loops.begin() + where.loop + 1, {where.inner, loops[where.loop].role});
}

Dims extents_of(const std::vector<Loop>& loops) {
  Dims extents;
  for (const Loop& loop : loops) extents.push_back(loop.extent);
  return extents;
}

// Whether the updates of a scatter go to different places when they differ along this axis of the indices.
bool keeps_apart(const ir::Graph& graph, const ir::Node& scatter, int64_t axis) {
  for (size_t i = 0; i < axes_of(scatter).size(); ++i) {
    const ir::Node& index = graph[scatter.operands[i + 2]];
    if (index.op != Op::Iota || axis_of(index) != axis) continue;
    if (index.type.dims[axis] <= scatter.type.dims[axes_of(scatter)[i]]) return true;
  }
  return false;
}

}  // namespace

bool is_complete(const ir::Graph& graph, const Write& write) {
  return write.operand == Write::kWhole || (write.operand == 0 && graph[write.value].op != Op::Concat);
}

std::vector<int> Nest::last_stages() const {
  std::vector<int> last(exprs.size(), -1);
  const auto need = [&](ExprId id, int stage) {
    if (id != kNone) last[id] = std::max(last[id], stage);
  };
  const auto need_member = [&](const Member& member) {
    const int stage = member.action == Action::Store ? std::numeric_limits<int>::max() : member.stage;
    need(member.value, stage);
    need(member.guard, stage);
    if (member.stored) need(member.offset, stage);
  };
  for (const Member& member : members) {
    if (member.stored) need_member(member);
  }
  for (ExprId id = exprs.size() - 1; id >= 0; --id) {
    if (last[id] < 0) continue;
    if (exprs[id].form == Form::Reduced) need_member(members[exprs[id].number]);
    exprs[id].for_each_child([&](ExprId child) { need(child, last[id]); });
  }
  return last;
}

Affine Nest::position() const {
  Index counters;
  for (ExprId loop = 0; loop < std::ssize(loops); ++loop) counters.push_back(Affine::of(loop));
  return offset_of(counters, ir::row_major_strides(extents_of(loops)));
}

// The points at which a write computes something. A reduction's are its result's axes, then its terms'.
struct NestBuilder::Space {
  Dims dims;
  Dims order;
  std::vector<Role> roles;

  bool reduces() const { return std::ranges::find(roles, Role::Inner) != roles.end(); }
};

NestBuilder::Space NestBuilder::space_of(const Write& write) const {
  const ir::Node& node = graph_.graph[write.value];
  const Layout& layout = graph_.layout(write.value);
  const int64_t rank = node.type.rank();
  const Dims& dims = (write.operand == Write::kWhole ? node : graph_.graph[node.operands[write.operand]]).type.dims;
  Space space{dims, order_of(layout.strides), std::vector(dims.size(), Role::Outer)};
  if (node.op == Op::Scatter && write.operand == 1) {
    const Dims rows = ir::pick(layout.strides, ir::other_axes(rank, axes_of(node)));
    const int64_t index_rank = std::ssize(dims) - std::ssize(rows);
    space.order = order_of(ir::join(Dims(index_rank, 0), rows));
    // Threads may share the leading axes that never meet. A later one would have them walk across memory.
    int64_t apart = 0;
    while (apart < index_rank && keeps_apart(graph_.graph, node, apart)) ++apart;
    // Nor may they share a short row, over whose cache line they would fight.
    const bool has_short_rows = ir::product({dims.begin() + index_rank, dims.end()}) < kShortestSharedRow;
    std::fill(space.roles.begin() + apart, has_short_rows ? space.roles.end() : space.roles.begin() + index_rank,
              Role::Serial);
  } else if (node.op == Op::Dot && layout.gemm()) {
    const auto columns = ir::Contraction::of(node).rhs_free(graph_.graph[node.operands[1]].type.rank());
    std::fill_n(space.roles.rbegin(), columns.size(), Role::Column);
  } else if (has_inner_loops(graph_.graph, node)) {
    const Dims terms = term_dims(graph_.graph, node);
    space.dims = ir::join(dims, terms);
    space.roles.resize(space.dims.size(), Role::Inner);
    Dims term_order = ir::sequence(std::ssize(terms), rank);
    if (node.op == Op::Dot) {
      const Dims strides = summed_strides(graph_, node.operands[0], node.operands[1], ir::Contraction::of(node));
      term_order = ir::pick(term_order, order_of(strides));
    }
    space.order = ir::join(space.order, term_order);
    if (node.op == Op::Reduce) {
      const Dims operand_axes = ir::join(ir::other_axes(std::ssize(space.dims), axes_of(node)), axes_of(node));
      space.order = ir::pick(ir::inverse_permutation(operand_axes), order_of(graph_.layout(node.operands[0]).strides));
    }
  }
  return space;
}

int64_t NestBuilder::start_of(const Write& write) const {
  const ir::Node& node = graph_.graph[write.value];
  Dims& starts = starts_.try_emplace(write.value, Dims{0}).first->second;
  while (std::ssize(starts) <= write.operand) {
    starts.push_back(starts.back() + graph_.graph[node.operands[starts.size() - 1]].type.dims[axis_of(node)]);
  }
  return starts[write.operand];
}

// One try at building a nest over given loops. It may find that a loop should be split, and must then be repeated.
class NestBuilder::Attempt {
 public:
  Attempt(const NestBuilder& builder, Nest nest, std::optional<ir::Id> product)
      : builder_(builder),
        graph_(builder.graph_),
        nest_(std::move(nest)),
        indexer_(graph_, builder.materialized_, nest_.exprs,
                 [this](ir::Id id, const Affine& offset, ExprId guard) { return read(id, offset, guard); }),
        product_(product) {}

  void add(const Write& write) {
    const Space space = builder_.space_of(write);
    const bool everywhere = ir::product(space.dims) == ir::product(extents_of(nest_.loops));
    const std::optional<Index> index = place(space, everywhere);
    if (!index) return;
    const bool inner = everywhere && std::ranges::any_of(nest_.loops, &Loop::is_inner);
    stage_ = 0;
    latest_read_ = 0;
    Member member = compute(write, *index, inner);
    stage_ = std::max({latest_read_, nest_.exprs.stage(member.value), nest_.exprs.stage(member.guard)});
    // Now that the stage is known, what earlier stages stored is loaded instead of computed again.
    if (stage_ > 0 && inner) member = compute(write, *index, inner);
    member.stage = stage_;
    nest_.members.push_back(member);
  }

  bool failed() const { return failed_; }
  std::optional<LoopSplit> wanted_split() const { return split_ ? split_ : nest_.exprs.wanted_split(); }

  std::optional<Nest> finish() {
    if (failed_) return std::nullopt;
    // Nests are most of the memory that planning a long graph takes.
    nest_.exprs.shrink_to_fit();
    return std::move(nest_);
  }

 private:
  // Deals the loops out to the axes, from the innermost. A space that is not `everywhere` gets only the outer loops.
  std::optional<Index> place(const Space& space, bool everywhere) {
    Index index(space.dims.size());
    const bool first_reduction = space.reduces() && std::ranges::none_of(nest_.loops, &Loop::is_inner);
    std::vector<Loop> loops = nest_.loops;
    int64_t next = std::ssize(loops) - 1;
    const auto skip = [&] {
      while (!everywhere && next >= 0 && loops[next].is_inner()) --next;
    };
    for (auto axis = space.order.rbegin(); axis != space.order.rend(); ++axis) {
      for (int64_t stride = 1; stride < space.dims[*axis]; stride *= loops[next--].extent) {
        skip();
        const int64_t missing = space.dims[*axis] / stride;
        if (next >= 0 && loops[next].extent > missing && loops[next].extent % missing == 0) split_ = {next, missing};
        if (next < 0 || missing % loops[next].extent != 0) return fail();
        if (first_reduction) loops[next].role = space.roles[*axis];
        if (space.reduces() && loops[next].role != space.roles[*axis]) return fail();
        index[*axis] = index[*axis] + Affine::of(static_cast<ExprId>(next)) * stride;
      }
    }
    skip();
    if (next >= 0 || (space.reduces() && !everywhere)) return fail();
    if (first_reduction) adopt(loops);
    return index;
  }

  std::nullopt_t fail() {
    failed_ = true;
    return std::nullopt;
  }

  // The members so far were computed at every point, and some of those points are now inner.
  void adopt(const std::vector<Loop>& loops) {
    nest_.loops = loops;
    for (Member& member : nest_.members) member.action = Action::StoreInner;
  }

  Member compute(const Write& write, const Index& index, bool inner) {
    const ir::Node& node = graph_.graph[write.value];
    Member member{write, inner ? Action::StoreInner : Action::Store};
    Index target = index;
    if (write.operand != Write::kWhole) {
      member.value = indexer_.element(node.operands[write.operand], index);
      if (node.op == Op::Concat) {
        target[axis_of(node)].constant += builder_.start_of(write);
      } else if (node.op == Op::UpdateSlice && write.operand == 1) {
        const auto [start, step] = ir::Region::of(node);
        for (size_t axis = 0; axis < target.size(); ++axis) target[axis] = index[axis] * step[axis] + start[axis];
      } else if (write.operand == 1) {
        target = indexer_.indexed(node, index);
        member.action = Action::Scatter;
        member.combiner = combiner_of(node);
      }
    } else if (has_inner_loops(graph_.graph, node)) {
      target.resize(node.type.rank());
      const Indexer::Term term = indexer_.term(write.value, target, {index.begin() + node.type.rank(), index.end()});
      member = {write, Action::Reduce, term.value, term.guard, kNone, reduction_combiner(node)};
    } else {
      member.value = indexer_.compute(write.value, index);
    }
    member.offset = nest_.exprs.index(offset_of(target, graph_.layout(write.value).strides));
    return member;
  }

  ExprId read(ir::Id id, const Affine& offset, ExprId guard) {
    Expressions& exprs = nest_.exprs;
    const ir::Type& type = graph_.graph[id].type;
    if (id == product_) failed_ |= offset != nest_.position();
    const auto found = std::ranges::find(nest_.members, id, [](const Member& member) { return member.write.value; });
    if (found != nest_.members.end()) {
      failed_ |= found->write.operand != Write::kWhole || exprs[found->offset].affine != offset;
      if (found->action == Action::Reduce) {
        return exprs.reduced(found - nest_.members.begin(), type.dtype, exprs.loops(found->offset), found->stage + 1);
      }
      latest_read_ = std::max(latest_read_, found->stage);
      if (found->action == Action::Store || found->stage >= stage_) return found->value;
    }
    return exprs.load(id, type, offset, guard);
  }

  const NestBuilder& builder_;
  const LaidOutGraph& graph_;
  Nest nest_;
  Indexer indexer_;
  std::optional<ir::Id> product_;
  std::optional<LoopSplit> split_;
  bool failed_ = false;
  int stage_ = 0;
  int latest_read_ = 0;
};

std::optional<Nest> NestBuilder::build(std::vector<Loop> loops, std::span<const Write> writes,
                                       std::optional<ir::Id> product) const {
  while (true) {
    Attempt attempt(*this, {loops, Expressions(extents_of(loops)), {}}, product);
    for (const Write& write : writes) {
      if (!attempt.failed()) attempt.add(write);
    }
    const std::optional<LoopSplit> wanted = attempt.wanted_split();
    // A segment's bounds narrow one loop, and could not narrow two.
    const bool has_segments = !writes.empty() && graph_.graph[writes[0].value].op == Op::SumSegments;
    if (!wanted || (has_segments && loops[wanted->loop].is_inner())) return attempt.finish();
    split(loops, *wanted);
  }
}

Nest NestBuilder::start(const Write& write) const {
  const Space space = space_of(write);
  std::vector<Loop> loops;
  for (const int64_t axis : space.order) {
    if (space.dims[axis] > 1) loops.push_back({space.dims[axis], space.roles[axis]});
  }
  const bool gemm = graph_.layout(write.value).gemm();
  std::optional<Nest> nest = build(loops, {&write, gemm ? 0U : 1U}, std::nullopt);
  if (!nest) throw InternalError("a value does not fit its own loops");
  return std::move(*nest);
}

std::optional<Nest> NestBuilder::extend(const Nest& nest, const Write& write, std::optional<ir::Id> product) const {
  Attempt attempt(*this, nest, product);
  attempt.add(write);
  if (!attempt.wanted_split()) return attempt.finish();
  std::vector<Write> writes;
  writes.reserve(nest.members.size() + 1);
  for (const Member& member : nest.members) writes.push_back(member.write);
  writes.push_back(write);
  return build(nest.loops, writes, product);
}

}  // namespace lazuli::cpu
