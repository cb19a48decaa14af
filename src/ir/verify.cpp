#include "ir/verify.h"

#include <algorithm>

namespace lazuli::ir {
namespace {

void expect(bool holds, const char* rule) {
  if (!holds) throw ShapeError(rule);
}

bool all_at_least(const Dims& dims, int64_t least) {
  return std::ranges::all_of(dims, [&](int64_t dim) { return dim >= least; });
}

void expect_axes(const Dims& axes, int64_t rank) {
  expect(std::ssize(other_axes(rank, axes)) + std::ssize(axes) == rank, "axes must be distinct and in range");
}

bool in_domain(DType dtype, Domain domain) {
  switch (domain) {
    case Domain::Any: return true;
    case Domain::Computable: return !is_half(dtype);
    case Domain::Numeric: return !is_half(dtype) && dtype != DType::Bool;
    case Domain::Float: return is_float(dtype) && !is_half(dtype);
    case Domain::Bits: return !is_float(dtype);
    case Domain::Integer: return !is_float(dtype) && dtype != DType::Bool;
  }
  return false;
}

void expect_region(const Region& region, const Dims& part, const Dims& whole) {
  const size_t rank = whole.size();
  expect(part.size() == rank && region.start.size() == rank && region.step.size() == rank, "ranks must agree");
  expect(all_at_least(region.start, 0) && all_at_least(region.step, 1), "a region must run forwards from 0 or later");
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t last = region.start[axis] + (part[axis] - 1) * region.step[axis];
    expect(part[axis] == 0 || last < whole[axis], "a region must lie inside the whole");
  }
}

void expect_windows(const Windows& windows, const Dims& plain, const Dims& windowed) {
  const size_t count = windows.axes.size();
  expect_axes(windows.axes, std::ssize(plain));
  expect(std::ranges::all_of(windows.lists(), [&](const Dims& list) { return list.size() == count; }),
         "each list needs one entry an axis");
  expect(all_at_least(join(join(windows.size, windows.stride), windows.dilation), 1), "windows must run forwards");
  expect(windowed.size() == plain.size() + count, "windows add one axis each");
  const Dims kept = other_axes(std::ssize(plain), windows.axes);
  expect(pick(plain, kept) == pick(windowed, kept), "axes without windows keep their extent");
  expect(pick(windowed, sequence(std::ssize(windows.axes), std::ssize(plain))) == windows.size, "taps come last");
}

class Rule {
 public:
  Rule(const Graph& graph, const Node& node) : graph_(graph), node_(node), dims_(node.type.dims) {}

  void check() const {
    expect(all_at_least(dims_, 0), "extents must not be negative");
    for (const Id id : node_.operands) expect(id >= 0 && id < graph_.size(), "operands must come first");
    const bool compares = info(node_.op).has(kCompares);
    expect(in_domain(compares ? operand(0).dtype : node_.type.dtype, info(node_.op).domain), "wrong element type");
    if (node_.kind() == Kind::Source) {
      source();
    } else if (node_.kind() == Kind::Elementwise) {
      elementwise();
    } else if (node_.kind() == Kind::Sweep) {
      sweep();
    } else {
      same_dtype(0);
      structured();
    }
  }

 private:
  const Type& operand(size_t position) const {
    expect(position < node_.operands.size(), "an operand is missing");
    return graph_[node_.operands[position]].type;
  }

  void same_dtype(size_t position) const {
    expect(operand(position).dtype == node_.type.dtype, "element types must agree");
  }

  void fill() const { expect(operand(1) == Type{node_.type.dtype, {}}, "the fill must be one element"); }

  void source() const {
    if (node_.op == Op::Iota) expect_axes({axis_of(node_)}, node_.type.rank());
    if (node_.op == Op::Number) {
      expect(dims_.empty() && byte_size(node_.type.dtype) == 8, "a number is one 64-bit element");
    }
  }

  void elementwise() const {
    for (const Id id : node_.operands) expect(graph_[id].type.dims == dims_, "shapes must agree");
    const DType from = operand(0).dtype;
    if (node_.op == Op::Bitcast) {
      const DType to = node_.type.dtype;
      expect(byte_size(from) == byte_size(to) && from != DType::Bool && to != DType::Bool, "widths must agree");
    } else if (info(node_.op).has(kCompares)) {
      expect(node_.type.dtype == DType::Bool && operand(1).dtype == from, "element types must agree");
    } else if (node_.op != Op::Convert) {
      const bool selects = node_.op == Op::Select;
      expect(!selects || from == DType::Bool, "the condition must be Bool");
      for (size_t position = selects ? 1 : 0; position < node_.operands.size(); ++position) same_dtype(position);
    }
  }

