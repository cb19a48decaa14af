#include "cpu/runtime/libraries.h"

#include <ATen/Parallel.h>
#include <ATen/ops/_fft_c2c.h>
#include <ATen/ops/_fft_c2r.h>
#include <ATen/ops/_fft_r2c.h>
#include <ATen/ops/from_blob.h>
#include <dlfcn.h>
#include <omp.h>

#include "support/error.h"

namespace lazuli::cpu {

int64_t thread_count() { return at::get_num_threads(); }

void parallel_for(int64_t tasks, int64_t grain, const TaskRange& run) {
  at::parallel_for(0, tasks, grain, [&](int64_t begin, int64_t end) { run(at::get_thread_num(), begin, end); });
}

void dismiss_threads() { omp_pause_resource_all(omp_pause_soft); }

void work_alone() {
  at::internal::lazy_init_num_threads();
  omp_set_num_threads(1);
}

void copy_to_row_major(const ir::Type& type, const ir::Dims& strides, const void* from, void* to) {
  // Keeps the caller's autograd, functorch and Python modes away.
  const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set, c10::default_excluded_set);
  const int64_t bytes = byte_size(type.dtype);
  const auto words = at::dtype(bytes == 1 ? at::kByte : bytes == 2 ? at::kShort : bytes == 4 ? at::kInt : at::kLong);
  at::from_blob(to, type.dims, words).copy_(at::from_blob(const_cast<void*>(from), type.dims, strides, words));
}

std::shared_ptr<std::byte> fourier(const ir::Type& operand, const void* elements, const ir::Dims& result,
                                   const ir::Transform& transform) {
  const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set, c10::default_excluded_set);
  const at::ScalarType real = operand.dtype == ir::DType::F32 ? at::kFloat : at::kDouble;
  const ir::Dims dims(operand.dims.begin(), operand.dims.end() - 1);
  const bool is_real = operand.dims.back() == 1;
  const at::Tensor signal = at::from_blob(const_cast<void*>(elements), dims, is_real ? real : c10::toComplexType(real));
  const ir::Dims axes = ir::sequence(signal.dim() - 1, 1);
  const int64_t length = result[axes.back()];
  const auto divisor = static_cast<int64_t>(transform.divisor);
  const auto made =
      std::make_shared<at::Tensor>((is_real              ? at::_fft_r2c(signal, axes, divisor, length < dims.back())
                                    : result.back() == 1 ? at::_fft_c2r(signal, axes, divisor, length)
                                                         : at::_fft_c2c(signal, axes, divisor, !transform.inverse))
                                       .contiguous());
  return {made, static_cast<std::byte*>(made->data_ptr())};
}

void* find_math_function(std::string_view name, int64_t bits, int64_t lanes) {
  // The default scope covers the libraries that this one links.
  if (lanes == 1) return dlsym(RTLD_DEFAULT, concat(name, bits == 32 ? "f" : "").c_str());
  // "u10" is an error of at most one unit in the last place. The remainder has none.
  const char* const accuracy = name == "fmod" ? "" : "_u10";
  return dlsym(RTLD_DEFAULT, concat("Sleef_", name, bits == 32 ? "f" : "d", lanes, accuracy).c_str());
}

}  // namespace lazuli::cpu
