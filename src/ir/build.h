// One function a primitive, and its meaning, which every back end keeps. Nothing here promotes or broadcasts by
// itself. A call that would change nothing returns its operand; one that breaks a shape rule throws ShapeError.
#pragma once

#include "ir/attributes.h"

namespace lazuli::ir {

// The input buffer at `position`.
Value parameter(Graph& graph, int64_t position, Type type);
// The 64-bit word at `position` among the run's numbers, read as F64, I64 or U64.
Value number(Graph& graph, int64_t position, DType dtype);
// Every element is `value`, converted to the type.
Value constant(Graph& graph, Type type, Literal value);
Value full_like(Value like, Literal value);
// Each element is its own index along `axis`.
Value iota(Graph& graph, Type type, int64_t axis);

// As C++ converts, with these cases settled: to Bool is "not zero"; to a half rounds to nearest even, through F32;
// a float becomes an integer narrower than 32 bits by way of I32, and U32 by way of I64; a float that the integer
// cannot hold gives an unspecified value.
Value convert(Value x, DType dtype);
Value bitcast(Value x, DType dtype);
// The same value. Compilers use it to give a value a second layout.
Value copy(Value x);
// The same value, but never merged with `x`, and not computed before `after`, which may have any type.
Value barrier(Value x, Value after);

// Round goes to even. Integers wrap.
Value unary(Op op, Value x);
// Max and Min return NaN if either side is NaN. Integer Div truncates, Rem takes the dividend's sign, and both give 0
// for a divisor of 0. A shift by a negative count or by the width or more shifts every bit out; ShiftRight keeps a
// signed type's sign.
Value binary(Op op, Value x, Value y);
Value select(Value condition, Value if_true, Value if_false);

// Axis i of `x` becomes axis `axes[i]` (rising) of the result, with the same extent or stretched from 1.
Value broadcast(Value x, const Dims& dims, const Dims& axes);
// With the trailing axes aligned, as NumPy does.
Value broadcast_to(Value x, const Dims& dims);
Value reshape(Value x, const Dims& dims);
// Axis i of the result is axis `permutation[i]` of `x`.
Value transpose(Value x, const Dims& permutation);
Value slice(Value x, const Region& region, const Dims& dims);
Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count);
Value reverse(Value x, const Dims& axes);
// `x` at `region` of a result that is `fill` (rank 0) elsewhere.
Value pad(Value x, Value fill, const Region& region, const Dims& dims);
Value concatenate(const std::vector<Value>& parts, int64_t axis);
// `base` with `update` in place of its `region`.
Value update_slice(Value base, Value update, const Region& region);

// Each windowed axis becomes `counts[i]` windows, and one axis of taps for each is appended. A tap outside `x` is
// `fill` (rank 0). Pooling is a reduction over the taps.
Value window(Value x, Value fill, const Windows& windows, const Dims& counts);
// The adjoint of `window`: each place along the windowed axes, which get `extents`, sums the taps that lie on it.
Value fold(Value taps, const Windows& windows, const Dims& extents);

// result[i..., j...] = x[indices[k][i...] along axes[k], j... along the other axes]. The indices are I64 of one shape,
// and are clamped into range. An Iota as an index costs nothing.
Value gather(Value x, const Dims& axes, const std::vector<Value>& indices);
// The adjoint of `gather`: combines each update into `base`, in the row-major order of the indices. The combiner is
// Add, Mul, Max, Min, or Copy to replace. Indices are clamped into range.
Value scatter(Op combiner, Value base, const Dims& axes, const std::vector<Value>& indices, Value updates);

// Removes `axes`. The combiner is Add, Mul, Max, Min, And or Or, applied in any order.
Value reduce(Op combiner, Value x, Dims axes);
// result[i, j...] is the sum of x[k, j...] for k from bounds[i] up to bounds[i + 1]. The bounds are I64, and are
// clamped to the extent of the first axis. If they ever fall, the result is unspecified.
Value sum_segments(Value x, Value bounds);
// What a reduction of nothing gives.
Literal identity(Op combiner, DType dtype);

// The positions (I64) of the `count` smallest keys along `axis`, in rising order of key and then of position. The keys
// are I32 or I64.
Value argsort(Value keys, int64_t axis, int64_t count);
// Each element combined with all before it along `axis`, in any grouping. The combiner is Add, Mul, Max or Min, and the
// type is I32, I64, F32 or F64.
Value scan(Op combiner, Value x, int64_t axis);
// Along `axis`, result[i] = factors[i] * result[i - 1] + terms[i], in any grouping, from result[0] = terms[0].
Value recurrence(Value factors, Value terms, int64_t axis);
// The discrete Fourier transform along all axes of [lines, elements..., parts] but the first and the last. A real
// element has one part and a complex one two. The result has `length` elements along the last of those axes, of `parts`
// each. Of n real elements there, `length` may keep only the first n / 2 + 1. A real result is the inverse of that.
Value fourier(Value x, int64_t length, int64_t parts, const Transform& transform);

// The result's axes are the batch axes, then the free axes of `lhs`, then those of `rhs`.
// Here and in convolutions, halves are summed in F32 and rounded once.
Value dot(Value lhs, Value rhs, const Contraction& contraction);

// The input is [batch, channels, space...] and the weight [outputs, channels / groups, taps...].
Value conv(Value input, Value weight, const Convolution& convolution);
Value conv_input_grad(Value output_grad, Value weight, const Dims& input_dims, const Convolution& convolution);
Value conv_weight_grad(Value output_grad, Value input, const Dims& weight_dims, const Convolution& convolution);

// What this rank holds once the ranks have exchanged their `x`, which is not empty.
Value exchange(Value x, const Collective& collective);

inline Value operator-(Value x) { return unary(Op::Neg, x); }
inline Value operator~(Value x) { return unary(Op::Not, x); }
inline Value operator+(Value x, Value y) { return binary(Op::Add, x, y); }
inline Value operator-(Value x, Value y) { return binary(Op::Sub, x, y); }
inline Value operator*(Value x, Value y) { return binary(Op::Mul, x, y); }
inline Value operator/(Value x, Value y) { return binary(Op::Div, x, y); }
inline Value operator&(Value x, Value y) { return binary(Op::And, x, y); }
inline Value operator|(Value x, Value y) { return binary(Op::Or, x, y); }
inline Value operator^(Value x, Value y) { return binary(Op::Xor, x, y); }

}  // namespace lazuli::ir
