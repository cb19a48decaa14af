#include "reference/primitives.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/fft_fftn.h>
#include <ATen/ops/fft_ifftn.h>
#include <ATen/ops/fft_irfftn.h>
#include <ATen/ops/full.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros.h>

#include <limits>

#include "ir/build.h"

namespace lazuli::reference {
namespace {

using at::Tensor;
using ir::Dims;
using ir::DType;
using ir::Op;

at::ScalarType exact_type(DType dtype) {
  constexpr at::ScalarType kTypes[] = {at::kBool,   at::kByte,   at::kChar, at::kShort,    at::kInt,   at::kLong,
                                       at::kUInt32, at::kUInt64, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};
  return kTypes[static_cast<size_t>(dtype)];
}

Tensor convert(const Tensor& x, DType from, DType to) {
  if (from == to) return x;
  if (ir::is_half(to) && from != DType::F32) return convert(convert(x, from, DType::F32), DType::F32, to);
  if (ir::is_float(from) && to != DType::Bool && !ir::is_float(to)) {
    if (ir::byte_size(to) < 4) return x.to(at::kInt).to(holder_type(to));
    if (to == DType::U32) return x.to(at::kLong).to(at::kInt);
  }
  return x.view(exact_type(from)).to(exact_type(to)).view(holder_type(to));
}

Tensor full(const ir::Type& type, ir::Literal value) {
  const DType wide = std::holds_alternative<double>(value) ? DType::F64 : DType::I64;
  const Tensor element = std::visit([&](auto number) { return at::full({}, number, holder_type(wide)); }, value);
  return convert(element, wide, type.dtype).expand(type.dims);
}

Tensor broadcast(const Tensor& x, const Dims& dims, const Dims& axes) {
  Dims placed(dims.size(), 1);
  for (const int64_t axis : axes) placed[axis] = dims[axis];
  return x.reshape(placed).expand(dims);
}

// Makes the signed order of the held bits agree with the order of the values. It is its own inverse.
Tensor ordered(const Tensor& x, DType dtype) {
  if (dtype == DType::U32) return x.bitwise_xor(std::numeric_limits<int32_t>::min());
  if (dtype == DType::U64) return x.bitwise_xor(std::numeric_limits<int64_t>::min());
  return x;
}

template <typename T>
T divide_or_shift(Op op, T x, T y) {
  const auto bits = static_cast<uint64_t>(static_cast<std::make_unsigned_t<T>>(x));
  if (op == Op::Div || op == Op::Rem) {
    if (y == 0) return 0;
    // The processor traps on the lowest value divided by -1.
    if (std::is_signed_v<T> && y == static_cast<T>(-1)) return op == Op::Div ? static_cast<T>(-bits) : T{0};
    return static_cast<T>(op == Op::Div ? x / y : x % y);
  }
  if (static_cast<uint64_t>(y) >= 8 * sizeof(T))
    return static_cast<T>(op == Op::ShiftRight && std::cmp_less(x, 0) ? -1 : 0);
  return op == Op::ShiftLeft ? static_cast<T>(bits << y) : static_cast<T>(x >> y);
}

template <typename T>
Tensor divide_or_shift_all(Op op, const Tensor& x, const Tensor& y) {
  Tensor result = x.clone(at::MemoryFormat::Contiguous);
  const Tensor dense = y.contiguous();
  auto* left = static_cast<T*>(result.data_ptr());
  const auto* right = static_cast<const T*>(dense.const_data_ptr());
  for (int64_t i = 0; i < result.numel(); ++i) left[i] = divide_or_shift(op, left[i], right[i]);
  return result;
}

Tensor divide_or_shift_integers(Op op, DType dtype, const Tensor& x, const Tensor& y) {
  switch (dtype) {
    case DType::U8: return divide_or_shift_all<uint8_t>(op, x, y);
    case DType::I8: return divide_or_shift_all<int8_t>(op, x, y);
    case DType::I16: return divide_or_shift_all<int16_t>(op, x, y);
    case DType::I32: return divide_or_shift_all<int32_t>(op, x, y);
    case DType::U32: return divide_or_shift_all<uint32_t>(op, x, y);
    case DType::U64: return divide_or_shift_all<uint64_t>(op, x, y);
    default: return divide_or_shift_all<int64_t>(op, x, y);
  }
}

Tensor unary(Op op, DType dtype, const Tensor& x) {
  switch (op) {
    case Op::Copy: return x;
    case Op::Neg: return x.neg();
    case Op::Abs: return ir::is_float(dtype) || ir::is_signed_integer(dtype) ? x.abs() : x;
    case Op::Not: return x.bitwise_not();
    case Op::Floor: return x.floor();
    case Op::Ceil: return x.ceil();
    case Op::Round: return x.round();
    case Op::Sqrt: return x.sqrt();
    case Op::Exp: return x.exp();
    case Op::Expm1: return x.expm1();
    case Op::Log: return x.log();
    case Op::Log1p: return x.log1p();
    case Op::Tanh: return x.tanh();
    case Op::Erf: return x.erf();
    case Op::Sin: return x.sin();
    case Op::Cos: return x.cos();
    default: throw InternalError(concat("the reference executor has no rule for ", ir::info(op).name));
  }
}

Tensor binary(Op op, DType dtype, const Tensor& x, const Tensor& y) {
  switch (op) {
    case Op::Add: return x.add(y);
    case Op::Sub: return x.sub(y);
    case Op::Mul: return x.mul(y);
    case Op::Div: return ir::is_float(dtype) ? x.div(y) : divide_or_shift_integers(op, dtype, x, y);
    case Op::Rem: return ir::is_float(dtype) ? x.fmod(y) : divide_or_shift_integers(op, dtype, x, y);
    case Op::ShiftLeft:
    case Op::ShiftRight: return divide_or_shift_integers(op, dtype, x, y);
    case Op::Pow: return x.pow(y);
    case Op::Atan2: return x.atan2(y);
    case Op::Max: return ordered(ordered(x, dtype).maximum(ordered(y, dtype)), dtype);
    case Op::Min: return ordered(ordered(x, dtype).minimum(ordered(y, dtype)), dtype);
    case Op::And: return x.bitwise_and(y);
    case Op::Or: return x.bitwise_or(y);
    case Op::Xor: return x.bitwise_xor(y);
    case Op::Equal: return x.eq(y);
    case Op::NotEqual: return x.ne(y);
    case Op::Less: return ordered(x, dtype).lt(ordered(y, dtype));
    case Op::LessEqual: return ordered(x, dtype).le(ordered(y, dtype));
    default: throw InternalError(concat("the reference executor has no rule for ", ir::info(op).name));
  }
}

// A view of the part of `whole` at `region`.
Dims dims_of(const Tensor& x) { return {x.sizes().begin(), x.sizes().end()}; }

Tensor part_of(Tensor whole, const ir::Region& region, at::IntArrayRef dims) {
  for (int64_t axis = 0; axis < whole.dim(); ++axis) {
    const int64_t start = region.start[axis];
    whole = whole.slice(axis, start, start + dims[axis] * region.step[axis], region.step[axis]);
  }
  return whole;
}

Tensor updated(const Tensor& base, const Tensor& update, const ir::Region& region) {
  Tensor result = base.clone(at::MemoryFormat::Contiguous);
  part_of(result, region, update.sizes()).copy_(update);
  return result;
}

// Merges each group of axes into one axis, in the order given.
Tensor regroup(const Tensor& x, const std::vector<Dims>& groups) {
  Dims order;
  Dims dims;
  for (const Dims& group : groups) {
    order = ir::join(order, group);
    dims.push_back(ir::product(ir::pick(dims_of(x), group)));
  }
  return x.permute(order).reshape(dims);
}

// Where each tap of each window lies along the windows' axis `i`. Taps outside get `extent`, the place of a spare slab.
Tensor tap_places(const ir::Windows& windows, size_t i, int64_t count, int64_t extent) {
  const Tensor starts = at::arange(count, at::kLong).mul(windows.stride[i]).sub(windows.padding[i]);
  const Tensor places = starts.unsqueeze(1).add(at::arange(windows.size[i], at::kLong), windows.dilation[i]).flatten();
  return places.masked_fill(places.lt(0), extent).clamp_max(extent);
}

Tensor window(Tensor x, const Tensor& fill, const ir::Windows& windows, const Dims& counts) {
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    const int64_t axis = windows.axes[i];
    Dims slab = dims_of(x);
    slab[axis] = 1;
    const Tensor taps =
        at::cat({x, fill.expand(slab)}, axis).index_select(axis, tap_places(windows, i, counts[i], x.size(axis)));
    x = taps.unflatten(axis, {counts[i], windows.size[i]}).movedim(axis + 1, -1);
  }
  return x;
}

Tensor fold(Tensor taps, const ir::Windows& windows, const Dims& extents) {
  for (size_t i = windows.axes.size(); i-- > 0;) {
    const int64_t axis = windows.axes[i];
    const Tensor places = tap_places(windows, i, taps.size(axis), extents[i]);
    taps = taps.movedim(-1, axis + 1).flatten(axis, axis + 1);
    Dims dims = dims_of(taps);
    dims[axis] = extents[i] + 1;
    taps = at::zeros(dims, taps.options()).index_add_(axis, places, taps).narrow(axis, 0, extents[i]);
  }
  return taps;
}

// The row of `regroup(x, {axes, the others})` that each index names.
Tensor rows_of(const Tensor& x, const Dims& axes, std::span<const Tensor> indices) {
  Tensor rows = at::zeros({}, at::kLong);
  for (size_t i = 0; i < axes.size(); ++i) {
    rows = indices[i].clamp(0, x.size(axes[i]) - 1).add(rows, x.size(axes[i]));
  }
  return rows.flatten();
}

Tensor gather(const Tensor& x, const Dims& axes, std::span<const Tensor> indices) {
  return regroup(x, {axes, ir::other_axes(x.dim(), axes)}).index_select(0, rows_of(x, axes, indices));
}

Tensor scatter(const ir::Node& node, const Tensor& base, const Tensor& updates, std::span<const Tensor> indices) {
  const Dims& axes = ir::axes_of(node);
  const Dims others = ir::other_axes(base.dim(), axes);
  const Tensor table = regroup(base, {axes, others});
  const Tensor values = updates.reshape({indices[0].numel(), table.size(1)});
  const Tensor rows = rows_of(base, axes, indices).unsqueeze(1).expand_as(values);
  const Op combiner = ir::combiner_of(node);
  const DType dtype = node.type.dtype;
  Tensor result;
  if (combiner == Op::Copy) {
    result = table.scatter(0, rows, values);
  } else if (combiner == Op::Add || combiner == Op::Mul) {
    result = table.scatter_reduce(0, rows, values, combiner == Op::Add ? "sum" : "prod");
  } else {
    const char* name = combiner == Op::Max ? "amax" : "amin";
    result = ordered(ordered(table, dtype).scatter_reduce(0, rows, ordered(values, dtype), name), dtype);
  }
  const Dims order = ir::join(axes, others);
  return result.reshape(ir::pick(node.type.dims, order)).permute(ir::inverse_permutation(order));
}

// Combines in pairs, which keeps the rounding error of a long sum small.
Tensor reduce(const ir::Node& node, const Tensor& x) {
  const Op combiner = ir::combiner_of(node);
  const DType dtype = node.type.dtype;
  Tensor terms = regroup(x, {ir::axes_of(node), ir::other_axes(x.dim(), ir::axes_of(node))});
  const Tensor identity = full({dtype, {1, terms.size(1)}}, ir::identity(combiner, dtype));
  do {
    while (terms.size(0) == 0 || terms.size(0) % 2 == 1) terms = at::cat({terms, identity});
    const auto halves = terms.chunk(2);
    terms = binary(combiner, dtype, halves[0], halves[1]);
  } while (terms.size(0) > 1);
  return terms;
}

Tensor sum_segments(const Tensor& x, const Tensor& bounds) {
  std::vector<Tensor> sums;
  const auto bound = [&](int64_t i) { return std::clamp<int64_t>(bounds[i].item<int64_t>(), 0, x.size(0)); };
  for (int64_t i = 1; i < bounds.numel(); ++i) {
    sums.push_back(x.slice(0, bound(i - 1), bound(i)).sum(0, /*keepdim=*/true, x.scalar_type()));
  }
  return at::cat(sums);
}

Tensor argsort(const Tensor& keys, int64_t axis, int64_t count) {
  return keys.argsort(/*stable=*/true, axis, /*descending=*/false).narrow(axis, 0, count);
}

Tensor scan(Op combiner, const Tensor& x, int64_t axis) {
  if (combiner == Op::Add) return x.cumsum(axis, x.scalar_type());
  if (combiner == Op::Mul) return x.cumprod(axis, x.scalar_type());
  return std::get<0>(combiner == Op::Max ? x.cummax(axis) : x.cummin(axis));
}

Tensor fourier(const Tensor& x, const Dims& dims, const ir::Transform& transform) {
  // The public functions name the direction that is divided.
  using enum ir::Transform::Divisor;
  const bool is_forward_divided = (transform.divisor == Size) != transform.inverse;
  const char* const norm = transform.divisor == RootOfSize ? "ortho" : is_forward_divided ? "forward" : "backward";
  const Dims axes = ir::sequence(x.dim() - 2, 1);
  const Tensor signal = x.size(-1) == 1 ? x.squeeze(-1) : at::complex(x.select(-1, 0), x.select(-1, 1));
  if (dims.back() == 1) return at::fft_irfftn(signal, ir::pick(dims, axes), axes, norm).unsqueeze(-1);
  const Tensor whole = transform.inverse ? at::fft_ifftn(signal, {}, axes, norm) : at::fft_fftn(signal, {}, axes, norm);
  return at::view_as_real(whole.narrow(-1, 0, dims[axes.back()]));
}

// Doubles the span that each element covers until that is the whole axis.
Tensor recurrence(const Tensor& given_factors, const Tensor& terms, int64_t axis) {
  const Tensor factors = given_factors.to(at::kDouble).clone(at::MemoryFormat::Contiguous);
  const Tensor sums = terms.to(at::kDouble).clone(at::MemoryFormat::Contiguous);
  const int64_t length = terms.size(axis);
  for (int64_t span = 1; span < length; span *= 2) {
    const Tensor later = factors.narrow(axis, span, length - span);
    sums.narrow(axis, span, length - span).add_(later.mul(sums.narrow(axis, 0, length - span)));
    later.mul_(factors.narrow(axis, 0, length - span).clone());
  }
  return sums.to(terms.scalar_type());
}

Tensor dot(const Tensor& lhs, const Tensor& rhs, const ir::Contraction& contraction) {
  const Tensor left = regroup(lhs, {contraction.lhs_batch, contraction.lhs_free(lhs.dim()), contraction.lhs_summed});
  return left.bmm(regroup(rhs, {contraction.rhs_batch, contraction.rhs_summed, contraction.rhs_free(rhs.dim())}));
}

// Each of the three is a product of two of these matrices, one a group:
//   patches [channels * taps, batch * places], weights [outputs, channels * taps], outputs [outputs, batch * places].
Tensor convolve(const ir::Node& node, const Tensor& first, const Tensor& second) {
  const auto convolution = ir::Convolution::of(node);
  const int64_t groups = convolution.groups;
  const int64_t spatial = std::ssize(convolution.stride);
  const Dims space = ir::sequence(spatial, 2);
  const Dims weight_dims = node.op == Op::ConvWeightGrad ? node.type.dims : dims_of(second);
  const Dims output_dims = node.op == Op::Conv ? node.type.dims : dims_of(first);
  const ir::Windows windows{space, ir::pick(weight_dims, space), convolution.stride, convolution.dilation,
                            convolution.padding};
  const Dims patch_rows = ir::join({1}, ir::sequence(spatial, 2 + spatial));
  const Dims columns = ir::join({0}, space);

  const auto by_group = [&](const Tensor& matrix) { return matrix.unflatten(0, {groups, -1}); };
  const auto patches = [&](const Tensor& input) {
    const Tensor taps = window(input, at::zeros({}, input.options()), windows, ir::pick(output_dims, space));
    return by_group(regroup(taps, {patch_rows, columns}));
  };
  const auto weights = [&](const Tensor& weight) { return by_group(weight.flatten(1)); };
  const auto outputs = [&](const Tensor& output) { return by_group(regroup(output, {{1}, columns})); };
  const auto ungroup = [&](const Tensor& matrices, const Dims& rows, const Dims& dims) {
    const Dims order = ir::join(rows, columns);
    return matrices.reshape(ir::pick(dims, order)).permute(ir::inverse_permutation(order));
  };

  if (node.op == Op::Conv) return ungroup(weights(second).bmm(patches(first)), {1}, output_dims);
  if (node.op == Op::ConvWeightGrad) return outputs(first).bmm(patches(second).mT());
  Dims tap_dims = ir::join(output_dims, windows.size);
  tap_dims[1] = node.type.dims[1];
  const Tensor taps = ungroup(weights(second).mT().bmm(outputs(first)), patch_rows, tap_dims);
  return fold(taps, windows, ir::pick(node.type.dims, space));
}

Tensor multiply(const ir::Node& node, const Tensor& first, const Tensor& second) {
  if (first.numel() == 0 || second.numel() == 0) return full(node.type, 0);
  const at::ScalarType summed = ir::is_half(node.type.dtype) ? at::kFloat : first.scalar_type();
  const Tensor sums = node.op == Op::Dot ? dot(first.to(summed), second.to(summed), ir::Contraction::of(node))
                                         : convolve(node, first.to(summed), second.to(summed));
  return sums.to(first.scalar_type()).reshape(node.type.dims);
}

}  // namespace

