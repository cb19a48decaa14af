#include "trace/runtime.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "backend/group.h"
#include "support/metrics.h"
#include "trace/observer.h"

namespace lazuli::trace {
namespace {

// More than the graphs of one step, which must not push each other out.
constexpr size_t kGraphsAlwaysKept = 16;

bool is_eager() { return FlushCause::current() == FlushCause::kEagerMode; }

template <typename... Parts>
UserError with_note(const UserError& error, const Parts&... parts) {
  return {error.kind(), concat(error.what(), '\n', parts...)};
}

}  // namespace

bool Runtime::Program::serves(std::span<const int64_t> wanted) const {
  if (varies.empty()) return std::ranges::equal(starts, wanted);
  for (size_t i = 0; i < starts.size(); ++i) {
    if (starts[i] != wanted[i] && !varies[i]) return false;
  }
  return true;
}

Runtime::Runtime(backend::Device& device, const Limits& limits)
    : device_(&device), limits_(limits), programs_(limits.cached_graphs) {}

ValuePtr Runtime::upload(const ir::Type& type, const void* elements) {
  const metrics::Timer timer("TransferToDeviceTime");
  if (tape_.size() > 0 || journal_.size() > 0) uploaded_bytes_ += type.bytes();
  return std::make_shared<Value>(Value{device_->upload(type, elements), device_});
}

void Runtime::end_step() {
  step_ends_.push_back(tape_.size());
  has_backward_pass_ = false;
}

void Runtime::flush() {
  try {
    run_or_give_up_groups();
    clear();
  } catch (const backend::CheckFailure& failure) {
    fail_check(failure);
  } catch (const UserError& error) {
    if (error.kind() == ErrorKind::OutOfMemory && tape_.size() > 0) fail_for_memory(error);
    abandon(0, error);
    throw;
  } catch (const std::exception& error) {
    abandon(0, UserError(ErrorKind::Runtime, error.what()));
    throw;
  }
}

void Runtime::report_failure() {
  if (!owed_ || std::exchange(owed_->is_reported, true)) return;
  if (failures_behind_owed_ == 0) throw UserError(owed_->cause);
  throw with_note(owed_->cause, "Later steps that failed too: ", failures_behind_owed_, ".");
}

std::vector<Slot> Runtime::referenced_results(Slot end) const {
  std::vector<Slot> slots;
  for (Slot slot = 0; slot < end; ++slot) {
    if (tape_[slot].use_count() > 1) slots.push_back(slot);
  }
  return slots;
}

Run Runtime::run_of(size_t ops) const {
  const Slot end = tape_.results_before(ops);
  Run run{tape_, *device_, referenced_results(end), tape_.checks_before(ops), journal_.successions(tape_)};
  std::erase_if(run.successions, [&](const auto& pair) { return pair.second >= end; });
  return run;
}

void Runtime::run(size_t ops) {
  bring_inputs();
  Run run = run_of(ops);
  const std::vector<Slot>& outputs = run.outputs;
  if (outputs.empty() && run.checks == 0 && tape_.groups().empty()) return;
  const Program& program = program_for(run);
  metrics::record("InputOutputAliasCount", static_cast<double>(program.donations));

  std::vector<uint64_t> numbers;
  numbers.reserve(program.numbers.size());
  for (const int64_t position : program.numbers) {
    const int64_t start = position - std::ssize(tape_.numbers());
    numbers.push_back(start < 0 ? tape_.numbers()[position] : tape_.starts()[start]);
  }
  const metrics::Timer timer(is_eager() ? "EagerOpExecuteTime" : "ExecuteTime");
  std::vector<backend::BufferPtr> buffers = program.executable->run(input_buffers(program), numbers);
  for (size_t i = 0; i < outputs.size(); ++i) {
    tape_[outputs[i]]->buffer = std::move(buffers[i]);
    tape_[outputs[i]]->device = device_;
  }
}

// The other ranks cannot know which of the tape's exchanges have started, and none may start twice.
void Runtime::run_or_give_up_groups() {
  const auto give_up = [&](std::string_view cause) {
    for (const int64_t number : tape_.groups()) {
      if (const auto group = backend::find_group(number)) group->give_up(cause);
    }
  };
  try {
    run(tape_.size());
  } catch (const std::exception& error) {
    give_up(error.what());
    throw;
  } catch (const backend::Interruption&) {
    give_up("it was interrupted");
    throw;
  }
}

const Runtime::Program& Runtime::program_for(Run& run) {
  const auto& [tape, device, outputs, checks, successions, varies] = run;
  key_.assign({reinterpret_cast<intptr_t>(device_), static_cast<int64_t>(checks), std::ssize(tape_.key()),
               std::ssize(outputs), std::ssize(successions), static_cast<int64_t>(tape_.precision())});
  key_.insert(key_.end(), tape_.key().begin(), tape_.key().end());
  key_.insert(key_.end(), outputs.begin(), outputs.end());
  for (const auto& [input, result] : successions) key_.insert(key_.end(), {input, result});
  for (const ValuePtr& input : tape_.inputs()) {
    key_.push_back(input->buffer ? static_cast<int64_t>(input->buffer->layout()) : 0);
  }
  CompileTime compile_time;
  const auto compile_timed = [&] {
    if (programs_.size() > kGraphsAlwaysKept && device_->is_crowded()) programs_.forget_older_half();
    const auto start = std::chrono::steady_clock::now();
    Program compiled = compile(run);
    compile_time = std::chrono::steady_clock::now() - start;
    return compiled;
  };
  Program& program = programs_.get(key_, compile_timed);
  run.varies = program.varies;
  if (!program.serves(tape_.starts())) {
    run.varies.resize(program.starts.size());
    for (size_t i = 0; i < varies.size(); ++i) run.varies[i] = varies[i] || program.starts[i] != tape_.starts()[i];
    program = compile_timed();
  }
  ++metrics::counter(compile_time ? "UncachedCompile" : "CachedCompile");
  observer.on_run(run, compile_time);
  return program;
}

Runtime::Program Runtime::compile(const Run& run) {
  const metrics::Timer timer(is_eager() ? "EagerOpCompileTime" : "CompileTime");
  const Fragment needed = run.fragment();
  const std::vector<backend::Donation> donations = run.donations(needed);
  Program program{nullptr, needed.parameters, needed.numbers, donations.size()};
  program.starts.assign(tape_.starts().begin(), tape_.starts().end());
  program.varies = run.varies;
  program.executable = device_->compile(needed.graph, input_buffers(program), donations);
  return program;
}

std::vector<backend::BufferPtr> Runtime::input_buffers(const Program& program) const {
  std::vector<backend::BufferPtr> buffers;
  buffers.reserve(program.inputs.size());
  for (const int64_t position : program.inputs) buffers.push_back(tape_.inputs()[position]->buffer);
  return buffers;
}

void Runtime::bring_inputs() {
  for (const ValuePtr& input : tape_.inputs()) {
    if (!input->buffer || input->device == device_) continue;
    std::vector<std::byte> elements(input->buffer->type().bytes());
    input->device->download(*input->buffer, elements.data());
    input->buffer = device_->upload(input->buffer->type(), elements.data());
    input->device = device_;
  }
}

size_t Runtime::largest_op(size_t ops) const {
  const auto rank = [&](size_t op) { return tape_.fragment(op)->largest_output_bytes; };
  return std::ranges::max(std::views::iota(size_t{0}, ops), {}, rank);
}

void Runtime::fail_check(const backend::CheckFailure& failure) {
  const size_t op = tape_.op_with_check(failure.index());
  const std::string_view line = tape_.line(op);
  auto loss = abandon(
      op, line.empty() ? UserError(failure) : with_note(failure, "The op was recorded at ", line, ", and ran later."));
  if (owed_ && !owed_->is_reported) {
    ++failures_behind_owed_;
  } else {
    owed_ = std::move(loss);
    failures_behind_owed_ = 0;
  }
}

// No one op is at fault, so the blame goes to the largest.
void Runtime::fail_for_memory(const UserError& error) {
  const size_t op = largest_op(tape_.size());
  const std::string_view line = tape_.line(op);
  const int64_t bytes = tape_.fragment(op)->largest_output_bytes;
  const auto loss = abandon(
      op,
      line.empty() ? error : with_note(error, "The step's largest result, of ", bytes, " bytes, is from ", line, "."));
  throw UserError(loss->cause);
}

void Runtime::roll_back(size_t failed_op) {
  const auto next_end = std::ranges::upper_bound(step_ends_, failed_op);
  const size_t step_start = next_end == step_ends_.begin() ? 0 : *std::prev(next_end);
  journal_.roll_back(tape_, first_step_ + (next_end - step_ends_.begin()), tape_.results_before(step_start),
                     tape_.results_before(failed_op));
}

std::shared_ptr<Loss> Runtime::abandon(size_t failed_op, const UserError& error) {
  roll_back(failed_op);
  // Eager would have run all that came before the failed op, and it may be the only copy of the user's data.
  try {
    if (failed_op > 0) run(failed_op);
  } catch (const backend::CheckFailure& earlier) {
    return abandon(tape_.op_with_check(earlier.index()), error);
  } catch (const UserError& again) {
    // Halving bounds the number of tries.
    return abandon(again.kind() == ErrorKind::OutOfMemory ? std::min(largest_op(failed_op), failed_op / 2) : 0, error);
  } catch (const std::exception&) {
    return abandon(0, error);
  }
  auto loss = std::make_shared<Loss>(Loss{error});
  for (const ValuePtr& result : tape_.results()) {
    if (!result->buffer) result->loss = loss;
  }
  ++failed_steps_;
  clear();
  return loss;
}

void Runtime::clear() {
  loops_.restart(tape_);
  has_backward_pass_ = false;
  first_step_ = step() + 1;
  step_ends_.clear();
  uploaded_bytes_ = 0;
  journal_.clear();
  tape_.clear();
}

}  // namespace lazuli::trace
