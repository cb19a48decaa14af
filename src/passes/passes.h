// Rewrites that suit any back end. Each keeps the value of every output and check, and drops dead nodes.
#pragma once

#include "ir/graph.h"

namespace lazuli::passes {

// Local rules, exact to the bit. Afterwards the only empty values are constants that the graph returns.
ir::Graph simplify(const ir::Graph& graph);

// Computes each distinct node once.
ir::Graph merge_duplicates(const ir::Graph& graph);

// Turns convolutions into products of windows, and products of halves into F32 ones.
ir::Graph decompose_products(const ir::Graph& graph);
bool has_products_to_decompose(const ir::Graph& graph);

// Turns sums of segments into scatters.
ir::Graph decompose_segments(const ir::Graph& graph);

// Turns a sum of shallow products, such as the gradient of a weight that a loop uses at every turn, into one deep
// product of their joined operands.
ir::Graph merge_products(const ir::Graph& graph);

// The passes above, in order, for a back end that has no convolution of its own.
ir::Graph optimize_and_decompose(const ir::Graph& graph);

}  // namespace lazuli::passes
