#include "cpu/codegen/llvm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <utility>

namespace lazuli::cpu::llvm {
namespace {

using std::to_string;

template <typename... Parts>
std::string text_of(const Parts&... parts) {
  std::string text;
  (text.append(parts), ...);
  return text;
}

template <typename Items, typename Show>
std::string comma_list(const Items& items, const Show& show) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ", ").append(std::invoke(show, item));
  return text;
}

int64_t widest(const Values& values) {
  return std::ranges::max(values, {}, [](const Value& value) { return value.type.lanes; }).type.lanes;
}

Value alignment(Type type) { return integer_constant(integer(32), type.bits / 8); }

}  // namespace

std::string Type::text() const {
  if (lanes > 1) return text_of("<", to_string(lanes), " x ", times(1).text(), ">");
  switch (kind) {
    case Kind::Integer: return "i" + to_string(bits);
    case Kind::Float: return bits == 16 ? "half" : bits == 32 ? "float" : "double";
    case Kind::Pointer: return "ptr";
    default: return "void";
  }
}

std::string Type::suffix() const {
  const std::string element = kind == Kind::Pointer ? "p0" : (kind == Kind::Float ? "f" : "i") + to_string(bits);
  return text_of(lanes > 1 ? ".v" + to_string(lanes) : ".", element);
}

Value integer_constant(Type type, int64_t value) {
  if (type == kBool) return {type, value != 0 ? "true" : "false"};
  const int64_t unused = 64 - type.bits;
  return {type, to_string(static_cast<int64_t>(static_cast<uint64_t>(value) << unused) >> unused)};
}

Value float_constant(Type type, double value) {
  std::array<char, 19> text{};
  const double exact = type.bits == 32 ? static_cast<float>(value) : value;
  std::snprintf(text.data(), text.size(), "0x%016" PRIX64, std::bit_cast<uint64_t>(exact));
  return {type, text.data()};
}

Value vector_constant(Type element, const ir::Dims& lanes) {
  const auto show = [&](int64_t lane) { return integer_constant(element, lane).typed(); };
  return {element.times(std::ssize(lanes)), text_of("<", comma_list(lanes, show), ">")};
}

Function::Function(int arguments) : arguments_(arguments), scopes_(1) {}

Value Function::argument(int position) { return {kPointer, "%a" + to_string(position)}; }

Value Function::fresh(Type type) { return {type, "%v" + to_string(names_++)}; }

Value Function::emit(Type type, const std::string& instruction) {
  Value result = fresh(type);
  lines_.push_back(text_of(result.text, " = ", instruction));
  return result;
}

Value Function::pure(Type type, const std::string& instruction) {
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(instruction); found != scope.end()) return found->second;
  }
  return scopes_.back()[instruction] = emit(type, instruction);
}

Value Function::entry_load(Type type, const Value& array, int64_t position) {
  const std::string element =
      text_of("getelementptr ", type.text(), ", ", array.typed(), ", i64 ", to_string(position));
  Value& result = scopes_.front()["entry " + element];
  if (!result) {
    const Value where = fresh(kPointer);
    result = fresh(type);
    entry_ +=
        text_of(where.text, " = ", element, "\n", result.text, " = load ", type.text(), ", ", where.typed(), "\n");
  }
  return result;
}

Value Function::broadcast(const Value& value, int64_t lanes) {
  if (value.type.lanes == lanes) return value;
  const Type type = value.type.times(lanes);
  if (!value.text.starts_with('%')) return {type, text_of("splat (", value.typed(), ")")};
  const Value first = insert({type, "poison"}, value, 0);
  return pure(type, text_of("shufflevector ", first.typed(), ", ", type.text(), " poison, ",
                            integer(32).times(lanes).text(), " zeroinitializer"));
}

Value Function::binary(std::string_view opcode, const Value& left, const Value& right) {
  const Value first = broadcast(left, widest({left, right}));
  return pure(first.type, text_of(opcode, " ", first.typed(), ", ", broadcast(right, first.type.lanes).text));
}

Value Function::compare(std::string_view comparison, const Value& left, const Value& right) {
  return {kBool.times(widest({left, right})), binary(comparison, left, right).text};
}

Value Function::select(const Value& condition, const Value& if_true, const Value& if_false) {
  if (condition.text == "true") return if_true;
  const int64_t lanes = widest({condition, if_true, if_false});
  // A scalar condition on vectors would become a branch.
  const Values operands = {broadcast(condition, lanes), broadcast(if_true, lanes), broadcast(if_false, lanes)};
  return pure(operands[1].type, "select " + comma_list(operands, &Value::typed));
}

Value Function::unary(std::string_view opcode, const Value& value) {
  return pure(value.type, text_of(opcode, " ", value.typed()));
}

Value Function::cast(std::string_view opcode, const Value& value, Type element) {
  const Type type = element.times(value.type.lanes);
  return type == value.type ? value : pure(type, text_of(opcode, " ", value.typed(), " to ", type.text()));
}

