#include "cpu/codegen/evaluator.h"

#include <algorithm>

#include "cpu/codegen/inline_math.h"

namespace lazuli::cpu {
namespace {

using llvm::Value;

constexpr int kBuffersArgument = 0;
constexpr int kWordsArgument = 1;

// The x of a single-precision 1 + erf(x); else kNone.
ExprId argument_of_one_plus_erf(const Expressions& exprs, const Expr& sum) {
  if (sum.op != ir::Op::Add || sum.dtype != ir::DType::F32) return kNone;
  for (const size_t side : {0, 1}) {
    const Expr& one = exprs[sum.operands[side]];
    const Expr& erf = exprs[sum.operands[1 - side]];
    const bool is_one = one.form == Form::Constant && one.number == std::bit_cast<int64_t>(1.0);
    if (is_one && erf.op == ir::Op::Erf) return erf.operands[0];
  }
  return kNone;
}

}  // namespace

Evaluator::Evaluator(const Nest& nest, const Schedule& schedule, const Target& target, llvm::Function& function,
                     KernelSource& source)
    : counters(nest.loops.size()),
      places(nest.loops.size()),
      exprs_(nest.exprs),
      schedule_(schedule),
      target_(target),
      function_(function),
      source_(source),
      arithmetic_(function, target, [this](void* code) { return word(llvm::kPointer, std::bit_cast<int64_t>(code)); }),
      scopes_(1) {}

bool Evaluator::in_lanes(ExprId id) const {
  return schedule_.vector != kNoLoop && exprs_.depends(id, schedule_.vector);
}

int64_t Evaluator::key(ExprId id) const {
  int64_t key = id;
  for (const int64_t loop : schedule_.outer) {
    key = key * schedule_.unroll[loop] + (exprs_.depends(id, loop) ? places[loop] : 0);
  }
  return key;
}

Value Evaluator::word(llvm::Type type, int64_t bits) {
  return function_.entry_load(type, llvm::Function::argument(kWordsArgument), position_in(source_.words, bits));
}

Value Evaluator::size(int64_t count) {
  return schedule_.fixed_sizes || std::abs(count) <= 1 ? llvm::index_constant(count) : word(llvm::kIndex, count);
}

Value Evaluator::buffer_start(ir::Id buffer) {
  return function_.entry_load(llvm::kPointer, llvm::Function::argument(kBuffersArgument),
                              position_in(source_.buffers, buffer));
}

Value Evaluator::scaled(const Value& value, int64_t factor) {
  return factor == 1 ? value : function_.binary("mul", value, size(factor));
}

Value Evaluator::plus(const Value& left, const Value& right) {
  if (left.text == "0") return right;
  return right.text == "0" ? left : function_.binary("add", left, right);
}

Value Evaluator::moving_part(ExprId id, int64_t except) {
  // Outer terms come first, so that their sum can leave the inner loops.
  auto terms = exprs_[id].affine.terms;
  const Dims order = ir::join(schedule_.outer, schedule_.inner);
  std::ranges::stable_sort(terms, {}, [&](const Affine::Term& term) {
    const auto moves = [&](int64_t loop) { return exprs_.depends(term.atom, loop); };
    return order.rend() - std::find_if(order.rbegin(), order.rend(), moves);
  });
  Value sum = llvm::index_constant(0);
  for (const auto& [atom, factor] : terms) {
    if (atom != except) sum = plus(sum, scaled(exprs_[atom].form == Form::Loop ? counters[atom] : value(atom), factor));
  }
  return sum;
}

int64_t Evaluator::constant_part(ExprId id) const {
  const Affine& affine = exprs_[id].affine;
  int64_t constant = affine.constant;
  for (const int64_t loop : schedule_.outer) {
    const int64_t shift = places[loop] * (loop == schedule_.vector ? target_.lanes : 1);
    constant += shift * affine.factor_of(static_cast<ExprId>(loop));
  }
  return constant;
}

Value Evaluator::affine_value(ExprId id) {
  Value sum = plus(moving_part(id), size(constant_part(id)));
  const int64_t stride = exprs_[id].affine.factor_of(static_cast<ExprId>(schedule_.vector));
  return stride == 0 ? sum
                     : plus(sum, scaled(llvm::vector_constant(llvm::kIndex, ir::sequence(target_.lanes)), stride));
}

Access Evaluator::access(ir::Id buffer, ir::DType dtype, ExprId offset, ExprId guard) {
  const llvm::Type element = memory_type(dtype);
  const bool vector = in_lanes(offset) || in_lanes(guard);
  Access access{element.times(vector ? target_.lanes : 1), buffer_start(buffer), vector ? tail : Value{}};
  const auto stride = vector ? lane_stride(exprs_, offset, schedule_.vector) : 0;
  if (guard != kNone && (in_lanes(guard) || (vector && stride != 1 && stride != -1))) {
    const Value lanes = function_.broadcast(value(guard), target_.lanes);
    access.mask = access.mask ? function_.binary("and", access.mask, lanes) : lanes;
    guard = kNone;
  }
  if (!stride || (access.mask && !is_short_stride(*stride))) {
    access.offsets = function_.broadcast(value(offset), target_.lanes);
    return access;
  }
  // Along a contiguous tile the shift is the same for every shape, and fits in the instruction.
  const int64_t constant = constant_part(offset);
  const bool tile_only = stride == 1 && exprs_[offset].affine.constant == 0;
  const int64_t along = tile_only ? places[schedule_.vector] * target_.lanes : 0;
  Value moved = function_.address(element, access.start, moving_part(offset));
  if (constant != along) moved = function_.address(element, moved, size(constant - along));
  const Value first = function_.address(element, moved, llvm::index_constant(along));
  // Where a guard fails, the buffer's first vector is read, which every buffer allows. A mask would not do: LLVM folds
  // a uniformly masked load into the permutation that reverses it, which reads all lanes.
  const Value safe =
      function_.address(element, access.start, llvm::index_constant(stride == -1 ? target_.lanes - 1 : 0));
  access.start = guard == kNone ? first : function_.select(value(guard), first, safe);
  if (fetches_next_turn && stride == 1) {
    const int64_t loop = schedule_.outer.back();
    const int64_t turn = exprs_[offset].affine.factor_of(static_cast<ExprId>(loop)) * schedule_.step(loop);
    if (turn > 0) function_.prefetch(function_.address(element, first, size(turn)), llvm::Cache::Second);
  }
  access.stride = *stride;
  access.is_streamed = !schedule_.is_tiled && !schedule_.epilogue;
  if (vector && !is_short_stride(*stride)) access.long_stride = size(*stride);
  return access;
}

Value Evaluator::load(ir::Id buffer, ir::DType dtype, ExprId offset, ExprId guard) {
  Value loaded = load_lanes(function_, access(buffer, dtype, offset, guard));
  if (dtype != ir::DType::Bool) return loaded;
  return function_.compare("icmp ne", loaded, llvm::integer_constant(memory_type(dtype), 0));
}

void Evaluator::store(ir::Id buffer, ir::DType dtype, ExprId offset, const Value& element) {
  store_lanes(function_, access(buffer, dtype, offset, kNone), function_.cast("zext", element, memory_type(dtype)));
}

Value Evaluator::compute(ExprId id) {
  const Expr& expr = exprs_[id];
  switch (expr.form) {
    case Form::Index: return affine_value(id);
    case Form::Quotient: return function_.binary("udiv", affine_value(id), llvm::index_constant(expr.number));
    case Form::InRange: return function_.compare("icmp ult", affine_value(id), size(expr.number));
    case Form::Load: return load(static_cast<ir::Id>(expr.number), expr.dtype, expr.operands[0], expr.operands[1]);
    case Form::Constant:
      return arithmetic_.constant(expr.dtype, is_float(expr.dtype) ? ir::Literal(std::bit_cast<double>(expr.number))
                                                                   : ir::Literal(expr.number));
    case Form::Apply: {
      if (const ExprId x = argument_of_one_plus_erf(exprs_, expr); x != kNone) return one_plus_erf(function_, value(x));
      llvm::Values operands;
      ir::DType dtype = expr.dtype;
      expr.for_each_child([&](ExprId operand) {
        operands.push_back(value(operand));
        dtype = exprs_[operand].dtype;
      });
      return arithmetic_.apply(expr.op, dtype, expr.dtype, operands);
    }
    default: throw InternalError("a kernel uses a reduction before it is done");
  }
}

Value Evaluator::value(ExprId id) {
  const int64_t place = key(id);
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(place); found != scope.end()) return found->second;
  }
  const Value result = compute(id);
  return scopes_.back()[place] = result;
}

