#include "cpu/plan/layout.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/verify.h"

namespace lazuli::cpu {

using ir::Op;

int64_t overhang(const ir::Windows& windows, size_t i, const Dims& plain, const Dims& windowed) {
  const int64_t axis = windows.axes[i];
  const int64_t last = (windowed[axis] - 1) * windows.stride[i] + (windows.size[i] - 1) * windows.dilation[i];
  return last - windows.padding[i] - (plain[axis] - 1);
}

Dims summed_strides(const LaidOutGraph& graph, ir::Id lhs, ir::Id rhs, const ir::Contraction& contraction) {
  const auto claim = [&](ir::Id id) {
    return std::pair(graph.graph[id].op == Op::Window, graph.graph[id].type.elements());
  };
  return claim(lhs) >= claim(rhs) ? ir::pick(graph.layout(lhs).strides, contraction.lhs_summed)
                                  : ir::pick(graph.layout(rhs).strides, contraction.rhs_summed);
}

const Layout& LaidOutGraph::layout(ir::Id id) const {
  while (std::ssize(layouts_) <= id) layouts_.push_back(derive(static_cast<ir::Id>(layouts_.size())));
  return layouts_[id];
}

Layout& LaidOutGraph::newest_layout(ir::Value value) {
  ensure(value.id == graph.size() - 1, "a layout is chosen too late");
  layout(value);
  return layouts_[value.id];
}

void LaidOutGraph::choose(ir::Value value, const Dims& order, Engine engine) {
  newest_layout(value) = {value.id, dense_strides(value.dims(), order), 0, false, value.elements(), engine};
}

void LaidOutGraph::convert_when_read(ir::Value value) { newest_layout(value) = layout(value.operand(0)); }

ir::Value LaidOutGraph::copy_along(ir::Value value, int64_t axis) {
  ir::Value& reordered = copies_[{value.id, axis}];
  if (!reordered) {
    reordered = copy(value);
    choose(reordered, with_innermost(order_of(layout(value).strides), axis));
  }
  return reordered;
}

Layout LaidOutGraph::dense(ir::Id id, const Dims& hint, int64_t weight) const {
  const ir::Type& type = graph[id].type;
  return {id, dense_strides(type.dims, order_of(hint)), 0, false, std::min(weight, type.elements())};
}

Layout LaidOutGraph::inherit(ir::Id id, std::span<const ir::Id> operands) const {
  // On a tie, an order that is not row-major wins: it was chosen for a reason, and gradients should follow it.
  const auto claim = [&](ir::Id operand) {
    return std::pair(layout(operand).weight, !is_row_major(layout(operand).strides));
  };
  const ir::Id leader = *std::ranges::max_element(operands, {}, claim);
  // A value that grows, as by padding, keeps its share of the say.
  const bool whole = layout(leader).weight == graph[leader].type.elements();
  return dense(id, layout(leader).strides, whole ? graph[id].type.elements() : layout(leader).weight);
}

// Axes that grow from an extent of 1 are mostly fill, so they do not stay innermost.
Layout LaidOutGraph::padded(ir::Id id) const {
  const ir::Node& node = graph[id];
  Layout result = inherit(id, std::span(node.operands).first(1));
  Dims order = order_of(result.strides);
  const Dims& before = graph[node.operands[0]].type.dims;
  const auto last = std::find_if(order.rbegin(), order.rend(), [&](int64_t axis) { return before[axis] > 1; });
  if (last != order.rend()) result.strides = dense_strides(node.type.dims, with_innermost(order, *last));
  return result;
}

Layout LaidOutGraph::reshaped(ir::Id id) const {
  const Dims& from = graph[graph[id].operands[0]].type.dims;
  const Dims& to = graph[id].type.dims;
  const Layout& operand = layout(graph[id].operands[0]);
  Layout view = operand;
  view.strides = Dims(to.size());
  bool exact = true;
  for (const ReshapeGroup& group : reshape_groups(from, to)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      exact &= operand.strides[group.from[i - 1]] == operand.strides[group.from[i]] * from[group.from[i]];
    }
    int64_t stride = operand.strides[group.from.back()];
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      view.strides[*axis] = stride;
      stride *= to[*axis];
    }
  }
  return exact ? view : dense(id, view.strides, view.weight);
}

