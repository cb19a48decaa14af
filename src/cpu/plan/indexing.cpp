#include "cpu/plan/indexing.h"

#include "cpu/plan/materialize.h"
#include "ir/build.h"

namespace lazuli::cpu {
namespace {

using ir::Op;

// An index whose `axes` take the entries of `first`, and whose other axes take those of `rest`.
Index interleave(const Dims& axes, const Index& first, const Index& rest) {
  const int64_t rank = std::ssize(first) + std::ssize(rest);
  return ir::pick(ir::join(first, rest), ir::inverse_permutation(ir::join(axes, ir::other_axes(rank, axes))));
}

Index part(const Index& index, int64_t first, int64_t count) { return ir::pick(index, ir::sequence(count, first)); }

}  // namespace

Op reduction_combiner(const ir::Node& node) { return node.op == Op::Reduce ? combiner_of(node) : Op::Add; }

Affine offset_of(const Index& index, const Dims& strides) {
  Affine offset;
  for (size_t axis = 0; axis < index.size(); ++axis) offset = offset + index[axis] * strides[axis];
  return offset;
}

ExprId Indexer::element(ir::Id id, const Index& index, ExprId guard) {
  // A view is one step, however many ops made it.
  const Layout& layout = graph_.layout(id);
  if (materialized_[layout.source] && !layout.padded) {
    return read_(layout.source, offset_of(index, layout.strides) + layout.offset, guard);
  }
  return compute(id, index, guard);
}

ExprId Indexer::compute(ir::Id id, const Index& index, ExprId guard) {
  const ir::Node& node = graph_.graph[id];
  const ir::DType dtype = node.type.dtype;
  switch (node.kind()) {
    case ir::Kind::Source: {
      if (node.op == Op::Constant) return exprs_.constant(dtype, literal_of(node));
      const ExprId position = exprs_.index(index[axis_of(node)]);
      return dtype == ir::DType::I64 ? position : exprs_.apply(Op::Convert, dtype, {position, kNone, kNone});
    }
    case ir::Kind::Elementwise: {
      std::array<ExprId, 3> operands = {kNone, kNone, kNone};
      for (size_t i = 0; i < node.operands.size(); ++i) operands.at(i) = element(node.operands[i], index, guard);
      return exprs_.apply(node.op, dtype, operands);
    }
    case ir::Kind::Reduction: return written_out(id, index, guard);
    default: return moved(node, index, guard);
  }
}

ExprId Indexer::moved(const ir::Node& node, const Index& index, ExprId guard) {
  const ir::Id operand = node.operands[0];
  Index from = index;
  ExprId inside = kNone;
  switch (node.op) {
    case Op::Barrier: break;
    case Op::Broadcast: from = ir::pick(index, axes_of(node)); break;
    case Op::Transpose: from = ir::pick(index, ir::inverse_permutation(axes_of(node))); break;
    case Op::Reshape: from = reshaped(node, index); break;
    case Op::Gather: from = indexed(node, index, guard); break;
    case Op::Reverse:
      for (const int64_t axis : axes_of(node)) from[axis] = Affine{dims(operand)[axis] - 1} - index[axis];
      break;
    case Op::Slice: {
      const auto [start, step] = ir::Region::of(node);
      for (size_t axis = 0; axis < from.size(); ++axis) from[axis] = index[axis] * step[axis] + start[axis];
      break;
    }
    case Op::Pad: {
      const auto [start, step] = ir::Region::of(node);
      for (size_t axis = 0; axis < from.size(); ++axis) {
        if (dims(operand)[axis] == node.type.dims[axis]) continue;
        const Affine shifted = index[axis] + -start[axis];
        from[axis] = exprs_.divide(shifted, step[axis]);
        inside = exprs_.both(inside, exprs_.in_range(from[axis], dims(operand)[axis]));
        inside = exprs_.both(inside, exprs_.in_range(shifted - from[axis] * step[axis], 1));
      }
      return filled(node, from, inside, guard);
    }
    case Op::Window: {
      const auto windows = ir::Windows::of(node);
      from.resize(dims(operand).size());
      for (size_t i = 0; i < windows.axes.size(); ++i) {
        Affine& place = from[windows.axes[i]];
        place = place * windows.stride[i] + index[from.size() + i] * windows.dilation[i] + -windows.padding[i];
        if (windows.padding[i] <= 0 && overhang(windows, i, dims(operand), node.type.dims) <= 0) continue;
        inside = exprs_.both(inside, exprs_.in_range(place, dims(operand)[windows.axes[i]]));
      }
      return filled(node, from, inside, guard);
    }
    default: throw InternalError(concat("cannot index into a ", info(node.op).name));
  }
  return element(operand, from, guard);
}

ExprId Indexer::filled(const ir::Node& node, const Index& from, ExprId inside, ExprId guard) {
  const ExprId fill = element(node.operands[1], {});
  if (exprs_.never(inside)) return fill;
  return exprs_.choose(inside, element(node.operands[0], from, exprs_.both(guard, inside)), fill);
}

Index Indexer::reshaped(const ir::Node& node, const Index& index) {
  const Dims& from_dims = dims(node.operands[0]);
  Index from(from_dims.size());
  for (const ReshapeGroup& group : reshape_groups(from_dims, node.type.dims)) {
    const Affine flat = offset_of(ir::pick(index, group.to), ir::row_major_strides(ir::pick(node.type.dims, group.to)));
    const Dims strides = ir::row_major_strides(ir::pick(from_dims, group.from));
    // Remainders are written as differences of quotients, which cancel when the axes are put together again.
    Affine outer;
    for (size_t i = 0; i < strides.size(); ++i) {
      const Affine quotient = exprs_.divide(flat, strides[i]);
      from[group.from[i]] = quotient - outer * from_dims[group.from[i]];
      outer = quotient;
    }
  }
  return from;
}

Index Indexer::indexed(const ir::Node& node, const Index& index, ExprId guard) {
  const Dims& axes = axes_of(node);
  const size_t first = node.operands.size() - axes.size();
  const int64_t rank = std::ssize(dims(node.operands[first]));
  Index chosen;
  for (size_t i = 0; i < axes.size(); ++i) {
    const ExprId position = element(node.operands[first + i], part(index, 0, rank), guard);
    chosen.push_back(exprs_.clamp(position, dims(node.operands[0])[axes[i]]));
  }
  return interleave(axes, chosen, part(index, rank, std::ssize(index) - rank));
}

ExprId Indexer::written_out(ir::Id id, const Index& index, ExprId guard) {
  const ir::Node& node = graph_.graph[id];
  const Op combiner = reduction_combiner(node);
  const ExprId nothing = exprs_.constant(node.type.dtype, identity(combiner, node.type.dtype));
  const Dims extents = term_dims(graph_.graph, node);
  const Dims strides = ir::row_major_strides(extents);
  ExprId total = kNone;
  for (int64_t flat = 0; flat < ir::product(extents); ++flat) {
    Index which;
    for (size_t i = 0; i < extents.size(); ++i) which.push_back({flat / strides[i] % extents[i]});
    const Term next = term(id, index, which, guard);
    if (exprs_.never(next.guard)) continue;
    const ExprId value = exprs_.choose(next.guard, next.value, nothing);
    total = total == kNone ? value : exprs_.apply(combiner, node.type.dtype, {total, value, kNone});
  }
  return total == kNone ? nothing : total;
}

Indexer::Term Indexer::term(ir::Id id, const Index& index, const Index& which, ExprId guard) {
  const ir::Node& node = graph_.graph[id];
  if (node.op == Op::Fold) return fold_term(node, index, which, guard);
  if (node.op == Op::Dot) return dot_term(node, index, which, guard);
  if (node.op == Op::SumSegments) return segment_term(node, index, which[0], guard);
  return {element(node.operands[0], interleave(axes_of(node), which, index), guard)};
}

Indexer::Term Indexer::segment_term(const ir::Node& node, Index index, const Affine& row, ExprId guard) {
  const int64_t rows = dims(node.operands[0])[0];
  const auto bound = [&](const Affine& which) {
    return exprs_.clamp(element(node.operands[1], {which}, guard), rows + 1);
  };
  const ExprId has_begun = exprs_.in_range(row - bound(index[0]), rows);
  const ExprId inside = exprs_.both(has_begun, exprs_.in_range(bound(index[0] + 1) + -1 - row, rows));
  index[0] = row;
  return {element(node.operands[0], index, guard), inside};
}

Indexer::Term Indexer::fold_term(const ir::Node& node, const Index& index, const Index& which, ExprId guard) {
  const auto windows = ir::Windows::of(node);
  Index from = index;
  ExprId lands = kNone;
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    const int64_t axis = windows.axes[i];
    const int64_t stride = windows.stride[i];
    const Affine place = index[axis] + windows.padding[i];
    if (windows.dilation[i] == 1) {
      from[axis] = exprs_.divide(place, stride) - which[i];
      from.push_back(place - from[axis] * stride);
      if (windows.size[i] % stride != 0) lands = exprs_.both(lands, exprs_.in_range(from.back(), windows.size[i]));
    } else {
      const Affine start = place - which[i] * windows.dilation[i];
      from[axis] = exprs_.divide(start, stride);
      from.push_back(which[i]);
      lands = exprs_.both(lands, exprs_.in_range(start - from[axis] * stride, 1));
    }
    lands = exprs_.both(lands, exprs_.in_range(from[axis], dims(node.operands[0])[axis]));
  }
  return {element(node.operands[0], from, exprs_.both(guard, lands)), lands};
}

