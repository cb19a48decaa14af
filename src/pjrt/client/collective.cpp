#include "pjrt/client/collective.h"

#include "pjrt/client/buffer.h"
#include "pjrt/client/executables.h"

namespace lazuli::pjrt {
namespace {

ir::Dims ids_of(const std::vector<std::shared_ptr<Context>>& ranks) {
  ir::Dims ids;
  for (const auto& rank : ranks) ids.push_back(rank->device_id());
  return ids;
}

}  // namespace

Collective::Collective(std::vector<std::shared_ptr<Context>> ranks, const ir::Graph& graph,
                       const stablehlo::Options& options)
    : ranks_(std::move(ranks)),
      executable_(load_or_compile(*ranks_[0], translate(graph, {}, options).text, ids_of(ranks_))) {}

std::vector<backend::BufferPtr> Collective::run(std::span<const backend::BufferPtr> inputs,
                                                std::span<const uint64_t> /*numbers*/) {
  const Api& api = ranks_[0]->api();
  const ir::Type& type = inputs[0]->type();
  const size_t count = ranks_.size();
  std::vector<PJRT_Buffer*> arguments(count);
  std::vector<PJRT_Buffer*> results(count);
  std::vector<PJRT_Buffer* const*> argument_lists(count);
  std::vector<PJRT_Buffer**> result_lists(count);
  for (size_t rank = 0; rank < count; ++rank) {
    ranks_[rank]->expect_room_for(type.bytes());
    arguments[rank] = Buffer::of(*inputs[rank]).handle();
    argument_lists[rank] = &arguments[rank];
    result_lists[rank] = &results[rank];
  }
  PJRT_ExecuteOptions options{.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE};
  std::vector<PJRT_Event*> events(count);
  LAZULI_PJRT_CALL(api, LoadedExecutable_Execute, .executable = executable_.get(), .options = &options,
                   .argument_lists = argument_lists.data(), .num_devices = count, .num_args = 1,
                   .output_lists = result_lists.data(), .device_complete_events = events.data());
  std::vector<backend::BufferPtr> outputs;
  outputs.reserve(count);
  for (size_t rank = 0; rank < count; ++rank) {
    ranks_[rank]->add_run({events[rank], api});
    outputs.push_back(std::make_shared<Buffer>(ranks_[rank], type, Owned<PJRT_Buffer>(results[rank], api)));
  }
  return outputs;
}

}  // namespace lazuli::pjrt
