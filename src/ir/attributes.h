// Typed views of a node's attribute lists. Only this file and the builders know their order.
#pragma once

#include <bit>
#include <variant>

#include "ir/graph.h"

namespace lazuli::ir {

// Parameter and Number: which one.
inline int64_t position_of(const Node& node) { return node.attributes[0][0]; }

// A double for the float types, already rounded to the type unless that is a half; else the integer, already wrapped.
using Literal = std::variant<int64_t, double>;

inline Literal literal_of(const Node& constant) {
  const int64_t bits = constant.attributes[0][0];
  return is_float(constant.type.dtype) ? Literal(std::bit_cast<double>(bits)) : Literal(bits);
}

// Iota, Concat, and the sweeps along one axis.
inline int64_t axis_of(const Node& node) { return node.attributes[0][0]; }

// Broadcast, Transpose, Reverse, Gather, Scatter and Reduce.
inline const Dims& axes_of(const Node& node) { return node.attributes[0]; }

// Reduce, Scatter and Scan.
inline Op combiner_of(const Node& node) { return static_cast<Op>(node.attributes[1][0]); }

// Where the smaller value lies in the larger: its element i is at start + i * step. Slice, UpdateSlice and Pad.
struct Region {
  Dims start;
  Dims step;

  static Region of(const Node& node) { return {node.attributes[0], node.attributes[1]}; }
  std::vector<Dims> lists() const { return {start, step}; }
};

// Along each of `axes`, tap k of window i is at i * stride + k * dilation - padding. Window and Fold.
struct Windows {
  Dims axes;
  Dims size;
  Dims stride;
  Dims dilation;
  Dims padding;

  static Windows of(const Node& node) {
    const auto& lists = node.attributes;
    return {lists[0], lists[1], lists[2], lists[3], lists[4]};
  }
  std::vector<Dims> lists() const { return {axes, size, stride, dilation, padding}; }
};

// Dot. The axes named in neither list of a side are its free axes.
struct Contraction {
  Dims lhs_batch;
  Dims rhs_batch;
  Dims lhs_summed;
  Dims rhs_summed;

  static Contraction of(const Node& node) {
    const auto& lists = node.attributes;
    return {lists[0], lists[1], lists[2], lists[3]};
  }
  std::vector<Dims> lists() const { return {lhs_batch, rhs_batch, lhs_summed, rhs_summed}; }
  Dims lhs_free(int64_t rank) const { return other_axes(rank, join(lhs_batch, lhs_summed)); }
  Dims rhs_free(int64_t rank) const { return other_axes(rank, join(rhs_batch, rhs_summed)); }
};

// Conv and its gradients; one entry a spatial axis, and the same padding on both sides.
struct Convolution {
  Dims stride;
  Dims padding;
  Dims dilation;
  int64_t groups = 1;

  static Convolution of(const Node& node) {
    const auto& lists = node.attributes;
    return {lists[0], lists[1], lists[2], lists[3][0]};
  }
  std::vector<Dims> lists() const { return {stride, padding, dilation, {groups}}; }
};

// Fourier.
struct Transform {
  // What the sums are divided by. These are PyTorch's numbers.
  enum class Divisor : uint8_t { One, RootOfSize, Size };

  bool inverse = false;  // The exponents are positive.
  Divisor divisor = Divisor::One;

  static Transform of(const Node& node) {
    return {node.attributes[0][0] != 0, static_cast<Divisor>(node.attributes[0][1])};
  }
  std::vector<Dims> lists() const { return {{inverse ? 1 : 0, static_cast<int64_t>(divisor)}}; }
};

// Exchange: what the ranks of a group do with their values, which have one type. The last two patterns are between two
// ranks, and every rank takes part in the others.
struct Collective {
  enum class Pattern : uint8_t {
    Reduce,     // Each gets the combination of all.
    Broadcast,  // Each gets the value of `peers[0]`.
    AllToAll,   // The first axis has an entry for each rank. Entry j of rank i becomes entry i of rank j.
    Permute,    // `peers` holds pairs of a source and a target. A rank that is no target gets zeros.
    Send,       // To `peers[0]`, under the tag `peers[1]`. The rank keeps its value.
    Receive,    // From `peers[0]`, under the tag `peers[1]`.
  };

  Pattern pattern;
  Op combiner = Op::Copy;  // Of Reduce: Add, Mul, Max, Min, And, Or or Xor.
  Dims peers;
  int64_t ranks = 1;
  int64_t group = 0;  // Its number in this process.

  bool is_between_two() const { return pattern == Pattern::Send || pattern == Pattern::Receive; }

  static Collective of(const Node& node) {
    const Dims& first = node.attributes[0];
    return {static_cast<Pattern>(first[0]), static_cast<Op>(first[1]), node.attributes[1], first[2], first[3]};
  }
  std::vector<Dims> lists() const {
    return {{static_cast<int64_t>(pattern), static_cast<int64_t>(combiner), ranks, group}, peers};
  }
};

}  // namespace lazuli::ir
