// Ops that join, pad, repeat and rearrange elements, and the backward ops of views.
#include <algorithm>

#include "lowering/axes.h"
#include "lowering/binding.h"
#include "lowering/strides.h"

namespace lazuli::lowering {
namespace {

Tensor cat(Call& call, const std::vector<Tensor>& tensors, int64_t dim) {
  require(!tensors.empty());
  const DType dtype = result_type(call, {tensors.begin(), tensors.end()});
  MemoryFormat format = suggested_format(tensors[0]);
  std::vector<ir::Value> parts;
  for (const Tensor& tensor : tensors) {
    require(tensor.value.rank() > 0);
    if (suggested_format(tensor) != format) format = MemoryFormat::Contiguous;
    // An empty vector stands for "nothing yet", beside tensors of any rank.
    if (tensor.value.dims() != Dims{0}) parts.push_back(cast(tensor.value, dtype));
  }
  if (parts.empty()) return laid_out(cast(tensors[0].value, dtype));
  return laid_out(ir::concatenate(parts, wrap_axis(dim, parts[0].rank())), format);
}

Tensor flip(const Tensor& self, const Dims& axes) {
  return laid_out_like(ir::reverse(self.value, wrap_axes(axes, self.value.rank())), self);
}

Tensor roll(const Tensor& self, const Dims& shifts, const Dims& axes) {
  require(!shifts.empty() && shifts.size() == std::max<size_t>(axes.size(), 1));
  if (self.value.elements() == 0) return laid_out(self.value);
  Term x = axes.empty() ? ir::reshape(self.value, {self.value.elements()}) : self.value;
  for (size_t i = 0; i < shifts.size(); ++i) {
    require(x.rank() > 0);
    const int64_t axis = axes.empty() ? 0 : wrap_axis(axes[i], x.rank());
    const int64_t extent = x.dim(axis);
    const int64_t moved = (shifts[i] % extent + extent) % extent;
    x = ir::concatenate({ir::slice_axis(x, axis, extent - moved, moved), ir::slice_axis(x, axis, 0, extent - moved)},
                        axis);
  }
  return laid_out(ir::reshape(x, self.value.dims()), axes.empty() ? MemoryFormat::Contiguous : suggested_format(self));
}

Tensor repeat(const Tensor& self, const Dims& repeats) {
  require(std::ssize(repeats) >= self.value.rank());
  const Dims extents = ir::join(Dims(repeats.size() - self.value.rank(), 1), self.value.dims());
  Dims tiled;
  Dims places;
  Dims merged;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    tiled.insert(tiled.end(), {repeats[axis], extents[axis]});
    places.push_back(std::ssize(tiled) - 1);
    merged.push_back(repeats[axis] * extents[axis]);
  }
  return laid_out(ir::reshape(ir::broadcast(ir::reshape(self.value, extents), tiled, places), merged));
}

// Splits the last three axes into `parts`, reorders those, and merges them into `merged`.
Tensor regrouped(const Tensor& self, const Dims& parts, const Dims& order, const Dims& merged) {
  const Dims batch_axes = ir::sequence(self.value.rank() - 3);
  const Dims batch = ir::pick(self.value.dims(), batch_axes);
  const Dims permutation = ir::join(batch_axes, ir::pick(ir::sequence(std::ssize(parts), std::ssize(batch)), order));
  const Term moved = ir::transpose(ir::reshape(self.value, ir::join(batch, parts)), permutation);
  return laid_out(ir::reshape(moved, ir::join(batch, merged)), suggested_format(self));
}

template <bool kIntoSpace>
Tensor pixel_shuffle(const Tensor& self, int64_t factor) {
  const Term x = self.value;
  constexpr int64_t kLargestFactor = 1 << 15;  // So that no extent overflows.
  require(x.rank() >= 3 && factor > 0 && factor <= kLargestFactor &&
          suggested_format(self) != MemoryFormat::ChannelsLast3d);
  const int64_t channels = x.dim(x.rank() - 3);
  const int64_t height = x.dim(x.rank() - 2);
  const int64_t width = x.dim(x.rank() - 1);
  require(kIntoSpace ? channels % (factor * factor) == 0 : height % factor == 0 && width % factor == 0);
  if (kIntoSpace) {
    const int64_t kept = channels / factor / factor;
    return regrouped(self, {kept, factor, factor, height, width}, {0, 3, 1, 4, 2},
                     {kept, height * factor, width * factor});
  }
  // Eager leaves an empty tensor's shape as it is.
  if (x.elements() == 0) return laid_out(x);
  return regrouped(self, {channels, height / factor, factor, width / factor, factor}, {0, 2, 4, 1, 3},
                   {channels * factor * factor, height / factor, width / factor});
}

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  const Term x = self.value;
  require(x.rank() > 2 && groups > 0 && x.dim(1) % groups == 0 && x.elements() > 0);
  const Dims parts = {x.dim(0), groups, x.dim(1) / groups, count_along(x, ir::sequence(x.rank() - 2, 2))};
  return laid_out(ir::reshape(ir::transpose(ir::reshape(x, parts), {0, 2, 1, 3}), x.dims()), suggested_format(self));
}

