#include "cpu/plan/products.h"

#include <algorithm>

#include "cpu/plan/long_sums.h"
#include "cpu/plan/materialize.h"
#include "cpu/plan/views.h"
#include "cpu/runtime/micro_kernel.h"
#include "ir/build.h"

namespace lazuli::cpu {
namespace {

using ir::Op;
using ir::Value;

// Gemm packs its right operand, which pays only if each packed element is used this often.
constexpr int64_t kWide = 32;
// Plain matrices are cheaper to pack than windows.
constexpr int64_t kEnoughRows = 12;
// A product this small is over before a loop of its own would have repaid its compilation.
constexpr int64_t kSmallProduct = 1 << 18;
// With a few rows, though, packing any larger operand than this would be most of the work.
constexpr int64_t kSmallOperand = 1 << 13;
// With no more rows than this, packing the other operand is a good part of the work.
constexpr int64_t kFewRows = 128;
// Transposing a large weight takes as long as multiplying this many rows by it. As columns, rows cost a little more.
constexpr int64_t kLargeWeightSide = 256;
constexpr int64_t kRowsOfATransposition = 20;
constexpr double kSwappedRowCost = 1.1;
// Long sums are split while the partial results stay small beside the operands.
constexpr int64_t kSmallGemmResult = 1 << 18;
constexpr int64_t kGemmPart = 2048;
constexpr int64_t kRowPart = 4096;
constexpr int64_t kColumnPart = 256;

// Costs, in vector multiply-adds.
constexpr double kRelayoutCost = 3;      // An element.
constexpr double kLaneSumCost = 12;      // A result, when the lanes hold parts of one sum.
constexpr double kWindowedFactor = 1.5;  // Loads are unaligned, and pooling after it would have to gather.

bool is_windowed(Value operand, int64_t axis) {
  if (axis < 0 || operand.op() != Op::Window) return false;
  return axis >= operand.operand(0).rank() || ir::contains(ir::Windows::of(operand.node()).axes, axis);
}

bool has_taps(Value operand) {
  return operand.op() == Op::Window && ir::product(ir::Windows::of(operand.node()).size) > 1;
}

// Where `axes` of an operand lie in the result, the first at `first`, in the operand's own order.
Dims result_axes(const Dims& axes, int64_t first, const Layout& operand) {
  return ir::pick(ir::sequence(std::ssize(axes), first), order_of(ir::pick(operand.strides, axes)));
}

}  // namespace

// One axis of the product's loops: where it is in each operand and in the result, or -1.
struct ProductPlanner::Axis {
  int64_t extent;
  int64_t lhs;
  int64_t rhs;
  int64_t result;
};

struct ProductPlanner::Shape : SplitProduct {
  explicit Shape(const SplitProduct& product)
      : SplitProduct(product), rows(contraction.lhs_free(lhs.rank())), columns(contraction.rhs_free(rhs.rank())) {}

  int64_t batch_count() const { return ir::product(ir::pick(lhs.dims(), contraction.lhs_batch)); }
  int64_t row_count() const { return ir::product(ir::pick(lhs.dims(), rows)); }
  int64_t column_count() const { return ir::product(ir::pick(rhs.dims(), columns)); }
  int64_t depth() const { return ir::product(ir::pick(lhs.dims(), contraction.lhs_summed)); }
  int64_t results() const { return batch_count() * row_count() * column_count(); }
  int64_t first_row() const { return std::ssize(contraction.lhs_batch); }
  int64_t first_column() const { return first_row() + std::ssize(rows); }

  std::vector<Axis> axes() const {
    std::vector<Axis> all;
    const auto add = [&](int64_t left, int64_t right, bool summed) {
      all.push_back({left >= 0 ? lhs.dim(left) : rhs.dim(right), left, right, summed ? -1 : std::ssize(all)});
    };
    const auto& [lhs_batch, rhs_batch, lhs_summed, rhs_summed] = contraction;
    for (size_t i = 0; i < lhs_batch.size(); ++i) add(lhs_batch[i], rhs_batch[i], false);
    for (const int64_t axis : rows) add(axis, -1, false);
    for (const int64_t axis : columns) add(-1, axis, false);
    for (size_t i = 0; i < lhs_summed.size(); ++i) add(lhs_summed[i], rhs_summed[i], true);
    return all;
  }

