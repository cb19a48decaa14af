// Attention over long sequences, a block of queries at a time. No more than one block's scores exist at once: the
// backward op computes them again. A causal block leaves out the keys that come after all its queries.
#include <algorithm>
#include <cmath>

#include "lowering/axes.h"
#include "lowering/binding.h"
#include "lowering/strides.h"

namespace lazuli::lowering {
namespace {

// Each block packs the keys anew, and adds to the graph.
constexpr int64_t kBlockRows = 256;
constexpr int64_t kMostBlocks = 32;

// Keys and values are [batch, head, key, width]. Queries and scores have, after the heads, an axis for the queries'
// heads that share one.
constexpr int64_t kKeyAxis = 2;
constexpr int64_t kRowAxis = 3;
constexpr int64_t kLastAxis = 4;

// Eager keeps the heads inside the positions.
Tensor by_position(Term x) {
  Tensor result = laid_out(move_axes(x, 1, 1, 2));
  std::swap(result.strides[1], result.strides[2]);
  return {x, result.strides};
}

struct Attention {
  struct Block {
    int64_t start;
    int64_t rows;
    int64_t keys;

    Term rows_of(Term x) const { return ir::slice_axis(x, kRowAxis, start, rows); }
    Term keys_of(Term x, int64_t axis = kKeyAxis) const { return ir::slice_axis(x, axis, 0, keys); }
  };

  Attention(Call& call, const Tensor& query, const Tensor& key, const Tensor& value, const Number& dropout, bool causal,
            const std::optional<Tensor>& mask, const std::optional<Number>& given_scale)
      : dtype(query.value.dtype()), dims(query.value.dims()), is_causal(causal) {
    require(dims.size() == 4 && key.value.rank() == 4 && query.value.elements() > 0 && key.value.elements() > 0);
    require(call.test(dropout, Op::Equal, 0) && dims[1] % key.value.dim(1) == 0);
    keys = widen_exactly(key, {dtype, {dims[0], key.value.dim(1), key.value.dim(kKeyAxis), dims[3]}});
    values = widen_exactly(value, key.value.type());
    queries = grouped(widen_float(query));
    scale = given_scale ? cast(given_scale->value, queries.dtype())
                        : scalar_like(queries, 1 / std::sqrt(static_cast<double>(dims[3])));
    if (!mask) return;
    require(widen_float(*mask).dtype() == queries.dtype() && (mask->value.rank() == 2 || mask->value.rank() == 4));
    bias = grouped(ir::broadcast_to(widen(mask->value), with_extent(dims, {3}, keys.dim(kKeyAxis))));
  }

  Term grouped(Term x) const {
    Dims finer = with_extent(x.dims(), {1}, x.dim(1) / keys.dim(1));
    finer.insert(finer.begin() + 1, keys.dim(1));
    return ir::reshape(x, finer);
  }

  // As eager does, we multiply halves by halves.
  Term rounded(Term x) const { return widen(cast(x, dtype)); }

  std::vector<Block> blocks() const {
    const int64_t count = std::min((dims[2] - 1) / kBlockRows + 1, kMostBlocks);
    const int64_t rows = (dims[2] - 1) / count + 1;
    std::vector<Block> all;
    for (int64_t start = 0; start < dims[2]; start += rows) {
      const int64_t end = std::min(start + rows, dims[2]);
      all.push_back({start, end - start, is_causal ? std::min(end, keys.dim(kKeyAxis)) : keys.dim(kKeyAxis)});
    }
    return all;
  }

  // Each row against each key.
  static Term matched(Term rows, Term keys) { return ir::dot(rows, keys, {{0, 1}, {0, 1}, {kLastAxis}, {3}}); }
  // For each row, the sum of the keys by their weights.
  static Term mixed(Term weights, Term keys) {
    return ir::dot(weights, keys, {{0, 1}, {0, 1}, {kLastAxis}, {kKeyAxis}});
  }
  // For each key, the sum of the rows by their weights.
  static Term gathered(Term weights, Term rows) { return ir::dot(weights, rows, {{0, 1}, {0, 1}, {2, 3}, {2, 3}}); }