  void fourier() const {
    const auto& [dtype, first] = operand(0);
    expect(is_float(dtype) && dtype == node_.type.dtype, "wrong element type");
    expect(first.size() >= 3 && dims_.size() == first.size() && all_at_least(join(first, dims_), 1), "wrong shape");
    const auto spectrum = [](Dims real, bool half) {
      real.back() = 2;
      if (half) real.end()[-2] = real.end()[-2] / 2 + 1;
      return real;
    };
    const bool inverse = Transform::of(node_).inverse;
    result_is(first.back() == 1   ? !inverse && (dims_ == spectrum(first, true) || dims_ == spectrum(first, false))
              : dims_.back() == 1 ? inverse && first == spectrum(dims_, true)
                                  : first == dims_ && first.back() == 2);
  }

  void sweep() const {
    const auto& [dtype, first] = operand(0);
    const int64_t axis = axis_of(node_);
    expect(dtype == DType::I32 || dtype == DType::I64 || dtype == DType::F32 || dtype == DType::F64,
           "wrong element type");
    if (node_.op == Op::Fourier) return fourier();
    result_is(reduced_dims(dims_, {axis}) == reduced_dims(first, {axis}));
    if (node_.op == Op::Argsort) {
      expect(!is_float(dtype) && node_.type.dtype == DType::I64, "wrong element type");
      return result_is(dims_[axis] <= first[axis]);
    }
    for (const Id id : node_.operands) expect(graph_[id].type == node_.type, "types must agree");
    if (node_.op == Op::Scan) {
      const Op op = combiner_of(node_);
      expect(op == Op::Add || op == Op::Mul || op == Op::Max || op == Op::Min, "wrong combiner");
    }
  }

  Dims indexed(size_t first_index) const {
    const Dims& axes = axes_of(node_);
    expect(!axes.empty() && node_.operands.size() == first_index + axes.size(), "each axis needs one index");
    const Type index{DType::I64, operand(first_index).dims};
    for (size_t i = first_index; i < node_.operands.size(); ++i) {
      expect(operand(i) == index, "indices must be I64 of one shape");
    }
    Dims dims = indexed_dims(operand(0).dims, axes, index.dims);
    expect(product(dims) == 0 || operand(0).elements() > 0, "an empty value cannot be indexed");
    return dims;
  }

  void concatenation() const {
    const int64_t axis = axis_of(node_);
    const Dims kept = reduced_dims(dims_, {axis});
    int64_t total = 0;
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      same_dtype(i);
      expect(reduced_dims(operand(i).dims, {axis}) == kept, "the other extents must agree");
      total += operand(i).dims[axis];
    }
    result_is(total == dims_[axis]);
  }

  void product_of_two(const Dims& result, const Dims& expected) const {
    same_dtype(1);
    expect(node_.type.dtype != DType::Bool, "wrong element type");
    result_is(result == expected);
  }

  static void result_is(bool right) { expect(right, "the result's shape does not follow from the operands"); }

