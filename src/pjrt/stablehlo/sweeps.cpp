#include <cmath>
#include "ir/build.h"

#include "pjrt/stablehlo/primitives.h"

namespace lazuli::pjrt::stablehlo {
namespace {

using ir::Op;

Tensor argsort(const Tensor& keys, int64_t axis, const Dims& dims) {
  const Tensor order = sort_by_key(keys, iota(*keys.function, keys.type, axis), axis);
  return convert(slice(order, along(order, axis, 0), dims), DType::I64);
}

// XLA recognises this window as a scan, and computes it in linear time.
Tensor scan(Op op, const Tensor& x, int64_t axis) {
  const Tensor identity = constant(*x.function, {x.dtype(), {}}, ir::identity(op, x.dtype()));
  const Dims ones(x.rank(), 1);
  return reduce_window(x, identity, with(ones, axis, x.dim(axis)), ones, ones, combiner(op),
                       with(Dims(x.rank(), 0), axis, x.dim(axis) - 1));
}

// Two steps make one step of the same form, which gives the odd places. Each even place follows from the one before.
Tensor recurrence(const Tensor& factors, const Tensor& terms, int64_t axis) {
  const int64_t length = terms.dim(axis);
  if (length == 1) return terms;
  const auto part = [&](const Tensor& x, int64_t start, int64_t step, int64_t count) {
    return slice(x, along(x, axis, start, step), with(x.dims(), axis, count));
  };
  const auto advanced = [&](const Tensor& before, int64_t start) {
    const int64_t count = before.dim(axis);
    return map("add", {map("multiply", {part(factors, start, 2, count), before}), part(terms, start, 2, count)});
  };
  const int64_t pairs = length / 2;
  const Tensor odd = recurrence(map("multiply", {part(factors, 0, 2, pairs), part(factors, 1, 2, pairs)}),
                                advanced(part(terms, 0, 2, pairs), 1), axis);
  Tensor even = part(terms, 0, 1, 1);
  if (length > 2) even = concatenate({even, advanced(part(odd, 0, 1, (length - 1) / 2), 2)}, axis);
  const Tensor zero = constant(*terms.function, {terms.dtype(), {}}, 0);
  return map("add", {pad(even, zero, along(even, axis, 0, 2), terms.dims()),
                     pad(odd, zero, along(odd, axis, 1, 2), terms.dims())});
}

// From [lines, elements, parts] to `dims`. The transform is the inverse only if the result is real.
Tensor transform_lines(const Tensor& x, const Dims& dims) {
  std::vector<Tensor> parts;
  parts.reserve(2);
  for (int64_t part = 0; part < x.dim(2); ++part) {
    parts.push_back(reshape(slice(x, along(x, 2, part), with(x.dims(), 2, 1)), {x.dim(0), x.dim(1)}));
  }
  if (dims[2] == 1) {
    // Eager ignores the imaginary parts that no real signal gives, at either end. Other libraries need not.
    const Tensor inner = slice(parts[1], along(parts[1], 1, 1), {dims[0], (dims[1] - 1) / 2});
    parts[1] = pad(inner, constant(*x.function, {x.dtype(), {}}, 0.0), along(inner, 1, 1), parts[1].dims());
    const Tensor mean = fft("IRFFT", parts, dims[1])[0];
    return reshape(map("multiply", {mean, full_like(mean, static_cast<double>(dims[1]))}), dims);
  }
  parts = fft(x.dim(2) == 1 ? "RFFT" : "FFT", parts, x.dim(1));
  return concatenate({reshape(parts[0], with(dims, 2, 1)), reshape(parts[1], with(dims, 2, 1))}, 2);
}

Tensor transform_axis(const Tensor& x, int64_t axis, int64_t length, int64_t parts) {
  const int64_t last = x.rank() - 1;
  const Dims order = ir::join(ir::other_axes(x.rank(), {axis, last}), {axis, last});
  const int64_t lines = x.type.elements() / x.dim(axis) / x.dim(last);
  const Tensor result =
      transform_lines(reshape(transpose(x, order), {lines, x.dim(axis), x.dim(last)}), {lines, length, parts});
  const Dims dims = with(with(x.dims(), axis, length), last, parts);
  return transpose(reshape(result, ir::pick(dims, order)), ir::inverse_permutation(order));
}

// One axis at a time, since StableHLO's own transform takes at most three.
Tensor fourier(Tensor x, const Dims& dims, const ir::Transform& transform) {
  const int64_t parts = x.rank() - 1;
  const int64_t last = parts - 1;
  const auto size = static_cast<double>(ir::product(with(dims[parts] == 1 ? dims : with(x.dims(), parts, 1), 0, 1)));
  if (x.dim(parts) == 1 && x.dim(last) == dims[last]) x = concatenate({x, full_like(x, 0.0)}, parts);
  const int64_t complex_axes = x.dim(parts) == dims[parts] ? last : last - 1;
  if (x.dim(parts) == 1) x = transform_axis(x, last, dims[last], 2);
  // Exchanging the parts before and after turns the forward transform into the inverse.
  const auto turned = [&](const Tensor& y) { return transform.inverse && complex_axes > 0 ? reverse(y, {parts}) : y; };
  x = turned(x);
  for (int64_t axis = 1; axis <= complex_axes; ++axis) x = transform_axis(x, axis, x.dim(axis), 2);
  x = turned(x);
  if (dims[parts] == 1) x = transform_axis(x, last, dims[last], 1);
  using enum ir::Transform::Divisor;
  if (transform.divisor == One) return x;
  return map("multiply", {x, full_like(x, 1 / (transform.divisor == Size ? size : std::sqrt(size)))});
}

}  // namespace

Tensor sweep(const ir::Node& node, std::span<const Tensor> operands, const Options& options) {
  const int64_t axis = axis_of(node);
  if (node.op == Op::Fourier) return fourier(operands[0], node.type.dims, ir::Transform::of(node));
  if (node.op == Op::Argsort) return argsort(operands[0], axis, node.type.dims);
  const bool rounds = node.op == Op::Recurrence || combiner_of(node) == Op::Add || combiner_of(node) == Op::Mul;
  const DType wide = node.type.dtype == DType::F32 && rounds && !options.is_accelerator ? DType::F64 : node.type.dtype;
  const Tensor first = convert(operands[0], wide);
  return convert(
      node.op == Op::Scan ? scan(combiner_of(node), first, axis) : recurrence(first, convert(operands[1], wide), axis),
      node.type.dtype);
}

}  // namespace lazuli::pjrt::stablehlo
