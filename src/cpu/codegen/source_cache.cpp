#include "cpu/codegen/source_cache.h"

#include <utility>

namespace lazuli::cpu {
namespace {

// All of a scheduled nest but which of the graph's values it reads and writes.
class Description {
 public:
  Description(const Nest& nest, const Schedule& schedule) {
    add(schedule.target.lanes, schedule.vector, schedule.is_tiled, schedule.epilogue, schedule.fetching_stage,
        schedule.clips.size());
    for (const auto& [loop, condition] : schedule.clips) add(loop, condition);
    for (const Dims* list : {&schedule.outer, &schedule.inner, &schedule.unroll}) {
      add(list->size());
      key.insert(key.end(), list->begin(), list->end());
    }
    for (const Loop& loop : nest.loops) add(loop.extent);
    add(nest.members.size());
    for (const auto& [write, action, value, guard, offset, combiner, stage, stored] : nest.members) {
      add(number_of(write.value), action, value, guard, offset, combiner, stage, stored);
    }
    for (ExprId id = 0; id < nest.exprs.size(); ++id) {
      const auto& [form, dtype, number, affine, op, operands] = nest.exprs[id];
      add(form, dtype, form == Form::Load ? number_of(static_cast<ir::Id>(number)) : number, op, nest.exprs.loops(id));
      add(operands[0], operands[1], operands[2], affine.constant, affine.terms.size());
      for (const auto& [atom, factor] : affine.terms) add(atom, factor);
    }
  }

  ir::Id number_of(ir::Id value) { return static_cast<ir::Id>(position_in(values, value)); }

  Key key;
  std::vector<ir::Id> values;

 private:
  template <typename... Words>
  void add(Words... words) {
    key.insert(key.end(), {static_cast<int64_t>(words)...});
  }
};

}  // namespace

void SourceCache::start_graph() {
  const std::scoped_lock lock(mutex_);
  ++graph_;
}

KernelSource SourceCache::emit(const Nest& nest, Schedule schedule) {
  // Enough for training and evaluation, each with a short last batch.
  constexpr int64_t kGraphsWithFixedSizes = 4;
  KernelSource general = emit_kernel(nest, schedule);
  if (!schedule.is_tiled) return general;
  const auto hash = static_cast<int64_t>(std::hash<std::string>()(general.text->definition));
  Novelty& novelty = novelties_.get({hash}, [] { return Novelty(); });
  if (std::exchange(novelty.last_graph, graph_) != graph_) ++novelty.graphs;
  schedule.fixed_sizes = novelty.graphs <= kGraphsWithFixedSizes;
  return schedule.fixed_sizes ? emit_kernel(nest, schedule) : general;
}

KernelSource SourceCache::source_of(const Nest& nest, const Schedule& schedule) {
  Description description(nest, schedule);
  const std::scoped_lock lock(mutex_);
  KernelSource source = sources_.get(description.key, [&] {
    KernelSource fresh = emit(nest, schedule);
    for (ir::Id& buffer : fresh.buffers) buffer = description.number_of(buffer);
    return fresh;
  });
  for (ir::Id& buffer : source.buffers) buffer = description.values[buffer];
  return source;
}

}  // namespace lazuli::cpu
