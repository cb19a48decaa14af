#include "ir/build.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/verify.h"

namespace lazuli::ir {
namespace {

Value add(Op op, Type type, const std::vector<Value>& operands, std::vector<Dims> attributes = {}) {
  Node node{op, std::move(type), {}, std::move(attributes)};
  for (const Value operand : operands) {
    ensure(operand && operand.graph == operands[0].graph, info(op).name, ": operands must be values of one graph");
    node.operands.push_back(operand.id);
  }
  return operands.at(0).graph->add(std::move(node));
}

// A node with the element type of its first operand.
Value shaped(Op op, const Dims& dims, const std::vector<Value>& operands, std::vector<Dims> attributes = {}) {
  return add(op, {operands.at(0).dtype(), dims}, operands, std::move(attributes));
}

void expect_in_range(const Dims& axes, int64_t rank) {
  if (std::ranges::any_of(axes, [&](int64_t axis) { return axis < 0 || axis >= rank; })) {
    throw ShapeError(concat("axes ", to_string(axes), " are out of range for rank ", rank));
  }
}

Dims replaced(Dims dims, const Dims& axes, const Dims& extents) {
  expect_in_range(axes, std::ssize(dims));
  if (axes.size() != extents.size()) throw ShapeError("each axis needs one extent");
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = extents[i];
  return dims;
}

int64_t literal_bits(DType dtype, Literal value) {
  if (is_float(dtype)) {
    const auto rounded = [&](auto x) { return dtype == DType::F64 ? static_cast<double>(x) : static_cast<float>(x); };
    return std::bit_cast<int64_t>(std::visit(rounded, value));
  }
  if (dtype == DType::Bool) return std::visit([](auto x) { return x != 0 ? 1 : 0; }, value);
  const auto whole = std::visit([](auto x) { return static_cast<uint64_t>(static_cast<int64_t>(x)); }, value);
  const int64_t unused = 64 - 8 * byte_size(dtype);
  return is_signed_integer(dtype) ? static_cast<int64_t>(whole << unused) >> unused
                                  : static_cast<int64_t>(whole << unused >> unused);
}

bool covers(const Region& region, const Dims& part, const Dims& whole) {
  return part == whole && region.start == Dims(whole.size(), 0);
}

}  // namespace

Value parameter(Graph& graph, int64_t position, Type type) {
  return graph.add({Op::Parameter, std::move(type), {}, {{position}}});
}

Value number(Graph& graph, int64_t position, DType dtype) {
  return graph.add({Op::Number, {dtype, {}}, {}, {{position}}});
}

Value constant(Graph& graph, Type type, Literal value) {
  const int64_t bits = literal_bits(type.dtype, value);
  return graph.add({Op::Constant, std::move(type), {}, {{bits}}});
}

Value full_like(Value like, Literal value) { return constant(*like.graph, like.type(), value); }

Value iota(Graph& graph, Type type, int64_t axis) { return graph.add({Op::Iota, std::move(type), {}, {{axis}}}); }

Value convert(Value x, DType dtype) { return x.dtype() == dtype ? x : add(Op::Convert, {dtype, x.dims()}, {x}); }

Value bitcast(Value x, DType dtype) { return x.dtype() == dtype ? x : add(Op::Bitcast, {dtype, x.dims()}, {x}); }

Value copy(Value x) { return add(Op::Copy, x.type(), {x}); }

Value barrier(Value x, Value after) { return add(Op::Barrier, x.type(), {x, after.elements() == 0 ? x : after}); }

Value unary(Op op, Value x) { return add(op, x.type(), {x}); }

Value binary(Op op, Value x, Value y) {
  return add(op, {info(op).has(kCompares) ? DType::Bool : x.dtype(), x.dims()}, {x, y});
}

Value select(Value condition, Value if_true, Value if_false) {
  return add(Op::Select, if_true.type(), {condition, if_true, if_false});
}

Value broadcast(Value x, const Dims& dims, const Dims& axes) {
  expect_in_range(axes, std::ssize(dims));
  if (std::ssize(axes) != x.rank()) throw ShapeError("a broadcast places every axis");
  if (x.dims() == dims) return x;
  // The primitive only adds axes, so stretched ones are dropped first.
  Dims kept = sequence(x.rank());
  kept.erase_if([&](int64_t axis) { return x.dim(axis) == 1 && dims[axes[axis]] != 1; });
  return shaped(Op::Broadcast, dims, {reshape(x, pick(x.dims(), kept))}, {pick(axes, kept)});
}

Value broadcast_to(Value x, const Dims& dims) {
  return broadcast(x, dims, sequence(x.rank(), std::ssize(dims) - x.rank()));
}

Value reshape(Value x, const Dims& dims) { return x.dims() == dims ? x : shaped(Op::Reshape, dims, {x}); }

Value transpose(Value x, const Dims& permutation) {
  if (permutation == sequence(x.rank())) return x;
  expect_in_range(permutation, x.rank());
  return shaped(Op::Transpose, pick(x.dims(), permutation), {x}, {permutation});
}

Value slice(Value x, const Region& region, const Dims& dims) {
  return covers(region, dims, x.dims()) ? x : shaped(Op::Slice, dims, {x}, region.lists());
}

Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count) {
  const Region region{replaced(Dims(x.rank(), 0), {axis}, {start}), Dims(x.rank(), 1)};
  return slice(x, region, replaced(x.dims(), {axis}, {count}));
}

