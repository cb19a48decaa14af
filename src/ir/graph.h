// A graph is a list of nodes in which operands come first, with the values it returns and the checks it makes.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/op.h"
#include "ir/type.h"
#include "support/error.h"
#include "support/stable_list.h"

namespace lazuli::ir {

using Id = int32_t;
using Operands = SmallVector<Id, 4>;

// Lists of numbers that never change. Each pass copies every node, and the copies share these.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Dims> lists) : Attributes(std::vector(lists)) {}
  Attributes(std::vector<Dims> lists)
      : lists_(lists.empty() ? nullptr : std::make_shared<const std::vector<Dims>>(std::move(lists))) {}

  std::span<const Dims> lists() const { return lists_ ? std::span(*lists_) : std::span<const Dims>(); }
  const Dims& operator[](size_t position) const { return (*lists_)[position]; }
  bool operator==(const Attributes& other) const {
    return lists_ == other.lists_ || std::ranges::equal(lists(), other.lists());
  }

 private:
  std::shared_ptr<const std::vector<Dims>> lists_;
};

// Every primitive is this one type, with one result. `ir/attributes.h` names the attribute lists.
struct Node {
  Op op;
  Type type;
  Operands operands;
  Attributes attributes;
  // For people: the user's op that it comes from, if any. It has no part in what the node means.
  std::string_view origin;

  Kind kind() const { return info(op).kind; }
  bool operator==(const Node& other) const {
    return op == other.op && type == other.type && operands == other.operands && attributes == other.attributes;
  }
};

// A condition on the data. If any check of a graph fails, the run changes no input and returns nothing.
struct Check {
  Id holds;    // Bool, rank 0.
  Id witness;  // I64, rank 0: an offending value, which takes the place of "{}" in the message.
  ErrorKind kind;
  std::string message;

  UserError error(int64_t witness_value) const;
};

// An operand that breaks a primitive's shape rule.
class ShapeError : public InternalError {
 public:
  explicit ShapeError(const std::string& detail) : InternalError(detail), detail_(detail) {}
  const char* detail() const { return detail_.what(); }

 private:
  std::runtime_error detail_;  // A string that copies without throwing.
};

// What `torch.set_float32_matmul_precision` allows products of F32. A back end may always be more exact.
enum class Precision : uint8_t { Medium, High, Highest };

class Graph;

// A handle to a node, valid while its graph stays where it is. References that it returns survive new nodes.
struct Value {
  Graph* graph = nullptr;
  Id id = -1;

  const Node& node() const;
  Op op() const { return node().op; }
  const Type& type() const { return node().type; }
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  int64_t dim(int64_t axis) const { return dims().at(axis); }
  int64_t rank() const { return type().rank(); }
  int64_t elements() const { return type().elements(); }
  Value operand(size_t position) const { return {graph, node().operands.at(position)}; }
  explicit operator bool() const { return graph != nullptr; }
  bool operator==(const Value&) const = default;
};

class Graph {
 public:
  // Throws ShapeError unless the node obeys its primitive's rule, so a graph is valid at all times.
  Value add(Node node);

  // Copies `callee` in, with `parameters` and `numbers` in place of its own, and returns its outputs.
  // Its checks follow the ones already here.
  std::vector<Value> inline_graph(const Graph& callee, std::span<const Value> parameters,
                                  std::span<const Value> numbers);

  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }

  // These add a node or a check of another graph, given where that graph's nodes are here, with the same types.
  Value adopt(const Node& node, std::span<const Value> moved);
  void adopt(Check check, std::span<const Value> moved);

  std::vector<Id> outputs;
  std::vector<Check> checks;
  Precision precision = Precision::Highest;
  // Unless empty, the origin of each node that is added from now on. The text must outlive the graph and its copies.
  std::string_view origin;

 private:
  StableList<Node> nodes_;
};

inline const Node& Value::node() const { return (*graph)[id]; }

// Whether each node is an effect, or one that an effect, an output or a check depends on.
std::vector<bool> live_nodes(const Graph& graph);

// One line a node.
std::string to_string(const Graph& graph);

}  // namespace lazuli::ir
