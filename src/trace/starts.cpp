#include "trace/starts.h"

#include <algorithm>

#include "ir/build.h"

namespace lazuli::trace {
namespace {

using ir::Dims;
using ir::Op;
using ir::Value;

bool has_region(const ir::Node& node) {
  return node.op == Op::Slice || node.op == Op::UpdateSlice || node.op == Op::Pad;
}

template <typename List>
void append_list(Key& key, const List& list) {
  key.push_back(std::ssize(list));
  key.insert(key.end(), list.begin(), list.end());
}

// A region in which some starts are known only at run time.
class MovingRegion {
 public:
  // `numbers` has no value for an axis whose start is a constant.
  MovingRegion(ir::Region region, std::vector<Value> numbers)
      : region_(std::move(region)), numbers_(std::move(numbers)) {
    for (int64_t axis = 0; axis < std::ssize(numbers_); ++axis) {
      if (numbers_[axis]) moving_.push_back(axis);
    }
  }

  Value slice(Value whole, const Dims& counts) const {
    Value part = ir::slice(whole, fixed_part(), with_moving_axes_of(counts, whole.dims()));
    for (const int64_t axis : moving_) part = take(part, axis, places(axis, whole.dims(), counts, {counts[axis]}, 0));
    return part;
  }

  Value update(Value whole, Value part) const {
    Dims axes = ir::sequence(whole.rank());
    axes.erase_if([&](int64_t axis) { return part.dim(axis) == whole.dim(axis); });
    const Dims shape = ir::pick(part.dims(), axes);
    std::vector<Value> indices;
    for (const int64_t axis : axes)
      indices.push_back(places(axis, whole.dims(), part.dims(), shape, std::ssize(indices)));
    return scatter(Op::Copy, whole, axes, indices, transpose(part, ir::join(axes, ir::other_axes(whole.rank(), axes))));
  }

  // A gather, unlike a scatter, fuses into the sum that a slice's gradient mostly joins.
  Value pad(Value part, Value fill, const Dims& extents) const {
    part = ir::pad(part, fill, fixed_part(), with_moving_axes_of(extents, part.dims()));
    for (const int64_t axis : moving_) {
      const Value place = iota(*part.graph, {ir::DType::I64, {extents[axis]}}, 0);
      const Value distance = place - broadcast_to(numbers_[axis], place.dims());
      const Value step = full_like(place, region_.step[axis]);
      const Value index =
          binary(Op::Min, binary(Op::Max, distance / step, full_like(place, 0)), full_like(place, part.dim(axis) - 1));
      part = take(part, axis, index);
      part = select(broadcast(binary(Op::Equal, index * step, distance), part.dims(), {axis}), part,
                    broadcast_to(fill, part.dims()));
    }
    return part;
  }

 private:
  static Value take(Value x, int64_t axis, Value index) {
    const Dims order = ir::join(Dims{axis}, ir::other_axes(x.rank(), {axis}));
    return transpose(gather(x, {axis}, {index}), ir::inverse_permutation(order));
  }

  // The region that takes all of each moving axis.
  ir::Region fixed_part() const {
    ir::Region region = region_;
    for (const int64_t axis : moving_) {
      region.start[axis] = 0;
      region.step[axis] = 1;
    }
    return region;
  }

  Dims with_moving_axes_of(Dims dims, const Dims& other) const {
    for (const int64_t axis : moving_) dims[axis] = other[axis];
    return dims;
  }

  // Where along `axis` of the whole the part's elements lie, as indices of `shape` that run along its axis `along`.
  Value places(int64_t axis, const Dims& whole, const Dims& part, const Dims& shape, int64_t along) const {
    const Value turn = iota(*numbers_[moving_[0]].graph, {ir::DType::I64, shape}, along);
    const int64_t step = region_.step[axis];
    const Value distance = step == 1 ? turn : turn * full_like(turn, step);
    const Value number = numbers_[axis];
    if (!number) return distance + full_like(turn, region_.start[axis]);
    // The start is in range already. Saying so shows a compiler that the places are evenly spaced.
    const Value last = full_like(number, whole[axis] - 1 - (part[axis] - 1) * step);
    return distance + broadcast_to(binary(Op::Min, binary(Op::Max, number, full_like(number, 0)), last), shape);
  }

  ir::Region region_;
  std::vector<Value> numbers_;
  Dims moving_;
};

Value moved(ir::Graph& graph, const ir::Node& node, const MovingRegion& region) {
  const Value first{&graph, node.operands[0]};
  if (node.op == Op::Slice) return region.slice(first, node.type.dims);
  const Value second{&graph, node.operands[1]};
  return node.op == Op::Pad ? region.pad(first, second, node.type.dims) : region.update(first, second);
}

bool is_empty(const ir::Graph& graph, const ir::Node& node) {
  return node.type.elements() == 0 ||
         std::ranges::any_of(node.operands, [&](ir::Id operand) { return graph[operand].type.elements() == 0; });
}

}  // namespace

Dims starts_of(const ir::Graph& graph) {
  Dims starts;
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (has_region(graph[id])) starts = ir::join(std::move(starts), ir::Region::of(graph[id]).start);
  }
  return starts;
}

Key key_without_starts(const ir::Graph& graph) {
  Key key{graph.size()};
  for (ir::Id id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    key.insert(key.end(), {static_cast<int64_t>(node.op), static_cast<int64_t>(node.type.dtype)});
    append_list(key, node.type.dims);
    append_list(key, node.operands);
    key.push_back(std::ssize(node.attributes.lists()));
    const ir::Attributes kept = has_region(node) ? ir::Attributes{ir::Region::of(node).step} : node.attributes;
    for (const Dims& list : kept.lists()) append_list(key, list);
  }
  append_list(key, graph.outputs);
  for (const ir::Check& check : graph.checks) {
    key.insert(key.end(), {check.holds, check.witness, static_cast<int64_t>(check.kind)});
    append_list(key, check.message);
  }
  return key;
}

ir::Graph with_starts_as_numbers(const ir::Graph& source, const std::vector<bool>& varies, int64_t first_number) {
  ir::Graph graph;
  graph.origin = source.origin;
  std::vector<Value> values;
  int64_t start = 0;
  for (ir::Id id = 0; id < source.size(); ++id) {
    ir::Node node = source[id];
    for (ir::Id& operand : node.operands) operand = values[operand].id;
    std::vector<Value> numbers(has_region(node) ? node.type.rank() : 0);
    bool moves = false;
    for (Value& number : numbers) {
      if (varies[start]) number = ir::number(graph, first_number + start, ir::DType::I64);
      moves |= varies[start++];
    }
    values.push_back(moves && !is_empty(graph, node) ? moved(graph, node, {ir::Region::of(node), std::move(numbers)})
                                                     : graph.add(node));
  }
  for (const ir::Check& check : source.checks) graph.adopt(check, values);
  for (const ir::Id output : source.outputs) graph.outputs.push_back(values[output].id);
  return graph;
}

}  // namespace lazuli::trace
