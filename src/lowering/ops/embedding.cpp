// Rows of a table, alone or reduced in bags, and their gradients.
#include "lowering/axes.h"
#include "lowering/binding.h"
#include "lowering/checks.h"
#include "lowering/indices.h"
#include "lowering/norm.h"
#include "lowering/strides.h"
#include "lowering/sweeps.h"

namespace lazuli::lowering {
namespace {

Tensor embedding(const Tensor& table, const Tensor& indices) {
  require(table.value.rank() == 2);
  return laid_out(take(table.value, 0, checked(as_index(indices), table.value, 0, ErrorKind::Index)));
}

Tensor embedding_backward(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t padding_row,
                          bool by_frequency) {
  const Term index = as_index(indices);
  Term updates = widen_float(grad);
  require(updates.rank() == index.rank() + 1);
  const Dims last = {index.rank()};
  const Term zeros = ir::broadcast_to(scalar_like(updates, 0), {rows, updates.dim(index.rank())});
  checked(index, zeros, 0, ErrorKind::Index);
  if (by_frequency) {
    const Term ones = ir::broadcast_to(scalar_like(updates, 1), index.dims());
    const Term counts = put(Op::Add, ir::broadcast_to(scalar_like(updates, 0), {rows}), 0, index, ones);
    updates = updates / spread(take(counts, 0, index), last, updates);
  }
  if (padding_row >= 0) updates = where(spread(equal(index, padding_row), last, updates), 0, updates);
  return laid_out(cast(put(Op::Add, zeros, 0, index, updates), grad.value.dtype()));
}

// A row that is named twice is written twice, with the same value.
Tensor embedding_renorm(Call& call, const Tensor& table, const Tensor& indices, const Number& limit,
                        const Number& order) {
  require(table.value.rank() == 2);
  const Term index = wrapped(flattened(as_index(indices)), table.value, 0);
  const Term rows = widen_float({take(table.value, 0, index)});
  const Term norms = cast(cast(norm_of(call, rows, order, {1}), table.value.dtype()), DType::F64);
  const Term scales = cast(where(norms > limit.value, limit.value / (norms + 1e-7), 1), rows.dtype());
  const Term scaled_rows = cast(rows * along(scales, 0, rows), table.value.dtype());
  return laid_out_like(put(Op::Copy, table.value, 0, index, scaled_rows), table);
}

enum Mode : uint8_t { kSum, kMean, kMax };

// Which bag each index is in. Those past a last offset are in the last bag, except to eager's fast kernel.
struct Bags {
  Bags(const Tensor& indices, const Tensor& offsets, int64_t count, int64_t padding_row, bool fast = false)
      : count(count), padding_row(padding_row), index(as_index(indices)) {
    const Term starts = as_index(offsets);
    require(index.rank() == 1 && starts.rank() == 1 && count > 0 && count <= starts.dim(0));
    numbers = segment_numbers(ir::slice_axis(starts, 0, 1, count - 1), index.dim(0));
    places = padding_row < 0 ? numbers : where(equal(index, padding_row), count, numbers);
    if (fast && count < starts.dim(0)) {
      bounds = ir::slice_axis(starts, 0, 0, count + 1);
      places = where(count_up(*index.graph, index.dim(0)) < ir::slice_axis(starts, 0, count, 1), places, count);
    } else {
      bounds = ir::pad(ir::slice_axis(starts, 0, 0, count), scalar_like(starts, index.dim(0)), {{0}, {1}}, {count + 1});
    }
  }

  // From one row an index, one row a bag.
  Term sum(Term rows) const {
    return ir::sum_segments(padding_row < 0 ? rows : where(along(equal(index, padding_row), 0, rows), 0, rows), bounds);
  }

  // The same, for any combiner.
  Term reduce(Op combiner, Term rows) const {
    const ir::Type type{rows.dtype(), with_extent(rows.dims(), {0}, places == numbers ? count : count + 1)};
    const Term nothing = ir::constant(*rows.graph, type, ir::identity(combiner, type.dtype));
    return ir::slice_axis(put(combiner, nothing, 0, places, rows), 0, 0, count);
  }

  Term sizes() const { return sum(ir::full_like(index, 1)); }
  // The row of its bag for each index, or zeros if it is left out.
  Term distribute(Term rows) const {
    const Term taken = take(rows, 0, numbers);
    return places == numbers ? taken : where(along(places < count, 0, taken), taken, 0);
  }

