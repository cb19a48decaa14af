// A PJRT client's devices behind `backend::Device`.
#include "pjrt/client/buffer.h"
#include "pjrt/client/collective.h"
#include "pjrt/client/program.h"
#include "pjrt/plugin.h"
#include "pjrt/stages.h"
#include "support/host.h"

namespace lazuli::pjrt {
namespace {

using backend::BufferPtr;

constexpr double kMostMappings = 0.5;

class Executable final : public backend::Executable {
 public:
  Executable(const std::shared_ptr<Context>& context, const ir::Graph& graph, int64_t input_count,
             std::span<const backend::Donation> donations, const stablehlo::Options& options)
      : checks_(graph.checks), donations_(donations.begin(), donations.end()) {
    const Stages stages = stages_of(graph, input_count);
    if (stages.gate) gate_.emplace(context, *stages.gate, std::span<const backend::Donation>(), options);
    if (!graph.outputs.empty()) body_.emplace(context, stages.body, donations, options);
  }

  std::vector<BufferPtr> run(std::span<const BufferPtr> inputs, std::span<const uint64_t> numbers) override {
    std::vector<BufferPtr> operands(inputs.begin(), inputs.end());
    if (gate_) {
      const std::vector<BufferPtr> results = gate_->launch(inputs, numbers);
      Verdict verdict{};
      Buffer::of(*results[0]).download(&verdict);
      if (verdict.failed_check != Verdict::kPassed) {
        throw backend::CheckFailure(checks_.at(verdict.failed_check), verdict.failed_check, verdict.witness);
      }
      operands.insert(operands.end(), results.begin() + 1, results.end());
    }
    try {
      return body_ ? body_->launch(operands, numbers) : std::vector<BufferPtr>();
    } catch (const UserError& error) {
      for (const backend::Donation& donation : donations_) Buffer::of(*inputs[donation.input]).note_failure(error);
      throw;
    }
  }

 private:
  std::vector<ir::Check> checks_;
  std::vector<backend::Donation> donations_;
  std::optional<Program> gate_;
  std::optional<Program> body_;
};

class Device final : public backend::Device {
 public:
  Device(std::shared_ptr<Context> context, std::string platform)
      : context_(std::move(context)), platform_(std::move(platform)) {}

  std::string description() override {
    if (platform_ == "cpu") return "CPU (XLA through PJRT)";
    return concat(context_->kind(), " (", platform_, " through PJRT)");
  }

  backend::Traits traits() const override {
    return {.compiles_each_shape = true, .is_accelerator = platform_ != "cpu"};
  }

  BufferPtr upload(const ir::Type& type, const void* elements) override {
    return Buffer::upload(context_, type, elements);
  }

  void download(const backend::Buffer& buffer, void* elements) override { Buffer::of(buffer).download(elements); }

  std::unique_ptr<backend::Executable> compile(const ir::Graph& graph, std::span<const BufferPtr> inputs,
                                               std::span<const backend::Donation> donations) override {
    const stablehlo::Options options{graph.precision, traits().is_accelerator};
    return std::make_unique<Executable>(context_, graph, std::ssize(inputs), donations, options);
  }

  std::unique_ptr<backend::Executable> compile_for_ranks(const ir::Graph& graph,
                                                         std::span<backend::Device* const> ranks) override {
    std::vector<std::shared_ptr<Context>> contexts;
    for (backend::Device* const rank : ranks) {
      const auto* const device = dynamic_cast<Device*>(rank);
      if (device == nullptr || device->context_->client() != context_->client()) return nullptr;
      contexts.push_back(device->context_);
    }
    return std::make_unique<Collective>(contexts, graph, stablehlo::Options{.is_accelerator = traits().is_accelerator});
  }

  // XLA maps a few regions for each kernel that it makes for the CPU, and crashes when the system refuses one.
  bool is_crowded() override { return !traits().is_accelerator && share_of_mappings_in_use() > kMostMappings; }

  // How XLA fuses inside an executable is hidden from us, so the groups are the executables.
  backend::Grouping group(const ir::Graph& graph, std::span<const BufferPtr> /*inputs*/,
                          std::span<const backend::Donation> /*donations*/) override {
    ir::Graph checks_alone = graph;
    checks_alone.outputs.clear();
    const std::vector<bool> in_gate = live_nodes(checks_alone);
    backend::Grouping grouping{graph, {{"the checks, fused by XLA"}, {"the step, fused by XLA"}}};
    for (ir::Id id = 0; id < graph.size(); ++id) {
      if (graph[id].op != ir::Op::Parameter) grouping.groups[in_gate[id] ? 0 : 1].nodes.push_back(id);
    }
    std::erase_if(grouping.groups, [](const auto& group) { return group.nodes.empty(); });
    return grouping;
  }

  void wait() override { context_->wait(); }
  backend::MemoryUse memory_use() override { return context_->memory_use(); }

 private:
  std::shared_ptr<Context> context_;
  std::string platform_;
};

// Each refers to the request's own names and lists.
std::vector<PJRT_NamedValue> named_values(const PluginRequest& request) {
  std::vector<PJRT_NamedValue> values;
  for (const auto& [name, option] : request.options) {
    PJRT_NamedValue& value = values.emplace_back(PJRT_NamedValue{
        .struct_size = PJRT_NamedValue_STRUCT_SIZE, .name = name.data(), .name_size = name.size(), .value_size = 1});
    if (const auto* const flag = std::get_if<bool>(&option)) {
      value.type = PJRT_NamedValue_kBool;
      value.bool_value = *flag;
    } else if (const auto* const whole = std::get_if<int64_t>(&option)) {
      value.type = PJRT_NamedValue_kInt64;
      value.int64_value = *whole;
    } else if (const auto* const real = std::get_if<float>(&option)) {
      value.type = PJRT_NamedValue_kFloat;
      value.float_value = *real;
    } else {
      const auto& list = std::get<ir::Dims>(option);
      value.type = PJRT_NamedValue_kInt64List;
      value.int64_array_value = list.data();
      value.value_size = list.size();
    }
  }
  return values;
}

}  // namespace

Plugin open_plugin(const PluginRequest& request) {
  const Api api(request.path);
  const std::vector<PJRT_NamedValue> options = named_values(request);
  const std::shared_ptr<PJRT_Client> client(
      LAZULI_PJRT_CALL(api, Client_Create, .create_options = options.data(), .num_options = options.size()).client,
      api);
  const auto name = LAZULI_PJRT_CALL(api, Client_PlatformName, .client = client.get());
  const auto found = LAZULI_PJRT_CALL(api, Client_AddressableDevices, .client = client.get());
  if (found.num_addressable_devices == 0) {
    throw UserError(ErrorKind::Runtime, concat("The PJRT plug-in ", request.path, " found no device"));
  }
  Plugin plugin{{name.platform_name, name.platform_name_size}, "PJRT API " + api.version()};
  for (PJRT_Device* const device : std::span(found.addressable_devices, found.num_addressable_devices)) {
    auto context = std::make_shared<Context>(api, client, device, request.memory_limit);
    plugin.devices.push_back(std::make_unique<Device>(std::move(context), plugin.platform));
  }
  return plugin;
}

bool can_open_plugins() { return true; }

}  // namespace lazuli::pjrt