  Term scores(const Block& block) const {
    Term result = matched(block.rows_of(queries), block.keys_of(keys)) * scale;
    if (bias) result = result + block.keys_of(block.rows_of(bias), kLastAxis);
    if (!is_causal) return result;
    // As a constant, the block's start would give each block a kernel of its own.
    const ir::Type whole{DType::I32, with_extent(result.dims(), {kRowAxis}, dims[2])};
    const auto position = [&](int64_t axis) { return block.rows_of(ir::iota(*result.graph, whole, axis)); };
    return where(position(kLastAxis) <= position(kRowAxis), result, -kInfinity);
  }

  DType dtype;
  Dims dims;
  bool is_causal;
  Term keys;
  Term values;
  Term queries;
  Term scale;
  Term bias;
};

// The second result is the logarithm of each row's sum of weights. A row that is masked out altogether gives zeros.
Results attention(Call& call, const Tensor& query, const Tensor& key, const Tensor& value, const Number& dropout,
                  bool causal, const std::optional<Tensor>& mask, const std::optional<Number>& scale) {
  const Attention given(call, query, key, value, dropout, causal, mask, scale);
  std::vector<ir::Value> outputs;
  std::vector<ir::Value> logarithms;
  for (const Attention::Block& block : given.blocks()) {
    const Term scores = given.scores(block);
    const Term largest = ir::reduce(Op::Max, scores, {kLastAxis});
    const Term shift = where(equal(largest, -kInfinity), 0, largest);
    const Term weights = exp(scores - spread(shift, {kLastAxis}, scores));
    const Term total = maximum(sum(weights, {kLastAxis}), 1);
    const Term sums = Attention::mixed(given.rounded(weights), block.keys_of(given.values));
    outputs.push_back(cast(sums / spread(total, {kLastAxis}, sums), given.dtype));
    logarithms.push_back(shift + log(total));
  }
  const Dims& dims = given.dims;
  return {laid_out_like(ir::reshape(ir::concatenate(outputs, kRowAxis), dims), query),
          by_position(ir::reshape(ir::concatenate(logarithms, kRowAxis), {dims[0], dims[1], dims[2]}))};
}

Results attention_backward(Call& call, const Tensor& output_grad, const Tensor& query, const Tensor& key,
                           const Tensor& value, const Tensor& output, const Tensor& logarithms, const Number& dropout,
                           bool causal, const std::optional<Tensor>& mask, const std::optional<Number>& scale) {
  Attention given(call, query, key, value, dropout, causal, mask, scale);
  const Dims& dims = given.dims;
  const Term grad = given.grouped(widen_exactly(output_grad, query.value.type()));
  const Term mean_slopes = sum(grad * given.grouped(widen_exactly(output, query.value.type())), {kLastAxis});
  const Term shifts = given.grouped(widen_exactly(logarithms, {grad.dtype(), {dims[0], dims[1], dims[2]}}));
  // Else the forward op's scores would be kept.
  given.queries = given.grouped(widen(ir::barrier(query.value, mean_slopes)));

  std::vector<ir::Value> query_grads;
  Term key_grad = ir::full_like(given.keys, 0);
  Term value_grad = key_grad;
  for (const Attention::Block& block : given.blocks()) {
    const Term scores = given.scores(block);
    const auto each_row = [&](Term x) { return spread(block.rows_of(x), {kLastAxis}, scores); };
    // The copy keeps the blocks' parts from waiting to be added all at once.
    const auto add_to = [&](Term& total, Term part) {
      total = ir::update_slice(total, ir::copy(block.keys_of(total) + part), {Dims(4, 0), Dims(4, 1)});
    };
    const Term weights = exp(scores - each_row(shifts));
    add_to(value_grad, Attention::gathered(given.rounded(weights), block.rows_of(grad)));
    const Term slopes = Attention::matched(block.rows_of(grad), block.keys_of(given.values));
    const Term score_grads = given.rounded(weights * (slopes - each_row(mean_slopes)));
    query_grads.push_back(cast(Attention::mixed(score_grads, block.keys_of(given.keys)) * given.scale, given.dtype));
    add_to(key_grad, Attention::gathered(score_grads, block.rows_of(given.queries)));
  }
  return {by_position(ir::reshape(ir::concatenate(query_grads, kRowAxis), dims)),
          by_position(cast(key_grad * given.scale, given.dtype)), by_position(cast(value_grad, given.dtype))};
}

const Family kAttention = {
    op("_scaled_dot_product_flash_attention_for_cpu", attention),
    op("_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward),
};

}  // namespace
}  // namespace lazuli::lowering