  Shape split(const LaidOutGraph& graph, int64_t terms) const {
    return Shape(split_long_product(*this, summed_strides(graph, lhs.id, rhs.id, contraction), terms));
  }

  Value build(LaidOutGraph& graph, const Dims& order, Engine engine) const {
    const Value parts = dot(lhs, rhs, contraction);
    graph.choose(parts, order, engine);
    return parts_rank == 0 ? parts : split_long_reduce(graph, reduce(Op::Add, parts, ir::sequence(parts_rank)));
  }

  Dims rows;
  Dims columns;
};

Value ProductPlanner::plan(Value dot, bool rhs_is_weight) {
  const Shape shape({dot.operand(0), dot.operand(1), ir::Contraction::of(dot.node())});
  if (rhs_is_weight && dot.dtype() == ir::DType::F32 && is_better_swapped(shape)) return plan_swapped(shape);
  const int64_t rows = shape.row_count();
  const int64_t columns = shape.column_count();
  const bool plain = !has_taps(shape.lhs) && !has_taps(shape.rhs);
  const bool packs_fast = plain && ir::contains(graph_.layout(shape.rhs).strides, 1);
  const bool wide = columns >= kWide && rows >= (packs_fast ? kEnoughRows : kWide);
  const bool small = plain && shape.batch_count() == 1 && shape.results() * shape.depth() <= kSmallProduct &&
                     (rows >= kEnoughRows || shape.rhs.elements() <= kSmallOperand);
  return dot.dtype() == ir::DType::F32 && has_inner_loops(graph_.graph, dot.node()) && (wide || small)
             ? plan_gemm(shape)
             : plan_loops(shape);
}

// Gemm reads its left operand in place, so a large weight that would need transposing for few rows takes that side.
// The result then has its rows innermost, which an image's next convolution has to undo.
bool ProductPlanner::is_better_swapped(const Shape& shape) const {
  const int64_t rows = shape.row_count();
  const bool is_image = shape.lhs.op() == Op::Window || shape.columns.size() > 1;
  const bool is_copied = shape.columns.size() == 1 && graph_.layout(shape.rhs).strides[shape.columns[0]] == 1;
  const auto swapped_cost = kSwappedRowCost * static_cast<double>(round_up(rows, kLine));
  return !is_copied && rows >= kEnoughRows && swapped_cost < static_cast<double>(rows + kRowsOfATransposition) &&
         (!is_image || rows <= kWide) && std::min(shape.column_count(), shape.depth()) >= kLargeWeightSide;
}

Value ProductPlanner::plan_swapped(const Shape& shape) {
  const auto& [lhs_batch, rhs_batch, lhs_summed, rhs_summed] = shape.contraction;
  const Shape swapped({shape.rhs, shape.lhs, {rhs_batch, lhs_batch, rhs_summed, lhs_summed}});
  const Dims rows = ir::sequence(std::ssize(shape.rows), swapped.first_column());
  const Dims columns = ir::sequence(std::ssize(shape.columns), swapped.first_row());
  return transpose(plan_gemm(swapped), ir::join(ir::join(ir::sequence(shape.first_row()), rows), columns));
}

Value ProductPlanner::gemm_operand(Value operand, const Dims& summed, const Dims& free) {
  if (operand.op() == Op::Window) {
    // Windows are read tap by tap, so the channels, which share the taps' side of the matrix, should be contiguous. A
    // few that are summed over are read one by one in any case.
    const bool sums_taps = ir::contains(summed, operand.rank() - 1);
    const Dims& side = sums_taps ? summed : free;
    const auto channels = std::ranges::find_if(side, [&](int64_t axis) {
      return operand.dim(axis) >= (sums_taps ? kLine : 2) && !is_windowed(operand, axis);
    });
    if (has_taps(operand) && channels != side.end()) operand = contiguous_along(operand, *channels);
    operand = padded_in_memory(operand);
  }
  return graph_.layout(operand).padded ? copy(operand) : operand;
}

Value ProductPlanner::packed_once(const Shape& shape) {
  const bool plain = shape.rhs.rank() == 2 && shape.columns.size() == 1 && shape.contraction.rhs_summed.size() == 1;
  if (!plain || shape.row_count() > kFewRows || shape.column_count() % kPanel != 0) return {};
  // The first use packs as it goes, which is all that most operands get.
  const auto [entry, is_first] = panels_.try_emplace({shape.rhs.id, shape.columns[0]});
  if (is_first) return {};
  if (!entry->second) {
    const Value matrix = transpose(shape.rhs, {shape.contraction.rhs_summed[0], shape.columns[0]});
    entry->second = copy(reshape(matrix, {shape.depth(), shape.column_count() / kPanel, kPanel}));
    graph_.choose(entry->second, {1, 0, 2});
  }
  return entry->second;
}

Value ProductPlanner::plan_gemm(const Shape& given) {
  if (const Value panels = packed_once(given)) {
    const Shape shape({given.lhs, panels, {{}, {}, given.contraction.lhs_summed, {0}}});
    return reshape(plan_gemm(shape), ir::join(ir::pick(given.lhs.dims(), given.rows), {given.column_count()}));
  }
  Shape shape = given;
  const bool paired = target_.multiplies_bf16 && is_widened(graph_, shape.lhs) && is_widened(graph_, shape.rhs);
  shape.lhs = gemm_operand(shape.lhs, shape.contraction.lhs_summed, shape.rows);
  shape.rhs = gemm_operand(shape.rhs, shape.contraction.rhs_summed, shape.columns);
  // Taps are never split, for Winograd's method needs them all.
  const bool sums_taps = has_taps(shape.lhs) && ir::contains(shape.contraction.lhs_summed, shape.lhs.rank() - 1);
  if (shape.results() <= kSmallGemmResult && !sums_taps) shape = shape.split(graph_, kGemmPart);

  // A convolution's operands stay in F32, which is all that Winograd's method takes.
  if (paired && !has_taps(given.lhs) && !has_taps(given.rhs)) {
    for (Value* operand : {&shape.lhs, &shape.rhs}) *operand = before_widening(graph_, *operand);
  }

  Dims columns = result_axes(shape.columns, shape.first_column(), graph_.layout(shape.rhs));
  if (!columns.empty()) {
    // What follows is vectorised along the innermost axis, which therefore should not be a few taps.
    const auto extent = [&](int64_t axis) { return shape.rhs.dim(shape.columns[axis - shape.first_column()]); };
    const int64_t longest = *std::ranges::max_element(columns, {}, extent);
    if (extent(longest) >= target_.lanes) columns = with_innermost(columns, longest);
  }
  const Dims rows = result_axes(shape.rows, shape.first_row(), graph_.layout(shape.lhs));
  return shape.build(graph_, ir::join(ir::join(ir::sequence(shape.first_row()), rows), columns),
                     paired ? Engine::PairedGemm : Engine::Gemm);
}

double ProductPlanner::loop_cost(const Shape& shape, const Axis& axis) const {
  const auto results = static_cast<double>(shape.results());
  const int64_t vectors = ceil_div(axis.extent, target_.lanes);
  double cost = results * static_cast<double>(shape.depth() * vectors) / static_cast<double>(axis.extent);
  if (is_windowed(shape.lhs, axis.lhs) || is_windowed(shape.rhs, axis.rhs)) cost *= kWindowedFactor;
  if (axis.result < 0) cost += results * kLaneSumCost;
  for (const auto& [operand, along] : {std::pair(shape.lhs, axis.lhs), std::pair(shape.rhs, axis.rhs)}) {
    const Layout& layout = graph_.layout(operand);
    if (along < 0 || layout.strides[along] == 0 || layout.strides[along] == 1) continue;
    const int64_t inner = source_axis(operand, along);
    if (inner < 0) {
      cost *= static_cast<double>(target_.lanes);
    } else if (!graph_.has_copy_along(layout.source, inner)) {
      cost += kRelayoutCost * static_cast<double>(graph_.graph[layout.source].type.elements());
    }
  }
  return cost;
}

Value ProductPlanner::plan_loops(const Shape& given) {
  std::vector<Axis> axes = given.axes();
  std::ranges::reverse(axes);  // On a tie, the later axis is the one more likely to be innermost elsewhere.
  if (axes.empty()) return given.build(graph_, {}, Engine::Loops);
  const Axis vector = *std::ranges::min_element(axes, {}, [&](const Axis& axis) { return loop_cost(given, axis); });

  const auto prepare = [&](Value operand, int64_t axis) {
    if (axis >= 0) operand = contiguous_along(operand, axis);
    if (operand.op() != Op::Window) return operand;
    // Loops skip the taps that meet padding, but then cannot tile or vectorise the windowed axes. That is the better
    // deal when padding is much of the work, or when there is nothing to reuse within a tile.
    const Value padded = padded_in_memory(operand);
    const bool much = 2 * padded.operand(0).elements() > 3 * operand.operand(0).elements();
    const bool reuse = given.row_count() > 1 && given.column_count() > 1;
    return is_windowed(operand, axis) || (reuse && !much) ? padded : operand;
  };
  Shape shape = given;
  shape.lhs = prepare(shape.lhs, vector.lhs);
  shape.rhs = prepare(shape.rhs, vector.rhs);
  const int64_t part = vector.result < 0 ? kRowPart : kColumnPart;
  const bool padded = graph_.layout(shape.lhs).padded || graph_.layout(shape.rhs).padded;
  if (shape.depth() > 4 * part && (!padded || shape.results() < shape.depth())) shape = shape.split(graph_, part);

  Dims rows = result_axes(shape.rows, shape.first_row(), graph_.layout(shape.lhs));
  Dims columns = result_axes(shape.columns, shape.first_column(), graph_.layout(shape.rhs));
  if (vector.rhs < 0) std::swap(rows, columns);
  Dims order = ir::join(ir::join(ir::sequence(shape.first_row()), rows), columns);
  if (vector.result >= 0) order = with_innermost(order, vector.result + shape.parts_rank);
  return shape.build(graph_, order, Engine::Loops);
}

int64_t ProductPlanner::source_axis(Value view, int64_t axis) const {
  const Layout& layout = graph_.layout(view);
  const Dims& strides = graph_.layout(layout.source).strides;
  const auto found = std::ranges::find(strides, layout.strides[axis]);
  return found == strides.end() ? -1 : found - strides.begin();
}

Value ProductPlanner::contiguous_along(Value view, int64_t axis) {
  const Layout& layout = graph_.layout(view);
  const int64_t inner = source_axis(view, axis);
  if (layout.strides[axis] == 0 || layout.strides[axis] == 1 || inner < 0) return view;
  const Value source{view.graph, layout.source};
  return same_view(view, source, graph_.copy_along(source, inner));
}

Value ProductPlanner::padded_in_memory(Value view) {
  if (!graph_.layout(view).padded) return view;
  const auto [entry, is_new] = padded_.try_emplace(view.id);
  if (!is_new) return entry->second;
  const Value x = view.operand(0);
  auto windows = ir::Windows::of(view.node());
  ir::Region region{Dims(x.rank(), 0), Dims(x.rank(), 1)};
  Dims dims = x.dims();
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    const int64_t before = std::max<int64_t>(windows.padding[i], 0);
    dims[windows.axes[i]] += before + std::max<int64_t>(overhang(windows, i, x.dims(), view.dims()), 0);
    region.start[windows.axes[i]] = before;
    windows.padding[i] -= before;
  }
  const Value fill = view.operand(1);
  return entry->second = window(pad(x, fill, region, dims), fill, windows, ir::pick(view.dims(), windows.axes));
}

}  // namespace lazuli::cpu