at::ScalarType holder_type(DType dtype) {
  return dtype == DType::U32 ? at::kInt : dtype == DType::U64 ? at::kLong : exact_type(dtype);
}

Tensor evaluate(const ir::Graph& graph, const ir::Node& node, std::span<const Tensor> operands) {
  const auto& [dtype, dims] = node.type;
  if (node.type.elements() == 0) return full(node.type, 0);
  if (node.op == Op::Constant) return full(node.type, ir::literal_of(node));
  if (node.op == Op::Iota) {
    const int64_t axis = ir::axis_of(node);
    return broadcast(convert(at::arange(dims[axis], at::kLong), DType::I64, dtype), dims, {axis});
  }
  const Tensor& x = operands[0];
  const DType from = graph[node.operands[0]].type.dtype;
  switch (node.op) {
    case Op::Convert: return convert(x, from, dtype);
    case Op::Bitcast: return x.view(holder_type(dtype));
    case Op::Select: return operands[1].where(x, operands[2]);
    case Op::Broadcast: return broadcast(x, dims, ir::axes_of(node));
    case Op::Reshape: return x.reshape(dims);
    case Op::Transpose: return x.permute(ir::axes_of(node));
    case Op::Slice: return part_of(x, ir::Region::of(node), dims);
    case Op::Reverse: return x.flip(ir::axes_of(node));
    case Op::Pad: return updated(operands[1].expand(dims), x, ir::Region::of(node));
    case Op::Concat: return at::cat(at::TensorList(operands.data(), operands.size()), ir::axis_of(node));
    case Op::UpdateSlice: return updated(x, operands[1], ir::Region::of(node));
    case Op::Window: return window(x, operands[1], ir::Windows::of(node), ir::pick(dims, ir::Windows::of(node).axes));
    case Op::Fold: return fold(x, ir::Windows::of(node), ir::pick(dims, ir::Windows::of(node).axes));
    case Op::Gather: return gather(x, ir::axes_of(node), operands.subspan(1)).reshape(dims);
    case Op::Scatter: return scatter(node, x, operands[1], operands.subspan(2));
    case Op::Reduce: return reduce(node, x).reshape(dims);
    case Op::SumSegments: return sum_segments(x, operands[1]);
    case Op::Barrier: return x;
    case Op::Argsort: return argsort(x, ir::axis_of(node), dims[ir::axis_of(node)]);
    case Op::Scan: return scan(ir::combiner_of(node), x, ir::axis_of(node));
    case Op::Fourier: return fourier(x, dims, ir::Transform::of(node));
    case Op::Recurrence: return recurrence(x, operands[1], ir::axis_of(node));
    case Op::Dot:
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvWeightGrad: return multiply(node, x, operands[1]);
    default: return operands.size() == 1 ? unary(node.op, from, x) : binary(node.op, from, x, operands[1]);
  }
}

}  // namespace lazuli::reference
