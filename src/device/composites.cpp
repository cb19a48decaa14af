#include "device/composites.h"

#include <ATen/ExpandUtils.h>
#include <ATen/SDPBackend.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/_ctc_loss.h>
#include <ATen/ops/_ctc_loss_backward.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_native_multi_head_attention_native.h>
#include <ATen/ops/_nested_tensor_from_mask_left_aligned_native.h>
#include <ATen/ops/_pad_circular_native.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_transformer_encoder_layer_fwd_native.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout_native.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/group_norm_native.h>
#include <ATen/ops/linear_native.h>
#include <ATen/ops/max_pool1d_native.h>
#include <ATen/ops/native_dropout.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/type.h"

namespace lazuli::device {
namespace {

// PyTorch uses its one-op dropout only on devices that it knows.
at::Tensor dropout(const at::Tensor& input, double probability, bool train) {
  if (train && probability > 0 && probability < 1 && input.numel() > 0 && input.is_floating_point()) {
    return std::get<0>(at::native_dropout(input, probability, train));
  }
  return at::native::dropout(input, probability, train);
}

// On XLA alone, PyTorch adds the bias of a batch of matrices in an op of its own, which would round a half twice.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const std::optional<at::Tensor>& bias) {
  const bool has_bias = bias && bias->defined() && bias->dim() == 1;
  if (!has_bias || input.dim() <= 2 || weight.dim() != 2 || !c10::isReducedFloatingType(input.scalar_type())) {
    return at::native::linear(input, weight, bias);
  }
  const at::Tensor rows = at::native::linear(input.flatten(0, -2), weight, bias);
  return rows.unflatten_symint(0, input.sym_sizes().slice(0, input.dim() - 1));
}

// Where no derivative is wanted the CPU has a kernel of its own, which takes only floats and keeps no memory format.
at::Tensor max_pool_1d(const at::Tensor& input, c10::IntArrayRef size, c10::IntArrayRef stride,
                       c10::IntArrayRef padding, c10::IntArrayRef dilation, bool ceil_mode) {
  at::Tensor maxima = at::native::max_pool1d(input, size, stride, padding, dilation, ceil_mode);
  if (maxima.requires_grad() || input._fw_grad(0).defined() || at::isTensorSubclassLike(input)) return maxima;
  TORCH_CHECK_NOT_IMPLEMENTED(input.is_floating_point(), "max_pool1d is not implemented for ", input.scalar_type());
  return maxima.contiguous();
}

bool has_static_shape(const at::Tensor& tensor) {
  return !tensor.is_nested() && !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

// PyTorch writes the middle and then each margin into an empty tensor, which here would take several passes.
at::Tensor pad_circular(const at::Tensor& input, c10::SymIntArrayRef amounts) {
  const auto sizes = c10::asIntArrayRefSlowOpt(amounts);
  const int64_t axes = std::ssize(amounts) / 2;
  bool wraps_once = sizes && has_static_shape(input) && input.numel() > 0 && axes > 0 && amounts.size() % 2 == 0 &&
                    (input.dim() == axes + 1 || input.dim() == axes + 2);
  for (int64_t i = 0; wraps_once && i < 2 * axes; ++i)
    wraps_once = (*sizes)[i] >= 0 && (*sizes)[i] <= input.size(-1 - i / 2);
  if (!wraps_once || !input.is_contiguous()) return at::native::_pad_circular_symint(input, amounts);
  at::Tensor rows = input;
  for (int64_t i = 1; i < axes; ++i) {
    const int64_t extent = input.size(-1 - i);
    const at::Tensor places =
        at::arange(extent - (*sizes)[2 * i], 2 * extent + (*sizes)[2 * i + 1], input.options().dtype(at::kLong));
    rows = rows.index_select(-1 - i, places.remainder(extent));
  }
  return at::cat({rows.narrow(-1, input.size(-1) - (*sizes)[0], (*sizes)[0]), rows, rows.narrow(-1, 0, (*sizes)[1])},
                 -1);
}

// The axes of `empty_like(tensor)`, from the outermost in.
ir::Dims memory_order(const at::Tensor& tensor) {
  const std::vector<int64_t> strides = at::infer_dense_strides(tensor.sizes(), tensor.strides());
  ir::Dims order = ir::sequence(tensor.dim());
  std::ranges::stable_sort(order, std::greater<>(), [&](int64_t axis) { return strides[axis]; });
  return order;
}

// The clone, which records no work, keeps the result from being a view.
at::Tensor packed_in_order(const at::Tensor& values, const ir::Dims& order) {
  return values.permute(order).contiguous().permute(ir::inverse_permutation(order)).clone();
}

// The same values, whose gradient will be packed in `order`: it has to pass through a flat tensor.
at::Tensor with_grad_in_order(const at::Tensor& values, const ir::Dims& order) {
  if (!values.requires_grad() || !at::GradMode::is_enabled()) return values;
  const at::Tensor permuted = values.permute(order);
  return permuted.flatten().view(permuted.sizes()).permute(ir::inverse_permutation(order));
}

// PyTorch keeps channels last on the CPU alone.
at::Tensor group_norm(const at::Tensor& input, int64_t groups, const std::optional<at::Tensor>& weight,
                      const std::optional<at::Tensor>& bias, double epsilon, bool cudnn) {
  if (!has_static_shape(input) || input.suggest_memory_format() == c10::MemoryFormat::Contiguous) {
    return at::native::group_norm(input, groups, weight, bias, epsilon, cudnn);
  }
  const ir::Dims order = ir::join(ir::other_axes(input.dim(), {1}), {1});
  return packed_in_order(at::native::group_norm(with_grad_in_order(input, order), groups, weight, bias, epsilon, cudnn),
                         order);
}

// Shorter sequences have scores that take no more memory than the layers around them do.
constexpr int64_t kLongSequence = 512;
constexpr double kMaskedOut = -std::numeric_limits<double>::infinity();

// Where the CPU would take its flash kernel, we take that op for long sequences. For short ones we take PyTorch's math
// path, but give that kernel's strides, and let a mask and causality combine as it does.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const std::optional<at::Tensor>& mask, double dropout, bool causal, std::optional<double> scale,
                     bool grouped) {
  const auto is_ordinary = [](const at::Tensor& tensor) {
    return has_static_shape(tensor) && tensor.dim() == 4 && tensor.numel() > 0;
  };
  if (!is_ordinary(query) || !is_ordinary(key) || !is_ordinary(value) ||
      at::native::_fused_sdp_choice_cpp(query, key, value, mask, dropout, causal, scale, grouped) !=
          static_cast<int64_t>(at::SDPBackend::flash_attention)) {
    return at::native::scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale, grouped);
  }
  const bool is_long = std::min(query.size(2), key.size(2)) >= kLongSequence;
  if (is_long && !at::areAnyTensorSubclassLike({query, key, value})) {
    std::optional<at::Tensor> bias = mask;
    if (mask && mask->scalar_type() == at::kBool) bias = at::where(*mask, query.new_zeros({}), kMaskedOut);
    return std::get<0>(
        at::_scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout, causal, bias, scale));
  }
  std::optional<at::Tensor> whole_mask = mask;
  if (causal && mask) {
    const at::Tensor past = at::ones({query.size(2), key.size(2)}, query.options().dtype(at::kBool)).tril();
    whole_mask = mask->scalar_type() == at::kBool ? mask->logical_and(past) : at::where(past, *mask, kMaskedOut);
  }
  const ir::Dims by_position = {0, 2, 1, 3};
  const at::Tensor result = at::native::scaled_dot_product_attention(
      with_grad_in_order(query, by_position), with_grad_in_order(key, by_position),
      with_grad_in_order(value, by_position), whole_mask, dropout, causal && !mask, scale, grouped);
  return packed_in_order(result, memory_order(query));
}

