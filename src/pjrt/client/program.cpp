#include "pjrt/client/program.h"

#include "ir/origins.h"
#include "pjrt/client/buffer.h"
#include "pjrt/client/executables.h"
#include "support/metrics.h"

namespace lazuli::pjrt {
namespace {

// One run behind the current keeps the device busy. More would only hold memory.
constexpr size_t kRunsAhead = 1;

}  // namespace

Program::Program(std::shared_ptr<Context> context, const ir::Graph& graph, std::span<const backend::Donation> donations,
                 const stablehlo::Options& options)
    : context_(std::move(context)),
      module_(translate(graph, donations, options)),
      executable_(load_or_compile(*context_, std::move(module_.text), {context_->device_id()})),
      is_accelerator_(options.is_accelerator) {
  for (const ir::Id output : graph.outputs) working_bytes_ += output_types_.emplace_back(graph[output].type).bytes();
  const std::vector<bool> live = live_nodes(graph);
  std::vector<ir::Id> nodes;
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (live[id]) nodes.push_back(id);
  }
  name_ = ir::name_for_ops(graph, nodes);
  measure_scratch();
}

void Program::measure_scratch() {
  const Api& api = context_->api();
  try {
    const Owned<PJRT_Executable> code = code_of(executable_);
    const int64_t bytes =
        LAZULI_PJRT_CALL(api, Executable_GetCompiledMemoryStats, .executable = code.get()).temp_size_in_bytes;
    working_bytes_ += bytes;
    metrics::record("ArenaBytes", static_cast<double>(bytes));
  } catch (const UserError& error) {
    if (error.kind() != ErrorKind::NotImplemented) throw;
  }
}

std::vector<PJRT_Buffer*> Program::arguments(std::span<const backend::BufferPtr> inputs,
                                             std::span<const uint64_t> numbers) {
  std::vector<PJRT_Buffer*> handles;
  handles.reserve(module_.inputs.size() + 1);
  for (const int64_t position : module_.inputs) handles.push_back(Buffer::of(*inputs[position]).handle());
  if (module_.numbers.empty()) return handles;
  std::vector<uint64_t> words;
  words.reserve(module_.numbers.size());
  for (const int64_t position : module_.numbers) words.push_back(numbers[position]);
  if (words != words_) {
    words_on_device_ = Buffer::upload(context_, {ir::DType::U64, {std::ssize(words)}}, words.data());
    words_ = std::move(words);
  }
  handles.push_back(Buffer::of(*words_on_device_).handle());
  return handles;
}

std::vector<backend::BufferPtr> Program::launch(std::span<const backend::BufferPtr> inputs,
                                                std::span<const uint64_t> numbers) {
  const Api& api = context_->api();
  context_->wait(kRunsAhead);
  const timeline::Span span = timeline::is_recording() ? timeline::open(name_) : nullptr;
  const std::vector<PJRT_Buffer*> handles = arguments(inputs, numbers);

  // What our account cannot foresee, such as another process on the card, shows on a program's first run. So we wait
  // for that one, and keep its inputs if there is room.
  const bool keeps_inputs = !has_run_ && context_->has_room_for(working_bytes_);
  const std::vector<int64_t>& donated = module_.donated_arguments;
  int64_t reused_bytes = 0;
  for (const int64_t argument : donated) reused_bytes += inputs[module_.inputs[argument]]->type().bytes();
  context_->expect_room_for(working_bytes_ - (keeps_inputs ? 0 : reused_bytes));

  PJRT_ExecuteOptions options{.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE,
                              .non_donatable_input_indices = donated.data(),
                              .num_non_donatable_input_indices = keeps_inputs ? donated.size() : 0};
  std::vector<PJRT_Buffer*> results(output_types_.size());
  PJRT_Buffer* const* const argument_list = handles.data();
  PJRT_Buffer** const result_list = results.data();
  PJRT_Event* event = nullptr;
  LAZULI_PJRT_CALL(api, LoadedExecutable_Execute, .executable = executable_.get(), .options = &options,
                   .argument_lists = &argument_list, .num_devices = 1, .num_args = handles.size(),
                   .output_lists = &result_list, .device_complete_events = &event);
  context_->add_run({event, api});

  std::vector<backend::BufferPtr> outputs;
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    outputs.push_back(std::make_shared<Buffer>(context_, output_types_[i], Owned<PJRT_Buffer>(results[i], api)));
  }
  // A profiler sees an accelerator's work by itself, but XLA's on the CPU only as the time that we wait.
  if (!has_run_ || (span && !is_accelerator_)) context_->wait(0, /*interruptible=*/keeps_inputs || donated.empty());
  has_run_ = true;
  if (!keeps_inputs) metrics::counter("ReusedBuffers") += std::ssize(donated);
  return outputs;
}

}  // namespace lazuli::pjrt
