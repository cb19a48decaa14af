// How a nest's loops are run: which are merged, which fills the vector lanes, which are unrolled into a register tile.
#pragma once

#include "cpu/plan/nest.h"
#include "cpu/target.h"

namespace lazuli::cpu {

constexpr int64_t kNoLoop = -1;

// A condition on an inner loop's counter that is met by narrowing the loop.
struct Clip {
  int64_t loop;
  ExprId condition;
};

struct Schedule {
  Target target;
  Dims outer;  // Loops, outermost first. Threads share those that are not serial.
  Dims inner;
  int64_t vector = kNoLoop;
  Dims unroll;  // By loop. Only outer loops are unrolled.
  std::vector<Clip> clips;
  bool is_tiled = false;  // A product's sums fill the registers.
  // Sizes are run-time arguments, so that kernels serve many shapes. Only such a tile gains from constants.
  bool fixed_sizes = false;
  bool epilogue = false;
  int fetching_stage = -1;  // The pass over the inner loops that fetches the next outer turn's data, if any does.
  double cost = 0;          // Roughly, instructions.

  // The counts by which a loop advances when it does a whole tile.
  int64_t step(int64_t loop) const { return unroll[loop] * (loop == vector ? target.lanes : 1); }
};

// A kernel that runs in step with a product's tiles, or with other kernels, keeps its loops in the order of memory.
enum class Company : uint8_t { None, Product, Kernels };

// Merges loops of `nest`, leaving the ones that go with extent 1.
Schedule schedule(Nest& nest, const ir::Graph& graph, const Target& target, Company company);

// How far apart the lanes of an Index are along `loop`; nothing if they are not evenly spaced.
std::optional<int64_t> lane_stride(const Expressions& exprs, ExprId index, int64_t loop);

}  // namespace lazuli::cpu