  int64_t count;
  int64_t padding_row;
  Term index;
  Term bounds;
  Term numbers;
  Term places;  // As `numbers`, but what is left out goes to a spare bag after the last.
};

void check_offsets(Term offsets, int64_t indices) {
  const Term first = ir::slice_axis(offsets, 0, 0, 1);
  check_all(equal(first, 0), first, ErrorKind::Runtime, "embedding_bag: offsets[0] has to be 0, but it is {}");
  check_all((offsets >= shifted(offsets, 0, 1, 0)) & (offsets <= indices), offsets, ErrorKind::Runtime,
            concat("embedding_bag: the offset {} is below the last one or beyond the input's length, ", indices));
}

// For each bag and column, the table's row that is first to be largest. As in eager, a NaN wins only by coming first.
Term largest_rows(const Bags& bags, Term rows) {
  const Term positions = count_up(*rows.graph, rows.dim(0), counting_type(rows.dim(0)));
  const Term leads = along(equal(positions, take(bags.reduce(Op::Min, positions), 0, bags.numbers)), 0, rows);
  const Term keys = where(is_nan(rows), where(leads, scalar_like(rows, kInfinity), -kInfinity), rows);
  const Term is_largest = equal(keys, take(bags.reduce(Op::Max, keys), 0, bags.numbers));
  const Term winners = bags.reduce(Op::Min, where(is_largest, along(positions, 0, rows), rows.dim(0)));
  return take(bags.index, 0, cast(winners, DType::I64));
}

Term sample_weights(const Tensor& weights, const Bags& bags, Term like, DType dtype) {
  return along(widen_exactly(weights, {dtype, bags.index.dims()}), 0, like);
}

// The results are the bags' rows, each index's bag, the bags' sizes, and where the maxima came from.
template <bool kForwardOnly>
Results embedding_bag(const Tensor& table, const Tensor& indices, const Tensor& offsets, bool /*by_frequency*/,
                      int64_t mode, bool /*sparse*/, const std::optional<Tensor>& weights, bool has_last_offset,
                      int64_t padding_row) {
  const DType dtype = table.value.dtype();
  require(table.value.rank() == 2 && mode >= kSum && mode <= kMax && (!weights || mode == kSum));
  const int64_t count = offsets.value.elements() - (has_last_offset ? 1 : 0);
  const Bags bags(indices, offsets, count, padding_row);
  check_offsets(as_index(offsets), bags.index.dim(0));
  Term rows = widen_float({take(table.value, 0, checked(bags.index, table.value, 0, ErrorKind::Runtime))});
  if (weights) rows = rows * sample_weights(*weights, bags, rows, dtype);
  const auto integers = [&](Term x) {
    return laid_out(cast(x, promote(indices.value.dtype(), offsets.value.dtype())));
  };
  const Term sizes = bags.sizes();
  if (mode == kMax) {
    const Dims dims = {bags.count, rows.dim(1)};
    const Term filled = ir::broadcast(sizes > 0, dims, {0});
    const Term sources = rows.dim(0) == 0 ? Term(ir::broadcast(sizes, dims, {0})) : largest_rows(bags, rows);
    return {laid_out(where(filled, take_along(table.value, 0, sources), 0)), integers(bags.numbers), integers(sizes),
            integers(where(filled, sources, 0))};
  }
  const bool fast =
      dtype != DType::F64 && table.strides[1] == 1 && padding_row < 0 && (!weights || weights->strides[0] == 1);
  const Term sums = Bags(indices, offsets, count, padding_row, fast).sum(rows);
  if (mode == kMean) {
    const Term means = sums / along(cast(maximum(sizes, 1), sums.dtype()), 0, sums);
    return {laid_out(cast(means, dtype)), integers(bags.numbers), integers(sizes), integers(sizes)};
  }
  // Eager's fast kernel for sums does not say which bag each index is in.
  const Tensor zeros = integers(ir::full_like(kForwardOnly ? offsets.value : sizes, 0));
  return {laid_out(cast(sums, dtype)), integers(fast ? Term(ir::slice_axis(sizes, 0, 0, 0)) : bags.numbers), zeros,
          zeros};
}

Tensor embedding_bag_backward(const Tensor& grad, const Tensor& indices, const Tensor& offsets, const Tensor& numbers,
                              const Tensor& given_sizes, const Tensor& sources, int64_t rows, bool by_frequency,
                              int64_t mode, bool sparse, const std::optional<Tensor>& weights, int64_t padding_row) {
  Term given = widen_float(grad);
  // Eager divides some rows by the frequency of another.
  require(given.rank() == 2 && !sparse && !by_frequency);
  const Bags bags(indices, offsets, given.dim(0), padding_row, numbers.value.elements() == 0);
  const Term zeros = ir::broadcast_to(scalar_like(given, 0), {rows, given.dim(1)});
  const auto result = [&](Term sums) { return laid_out(cast(sums, grad.value.dtype())); };
  if (mode == kMax) {
    const Term updates = where(along(as_index(given_sizes) > 0, 0, given), given, 0);
    return result(ir::scatter(Op::Add, zeros, {0, 1}, places_with(as_index(sources), 0), updates));
  }
  if (mode == kMean) given = given / along(cast(maximum(as_index(given_sizes), 1), given.dtype()), 0, given);
  Term updates = bags.distribute(given);
  if (weights) updates = updates * sample_weights(*weights, bags, updates, grad.value.dtype());
  return result(put(Op::Add, zeros, 0, bags.index, updates));
}

Tensor sample_weights_backward(const Tensor& grad, const Tensor& table, const Tensor& indices, const Tensor& offsets,
                               const Tensor& numbers, int64_t mode, int64_t padding_row) {
  require(mode == kSum && grad.value.rank() == 2 && table.value.rank() == 2 && grad.value.dim(1) == table.value.dim(1));
  const Bags bags(indices, offsets, grad.value.dim(0), padding_row, numbers.value.elements() == 0);
  const Term products = take(widen_float(grad), 0, bags.numbers) * widen(take(table.value, 0, bags.index));
  return laid_out(cast(where(bags.places < bags.count, sum(products, {1}), 0), grad.value.dtype()));
}

const Family kEmbedding = {
    op("embedding", embedding),
    op("embedding_dense_backward", embedding_backward),
    op("embedding_renorm_", embedding_renorm),
    op("_embedding_bag", embedding_bag<false>),
    op("_embedding_bag_forward_only", embedding_bag<true>),
    op("_embedding_bag_backward", embedding_bag_backward),
    op("_embedding_bag_per_sample_weights_backward", sample_weights_backward),
};

}  // namespace
}  // namespace lazuli::lowering