at::Tensor activated_product(const at::Tensor& bias, const at::Tensor& left, const at::Tensor& right,
                             const at::Scalar& beta, const at::Scalar& alpha, bool use_gelu) {
  const at::Tensor sums = bias.addmm(left, right, beta, alpha);
  return use_gelu ? at::gelu(sums) : sums.relu();
}

// The arguments of CTC as its lowering takes them: a row of labels for each sequence, and lengths that are data. As
// integers they would be part of the graph, and each batch would need a graph of its own.
struct Transcripts {
  Transcripts(const at::Tensor& log_probs, const at::Tensor& targets, c10::IntArrayRef steps, c10::IntArrayRef labels)
      : rows(targets),
        input_lengths(at::tensor(steps).to(log_probs.device())),
        target_lengths(at::tensor(labels).to(log_probs.device())) {
    // Any other call is wrong, and goes on as it is to raise eager's error.
    if (targets.dim() != 1 || labels.empty() || std::ranges::min(labels) < 0 ||
        std::reduce(labels.begin(), labels.end()) != targets.numel()) {
      return;
    }
    const at::Tensor counts = at::tensor(labels).unsqueeze(1);
    const at::Tensor places = counts.cumsum(0).sub(counts).add(at::arange(std::ranges::max(labels)));
    rows =
        targets.index_select(0, places.clamp_max(targets.numel() - 1).flatten().to(targets.device())).view_as(places);
  }

  at::Tensor rows;
  at::Tensor input_lengths;
  at::Tensor target_lengths;
};

std::tuple<at::Tensor, at::Tensor> ctc_loss(const at::Tensor& log_probs, const at::Tensor& targets,
                                            c10::IntArrayRef steps, c10::IntArrayRef labels, int64_t blank,
                                            bool zero_infinity) {
  const auto [rows, input_lengths, target_lengths] = Transcripts(log_probs, targets, steps, labels);
  return at::_ctc_loss(log_probs, rows, input_lengths, target_lengths, blank, zero_infinity);
}

at::Tensor ctc_loss_backward(const at::Tensor& grad, const at::Tensor& log_probs, const at::Tensor& targets,
                             c10::IntArrayRef steps, c10::IntArrayRef labels, const at::Tensor& losses,
                             const at::Tensor& forwards, int64_t blank, bool zero_infinity) {
  const auto [rows, input_lengths, target_lengths] = Transcripts(log_probs, targets, steps, labels);
  return at::_ctc_loss_backward(grad, log_probs, rows, input_lengths, target_lengths, losses, forwards, blank,
                                zero_infinity);
}

}  // namespace

void register_transparent_composites(torch::Library& kernels) {
  kernels.impl("_pad_circular", &pad_circular);
  kernels.impl("dropout", &dropout);
  kernels.impl("group_norm", &group_norm);
  kernels.impl("linear", &linear);
  kernels.impl("max_pool1d", &max_pool_1d);
  kernels.impl("scaled_dot_product_attention", &attention);
}

void register_opaque_composites(torch::Library& kernels) {
  kernels.impl("_addmm_activation", &activated_product);
  kernels.impl("_ctc_loss", &ctc_loss);
  kernels.impl("_ctc_loss_backward", &ctc_loss_backward);
  // PyTorch offers these to the CPU and CUDA alone, though they only call other ops.
  kernels.impl("_native_multi_head_attention", &at::native::native_multi_head_attention_cpu);
  kernels.impl("_transformer_encoder_layer_fwd", &at::native::transformer_encoder_layer_forward);
  kernels.impl("_nested_tensor_from_mask_left_aligned", &at::native::NestedTensor_nested_tensor_from_mask_left_aligned);
}

}  // namespace lazuli::device
