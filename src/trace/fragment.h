// A graph cut down to what its outputs and checks need: the form in which one op, or a whole tape, is remembered.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace lazuli::trace {

struct Fragment {
  explicit Fragment(const ir::Graph& source);

  // Stands for the graph in a key. Only fragments that differ in nothing but their starts may share one.
  int64_t id = 0;
  ir::Dims starts;
  ir::Graph graph;
  // The graph's Parameter and Number nodes are numbered afresh. These give the position that each had in the source.
  std::vector<int64_t> parameters;
  std::vector<int64_t> numbers;
  std::vector<ir::DType> number_dtypes;
  // For each output, the parameter that it merely hands on, or kComputed.
  std::vector<int64_t> handed_on;
  int64_t largest_output_bytes = 0;
  bool has_work = false;
  bool has_product = false;
  std::optional<int64_t> group;  // That of its Exchange, if it has one.

  static constexpr int64_t kComputed = -1;
};

using FragmentPtr = std::shared_ptr<const Fragment>;

// For one op, with its id and starts. One thread at a time may call these.
FragmentPtr fragment_of(const ir::Graph& graph);
// The fragment whose one output is `value`.
FragmentPtr fragment_of(ir::Value value);

}  // namespace lazuli::trace
