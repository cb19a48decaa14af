#include "cpu/runtime/program.h"

#include <algorithm>
#include <limits>

#include "backend/group.h"
#include "cpu/runtime/buffer.h"
#include "cpu/runtime/fence.h"
#include "cpu/runtime/libraries.h"
#include "support/interruption.h"
#include "support/metrics.h"

namespace lazuli::cpu {
namespace {

constexpr size_t kGemmPlaces = 3;

// The memory of one run. All of it is had before the first instruction, so running out loses nothing.
class Frame {
 public:
  Frame(const Program& program, std::span<const backend::BufferPtr> inputs, std::span<const uint64_t> numbers)
      : program_(program), inputs_(inputs), numbers_(numbers), threads_(thread_count()) {
    int64_t scratch = 0;
    int64_t sweep_bytes = 0;
    for (const Program::Instruction& instruction : program.instructions) {
      if (instruction.product) scratch = std::max(scratch, instruction.product->scratch(threads_));
      if (instruction.sweep) sweep_bytes = std::max(sweep_bytes, instruction.sweep->scratch_bytes(threads_));
    }
    arena_ = program.memory->arena(program.arena_bytes +
                                   std::max(scratch * static_cast<int64_t>(sizeof(float)), sweep_bytes));
    results_.reserve(program.outputs.size());
    for (const auto& [type, strides, place] : program.outputs) {
      Block block = place.area == Place::Area::Input ? HostBuffer::of(*inputs[place.position]).block()
                                                     : program.memory->allocate(type.bytes());
      results_.push_back(std::make_shared<HostBuffer>(type, strides, std::move(block)));
    }
  }

  void execute(const Program::Instruction& instruction) {
    const timeline::Span span = is_profiled_ ? timeline::open(instruction.name) : nullptr;
    std::optional<metrics::Timer> timer;
    if (!instruction.metric.empty()) timer.emplace(instruction.metric.c_str());
    await_exchanges(instruction.awaited_exchanges);
    addresses_.clear();
    for (const Place& place : instruction.places) addresses_.push_back(address(place));
    if (instruction.exchange) return start_exchange(instruction);
    if (!instruction.partners.empty()) return run_with_partners(instruction);
    if (!instruction.product) {
      if (instruction.sweep) run_sweep(*instruction.sweep, instruction.places.back());
      if (instruction.kernel) instruction.kernel->run(addresses_.data());
      return;
    }
    const auto floats = [](std::byte* bytes) { return reinterpret_cast<float*>(bytes); };
    streams_.clear();
    for (const Place& place : instruction.streams) streams_.push_back(floats(address(place)));
    Product::Epilogue epilogue{nullptr, streams_};
    if (instruction.kernel) {
      epilogue.run = [this, &kernel = *instruction.kernel](Span rows, Span columns) {
        kernel.run_tile(addresses_.data() + kGemmPlaces, rows, columns);
      };
    }
    const auto operand = [&](size_t i) {
      return Elements{addresses_[i], instruction.operands[i].bytes} + instruction.operands[i].offset;
    };
    const Product::Data data{operand(0), operand(1), floats(addresses_[2]),
                             floats(arena_.get() + program_.arena_bytes)};
    static metrics::Counter& convolutions = metrics::counter("WinogradConvolutions");
    if (instruction.is_winograd) ++convolutions;
    instruction.product->run(data, threads_, epilogue);
  }

  void check() const {
    for (size_t i = 0; i < program_.checks.size(); ++i) {
      const auto& [check, holds, witness] = program_.checks[i];
      if (*address(holds) != std::byte{0}) continue;
      throw backend::CheckFailure(check, i, *reinterpret_cast<const int64_t*>(address(witness)));
    }
  }

  void await_exchanges(size_t count = std::numeric_limits<size_t>::max()) {
    for (; awaited_ < std::min(count, transfers_.size()); ++awaited_) {
      const metrics::Timer timer("ExchangeWaitTime");
      backend::await(transfers_[awaited_]);
    }
  }

  std::vector<backend::BufferPtr> take_results() { return std::move(results_); }

