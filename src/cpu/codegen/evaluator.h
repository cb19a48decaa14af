// Emits a nest's expressions at the current point of its loops, each once for each place in a register tile that it
// depends on. What depends on the vector loop is a vector, and all else a scalar.
#pragma once

#include <unordered_map>

#include "cpu/codegen/access.h"
#include "cpu/codegen/arithmetic.h"
#include "cpu/codegen/emitter.h"

namespace lazuli::cpu {

class Evaluator {
 public:
  Evaluator(const Nest& nest, const Schedule& schedule, const Target& target, llvm::Function& function,
            KernelSource& source);

  // The current point, by loop: the counter, and the place in the tile.
  llvm::Values counters;
  Dims places;
  // The lanes that are inside the vector loop's extent; empty if all are.
  llvm::Value tail;
  // Whether each access fetches what it will need in the next turn of the last outer loop.
  bool fetches_next_turn = false;

  llvm::Value value(ExprId id);
  // Of an Index or InRange, without the part that is constant; lane 0 only. Leaves out the term of `except`.
  llvm::Value moving_part(ExprId id, int64_t except = kNoLoop);
  // Emits now whatever `id` needs that depends only on `open` loops, so that deeper loops find it done.
  void hoist(ExprId id, LoopSet open);
  void bind(ExprId id, const llvm::Value& value) { scopes_.back()[key(id)] = value; }

  llvm::Value load(ir::Id buffer, ir::DType dtype, ExprId offset, ExprId guard);
  void store(ir::Id buffer, ir::DType dtype, ExprId offset, const llvm::Value& element);
  // Call before `loop`. If its `turns` will jump about in one row of `buffer`, as data says, this fetches the row.
  void fetch_row(ir::Id buffer, ir::DType dtype, ExprId offset, int64_t loop, int64_t turns);

  llvm::Value size(int64_t count);
  Arithmetic& arithmetic() { return arithmetic_; }

  // What is emitted inside a loop is forgotten at its end.
  void enter_loop() { scopes_.emplace_back(); }
  void leave_loop() { scopes_.pop_back(); }

 private:
  bool in_lanes(ExprId id) const;
  int64_t key(ExprId id) const;
  llvm::Value word(llvm::Type type, int64_t bits);
  llvm::Value compute(ExprId id);
  int64_t constant_part(ExprId id) const;
  llvm::Value affine_value(ExprId id);
  llvm::Value scaled(const llvm::Value& value, int64_t factor);
  llvm::Value plus(const llvm::Value& left, const llvm::Value& right);
  Access access(ir::Id buffer, ir::DType dtype, ExprId offset, ExprId guard);
  llvm::Value buffer_start(ir::Id buffer);

  const Expressions& exprs_;
  const Schedule& schedule_;
  Target target_;
  llvm::Function& function_;
  KernelSource& source_;
  Arithmetic arithmetic_;
  std::vector<std::unordered_map<int64_t, llvm::Value>> scopes_;
};

}  // namespace lazuli::cpu
