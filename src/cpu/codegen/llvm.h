// A small typed builder of LLVM IR text. A scalar operand is broadcast to match a vector one, and an instruction
// without effects is written once in its scope.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/type.h"

namespace lazuli::cpu::llvm {

struct Type {
  enum class Kind : uint8_t { Integer, Float, Pointer, Void };

  Kind kind = Kind::Void;
  int64_t bits = 0;
  int64_t lanes = 1;  // 1 is a scalar.

  Type times(int64_t count) const { return {kind, bits, count}; }
  std::string text() const;
  // As in the name of an overloaded intrinsic.
  std::string suffix() const;
  bool operator==(const Type&) const = default;
};

constexpr Type integer(int64_t bits) { return {Type::Kind::Integer, bits}; }
constexpr Type floating(int64_t bits) { return {Type::Kind::Float, bits}; }
constexpr Type kBool = integer(1);
constexpr Type kIndex = integer(64);
constexpr Type kPointer = {Type::Kind::Pointer, 64};

struct Value {
  Type type;
  std::string text;

  std::string typed() const { return type.text() + " " + text; }
  explicit operator bool() const { return !text.empty(); }
};
using Values = std::vector<Value>;

Value integer_constant(Type type, int64_t value);
Value float_constant(Type type, double value);
inline Value index_constant(int64_t value) { return integer_constant(kIndex, value); }
Value vector_constant(Type element, const ir::Dims& lanes);

// By LLVM's number for how near the core a prefetch brings a line.
enum class Cache : uint8_t { Second = 2, First = 3 };

// A function that returns nothing and takes only pointers.
class Function {
 public:
  explicit Function(int arguments);

  static Value argument(int position);
  // Loads, once and on entry, element `position` of the array at `array`.
  Value entry_load(Type type, const Value& array, int64_t position);

  Value broadcast(const Value& value, int64_t lanes);
  Value binary(std::string_view opcode, const Value& left, const Value& right);
  // As in "icmp ult" or "fcmp oeq".
  Value compare(std::string_view comparison, const Value& left, const Value& right);
  Value select(const Value& condition, const Value& if_true, const Value& if_false);
  Value unary(std::string_view opcode, const Value& value);
  // `element` is the type of one lane of the result.
  Value cast(std::string_view opcode, const Value& value, Type element);
  // The lanes of `right` are numbered after those of `left`. One lane is a scalar.
  Value shuffle(const Value& left, const Value& right, const ir::Dims& lanes);
  Value extract(const Value& vector, int64_t lane);
  Value insert(const Value& vector, const Value& element, int64_t lane);
  // An intrinsic whose operands and result all have one type.
  Value intrinsic(std::string_view name, Values operands);
  // A function without effects, whose operands and result all have one type.
  Value call(const Value& address, const Values& operands);

  Value address(Type element, const Value& base, const Value& offset);
  // In the lanes of `mask`, if there is one.
  Value load(Type type, const Value& address, const Value& mask);
  void store(const Value& value, const Value& address, const Value& mask);

  // Of any address, be it inside a buffer or not.
  void prefetch(const Value& address, Cache cache = Cache::First);

  // Runs `body` for each counter from `begin` by `step` while it is below `end`. `body` maps the carried values to
  // their next; their last are returned.
  using Body = std::function<Values(const Value& counter, const Values& carried)>;
  Values loop(const Value& begin, const Value& end, int64_t step, const Values& carried, const Body& body);

  // What follows the function's name in its definition.
  std::string definition() const;
  const std::set<std::string>& declarations() const { return declarations_; }

 private:
  Value fresh(Type type);
  Value emit(Type type, const std::string& instruction);
  Value pure(Type type, const std::string& instruction);
  std::string intrinsic_call(Type result, const std::string& name, const Values& operands);
  std::string start_block(const std::string& label);

  int arguments_;
  int64_t names_ = 0;
  std::string block_ = "entry";
  std::string entry_;
  std::vector<std::string> lines_;
  std::vector<std::unordered_map<std::string, Value>> scopes_;
  std::set<std::string> declarations_;
};

}  // namespace lazuli::cpu::llvm