 private:
  void run_sweep(const Sweep& sweep, const Place& result) {
    const Program::Output* const output =
        result.area == Place::Area::Output ? &program_.outputs[result.position] : nullptr;
    const bool may_move = output != nullptr && output->type.bytes() >= kWidestVector;
    if (Block block = may_move ? sweep.run_elsewhere(addresses_[0]) : nullptr) {
      block = program_.memory->adopt(std::move(block), output->type.bytes());
      results_[result.position] = std::make_shared<HostBuffer>(output->type, output->strides, std::move(block));
    } else {
      sweep.run(addresses_, arena_.get() + program_.arena_bytes);
    }
  }

  void run_with_partners(const Program::Instruction& instruction) {
    std::vector<std::pair<const Launch*, size_t>> kernels = {{&*instruction.kernel, 0}};
    for (const Program::Instruction& partner : instruction.partners) {
      kernels.emplace_back(&*partner.kernel, addresses_.size());
      for (const Place& place : partner.places) addresses_.push_back(address(place));
    }
    // The widest part streams the memory in. A thin one would wait for each line.
    std::ranges::sort(kernels, std::greater(), [](const auto& kernel) { return kernel.first->points(); });
    parallel_for(instruction.slices, 1, [&](int64_t /*thread*/, int64_t begin, int64_t end) {
      for (int64_t slice = begin; slice < end; ++slice) {
        for (const auto& [kernel, first] : kernels) kernel->run_slice(&addresses_[first], slice, instruction.slices);
      }
    });
  }

  void start_exchange(const Program::Instruction& instruction) {
    const auto collective = ir::Collective::of(*instruction.exchange);
    const auto group = backend::find_group(collective.group);
    if (!group) throw UserError(ErrorKind::Runtime, "A collective cannot run, because its group has been destroyed");
    // If the run fails, the transfer may outlive it.
    const Place& place = instruction.places[0];
    const Block& owner = place.area == Place::Area::Arena ? arena_ : block_at(place);
    transfers_.push_back(group->start(collective, instruction.exchange->type, {owner, addresses_[0]}));
  }

  const Block& block_at(const Place& place) const {
    return HostBuffer::of(*(place.area == Place::Area::Input ? inputs_ : results_)[place.position]).block();
  }

  std::byte* address(const Place& place) const {
    switch (place.area) {
      case Place::Area::Input:
      case Place::Area::Output: return block_at(place).get();
      case Place::Area::Arena: return kFencesMemory ? fenced_slots_.address(place) : arena_.get() + place.position;
      // Kernels take every buffer as writable, and never write this one.
      case Place::Area::Number: return reinterpret_cast<std::byte*>(const_cast<uint64_t*>(&numbers_[place.position]));
      default: throw InternalError("a value has no place in memory");
    }
  }

  const Program& program_;
  std::span<const backend::BufferPtr> inputs_;
  std::span<const uint64_t> numbers_;
  int64_t threads_;
  bool is_profiled_ = timeline::is_recording();
  Block arena_;
  mutable FencedSlots fenced_slots_;
  std::vector<backend::BufferPtr> results_;
  std::vector<std::byte*> addresses_;
  std::vector<const float*> streams_;
  std::vector<backend::Transfer> transfers_;
  size_t awaited_ = 0;
};

}  // namespace

std::vector<backend::BufferPtr> Program::run(std::span<const backend::BufferPtr> inputs,
                                             std::span<const uint64_t> numbers) {
  static metrics::Counter& executed = metrics::counter("ExecutedKernels");
  static metrics::Counter& reused = metrics::counter("ReusedBuffers");
  Frame frame(*this, inputs, numbers);
  // A run can be given up only while its inputs are sure to be intact.
  InterruptionWatch watch;
  const auto execute = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      if (i < settled_after || !takes_donations) watch.poll();
      frame.execute(instructions[i]);
    }
  };
  execute(0, checked_after);
  frame.check();
  execute(checked_after, settled_after);
  frame.await_exchanges();
  execute(settled_after, instructions.size());
  executed += std::ssize(instructions);
  reused += std::ranges::count(outputs, Place::Area::Input, [](const Output& output) { return output.place.area; });
  return frame.take_results();
}

}  // namespace lazuli::cpu
