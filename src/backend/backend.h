// What the trace asks of anything that runs graphs: hold buffers, compile, execute.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace lazuli::backend {

// A value on a device. Its bytes are laid out as the device likes.
class Buffer {
 public:
  Buffer(ir::Type type, uint64_t layout) : type_(std::move(type)), layout_(layout) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  const ir::Type& type() const { return type_; }
  // Equal for buffers of one type that an executable may take in each other's place; 0 is row-major.
  uint64_t layout() const { return layout_; }
  // The elements in row-major order, if they lie so in host memory; else null. Only a sole owner may write them.
  virtual std::byte* host_bytes() const { return nullptr; }

 private:
  ir::Type type_;
  uint64_t layout_;
};

using BufferPtr = std::shared_ptr<Buffer>;

// Nothing reads `input` after a successful run, and `output` takes its place: the device may build it in the same
// memory. A donated buffer is passed only once.
struct Donation {
  int32_t input;
  int32_t output;

  bool operator==(const Donation&) const = default;
};

// Thrown by a run in which `Graph::checks[index]` was the first to fail.
class CheckFailure : public UserError {
 public:
  CheckFailure(const ir::Check& check, size_t index, int64_t witness)
      : UserError(check.error(witness)), index_(index) {}
  size_t index() const { return index_; }

 private:
  size_t index_;
};

// Thrown by a compile that the user stopped, as with Ctrl-C. Nothing is wrong with the graph, and it may be tried
// again.
struct Interruption {
  std::exception_ptr cause;
};

class Executable {
 public:
  virtual ~Executable() = default;

  // `inputs` and `numbers` stand for the graph's Parameter and Number nodes. No result shares memory with another, or
  // with an input that was not donated. A run that throws has changed no input, donated or not.
  // It may return before the results are computed, but not before it has made the checks.
  virtual std::vector<BufferPtr> run(std::span<const BufferPtr> inputs, std::span<const uint64_t> numbers) = 0;
};

// In bytes.
struct MemoryUse {
  int64_t used = 0;
  int64_t peak = 0;
  int64_t limit = 0;
};

struct Traits {
  bool compiles_each_shape = false;  // Else a new shape reuses the kernels that it has.
  bool is_accelerator = false;
  bool exchanges_in_graphs = false;  // It runs an Exchange among other nodes, through the `Group` that this names.
};

// For people: a graph as a device would rewrite it, and which nodes would be computed together.
struct Grouping {
  struct Group {
    std::string name;
    std::vector<ir::Id> nodes;  // A cheap node may be in several groups.
  };

  ir::Graph graph;
  std::vector<Group> groups;
};

// Any call may come from any thread, and may throw a UserError of kind OutOfMemory.
class Device {
 public:
  virtual ~Device() = default;

  // For people, as in "CPU (znver5, AVX-512)".
  virtual std::string description() = 0;
  virtual Traits traits() const { return {}; }

  // Copies row-major elements; with null, the contents are unspecified.
  virtual BufferPtr upload(const ir::Type& type, const void* elements) = 0;
  virtual void download(const Buffer& buffer, void* elements) = 0;

  // `graph` comes as it was lowered, dead nodes and all: the device runs the passes that it wants. The executable takes
  // inputs with the types and layouts of `inputs`. May take Python's global lock.
  virtual std::unique_ptr<Executable> compile(const ir::Graph& graph, std::span<const BufferPtr> inputs,
                                              std::span<const Donation> donations) = 0;
  // For a graph that is one Exchange among `ranks`, of which this device is the first. The executable takes an input,
  // and gives a result, for each in turn. Null unless the device can reach them all by itself.
  virtual std::unique_ptr<Executable> compile_for_ranks(const ir::Graph& /*graph*/,
                                                        std::span<Device* const> /*ranks*/) {
    return nullptr;
  }
  // Whether the executables that live hold so much of something scarce that some should go before the next is made.
  virtual bool is_crowded() { return false; }
  // What `compile` would make of the same, without compiling.
  virtual Grouping group(const ir::Graph& graph, std::span<const BufferPtr> /*inputs*/,
                         std::span<const Donation> /*donations*/) {
    return {graph, {}};
  }

  // Waits for every run, on a device whose runs go on after they have returned. Throws the error of one that failed.
  virtual void wait() {}
  virtual MemoryUse memory_use() = 0;
};

}  // namespace lazuli::backend
