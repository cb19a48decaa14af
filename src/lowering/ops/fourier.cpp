// Discrete Fourier transforms. Signals have a last axis of parts: one if real, two if complex.
#include <algorithm>

#include "lowering/axes.h"
#include "lowering/complex.h"
#include "lowering/strides.h"

namespace lazuli::lowering {
namespace {

// To `length` elements along the last of `axes`, of `parts` each.
Term transform(Term signal, const Dims& axes, int64_t length, int64_t parts, bool inverse, int64_t divisor) {
  require(divisor >= 0 && divisor <= static_cast<int64_t>(ir::Transform::Divisor::Size));
  const int64_t last = signal.rank() - 1;
  const Dims inner = ir::join(axes, {last});
  const Dims order = ir::join(ir::other_axes(signal.rank(), inner), inner);
  const Dims line = ir::pick(signal.dims(), inner);
  const Term lines = ir::reshape(ir::transpose(signal, order), ir::join({signal.elements() / ir::product(line)}, line));
  const Term result = ir::fourier(lines, length, parts, {inverse, static_cast<ir::Transform::Divisor>(divisor)});
  const Dims dims = with_extent(with_extent(signal.dims(), {axes.back()}, length), {last}, parts);
  return ir::transpose(ir::reshape(result, ir::pick(dims, order)), ir::inverse_permutation(order));
}

Dims by_falling_stride(Dims axes, const Dims& strides) {
  std::ranges::stable_sort(axes, std::greater<>(), [&](int64_t axis) { return strides[axis]; });
  return axes;
}

// MKL's: the other axes lie outermost, in the order that the input has them, and then `axes` in theirs.
Dims result_strides(const Dims& dims, const Dims& input_strides, const Dims& axes) {
  const Dims order = ir::join(by_falling_stride(ir::other_axes(std::ssize(dims), axes), input_strides), axes);
  return ir::pick(ir::row_major_strides(ir::pick(dims, order)), ir::inverse_permutation(order));
}

Dims all_but_last(const Tensor& self, const Dims& axes) {
  require(!axes.empty() && self.value.elements() > 0 && self.value.rank() > 0 && std::ranges::min(axes) >= 0);
  require(wrap_axes(axes, self.value.rank()).size() == axes.size());
  return by_falling_stride({axes.begin(), axes.end() - 1}, self.strides);
}

Tensor complex_to_complex(const Tensor& self, const Dims& axes, int64_t divisor, bool forward) {
  const Dims dims = self.value.dims();
  const Dims order = by_falling_stride(ir::join(all_but_last(self, axes), {axes.back()}), self.strides);
  return from_pairs(transform(to_pairs(self), order, dims[order.back()], 2, !forward, divisor),
                    result_strides(dims, self.strides, order));
}

Tensor real_to_complex(const Tensor& self, const Dims& axes, int64_t divisor, bool one_sided) {
  const Dims order = ir::join(all_but_last(self, axes), {axes.back()});
  const Dims dims = self.value.dims();
  const int64_t length = one_sided ? dims[axes.back()] / 2 + 1 : dims[axes.back()];
  return from_pairs(
      transform(ir::reshape(self.value, ir::join(dims, {1})), order, length, 2, /*inverse=*/false, divisor),
      result_strides(with_extent(dims, {axes.back()}, length), self.strides, order));
}

Tensor complex_to_real(Call& call, const Tensor& self, const Dims& axes, int64_t divisor, int64_t length) {
  const Dims others = all_but_last(self, axes);
  const Dims dims = with_extent(self.value.dims(), {axes.back()}, length);
  const Term signal = transform(to_pairs(self), ir::join(others, {axes.back()}), length, 1, /*inverse=*/true, divisor);
  const Dims midway = others.empty() ? self.strides : result_strides(self.value.dims(), self.strides, others);
  const Term result = ir::reshape(signal, dims);
  return call.out_dtype ? laid_out(result) : Tensor{result, result_strides(dims, midway, {axes.back()})};
}

const Family kFourier = {
    op("_fft_r2c", real_to_complex),
    of_complex(op("_fft_c2c", complex_to_complex)),
    of_complex(op("_fft_c2r", complex_to_real)),
};

}  // namespace
}  // namespace lazuli::lowering