Value Function::shuffle(const Value& left, const Value& right, const ir::Dims& lanes) {
  if (lanes.size() == 1) return extract(left, lanes[0]);
  const Values operands = {left, right, vector_constant(integer(32), lanes)};
  return pure(left.type.times(std::ssize(lanes)), "shufflevector " + comma_list(operands, &Value::typed));
}

Value Function::extract(const Value& vector, int64_t lane) {
  return pure(vector.type.times(1), text_of("extractelement ", vector.typed(), ", i32 ", to_string(lane)));
}

Value Function::insert(const Value& vector, const Value& element, int64_t lane) {
  return pure(vector.type, text_of("insertelement ", vector.typed(), ", ", element.typed(), ", i32 ", to_string(lane)));
}

std::string Function::intrinsic_call(Type result, const std::string& name, const Values& operands) {
  const std::string callee = text_of(result.text(), " @llvm.", name);
  const auto type_of = [](const Value& operand) { return operand.type.text(); };
  declarations_.insert(text_of("declare ", callee, "(", comma_list(operands, type_of), ")\n"));
  return text_of("call ", callee, "(", comma_list(operands, &Value::typed), ")");
}

Value Function::intrinsic(std::string_view name, Values operands) {
  const int64_t lanes = widest(operands);
  for (Value& operand : operands) operand = broadcast(operand, lanes);
  const Type type = operands[0].type;
  return pure(type, intrinsic_call(type, text_of(name, type.suffix()), operands));
}

Value Function::call(const Value& address, const Values& operands) {
  const Type type = operands[0].type;
  return pure(type, text_of("call ", type.text(), " ", address.text, "(", comma_list(operands, &Value::typed), ")"));
}

Value Function::address(Type element, const Value& base, const Value& offset) {
  if (offset.text == "0") return base;
  return pure(kPointer, text_of("getelementptr ", element.text(), ", ", base.typed(), ", ", offset.typed()));
}

Value Function::load(Type type, const Value& address, const Value& mask) {
  if (!mask) return emit(type, text_of("load ", type.text(), ", ", address.typed(), ", align ", alignment(type).text));
  const std::string name = text_of("masked.load", type.suffix(), kPointer.suffix());
  return emit(type, intrinsic_call(type, name, {address, alignment(type), mask, {type, "zeroinitializer"}}));
}

void Function::store(const Value& value, const Value& address, const Value& mask) {
  const Type type = value.type;
  const std::string name = text_of("masked.store", type.suffix(), kPointer.suffix());
  lines_.push_back(mask ? intrinsic_call({}, name, {value, address, alignment(type), mask})
                        : text_of("store ", value.typed(), ", ", address.typed(), ", align ", alignment(type).text));
}

void Function::prefetch(const Value& address, Cache cache) {
  const auto flag = [](int64_t value) { return integer_constant(integer(32), value); };
  lines_.push_back(intrinsic_call({}, "prefetch" + kPointer.suffix(),
                                  {address, /*read*/ flag(0), flag(static_cast<int64_t>(cache)), /*data*/ flag(1)}));
}

std::string Function::start_block(const std::string& label) {
  lines_.push_back(label + ":");
  return std::exchange(block_, label);
}

Values Function::loop(const Value& begin, const Value& end, int64_t step, const Values& carried, const Body& body) {
  const std::string top = "loop" + to_string(names_++);
  const std::string done = top + ".done";
  const auto branch = [&](const Value& counter) {
    lines_.push_back(text_of("br ", compare("icmp slt", counter, end).typed(), ", label %", top, ", label %", done));
  };
  branch(begin);
  const std::string before = start_block(top);

  // The phis name values that the body has yet to make, so their lines are filled in afterwards.
  Values first = carried;
  first.push_back(begin);
  Values current;
  for (const Value& value : first) current.push_back(fresh(value.type));
  const size_t phis = lines_.size();
  lines_.resize(phis + first.size());

  scopes_.emplace_back();
  Values next = body(current.back(), {current.begin(), current.end() - 1});
  next.push_back(binary("add nsw", current.back(), index_constant(step)));
  branch(next.back());
  scopes_.pop_back();

  const std::string bottom = start_block(done);
  Values last;
  for (size_t i = 0; i < first.size(); ++i) {
    const std::string phi = text_of("phi ", first[i].type.text(), " [", first[i].text, ", %", before, "], [",
                                    next[i].text, ", %", bottom, "]");
    lines_[phis + i] = text_of(current[i].text, " = ", phi);
    if (i < carried.size()) last.push_back(emit(first[i].type, phi));
  }
  return last;
}

std::string Function::definition() const {
  Values arguments;
  for (int position = 0; position < arguments_; ++position) arguments.push_back(argument(position));
  // Without the attribute, a processor that prefers 256 bits would split wider vectors, in calls too.
  std::string text = text_of("(", comma_list(arguments, &Value::typed),
                             ") nounwind \"prefer-vector-width\"=\"512\" {\nentry:\n", entry_);
  for (const std::string& line : lines_) text.append(line).push_back('\n');
  return text + "ret void\n}\n";
}

}  // namespace lazuli::cpu::llvm
