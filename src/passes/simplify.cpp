#include <algorithm>

#include "ir/build.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace lazuli::passes {
namespace {

using ir::Dims;
using ir::DType;
using ir::Op;
using ir::Value;

Value simplified(Value value);

bool is_constant(Value value, int64_t number) {
  if (value.op() != Op::Constant) return false;
  // Comparing bits tells 0.0 from -0.0.
  const int64_t bits = is_float(value.dtype()) ? std::bit_cast<int64_t>(static_cast<double>(number)) : number;
  return value.node().attributes[0][0] == bits;
}

std::vector<Value> operands_of(Value value) {
  std::vector<Value> operands;
  for (const ir::Id id : value.node().operands) operands.push_back({value.graph, id});
  return operands;
}

Value drop_empty(Value value) {
  if (value.elements() == 0) return value.op() == Op::Constant ? value : full_like(value, int64_t{0});
  std::vector<Value> operands = operands_of(value);
  if (std::erase_if(operands, [](Value operand) { return operand.elements() == 0; }) == 0) return value;
  switch (value.op()) {
    case Op::Concat: return concatenate(operands, axis_of(value.node()));
    case Op::Pad:
    case Op::Window: return broadcast_to(value.operand(1), value.dims());
    case Op::UpdateSlice:
    case Op::Scatter: return value.operand(0);
    case Op::Reduce: return full_like(value, identity(combiner_of(value.node()), value.dtype()));
    default: return full_like(value, int64_t{0});
  }
}

// Whether every value of `from` survives a trip through `to`.
bool holds_exactly(DType to, DType from) {
  if (from == DType::Bool) return true;
  if (is_float(to) != is_float(from) || byte_size(to) <= byte_size(from)) return false;
  return is_float(to) || is_signed_integer(to) || !is_signed_integer(from);
}

Value fold_constants(Value value) {
  if (value.node().operands.empty() || value.operand(0).op() != Op::Constant) return value;
  const Value first = value.operand(0);
  const ir::Literal literal = literal_of(first.node());
  if (info(value.op()).has(ir::kRestrides) || value.op() == Op::Gather) return full_like(value, literal);
  switch (value.op()) {
    case Op::Convert: {
      // A half's literal is not rounded yet, and a float may not fit an integer.
      const bool plain = !is_half(first.dtype()) && (is_float(value.dtype()) || !is_float(first.dtype()));
      return plain && first.dtype() != DType::U64 ? full_like(value, literal) : value;
    }
    case Op::Select: return value.operand(is_constant(first, 0) ? 2 : 1);
    default: return value;
  }
}

Value drop_neutral_operand(Value value) {
  const Op op = value.op();
  const bool scales = op == Op::Mul || op == Op::Div;
  // A float's -0.0 + 0.0 is 0.0, so that sum stays.
  const bool shifts = op == Op::Sub || (op == Op::Add && !is_float(value.dtype()));
  if (!scales && !shifts) return value;
  const int64_t neutral = scales ? 1 : 0;
  if (is_constant(value.operand(1), neutral)) return value.operand(0);
  return info(op).has(ir::kCommutative) && is_constant(value.operand(0), neutral) ? value.operand(1) : value;
}

Value merge_repeated(Value value) {
  if (value.node().operands.empty() || value.operand(0).op() != value.op()) return value;
  const Value inner = value.operand(0);
  const Value x = inner.operand(0);
  switch (value.op()) {
    case Op::Reshape: return reshape(x, value.dims());
    case Op::Transpose: return transpose(x, ir::pick(axes_of(inner.node()), axes_of(value.node())));
    case Op::Broadcast: return broadcast(x, value.dims(), ir::pick(axes_of(value.node()), axes_of(inner.node())));
    case Op::Convert: return value.dtype() == x.dtype() && holds_exactly(inner.dtype(), x.dtype()) ? x : value;
    case Op::Slice: {
      ir::Region region = ir::Region::of(inner.node());
      const ir::Region outer = ir::Region::of(value.node());
      for (size_t axis = 0; axis < region.start.size(); ++axis) {
        region.start[axis] += outer.start[axis] * region.step[axis];
        region.step[axis] *= outer.step[axis];
      }
      return slice(x, region, value.dims());
    }
    default: return value;
  }
}

// Arithmetic on values that are all broadcast alike is done once an element of the small shape.
Value compute_before_broadcast(Value value) {
  if (value.node().kind() != ir::Kind::Elementwise) return value;
  std::vector<Value> operands = operands_of(value);
  const auto found = std::ranges::find(operands, Op::Broadcast, &Value::op);
  if (found == operands.end()) return value;
  const Dims& axes = axes_of(found->node());
  const auto alike = [&](Value operand) {
    return operand.op() == Op::Constant || (operand.op() == Op::Broadcast && axes_of(operand.node()) == axes);
  };
  if (!std::ranges::all_of(operands, alike)) return value;
  for (Value& operand : operands) {
    operand = operand.op() == Op::Broadcast
                  ? operand.operand(0)
                  : constant(*value.graph, {operand.dtype(), ir::pick(value.dims(), axes)}, literal_of(operand.node()));
  }
  return broadcast(simplified(with_operands(value, operands)), value.dims(), axes);
}

Value simplified(Value value) {
  for (const auto rule : {drop_empty, fold_constants, drop_neutral_operand, merge_repeated, compute_before_broadcast}) {
    if (const Value result = rule(value); result != value) return simplified(result);
  }
  return value;
}

}  // namespace

ir::Graph simplify(const ir::Graph& graph) { return rewrite(graph, simplified); }

}  // namespace lazuli::passes