void Evaluator::fetch_row(ir::Id buffer, ir::DType dtype, ExprId offset, int64_t loop, int64_t turns) {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kFewestLines = 8;
  constexpr int64_t kMostLines = 1024;
  auto moving = exprs_[offset].affine.terms;
  moving.erase_if([&](const Affine::Term& term) { return !exprs_.depends(term.atom, loop); });
  if (moving.size() != 1 || moving.size() == exprs_[offset].affine.terms.size()) return;
  const auto [place, factor] = moving[0];
  const int64_t line = kLineBytes / byte_size(dtype);
  const int64_t length = exprs_.range(Affine::of(place)).high + 1;
  const bool pays = length >= kFewestLines * line && length <= std::min(kMostLines, turns) * line;
  if (factor != 1 || exprs_[place].form != Form::Apply || !pays) return;
  const auto is_scalar = [&](const Affine::Term& term) { return term.atom == place || !in_lanes(term.atom); };
  if (!std::ranges::all_of(exprs_[offset].affine.terms, is_scalar)) return;
  const llvm::Type element = memory_type(dtype);
  const Value row =
      function_.address(element, buffer_start(buffer), plus(moving_part(offset, place), size(constant_part(offset))));
  function_.loop(llvm::index_constant(0), size(length), line, {}, [&](const Value& at, const llvm::Values&) {
    function_.prefetch(function_.address(element, row, at));
    return llvm::Values{};
  });
}

void Evaluator::hoist(ExprId root, LoopSet open) {
  std::vector<bool> seen(exprs_.size());
  const auto visit = [&](const auto& again, ExprId id) -> void {
    if (id == kNone || seen[id] || exprs_[id].form == Form::Loop) return;
    seen[id] = true;
    // An Index is mostly an address, which is put together otherwise than its value.
    if ((exprs_.loops(id) & ~open) == 0 && exprs_[id].form != Form::Index) {
      value(id);
    } else {
      exprs_[id].for_each_child([&](ExprId child) { again(again, child); });
    }
  };
  visit(visit, root);
}

}  // namespace lazuli::cpu