Indexer::Term Indexer::dot_term(const ir::Node& node, const Index& index, const Index& which, ExprId guard) {
  const auto contraction = ir::Contraction::of(node);
  const int64_t batch_rank = std::ssize(contraction.lhs_batch);
  const Index shared = ir::join(part(index, 0, batch_rank), which);
  int64_t next_free = batch_rank;
  ExprId inside = kNone;
  const auto factor = [&](ir::Id operand, const Dims& shared_axes) {
    const int64_t free = std::ssize(dims(operand)) - std::ssize(shared);
    const ExprId value = element(operand, interleave(shared_axes, shared, part(index, next_free, free)), guard);
    next_free += free;
    // A tap on a convolution's padding is no term at all, which lets the loops skip it.
    const Expr expr = exprs_[value];
    if (!graph_.layout(operand).padded || expr.form != Form::Apply || expr.op != Op::Select) return value;
    const Expr& fill = exprs_[expr.operands[2]];
    if (fill.form != Form::Constant || fill.number != 0) return value;
    inside = exprs_.both(inside, expr.operands[0]);
    return expr.operands[1];
  };
  const ExprId left = factor(node.operands[0], ir::join(contraction.lhs_batch, contraction.lhs_summed));
  const ExprId right = factor(node.operands[1], ir::join(contraction.rhs_batch, contraction.rhs_summed));
  return {exprs_.apply(Op::Mul, node.type.dtype, {left, right, kNone}), inside};
}

}  // namespace lazuli::cpu
