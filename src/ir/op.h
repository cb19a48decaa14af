// The one table of primitives, with their traits. `ir/build.h` gives each one's meaning.
#pragma once

#include <cstdint>
#include <string_view>

namespace lazuli::ir {

enum class Kind : uint8_t {
  Source,       // Has no operands.
  Elementwise,  // Operands and result share one shape.
  Movement,     // Each result element is a copy of some operand element.
  Reduction,    // Each result element combines many terms.
  Scatter,
  Sweep,      // Works through whole lines along one axis, so no element can be computed by itself.
  Composite,  // Has a decomposition into the other kinds, for back ends with no kernel of their own.
  Effect,     // Others wait for it, so it is never dropped or merged, and starts after the earlier ones.
};

// The element types that an op computes on.
enum class Domain : uint8_t { Any, Computable, Numeric, Float, Bits, Integer };

enum Trait : uint8_t {
  kNoTraits = 0,
  kCommutative = 1,
  kCostly = 2,             // Worth storing rather than computing twice.
  kDearest = 4 | kCostly,  // No short polynomial gives it, so it takes several times as long again.
  kCompares = 8,
  kRestrides = 16,  // Only picks and orders the elements of its one operand, as a change of strides does.
};

// clang-format off
#define LAZULI_PRIMITIVES(X)                                                  \
  X(Parameter,      "parameter",        Source,      Any,        kNoTraits)    \
  X(Number,         "number",           Source,      Any,        kNoTraits)    \
  X(Constant,       "constant",         Source,      Any,        kNoTraits)    \
  X(Iota,           "iota",             Source,      Integer,    kNoTraits)    \
  X(Convert,        "convert",          Elementwise, Any,        kNoTraits)    \
  X(Bitcast,        "bitcast",          Elementwise, Any,        kNoTraits)    \
  X(Copy,           "copy",             Elementwise, Any,        kNoTraits)    \
  X(Neg,            "neg",              Elementwise, Numeric,    kNoTraits)    \
  X(Abs,            "abs",              Elementwise, Numeric,    kNoTraits)    \
  X(Not,            "not",              Elementwise, Bits,       kNoTraits)    \
  X(Floor,          "floor",            Elementwise, Float,      kNoTraits)    \
  X(Ceil,           "ceil",             Elementwise, Float,      kNoTraits)    \
  X(Round,          "round",            Elementwise, Float,      kNoTraits)    \
  X(Sqrt,           "sqrt",             Elementwise, Float,      kCostly)      \
  X(Exp,            "exp",              Elementwise, Float,      kCostly)      \
  X(Expm1,          "expm1",            Elementwise, Float,      kCostly)      \
  X(Log,            "log",              Elementwise, Float,      kCostly)      \
  X(Log1p,          "log1p",            Elementwise, Float,      kCostly)      \
  X(Tanh,           "tanh",             Elementwise, Float,      kCostly)      \
  X(Erf,            "erf",              Elementwise, Float,      kCostly)      \
  X(Sin,            "sin",              Elementwise, Float,      kDearest)     \
  X(Cos,            "cos",              Elementwise, Float,      kDearest)     \
  X(Add,            "add",              Elementwise, Numeric,    kCommutative) \
  X(Sub,            "sub",              Elementwise, Numeric,    kNoTraits)    \
  X(Mul,            "mul",              Elementwise, Numeric,    kCommutative) \
  X(Div,            "div",              Elementwise, Numeric,    kNoTraits)    \
  X(Rem,            "rem",              Elementwise, Numeric,    kDearest)     \
  X(Pow,            "pow",              Elementwise, Float,      kDearest)     \
  X(Atan2,          "atan2",            Elementwise, Float,      kDearest)     \
  X(Max,            "max",              Elementwise, Computable, kCommutative) \
  X(Min,            "min",              Elementwise, Computable, kCommutative) \
  X(And,            "and",              Elementwise, Bits,       kCommutative) \
  X(Or,             "or",               Elementwise, Bits,       kCommutative) \
  X(Xor,            "xor",              Elementwise, Bits,       kCommutative) \
  X(ShiftLeft,      "shift_left",       Elementwise, Integer,    kNoTraits)    \
  X(ShiftRight,     "shift_right",      Elementwise, Integer,    kNoTraits)    \
  X(Equal,          "equal",            Elementwise, Computable, kCompares | kCommutative) \
  X(NotEqual,       "not_equal",        Elementwise, Computable, kCompares | kCommutative) \
  X(Less,           "less",             Elementwise, Computable, kCompares)    \
  X(LessEqual,      "less_equal",       Elementwise, Computable, kCompares)    \
  X(Select,         "select",           Elementwise, Any,        kNoTraits)    \
  X(Broadcast,      "broadcast",        Movement,    Any,        kRestrides)   \
  X(Reshape,        "reshape",          Movement,    Any,        kRestrides)   \
  X(Transpose,      "transpose",        Movement,    Any,        kRestrides)   \
  X(Slice,          "slice",            Movement,    Any,        kRestrides)   \
  X(Reverse,        "reverse",          Movement,    Any,        kRestrides)   \
  X(Window,         "window",           Movement,    Any,        kNoTraits)    \
  X(Pad,            "pad",              Movement,    Any,        kNoTraits)    \
  X(Concat,         "concat",           Movement,    Any,        kNoTraits)    \
  X(UpdateSlice,    "update_slice",     Movement,    Any,        kNoTraits)    \
  X(Gather,         "gather",           Movement,    Any,        kNoTraits)    \
  X(Barrier,        "barrier",          Movement,    Any,        kNoTraits)    \
  X(Reduce,         "reduce",           Reduction,   Computable, kNoTraits)    \
  X(Fold,           "fold",             Reduction,   Numeric,    kNoTraits)    \
  X(SumSegments,    "sum_segments",     Reduction,   Numeric,    kNoTraits)    \
  X(Dot,            "dot",              Reduction,   Any,        kNoTraits)    \
  X(Scatter,        "scatter",          Scatter,     Any,        kNoTraits)    \
  X(Argsort,        "argsort",          Sweep,       Integer,    kNoTraits)    \
  X(Scan,           "scan",             Sweep,       Numeric,    kNoTraits)    \
  X(Recurrence,     "recurrence",       Sweep,       Float,      kNoTraits)    \
  X(Fourier,        "fourier",          Sweep,       Float,      kNoTraits)    \
  X(Exchange,       "exchange",         Effect,      Any,        kNoTraits)    \
  X(Conv,           "conv",             Composite,   Any,        kNoTraits)    \
  X(ConvInputGrad,  "conv_input_grad",  Composite,   Any,        kNoTraits)    \
  X(ConvWeightGrad, "conv_weight_grad", Composite,   Any,        kNoTraits)
// clang-format on

enum class Op : uint8_t {
#define LAZULI_ENUMERATOR(op, ...) op,
  LAZULI_PRIMITIVES(LAZULI_ENUMERATOR)
#undef LAZULI_ENUMERATOR
};

struct OpInfo {
  std::string_view name;
  Kind kind;
  Domain domain;
  int traits;

  constexpr bool has(Trait trait) const { return (traits & trait) == trait; }
};

inline constexpr OpInfo kOpTable[] = {
#define LAZULI_ROW(op, name, kind, domain, traits) {name, Kind::kind, Domain::domain, traits},
    LAZULI_PRIMITIVES(LAZULI_ROW)
#undef LAZULI_ROW
};

constexpr const OpInfo& info(Op op) { return kOpTable[static_cast<int>(op)]; }

}  // namespace lazuli::ir