  void structured() const {
    const Dims& first = operand(0).dims;
    switch (node_.op) {
      case Op::Broadcast:
        expect_axes(axes_of(node_), node_.type.rank());
        expect(std::ranges::is_sorted(axes_of(node_)), "a broadcast keeps the order of axes");
        return result_is(pick(dims_, axes_of(node_)) == first);
      case Op::Reshape: return result_is(product(dims_) == product(first));
      case Op::Transpose:
        expect_axes(axes_of(node_), std::ssize(first));
        return result_is(dims_.size() == first.size() && pick(first, axes_of(node_)) == dims_);
      case Op::Slice: return expect_region(Region::of(node_), dims_, first);
      case Op::Reverse: expect_axes(axes_of(node_), std::ssize(first)); return result_is(dims_ == first);
      case Op::Window: fill(); return expect_windows(Windows::of(node_), first, dims_);
      case Op::Fold: return expect_windows(Windows::of(node_), dims_, first);
      case Op::Pad: fill(); return expect_region(Region::of(node_), first, dims_);
      case Op::Concat: return concatenation();
      case Op::UpdateSlice:
        same_dtype(1);
        expect_region(Region::of(node_), operand(1).dims, first);
        return result_is(dims_ == first);
      case Op::Gather: return result_is(dims_ == indexed(1));
      case Op::Barrier:
        expect(product(dims_) == 0 || operand(1).elements() > 0, "nothing can wait for an empty value");
        return result_is(dims_ == first);
      case Op::Scatter:
        same_dtype(1);
        expect(in_domain(node_.type.dtype, info(combiner_of(node_)).domain), "wrong element type");
        return result_is(dims_ == first && operand(1).dims == indexed(2));
      case Op::Reduce:
        expect(info(combiner_of(node_)).has(kCommutative), "the combiner must be commutative");
        expect(in_domain(node_.type.dtype, info(combiner_of(node_)).domain), "wrong element type");
        return result_is(dims_ == reduced_dims(first, axes_of(node_)));
      case Op::SumSegments:
        expect(operand(1) == Type{DType::I64, {dims_.at(0) + 1}}, "the bounds must be I64, and one more than the sums");
        return result_is(reduced_dims(dims_, {0}) == reduced_dims(first, {0}));
      case Op::Exchange: {
        const auto collective = Collective::of(node_);
        const bool deals = collective.pattern == Collective::Pattern::AllToAll;
        expect(product(dims_) > 0, "an empty value is not exchanged");
        expect(!deals || (!dims_.empty() && dims_[0] == collective.ranks), "each rank needs one entry");
        return result_is(dims_ == first);
      }
      case Op::Dot: return product_of_two(dims_, dot_dims(first, operand(1).dims, Contraction::of(node_)));
      case Op::Conv: return product_of_two(dims_, conv_dims(first, operand(1).dims, Convolution::of(node_)));
      case Op::ConvInputGrad: return product_of_two(first, conv_dims(dims_, operand(1).dims, Convolution::of(node_)));
      case Op::ConvWeightGrad: return product_of_two(first, conv_dims(operand(1).dims, dims_, Convolution::of(node_)));
      default: throw InternalError(concat("no shape rule for ", info(node_.op).name));
    }
  }

  const Graph& graph_;
  const Node& node_;
  const Dims& dims_;
};

}  // namespace

void verify(const Graph& graph, const Node& node) {
  try {
    Rule(graph, node).check();
  } catch (const ShapeError& broken) {
    std::string operands;
    for (const Id id : node.operands) {
      operands += id >= 0 && id < graph.size() ? " " + to_string(graph[id].type) : " ?";
    }
    throw ShapeError(concat(to_string(node.type), " = ", info(node.op).name, operands, ": ", broken.detail()));
  }
}

Dims dot_dims(const Dims& lhs, const Dims& rhs, const Contraction& contraction) {
  const auto& [lhs_batch, rhs_batch, lhs_summed, rhs_summed] = contraction;
  expect_axes(join(lhs_batch, lhs_summed), std::ssize(lhs));
  expect_axes(join(rhs_batch, rhs_summed), std::ssize(rhs));
  expect(pick(lhs, lhs_batch) == pick(rhs, rhs_batch), "batch extents must agree");
  expect(pick(lhs, lhs_summed) == pick(rhs, rhs_summed), "summed extents must agree");
  return join(pick(lhs, join(lhs_batch, contraction.lhs_free(std::ssize(lhs)))),
              pick(rhs, contraction.rhs_free(std::ssize(rhs))));
}

Dims conv_dims(const Dims& input, const Dims& weight, const Convolution& convolution) {
  const auto& [stride, padding, dilation, groups] = convolution;
  const size_t spatial = stride.size();
  expect(input.size() == spatial + 2 && weight.size() == spatial + 2 && padding.size() == spatial &&
             dilation.size() == spatial,
         "ranks must agree");
  expect(all_at_least(join(stride, dilation), 1) && all_at_least(padding, 0), "windows must run forwards");
  expect(groups > 0 && weight[0] % groups == 0 && input[1] == weight[1] * groups, "channels must agree");
  Dims dims = {input[0], weight[0]};
  for (size_t i = 0; i < spatial; ++i) {
    const int64_t room = input[i + 2] + 2 * padding[i] - dilation[i] * (weight[i + 2] - 1) - 1;
    expect(weight[i + 2] > 0 && room >= 0, "the kernel must fit the padded input");
    dims.push_back(room / stride[i] + 1);
  }
  return dims;
}

Dims indexed_dims(const Dims& source, const Dims& axes, const Dims& index) {
  return join(index, reduced_dims(source, axes));
}

Dims reduced_dims(const Dims& source, const Dims& axes) {
  expect_axes(axes, std::ssize(source));
  return pick(source, other_axes(std::ssize(source), axes));
}

}  // namespace lazuli::ir