Layout LaidOutGraph::moved(const ir::Node& node) const {
  const Dims& dims = node.type.dims;
  const Dims& from = layout(node.operands[0]).strides;
  Layout view = layout(node.operands[0]);
  if (node.op == Op::Broadcast) {
    view.strides = Dims(dims.size());
    for (size_t i = 0; i < from.size(); ++i) view.strides[axes_of(node)[i]] = from[i];
  } else if (node.op == Op::Transpose) {
    view.strides = ir::pick(from, axes_of(node));
  } else if (node.op == Op::Reverse) {
    for (const int64_t axis : axes_of(node)) {
      view.offset += (dims[axis] - 1) * from[axis];
      view.strides[axis] = -from[axis];
    }
  } else if (node.op == Op::Slice) {
    const auto region = ir::Region::of(node);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      view.offset += region.start[axis] * from[axis];
      if (dims[axis] > 1) view.strides[axis] *= region.step[axis];
    }
  } else {
    const auto windows = ir::Windows::of(node);
    for (size_t i = 0; i < windows.axes.size(); ++i) {
      const int64_t axis = windows.axes[i];
      view.offset -= windows.padding[i] * from[axis];
      view.strides[axis] *= windows.stride[i];
      view.strides.push_back(from[axis] * windows.dilation[i]);
      view.padded |= windows.padding[i] > 0 || overhang(windows, i, graph[node.operands[0]].type.dims, dims) > 0;
    }
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) view.strides[axis] = 0;
  }
  view.weight = std::min(view.weight, node.type.elements());
  return view;
}

// The indices' axes take the place of the outermost axis that they index.
Layout LaidOutGraph::gathered(ir::Id id) const {
  const ir::Node& node = graph[id];
  const auto weight = [&](ir::Id index) { return layout(index).weight; };
  const ir::Id index = *std::ranges::max_element(std::span(node.operands).subspan(1), {}, weight);
  const Dims from = dense_strides(graph[node.operands[0]].type.dims, order_of(layout(node.operands[0]).strides));
  // Spread out, the source's strides leave room between them for those of the indices.
  const int64_t room = graph[index].type.rank() + 1;
  Dims hint = ir::inverse_permutation(order_of(layout(index).strides));
  for (int64_t& place : hint) place = (std::ranges::max(ir::pick(from, axes_of(node))) + 1) * room - place - 1;
  for (const int64_t stride : ir::reduced_dims(from, axes_of(node))) hint.push_back(stride * room);
  return dense(id, hint, node.type.elements());
}

// With a base that has no order of its own, the indexed axes take the place of the indices' axes in the updates.
Layout LaidOutGraph::scattered(ir::Id id) const {
  const ir::Node& node = graph[id];
  const Dims& from = layout(node.operands[1]).strides;
  const Dims rows = ir::other_axes(node.type.rank(), axes_of(node));
  const auto first_row = from.end() - std::ssize(rows);
  Dims hint(node.type.rank(), from.begin() == first_row ? 0 : *std::max_element(from.begin(), first_row));
  for (int64_t i = 0; i < std::ssize(rows); ++i) hint[rows[i]] = first_row[i];
  return dense(id, hint, node.type.elements());
}

Layout LaidOutGraph::derive(ir::Id id) const {
  const ir::Node& node = graph[id];
  const std::span<const ir::Id> operands = node.operands;
  const int64_t elements = node.type.elements();
  const Dims no_hint(node.type.rank(), 0);
  if (elements == 0) return dense(id, no_hint, 0);
  switch (node.op) {
    case Op::Parameter: return {id, parameter_strides_.at(position_of(node)), 0, false, elements};
    case Op::Broadcast:
    case Op::Transpose:
    case Op::Slice:
    case Op::Reverse:
    case Op::Window: return moved(node);
    case Op::Reshape: return reshaped(id);
    case Op::Barrier: return layout(operands[0]).padded ? inherit(id, operands.first(1)) : layout(operands[0]);
    case Op::Pad: return padded(id);
    case Op::Scatter: return layout(operands[0]).weight > 0 ? inherit(id, operands.first(1)) : scattered(id);
    case Op::Reduce:
      return dense(id, ir::reduced_dims(layout(operands[0]).strides, axes_of(node)), layout(operands[0]).weight);
    case Op::SumSegments: return dense(id, layout(operands[0]).strides, elements);
    case Op::Exchange: return dense(id, ir::row_major_strides(node.type.dims), elements);
    case Op::Fold: return dense(id, ir::pick(layout(operands[0]).strides, ir::sequence(node.type.rank())), elements);
    case Op::Gather: return gathered(id);
    default: return operands.empty() || node.op == Op::Dot ? dense(id, no_hint, 0) : inherit(id, operands);
  }
}

}  // namespace lazuli::cpu
