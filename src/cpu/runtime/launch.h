// Calls a compiled kernel on parts of its outer loops: a share for each thread, or one tile of a matrix product.
#pragma once

#include "cpu/codegen/emitter.h"

namespace lazuli::cpu {

struct Span {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

class Launch {
 public:
  Launch(std::vector<int64_t> words, const Nest& nest, const Schedule& schedule);
  // Comes later, since a graph's kernels are compiled together.
  void bind(KernelFunction function) { function_ = function; }

  int64_t points() const;
  void run(std::byte* const* buffers) const;
  // On this thread, one of `count` even slices of the work.
  void run_slice(std::byte* const* buffers, int64_t slice, int64_t count) const;
  // For an epilogue. The rows of all the product's batches are numbered together.
  void run_tile(std::byte* const* buffers, Span rows, Span columns) const;

 private:
  struct Dimension {
    int64_t extent;
    int64_t step;
    int64_t turns;
  };

  template <typename Visit>
  void for_each_box(size_t first, size_t last, Span turns, int64_t* bounds, const Visit& visit) const;

  void run_turns(std::byte* const* buffers, Span turns) const;

  KernelFunction function_ = nullptr;
  std::vector<int64_t> words_;
  std::vector<Dimension> loops_;
  size_t row_loops_ = 0;
  int64_t turns_ = 1;
  int64_t grain_ = 1;
};

}  // namespace lazuli::cpu
