// A compiled graph: its steps in order, and where each finds its data.
#pragma once

#include "backend/backend.h"
#include "cpu/plan/memory_plan.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/product.h"
#include "cpu/runtime/sweep.h"

namespace lazuli::cpu {

struct Program final : backend::Executable {
  struct Operand {
    int64_t offset;  // Of its first element.
    int64_t bytes;   // Of each.
  };

  struct Instruction {
    std::unique_ptr<const Method> product;
    std::optional<Launch> kernel;        // The product's epilogue, if there are both.
    std::unique_ptr<const Sweep> sweep;  // Comes with neither.
    std::vector<Place> places;           // The product's or sweep's operands and result, then the kernel's buffers.
    std::array<Operand, 2> operands{};   // The product's.
    std::vector<Place> streams;          // See Product::Epilogue.
    // Kernels that write other parts of the same value. All advance together, so the value's memory is fetched once.
    std::vector<Instruction> partners;
    int64_t slices = 0;
    std::unique_ptr<const ir::Node> exchange;  // It starts in the one place.
    size_t awaited_exchanges = 0;              // So many must have ended before this runs.
    bool is_winograd = false;
    std::string name;    // For a profiler.
    std::string metric;  // Where its time is recorded, if anywhere.
  };

  struct Output {
    ir::Type type;
    Dims strides;
    Place place;
  };

  struct Check {
    ir::Check check;
    Place holds;
    Place witness;
  };

  std::vector<backend::BufferPtr> run(std::span<const backend::BufferPtr> inputs,
                                      std::span<const uint64_t> numbers) override;

  std::shared_ptr<Memory> memory;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
  std::vector<Check> checks;
  // As in FusedGraph, in instructions.
  size_t checked_after = 0;
  size_t settled_after = 0;
  bool takes_donations = false;
  int64_t arena_bytes = 0;
  std::vector<std::shared_ptr<const void>> code;  // Keeps the kernels loaded.
};

}  // namespace lazuli::cpu
