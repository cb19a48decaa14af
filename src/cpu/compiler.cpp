#include "cpu/compiler.h"

#include <algorithm>

#include "cpu/plan/arrange.h"
#include "cpu/plan/describe.h"
#include "cpu/runtime/winograd.h"
#include "passes/passes.h"
#include "support/metrics.h"
#include "support/settings.h"

namespace lazuli::cpu {
namespace {

// Kernels that advance together each write their part of this much memory in turn.
constexpr int64_t kSliceBytes = 32 << 10;
constexpr int64_t kFewestSlices = 16;

bool has_kernel(const Step& step) { return std::ranges::any_of(step.nest.members, &Member::stored); }

// The F32 values that a nest reads or writes from first element to last, in the order of its loops.
std::vector<ir::Id> streams_of(const Nest& nest, const ir::Graph& graph) {
  std::vector<ir::Id> values;
  const Affine in_order = nest.position();
  const auto add = [&](ir::Id value, ExprId offset) {
    if (graph[value].type.dtype == ir::DType::F32 && nest.exprs[offset].affine == in_order) values.push_back(value);
  };
  const std::vector<int> stages = nest.last_stages();
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.form == Form::Load && stages[id] >= 0) add(static_cast<ir::Id>(expr.number), expr.operands[0]);
  }
  for (const Member& member : nest.members) {
    if (member.stored) add(member.write.value, member.offset);
  }
  return values;
}

void choose_method(Program::Instruction& instruction, const LaidOutGraph& graph, ir::Id dot, const Target& target) {
  bool all_f32 = true;
  for (size_t side = 0; side < 2; ++side) {
    const Layout& layout = graph.layout(graph.graph[dot].operands[side]);
    const ir::DType stored = graph.graph[layout.source].type.dtype;
    instruction.operands[side] = {layout.offset, byte_size(stored)};
    all_f32 &= stored == ir::DType::F32;
  }
  const Product product(graph, dot, target);
  if (settings().winograd && all_f32) instruction.product = plan_winograd(product);
  instruction.is_winograd = instruction.product != nullptr;
  if (!instruction.product) instruction.product = std::make_unique<Gemm>(product);
}

// A step's product, sweep or exchange, if it has one.
Program::Instruction routine_of(const Step& step, const LaidOutGraph& graph, const MemoryPlan& plan,
                                const Target& target) {
  Program::Instruction instruction;
  if (step.exchange) {
    instruction.exchange = std::make_unique<ir::Node>(graph.graph[*step.exchange]);
    instruction.places = {plan.places[*step.exchange]};
  }
  const std::optional<ir::Id> routine = step.routine();
  if (!routine) return instruction;
  for (const ir::Id id : ir::join(graph.graph[*routine].operands, {*routine})) {
    instruction.places.push_back(plan.places[graph.source(id)]);
  }
  if (step.sweep) {
    instruction.sweep = plan_sweep(graph, *routine);
    return instruction;
  }
  choose_method(instruction, graph, *routine, target);
  for (const ir::Id value : streams_of(step.nest, graph.graph)) {
    const Place& place = plan.places[value];
    const bool is_new = place != instruction.places.back() && std::ranges::count(instruction.streams, place) == 0;
    if (is_new) instruction.streams.push_back(place);
  }
  return instruction;
}

// The concatenation that is all that a step writes, if its parts take turns in memory.
std::optional<ir::Id> interleaved_value(const Step& step, const LaidOutGraph& graph) {
  if (step.routine() || step.awaited_exchanges > 0 || !has_kernel(step)) return std::nullopt;
  const ir::Id value = step.nest.members[0].write.value;
  const ir::Node& node = graph.graph[value];
  const auto writes_it = [&](const Member& member) { return member.write.value == value; };
  if (node.op != ir::Op::Concat || !std::ranges::all_of(step.nest.members, writes_it)) return std::nullopt;
  const int64_t turn = graph.layout(value).strides[axis_of(node)] * node.type.dims[axis_of(node)];
  const bool pays =
      turn * byte_size(node.type.dtype) <= kSliceBytes && node.type.bytes() >= kFewestSlices * kSliceBytes;
  return pays ? std::optional(value) : std::nullopt;
}

// The stages up to the list of steps.
struct Planned {
  Planned(const ir::Graph& lowered, const std::vector<Dims>& parameter_strides,
          std::span<const backend::Donation> donations, const Target& target)
      : laid_out(arrange(passes::optimize_and_decompose(lowered), parameter_strides, donations, target)),
        fused(fuse(*laid_out, donations)) {}

