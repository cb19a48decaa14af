#include "cpu/runtime/sweep.h"

#include "cpu/runtime/libraries.h"

namespace lazuli::cpu {
namespace {

class Fourier final : public Sweep {
 public:
  Fourier(ir::Type operand, const ir::Node& node)
      : operand_(std::move(operand)), result_(node.type), transform_(ir::Transform::of(node)) {}

  std::shared_ptr<std::byte> run_elsewhere(const std::byte* operand) const override {
    return fourier(operand_, operand, result_.dims, transform_);
  }

  void run(std::span<std::byte* const> buffers, std::byte* /*scratch*/) const override {
    copy_to_row_major(result_, ir::row_major_strides(result_.dims), run_elsewhere(buffers[0]).get(), buffers[1]);
  }

 private:
  ir::Type operand_;
  ir::Type result_;
  ir::Transform transform_;
};

}  // namespace

std::unique_ptr<const Sweep> plan_sweep(const LaidOutGraph& graph, ir::Id id) {
  const ir::Node& node = graph.graph[id];
  const ir::Type& operand = graph.graph[node.operands[0]].type;
  if (node.op == ir::Op::Fourier) return std::make_unique<Fourier>(operand, node);
  const int64_t axis = axis_of(node);
  const int64_t length = operand.dims[axis];
  const int64_t inner = length == 1 ? 1 : graph.layout(node.operands[0]).strides[axis];
  const Lines lines{operand.elements() / length / inner, length, inner};
  return node.op == ir::Op::Argsort ? plan_argsort(lines, operand.dtype, node.type.dims[axis]) : plan_scan(lines, node);
}

}  // namespace lazuli::cpu
