#include "cpu/device.h"

#include <algorithm>

#include "cpu/compiler.h"
#include "cpu/runtime/buffer.h"

namespace lazuli::cpu {
namespace {

std::vector<Dims> strides_of(std::span<const backend::BufferPtr> inputs) {
  std::vector<Dims> strides;
  for (const backend::BufferPtr& input : inputs) strides.push_back(HostBuffer::of(*input).strides());
  return strides;
}

class HostDevice final : public backend::Device {
 public:
  explicit HostDevice(std::unique_ptr<Jit> jit) : jit_(std::move(jit)), compiler_(*jit_) {}

  std::string description() override {
    const Host host = jit_->host();
    return concat("CPU (", host.processor, ", ", target_for(host.features).name, ")");
  }

  backend::Traits traits() const override { return {.exchanges_in_graphs = true}; }

  backend::BufferPtr upload(const ir::Type& type, const void* elements) override {
    Block block = memory_->allocate(type.bytes());
    if (elements != nullptr) std::copy_n(static_cast<const std::byte*>(elements), type.bytes(), block.get());
    return std::make_shared<HostBuffer>(type, dense_strides(type.dims, ir::sequence(type.rank())), std::move(block));
  }

  void download(const backend::Buffer& buffer, void* elements) override {
    HostBuffer::of(buffer).copy_row_major(elements);
  }

  std::unique_ptr<backend::Executable> compile(const ir::Graph& graph, std::span<const backend::BufferPtr> inputs,
                                               std::span<const backend::Donation> donations) override {
    auto program = compiler_.compile(graph, strides_of(inputs), donations);
    program->memory = memory_;
    return program;
  }

  backend::Grouping group(const ir::Graph& graph, std::span<const backend::BufferPtr> inputs,
                          std::span<const backend::Donation> donations) override {
    return compiler_.group(graph, strides_of(inputs), donations);
  }

  backend::MemoryUse memory_use() override { return memory_->use(); }

 private:
  std::unique_ptr<Jit> jit_;
  Compiler compiler_;
  std::shared_ptr<Memory> memory_ = std::make_shared<Memory>();
};

}  // namespace

std::unique_ptr<backend::Device> make_device(std::unique_ptr<Jit> jit) {
  return std::make_unique<HostDevice>(std::move(jit));
}

}  // namespace lazuli::cpu