Value reverse(Value x, const Dims& axes) { return axes.empty() ? x : shaped(Op::Reverse, x.dims(), {x}, {axes}); }

Value pad(Value x, Value fill, const Region& region, const Dims& dims) {
  return covers(region, x.dims(), dims) ? x : shaped(Op::Pad, dims, {x, fill}, region.lists());
}

Value concatenate(const std::vector<Value>& parts, int64_t axis) {
  if (parts.empty()) throw ShapeError("nothing to concatenate");
  int64_t total = 0;
  for (const Value part : parts) {
    expect_in_range({axis}, part.rank());
    total += part.dim(axis);
  }
  return parts.size() == 1 ? parts[0] : shaped(Op::Concat, replaced(parts[0].dims(), {axis}, {total}), parts, {{axis}});
}

Value update_slice(Value base, Value update, const Region& region) {
  if (update.dtype() == base.dtype() && covers(region, update.dims(), base.dims())) return update;
  return shaped(Op::UpdateSlice, base.dims(), {base, update}, region.lists());
}

Value window(Value x, Value fill, const Windows& windows, const Dims& counts) {
  return shaped(Op::Window, join(replaced(x.dims(), windows.axes, counts), windows.size), {x, fill}, windows.lists());
}

Value fold(Value taps, const Windows& windows, const Dims& extents) {
  const int64_t rank = std::max<int64_t>(taps.rank() - std::ssize(windows.axes), 0);
  return shaped(Op::Fold, replaced(pick(taps.dims(), sequence(rank)), windows.axes, extents), {taps}, windows.lists());
}

Value gather(Value x, const Dims& axes, const std::vector<Value>& indices) {
  if (indices.empty()) throw ShapeError("a gather needs an index");
  return shaped(Op::Gather, indexed_dims(x.dims(), axes, indices[0].dims()), join({x}, indices), {axes});
}

Value scatter(Op combiner, Value base, const Dims& axes, const std::vector<Value>& indices, Value updates) {
  return shaped(Op::Scatter, base.dims(), join({base, updates}, indices), {axes, {static_cast<int64_t>(combiner)}});
}

Value reduce(Op combiner, Value x, Dims axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  return shaped(Op::Reduce, reduced_dims(x.dims(), axes), {x}, {axes, {static_cast<int64_t>(combiner)}});
}

Value sum_segments(Value x, Value bounds) {
  return shaped(Op::SumSegments, replaced(x.dims(), {0}, {bounds.elements() - 1}), {x, bounds});
}

Value exchange(Value x, const Collective& collective) {
  return shaped(Op::Exchange, x.dims(), {x}, collective.lists());
}

Literal identity(Op combiner, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int64_t signed_max = std::numeric_limits<int64_t>::max() >> (64 - 8 * byte_size(dtype));
  int64_t value = 0;
  switch (combiner) {
    case Op::Mul: value = 1; break;
    case Op::And: value = -1; break;
    case Op::Max:
      if (is_float(dtype)) return -kInfinity;
      value = is_signed_integer(dtype) ? -signed_max - 1 : 0;
      break;
    case Op::Min:
      if (is_float(dtype)) return kInfinity;
      value = is_signed_integer(dtype) ? signed_max : -1;
      break;
    default: break;
  }
  return is_float(dtype) ? Literal(static_cast<double>(value)) : Literal(literal_bits(dtype, value));
}

Value argsort(Value keys, int64_t axis, int64_t count) {
  const Type positions{DType::I64, replaced(keys.dims(), {axis}, {count})};
  if (keys.dim(axis) == 1 && count == 1) return constant(*keys.graph, positions, 0);
  // Back ends count positions in the type of the keys.
  const bool is_long = keys.dim(axis) > std::numeric_limits<int32_t>::max();
  return add(Op::Argsort, positions, {is_long ? convert(keys, DType::I64) : keys}, {{axis}});
}

Value scan(Op combiner, Value x, int64_t axis) {
  expect_in_range({axis}, x.rank());
  return x.dim(axis) <= 1 ? x : shaped(Op::Scan, x.dims(), {x}, {{axis}, {static_cast<int64_t>(combiner)}});
}

Value fourier(Value x, int64_t length, int64_t parts, const Transform& transform) {
  return shaped(Op::Fourier, replaced(x.dims(), {x.rank() - 2, x.rank() - 1}, {length, parts}), {x}, transform.lists());
}

Value recurrence(Value factors, Value terms, int64_t axis) {
  expect_in_range({axis}, terms.rank());
  return terms.dim(axis) <= 1 ? terms : shaped(Op::Recurrence, terms.dims(), {factors, terms}, {{axis}});
}

Value dot(Value lhs, Value rhs, const Contraction& contraction) {
  return shaped(Op::Dot, dot_dims(lhs.dims(), rhs.dims(), contraction), {lhs, rhs}, contraction.lists());
}

Value conv(Value input, Value weight, const Convolution& convolution) {
  return shaped(Op::Conv, conv_dims(input.dims(), weight.dims(), convolution), {input, weight}, convolution.lists());
}

Value conv_input_grad(Value output_grad, Value weight, const Dims& input_dims, const Convolution& convolution) {
  return shaped(Op::ConvInputGrad, input_dims, {output_grad, weight}, convolution.lists());
}

Value conv_weight_grad(Value output_grad, Value input, const Dims& weight_dims, const Convolution& convolution) {
  return shaped(Op::ConvWeightGrad, weight_dims, {output_grad, input}, convolution.lists());
}

}  // namespace lazuli::ir