template <bool kUpper>
Tensor triangle(const Tensor& self, int64_t diagonal) {
  const Term x = self.value;
  require(x.rank() >= 2);
  const ir::Type index{DType::I64, x.dims()};
  const Term offset = Term(ir::iota(*x.graph, index, x.rank() - 1)) - ir::iota(*x.graph, index, x.rank() - 2);
  return laid_out(where(kUpper ? offset >= diagonal : offset <= diagonal, x, 0));
}

// `amounts` has a pair for each axis from the last one back. A negative amount crops.
Tensor constant_pad(Call& call, const Tensor& self, const Dims& amounts, const Number& value) {
  Term x = self.value;
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank());
  ir::Region region{Dims(x.rank(), 0), Dims(x.rank(), 1)};
  Dims dims = x.dims();
  for (int64_t i = 0; i < std::ssize(amounts); i += 2) {
    const int64_t axis = x.rank() - 1 - i / 2;
    const int64_t cropped = std::max<int64_t>(-amounts[i], 0);
    x = ir::slice_axis(x, axis, cropped, x.dim(axis) - cropped + std::min<int64_t>(amounts[i + 1], 0));
    region.start[axis] = std::max<int64_t>(amounts[i], 0);
    dims[axis] += amounts[i] + amounts[i + 1];
  }
  if (dims == x.dims()) return laid_out_like(x, {x, self.strides});
  const Term fill = call.test(value, Op::Equal, 0) ? scalar_like(x, 0) : checked_cast(call, value, x.dtype());
  return laid_out(ir::pad(x, fill, region, dims), suggested_format(self));
}

enum class Edge : uint8_t { Reflect, Replicate };

// For each padded axis, from the last one back: the place in the input that each place of the result copies.
std::vector<Term> padding_sources(Edge edge, const Tensor& self, const Dims& amounts, int64_t spatial) {
  const Term x = self.value;
  require(std::ssize(amounts) == 2 * spatial && (x.rank() == spatial + 1 || x.rank() == spatial + 2));
  require(x.dtype() != DType::Bool && count_along(x, ir::sequence(spatial + 1, x.rank() - spatial - 1)) > 0);
  std::vector<Term> sources;
  for (int64_t i = 0; i < spatial; ++i) {
    const int64_t last = x.dim(x.rank() - 1 - i) - 1;
    const int64_t extent = last + 1 + amounts[2 * i] + amounts[2 * i + 1];
    require(extent > 0 && (edge == Edge::Replicate || std::max(amounts[2 * i], amounts[2 * i + 1]) <= last));
    const Term place = count_up(*x.graph, extent) - amounts[2 * i];
    sources.push_back(edge == Edge::Replicate ? clamp(place, 0, last) : last - abs(last - abs(place)));
  }
  return sources;
}

template <Edge kEdge, int64_t kSpatial>
Tensor edge_pad(const Tensor& self, const Dims& amounts) {
  const std::vector<Term> sources = padding_sources(kEdge, self, amounts, kSpatial);
  Term x = self.value;
  const int64_t last = x.rank() - 1;
  for (int64_t i = 1; i < kSpatial; ++i) x = take(x, last - i, sources[i]);
  if (std::min(amounts[0], amounts[1]) < 0) return laid_out(take(x, last, sources[0]), suggested_format(self));
  // Along the last axis a gather goes element by element, so only the margins take one.
  std::vector<ir::Value> parts;
  const auto add_margin = [&](int64_t start, int64_t count) {
    constexpr int64_t kTooFewForALoop = 4;
    const int64_t width = count <= kTooFewForALoop ? 1 : count;
    for (int64_t column = start; column < start + count; column += width) {
      parts.push_back(take(x, last, ir::slice_axis(sources[0], 0, column, width)));
    }
  };
  add_margin(0, amounts[0]);
  parts.push_back(x);
  add_margin(amounts[0] + x.dim(last), amounts[1]);
  return laid_out(ir::concatenate(parts, last), suggested_format(self));
}

