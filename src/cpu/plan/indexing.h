// Turns "this value at this index" into an expression, by pushing the index down through every value that is not
// materialised. This is where pointwise ops, movement, gathers and windows fuse into their users.
#pragma once

#include <functional>

#include "cpu/plan/expression.h"
#include "cpu/plan/layout.h"

namespace lazuli::cpu {

using Index = std::vector<Affine>;

Affine offset_of(const Index& index, const Dims& strides);

class Indexer {
 public:
  // Gives a materialised value's element at an offset, where a guard holds.
  using Reader = std::function<ExprId(ir::Id, const Affine&, ExprId)>;

  // A term of a reduction, which counts only where `guard` holds.
  struct Term {
    ExprId value;
    ExprId guard = kNone;
  };

  Indexer(const LaidOutGraph& graph, const std::vector<bool>& materialized, Expressions& exprs, Reader read)
      : graph_(graph), materialized_(materialized), exprs_(exprs), read_(std::move(read)) {}

  // Where `guard` fails, the index may be out of range, and the element may be anything.
  ExprId element(ir::Id id, const Index& index, ExprId guard = kNone);
  // Computes the element even if the value is materialised.
  ExprId compute(ir::Id id, const Index& index, ExprId guard = kNone);
  // `which` runs over `term_dims`.
  Term term(ir::Id id, const Index& index, const Index& which, ExprId guard = kNone);
  // The element of operand 0 that a Gather reads, or a Scatter writes, for the element `index` of result or updates.
  Index indexed(const ir::Node& node, const Index& index, ExprId guard = kNone);

 private:
  const Dims& dims(ir::Id id) const { return graph_.graph[id].type.dims; }
  ExprId moved(const ir::Node& node, const Index& index, ExprId guard);
  Index reshaped(const ir::Node& node, const Index& index);
  ExprId filled(const ir::Node& node, const Index& from, ExprId inside, ExprId guard);
  ExprId written_out(ir::Id id, const Index& index, ExprId guard);
  Term fold_term(const ir::Node& node, const Index& index, const Index& which, ExprId guard);
  Term segment_term(const ir::Node& node, Index index, const Affine& row, ExprId guard);
  Term dot_term(const ir::Node& node, const Index& index, const Index& which, ExprId guard);

  const LaidOutGraph& graph_;
  const std::vector<bool>& materialized_;
  Expressions& exprs_;
  Reader read_;
};

// Add for all but a Reduce.
ir::Op reduction_combiner(const ir::Node& node);

}  // namespace lazuli::cpu