  std::unique_ptr<LaidOutGraph> laid_out;
  FusedGraph fused;
};

}  // namespace

std::unique_ptr<Program> Compiler::compile(const ir::Graph& lowered, const std::vector<Dims>& parameter_strides,
                                           std::span<const backend::Donation> donations) {
  const Target target = this->target();
  Planned planned(lowered, parameter_strides, donations, target);
  const LaidOutGraph& laid_out = *planned.laid_out;
  const ir::Graph& graph = laid_out.graph;
  FusedGraph& fused = planned.fused;
  const MemoryPlan plan = plan_memory(laid_out, fused, donations);

  const auto place_of = [&](ir::Id id) { return plan.places[laid_out.source(id)]; };
  auto program = std::make_unique<Program>();
  program->instructions.reserve(fused.steps.size());
  std::vector<std::string> names = names_of_steps(graph, fused.steps);
  std::vector<KernelSource> sources;
  sources_.start_graph();
  size_t awaited = 0;
  std::optional<ir::Id> interleaved;  // By the last instruction.
  for (size_t i = 0; i < fused.steps.size(); ++i) {
    // Each step's memory serves for the next instructions.
    Step step = std::move(fused.steps[i]);
    Program::Instruction instruction = routine_of(step, laid_out, plan, target);
    const std::optional<ir::Id> value = interleaved_value(step, laid_out);
    if (has_kernel(step)) {
      const Company company = step.product ? Company::Product : value ? Company::Kernels : Company::None;
      const Schedule chosen = schedule(step.nest, graph, target, company);
      KernelSource source = sources_.source_of(step.nest, chosen);
      instruction.kernel.emplace(std::move(source.words), step.nest, chosen);
      for (const ir::Id buffer : source.buffers) instruction.places.push_back(place_of(buffer));
      sources.push_back({std::move(source.text)});
    }
    // A step that finds its value already in place has no instruction, and leaves its wait to the next.
    instruction.awaited_exchanges = awaited = std::max(awaited, step.awaited_exchanges);
    instruction.name = std::move(names[i]);
    if (settings().time_kernels) instruction.metric = concat(describe(laid_out, step), " Time");
    if (value && value == interleaved) {
      program->instructions.back().slices = graph[*value].type.bytes() / kSliceBytes;
      program->instructions.back().partners.push_back(std::move(instruction));
    } else if (!instruction.places.empty()) {
      program->instructions.push_back(std::move(instruction));
    }
    interleaved = i + 1 == fused.checked_after || i + 1 == fused.settled_after ? std::nullopt : value;
    if (i < fused.checked_after) program->checked_after = program->instructions.size();
    if (i < fused.settled_after) program->settled_after = program->instructions.size();
  }
  auto [functions, code] = kernels_.load(sources);
  auto function = functions.begin();
  for (Program::Instruction& instruction : program->instructions) {
    if (instruction.kernel) instruction.kernel->bind(*function++);
    for (Program::Instruction& partner : instruction.partners) partner.kernel->bind(*function++);
  }
  for (const ir::Id output : graph.outputs) {
    program->outputs.push_back({graph[output].type, laid_out.layout(output).strides, place_of(output)});
  }
  for (const ir::Check& check : graph.checks) {
    program->checks.push_back({check, place_of(check.holds), place_of(check.witness)});
  }
  program->takes_donations = !donations.empty();
  program->code = std::move(code);
  program->arena_bytes = plan.arena_bytes;
  metrics::record("ArenaBytes", static_cast<double>(plan.arena_bytes));
  return program;
}

backend::Grouping Compiler::group(const ir::Graph& lowered, const std::vector<Dims>& parameter_strides,
                                  std::span<const backend::Donation> donations) const {
  const auto [laid_out, fused] = Planned(lowered, parameter_strides, donations, target());
  const std::vector<std::vector<ir::Id>> nodes = nodes_of_steps(laid_out->graph, fused.steps);
  backend::Grouping grouping{laid_out->graph};
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Step& step = fused.steps[i];
    if (step.routine() || step.exchange || has_kernel(step))
      grouping.groups.push_back({describe(*laid_out, step), nodes[i]});
  }
  return grouping;
}

}  // namespace lazuli::cpu