template <Edge kEdge, int64_t kSpatial>
Tensor edge_pad_backward(const Tensor& grad, const Tensor& self, const Dims& amounts) {
  Term sums = widen_float(grad);
  require(grad.value.dtype() == self.value.dtype() && sums.rank() == self.value.rank());
  for (int64_t axis = sums.rank(); const Term source : padding_sources(kEdge, self, amounts, kSpatial)) {
    --axis;
    sums = take_backward(sums, axis, source, self.value.dim(axis));
  }
  require(sums.dims() == self.value.dims());
  return laid_out(cast(sums, self.value.dtype()), suggested_format(self));
}

Tensor among_zeros(Term part, const Dims& dims, int64_t axis, int64_t start, int64_t step) {
  const ir::Region region{with_extent(Dims(dims.size(), 0), {axis}, start),
                          with_extent(Dims(dims.size(), 1), {axis}, step)};
  return laid_out(ir::pad(part, scalar_like(part, 0), region, dims));
}

Tensor slice_backward(const Tensor& grad, const Dims& dims, int64_t dim, int64_t start, int64_t end, int64_t step) {
  require(!dims.empty() && step > 0);
  const int64_t axis = wrap_axis(dim, std::ssize(dims));
  const auto placed = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + dims[axis] : index, 0, dims[axis]);
  };
  const int64_t span = placed(end) - placed(start);
  require(grad.value.dims() == with_extent(dims, {axis}, span > 0 ? (span - 1) / step + 1 : 0));
  return among_zeros(grad.value, dims, axis, placed(start), std::min(step, dims[axis] + 1));
}

Tensor select_backward(const Tensor& grad, const Dims& dims, int64_t dim, int64_t index) {
  require(!dims.empty());
  const int64_t axis = wrap_axis(dim, std::ssize(dims));
  require(grad.value.dims() == ir::pick(dims, ir::other_axes(std::ssize(dims), {axis})));
  return among_zeros(ir::reshape(grad.value, with_extent(dims, {axis}, 1)), dims, axis,
                     index < 0 ? index + dims[axis] : index, 1);
}

Tensor unfold_backward(const Tensor& grad, const Dims& dims, int64_t dim, int64_t size, int64_t step) {
  const int64_t axis = wrap_axis(dim, std::ssize(dims));
  if (dims.empty()) return laid_out(ir::reshape(grad.value, {}));
  const Term sums = ir::fold(widen_float(grad), {{axis}, {size}, {step}, {1}, {0}}, {dims[axis]});
  require(sums.dims() == dims);
  return laid_out(cast(sums, grad.value.dtype()));
}

const Family kMovement = {
    op("cat", cat),
    op("flip", flip),
    op("roll", roll),
    op("repeat", repeat),
    op("pixel_shuffle", pixel_shuffle<true>),
    op("pixel_unshuffle", pixel_shuffle<false>),
    op("channel_shuffle", channel_shuffle),
    op("tril", triangle<false>),
    op("triu", triangle<true>),
    op("constant_pad_nd", constant_pad),
    op("reflection_pad1d", edge_pad<Edge::Reflect, 1>),
    op("reflection_pad2d", edge_pad<Edge::Reflect, 2>),
    op("reflection_pad3d", edge_pad<Edge::Reflect, 3>),
    op("replication_pad1d", edge_pad<Edge::Replicate, 1>),
    op("replication_pad2d", edge_pad<Edge::Replicate, 2>),
    op("replication_pad3d", edge_pad<Edge::Replicate, 3>),
    op("reflection_pad1d_backward", edge_pad_backward<Edge::Reflect, 1>),
    op("reflection_pad2d_backward", edge_pad_backward<Edge::Reflect, 2>),
    op("reflection_pad3d_backward", edge_pad_backward<Edge::Reflect, 3>),
    op("replication_pad1d_backward", edge_pad_backward<Edge::Replicate, 1>),
    op("replication_pad2d_backward", edge_pad_backward<Edge::Replicate, 2>),
    op("replication_pad3d_backward", edge_pad_backward<Edge::Replicate, 3>),
    op("slice_backward", slice_backward),
    op("select_backward", select_backward),
    op("unfold_backward", unfold_backward),
};

}  // namespace
}  // namespace lazuli::lowering
