// Batch, layer, group and weight normalization, and their backward ops.
#include <algorithm>

#include "lowering/axes.h"
#include "lowering/binding.h"
#include "lowering/strides.h"

namespace lazuli::lowering {
namespace {

using OptionalTensor = std::optional<Tensor>;

// The type of the parameters and statistics: the input's, or F32 beside a half.
DType parameter_type(const Tensor& input, const std::vector<OptionalTensor>& parameters) {
  const DType dtype = input.value.dtype();
  const auto first = std::ranges::find_if(parameters, &OptionalTensor::has_value);
  return first != parameters.end() && (*first)->value.dtype() == DType::F32 ? compute_type(dtype) : dtype;
}

// The variance is taken about the mean, in a second pass: the mean of the squares would cancel.
struct Moments {
  Moments(Term x, const Dims& axes)
      : centre(mean(x, axes)), centred(x - spread(centre, axes, x)), variance(mean(square(centred), axes)) {}

  Term centre;
  Term centred;
  Term variance;
};

Term inverse_deviation(Term variance, const Number& epsilon) {
  return rsqrt(variance + cast(epsilon.value, variance.dtype()));
}

// A weight or bias, or `neutral` where there is none.
Term parameter_or(const OptionalTensor& given, const ir::Type& type, ir::Graph& graph, int64_t neutral) {
  return given ? widen_exactly(*given, type)
               : Term(ir::constant(graph, {compute_type(type.dtype), type.dims}, neutral));
}

// The gradient through the mean and variance over `axes`, before the scaling by the inverse deviation.
Term centred_grad(Term grad, Term centred, Term inverse, const Dims& axes) {
  const Term slope = mean(grad * centred, axes) * square(inverse);
  return grad - spread(mean(grad, axes), axes, grad) - centred * spread(slope, axes, grad);
}

// Leaves out the gradients that are not wanted.
Results wanted_only(Results grads, const Dims& wanted) {
  for (size_t i = 0; i < grads.size(); ++i) {
    if (wanted.at(i) == 0) grads[i] = {};
  }
  return grads;
}

MemoryFormat batch_norm_format(const Tensor& input) {
  const MemoryFormat channels_last = channels_last_for(input.value.rank());
  if (is_contiguous(input)) return MemoryFormat::Contiguous;
  return is_contiguous(input, channels_last) ? channels_last : suggested_format(input);
}

Results batch_norm(Call& call, const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                   const OptionalTensor& running_mean, const OptionalTensor& running_variance, bool training,
                   const Number& momentum, const Number& epsilon) {
  const Term x = widen_float(input);
  require(x.rank() >= 2 && x.elements() > 0 && running_mean.has_value() == running_variance.has_value());
  const ir::Type channels{parameter_type(input, {weight, bias, running_mean}), {x.dim(1)}};
  const Dims axes = ir::other_axes(x.rank(), {1});
  const auto output = [&](Term centred, Term inverse) {
    const Term scaled = centred * along(weight ? inverse * widen_exactly(*weight, channels) : inverse, 1, x);
    const Term shifted = bias ? scaled + along(widen_exactly(*bias, channels), 1, x) : scaled;
    return laid_out(cast(shifted, input.value.dtype()), batch_norm_format(input));
  };

  if (!training) {
    require(running_mean.has_value());
    const Tensor nothing = laid_out(ir::constant(*call.graph, {channels.dtype, {0}}, 0));
    const Term centred = x - along(widen_exactly(*running_mean, channels), 1, x);
    return {output(centred, inverse_deviation(widen_exactly(*running_variance, channels), epsilon)), nothing, nothing};
  }

  const Moments moments(x, axes);
  if (running_mean) {
    const Term rate = cast(momentum.value, x.dtype());
    const auto blend = [&](const Tensor& running, Term latest) {
      return cast(rate * latest + (1 - rate) * widen_exactly(running, channels), channels.dtype);
    };
    const auto count = static_cast<double>(count_along(x, axes));
    call.side_effects = {{*running_mean, blend(*running_mean, moments.centre)},
                         {*running_variance, blend(*running_variance, moments.variance * (count / (count - 1)))}};
  }
  Term inverse = inverse_deviation(moments.variance, epsilon);
  if (call.test(epsilon, Op::Equal, 0)) inverse = where(equal(moments.variance, 0), 0, inverse);
  return {output(moments.centred, inverse), laid_out(cast(moments.centre, channels.dtype)),
          laid_out(cast(inverse, channels.dtype))};
}

Results batch_norm_without_statistics(Call& call, const Tensor& input, const OptionalTensor& weight,
                                      const OptionalTensor& bias, bool training, const Number& momentum,
                                      const Number& epsilon) {
  return batch_norm(call, input, weight, bias, {}, {}, training, momentum, epsilon);
}

// These forms also return a workspace, which only cuDNN fills.
template <bool kTraining>
Results batch_norm_with_workspace(Call& call, const Tensor& input, const OptionalTensor& weight,
                                  const OptionalTensor& bias, const OptionalTensor& running_mean,
                                  const OptionalTensor& running_variance, const Number& momentum,
                                  const Number& epsilon) {
  return ir::join(batch_norm(call, input, weight, bias, running_mean, running_variance, kTraining, momentum, epsilon),
                  {laid_out(ir::constant(*call.graph, {DType::U8, {0}}, 0))});
}

// The gradient's terms nearly cancel, so it suffers from statistics that were saved as halves. This gives `exact` where
// `saved` is its rounding. Taking it again costs nothing in a graph that also holds the forward op.
Term unrounded(Term saved, Term exact, DType dtype) {
  return where(equal(widen(cast(exact, dtype)), saved), exact, saved);
}

Results batch_norm_backward(const Tensor& output_grad, const Tensor& input, const OptionalTensor& weight,
                            const OptionalTensor& running_mean, const OptionalTensor& running_variance,
                            const OptionalTensor& saved_mean, const OptionalTensor& saved_inverse, bool training,
                            const Number& epsilon, const Dims& wanted) {
  const Term x = widen_float(input);
  const Term grad = widen_exactly(output_grad, input.value.type());
  const OptionalTensor& centre = training ? saved_mean : running_mean;
  const OptionalTensor& width = training ? saved_inverse : running_variance;
  require(x.rank() >= 2 && x.elements() > 0 && centre && width);
  const ir::Type channels{parameter_type(input, {weight, centre}), {x.dim(1)}};
  const Dims axes = ir::other_axes(x.rank(), {1});

  Term middle = widen_exactly(*centre, channels);
  Term inverse = widen_exactly(*width, channels);
  if (!training) {
    inverse = inverse_deviation(inverse, epsilon);
  } else if (ir::is_half(channels.dtype)) {
    const Moments moments(x, axes);
    middle = unrounded(middle, moments.centre, channels.dtype);
    inverse = unrounded(inverse, inverse_deviation(moments.variance, epsilon), channels.dtype);
  }
  const Term centred = x - along(middle, 1, x);
  const Term scale = weight ? inverse * widen_exactly(*weight, channels) : inverse;
  const Term input_grad = (training ? centred_grad(grad, centred, inverse, axes) : grad) * along(scale, 1, x);
  return wanted_only({laid_out(cast(input_grad, input.value.dtype()), batch_norm_format(input)),
                      laid_out(cast(sum(grad * centred, axes) * inverse, channels.dtype)),
                      laid_out(cast(sum(grad, axes), channels.dtype))},
                     wanted);
}

// The last axes of `x`, which must have the extents `dims`.
Dims trailing_axes(Term x, const Dims& dims) {
  require(!dims.empty() && std::ssize(dims) <= x.rank() && ir::product(dims) > 0);
  const Dims axes = ir::sequence(std::ssize(dims), x.rank() - std::ssize(dims));
  require(ir::pick(x.dims(), axes) == dims);
  return axes;
}

Results layer_norm(const Tensor& input, const Dims& dims, const OptionalTensor& weight, const OptionalTensor& bias,
                   const Number& epsilon) {
  const Term x = widen_float(input);
  const Dims axes = trailing_axes(x, dims);
  const ir::Type parameters{parameter_type(input, {weight, bias}), dims};
  const Moments moments(x, axes);
  const Term inverse = inverse_deviation(moments.variance, epsilon);
  Term output = moments.centred * spread(inverse, axes, x);
  if (weight) output = output * widen_exactly(*weight, parameters);
  if (bias) output = output + widen_exactly(*bias, parameters);
  const auto saved = [&](Term rows) {
    return laid_out(ir::reshape(cast(rows, parameters.dtype), with_extent(x.dims(), axes, 1)));
  };
  return {laid_out(cast(output, input.value.dtype())), saved(moments.centre), saved(inverse)};
}

Results layer_norm_backward(const Tensor& output_grad, const Tensor& input, const Dims& dims, const Tensor& saved_mean,
                            const Tensor& saved_inverse, const OptionalTensor& weight, const OptionalTensor& bias,
                            const Dims& wanted) {
  const Term x = widen_float(input);
  const Term grad = widen_exactly(output_grad, input.value.type());
  const Dims axes = trailing_axes(x, dims);
  const Dims row_axes = ir::other_axes(x.rank(), axes);
  const ir::Type parameters{parameter_type(input, {weight, bias}), dims};
  require((weight || wanted.at(1) == 0) && (bias || wanted.at(2) == 0));
  const auto rows = [&](const Tensor& saved) {
    return Term(ir::reshape(widen_float(saved), ir::pick(x.dims(), row_axes)));
  };

  const Term centred = x - spread(rows(saved_mean), axes, x);
  const Term inverse = rows(saved_inverse);
  const Term weighted = weight ? grad * widen_exactly(*weight, parameters) : grad;
  const Term input_grad = centred_grad(weighted, centred, inverse, axes) * spread(inverse, axes, x);
  return wanted_only({laid_out(cast(input_grad, input.value.dtype())),
                      laid_out(cast(sum(grad * centred * spread(inverse, axes, x), row_axes), parameters.dtype)),
                      laid_out(cast(sum(grad, row_axes), parameters.dtype))},
                     wanted);
}

void require_groups(const Tensor& input, int64_t batch, int64_t channels, int64_t places, int64_t groups) {
  const Dims& dims = input.value.dims();
  require(dims.size() >= 2 && dims[0] == batch && dims[1] == channels && groups > 0 && channels % groups == 0);
  require(places > 0 && channels > 0 && input.value.elements() == batch * channels * places);
}

// From each channel's sum over its `places`. Summing by channel first keeps the large value's channel axis whole.
Term group_mean(Term sums, int64_t groups, int64_t places) {
  const int64_t group_size = sums.dim(1) / groups;
  return sum(ir::reshape(sums, {sums.dim(0), groups, group_size}), {2}) / (group_size * places);
}

// Repeats each group's value for its channels.
Term per_channel(Term per_group, int64_t channels) {
  const int64_t batch = per_group.dim(0);
  const int64_t groups = per_group.dim(1);
  return ir::reshape(ir::broadcast(per_group, {batch, groups, channels / groups}, {0, 1}), {batch, channels});
}

Results group_norm(const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias, int64_t batch,
                   int64_t channels, int64_t places, int64_t groups, const Number& epsilon) {
  const Term x = widen_float(input);
  require_groups(input, batch, channels, places, groups);
  const ir::Type parameters{parameter_type(input, {weight, bias}), {channels}};
  Dims dims = with_extent(x.dims(), {1}, channels / groups);
  dims.insert(dims.begin() + 1, groups);
  const Dims axes = ir::sequence(x.rank() - 1, 2);
  const Moments moments(ir::reshape(x, dims), axes);
  const Term inverse = inverse_deviation(moments.variance, epsilon);
  Term output = ir::reshape(moments.centred * spread(inverse, axes, moments.centred), x.dims());
  if (weight) output = output * along(widen_exactly(*weight, parameters), 1, x);
  if (bias) output = output + along(widen_exactly(*bias, parameters), 1, x);
  return {laid_out(cast(output, input.value.dtype()), suggested_format(input)),
          laid_out(cast(moments.centre, parameters.dtype)), laid_out(cast(inverse, parameters.dtype))};
}

// Sums over space once, for each channel of each sample. All else is arithmetic on those small sums.
Results group_norm_backward(const Tensor& output_grad, const Tensor& input, const Tensor& saved_mean,
                            const Tensor& saved_inverse, const OptionalTensor& weight, int64_t batch, int64_t channels,
                            int64_t places, int64_t groups, const Dims& wanted) {
  const Term x = widen_float(input);
  const Term grad = widen_exactly(output_grad, input.value.type());
  require_groups(input, batch, channels, places, groups);
  const Dims space = ir::sequence(x.rank() - 2, 2);
  const ir::Type parameters{parameter_type(input, {weight, saved_mean}), {channels}};
  const ir::Type statistics{parameters.dtype, {batch, groups}};
  const Term scale = parameter_or(weight, parameters, *x.graph, 1);
  const auto scaled_mean = [&](Term sums) { return per_channel(group_mean(sums * scale, groups, places), channels); };

  const Term centred = x - spread(per_channel(widen_exactly(saved_mean, statistics), channels), space, x);
  const Term inverse = per_channel(widen_exactly(saved_inverse, statistics), channels);
  const Term grad_sums = sum(grad, space);
  const Term product_sums = sum(grad * centred, space) * inverse;
  const Term input_grad = grad * spread(inverse * scale, space, x) -
                          spread(scaled_mean(grad_sums) * inverse, space, x) -
                          centred * spread(scaled_mean(product_sums) * square(inverse), space, x);
  return wanted_only(
      {laid_out(cast(input_grad, input.value.dtype()), suggested_format(input)),
       laid_out(cast(sum(product_sums, {0}), parameters.dtype)), laid_out(cast(sum(grad_sums, {0}), parameters.dtype))},
      wanted);
}

// The axes over which each slice of the direction has its norm.
Dims weight_norm_axes(const Tensor& direction, const Tensor& gain, int64_t axis) {
  const Term x = direction.value;
  require(x.rank() > 0 && x.elements() > 0 && (axis == 0 || axis == x.rank() - 1));
  require(gain.value.dtype() == x.dtype() && gain.value.elements() == x.dim(axis));
  require(is_contiguous(direction) && is_contiguous(gain));
  return ir::other_axes(x.rank(), {axis});
}

Term flattened(const Tensor& tensor) { return ir::reshape(widen_float(tensor), {tensor.value.elements()}); }

Results weight_norm(const Tensor& direction, const Tensor& gain, int64_t axis) {
  const Dims axes = weight_norm_axes(direction, gain, axis);
  const Term x = widen_float(direction);
  const Term norms = sqrt(sum(square(x), axes));
  return {laid_out(cast(x * along(flattened(gain) / norms, axis, x), gain.value.dtype())),
          laid_out(ir::reshape(norms, gain.value.dims()))};
}

Results weight_norm_backward(const Tensor& output_grad, const Tensor& direction, const Tensor& gain,
                             const Tensor& saved_norms, int64_t axis) {
  const Dims axes = weight_norm_axes(direction, gain, axis);
  const DType dtype = gain.value.dtype();
  const Term x = widen_float(direction);
  const Term grad = widen_exactly(output_grad, direction.value.type());
  const Term norms = flattened(saved_norms);
  const Term gain_grad = sum(grad * x, axes) / norms;
  const Term direction_grad = (grad - x * along(gain_grad / norms, axis, x)) * along(flattened(gain) / norms, axis, x);
  return {laid_out(cast(direction_grad, dtype)), laid_out(cast(ir::reshape(gain_grad, gain.value.dims()), dtype))};
}

const Family kNormalization = {
    op("native_batch_norm", batch_norm),
    op("_native_batch_norm_legit", batch_norm),
    op("_native_batch_norm_legit.no_stats", batch_norm_without_statistics),
    op("_batch_norm_with_update", batch_norm_with_workspace<true>),
    op("_batch_norm_no_update", batch_norm_with_workspace<false>),
    op("native_batch_norm_backward", batch_norm_backward),
    op("batch_norm_backward", batch_norm_backward),
    op("native_layer_norm", layer_norm),
    op("native_layer_norm_backward", layer_norm_backward),
    op("native_group_norm", group_norm),
    op("native_group_norm_backward", group_norm_backward),
    op("_weight_norm_interface", weight_norm),
    op("_weight_norm_interface_backward", weight_norm_backward),
};

}  // namespace
}  // namespace lazuli::lowering
