// What the CPU back end takes from libtorch: threads, a strided copy, Fourier transforms, SLEEF's maths.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "ir/attributes.h"

namespace lazuli::cpu {

int64_t thread_count();

// Gives each of at most thread_count() threads one run of the tasks, if it holds at least `grain`.
using TaskRange = std::function<void(int64_t thread, int64_t begin, int64_t end)>;
void parallel_for(int64_t tasks, int64_t grain, const TaskRange& run);

// Ends the threads that help the calling one, which start again when they are next needed. The child of a fork would
// wait for ever for those of its parent.
void dismiss_threads();
// Leaves the calling thread without helpers from now on, in PyTorch's kernels too.
void work_alone();

void copy_to_row_major(const ir::Type& type, const ir::Dims& strides, const void* from, void* to);

// `ir::fourier` in row-major memory. PyTorch's kernel always allocates its own result.
std::shared_ptr<std::byte> fourier(const ir::Type& operand, const void* elements, const ir::Dims& result,
                                   const ir::Transform& transform);

// The C function `name` on `lanes` floats of `bits` each; null if there is none for vectors of that size.
void* find_math_function(std::string_view name, int64_t bits, int64_t lanes);

}  // namespace lazuli::cpu
