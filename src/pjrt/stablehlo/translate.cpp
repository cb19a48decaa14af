#include "pjrt/stablehlo/translate.h"

#include <algorithm>

#include "ir/build.h"
#include "pjrt/stablehlo/primitives.h"

namespace lazuli::pjrt::stablehlo {
namespace {

using ir::Op;

class Translator {
 public:
  Translator(const ir::Graph& graph, const Options& options)
      : graph_(graph), options_(options), live_(live_nodes(graph)), tensors_(graph.size()) {}

  Module run(std::span<const backend::Donation> donations) {
    take_inputs(donations);
    take_numbers();
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      if (live_[id] && tensors_[id].function == nullptr) tensors_[id] = translated(graph_[id]);
    }
    module_.text = function_.module(tensors_at(graph_.outputs));
    return std::move(module_);
  }

 private:
  std::vector<ir::Id> sources(Op op) const {
    std::vector<ir::Id> ids;
    for (ir::Id id = 0; id < graph_.size(); ++id) {
      if (live_[id] && graph_[id].op == op) ids.push_back(id);
    }
    return ids;
  }

  std::vector<Tensor> tensors_at(std::span<const ir::Id> ids) const {
    return ir::pick(tensors_, Dims(ids.begin(), ids.end()));
  }

  void take_inputs(std::span<const backend::Donation> donations) {
    for (const ir::Id id : sources(Op::Parameter)) {
      const ir::Node& node = graph_[id];
      const auto donation = std::ranges::find(donations, position_of(node), &backend::Donation::input);
      std::optional<int64_t> successor;
      if (donation != donations.end() && graph_[graph_.outputs[donation->output]].type == node.type) {
        successor = donation->output;
        module_.donated_arguments.push_back(std::ssize(module_.inputs));
      }
      tensors_[id] = function_.argument(node.type, successor);
      module_.inputs.push_back(position_of(node));
    }
  }

  // One transfer brings them all.
  void take_numbers() {
    const std::vector<ir::Id> ids = sources(Op::Number);
    if (ids.empty()) return;
    const Tensor words = function_.argument({DType::U64, {std::ssize(ids)}});
    for (const ir::Id id : ids) {
      const Tensor word = reshape(slice(words, {{std::ssize(module_.numbers)}, {1}}, {1}), {});
      tensors_[id] = bitcast(word, graph_[id].type.dtype);
      module_.numbers.push_back(position_of(graph_[id]));
    }
  }

  Tensor reduced(const ir::Node& node) {
    const Op op = combiner_of(node);
    const Tensor identity = constant(function_, {node.type.dtype, {}}, ir::identity(op, node.type.dtype));
    Dims axes = axes_of(node);
    Tensor terms = tensors_[node.operands[0]];
    if (const ir::Node& taps = graph_[node.operands[0]]; taps.op == Op::Window) {
      const ir::Windows windows = ir::Windows::of(taps);
      const Tensor& x = tensors_[taps.operands[0]];
      if (std::ranges::includes(axes, ir::sequence(std::ssize(windows.axes), x.rank()))) {
        terms = pool(x, tensors_[taps.operands[1]], windows, ir::pick(taps.type.dims, windows.axes), identity,
                     combiner(op));
        axes.resize(axes.size() - windows.axes.size());
      }
    }
    const bool widens = op == Op::Add && node.type.dtype == DType::F32 && !options_.is_accelerator && !axes.empty();
    const DType summed = widens ? DType::F64 : node.type.dtype;
    return convert(reduce(convert(terms, summed), convert(identity, summed), axes, combiner(op)), node.type.dtype);
  }

  // XLA's CPU back end drops its barriers before it orders the work. There, `x` is made to depend on an element of
  // `after` through a comparison that is never true.
  Tensor held_back(const Tensor& x, const Tensor& after) {
    if (options_.is_accelerator) return optimization_barrier(x, after);
    const Dims ones(after.rank(), 1);
    const Tensor element = convert(reshape(slice(after, {Dims(after.rank(), 0), ones}, ones), {}), DType::F32);
    const Tensor never = broadcast(compare("LT", element, element), x.type.dims, {});
    return map("select", {never, full_like(x, int64_t{0}), x});
  }

  Tensor translated(const ir::Node& node) {
    if (node.op == Op::Constant) return constant(function_, node.type, literal_of(node));
    if (node.op == Op::Iota) return iota(function_, node.type, axis_of(node));
    const std::vector<Tensor> operands = tensors_at(node.operands);
    if (node.kind() == ir::Kind::Elementwise) return elementwise(node.op, node.type.dtype, operands);
    if (node.kind() == ir::Kind::Sweep) return sweep(node, operands, options_);
    const Tensor& x = operands[0];
    const Dims& dims = node.type.dims;
    switch (node.op) {
      case Op::Broadcast: return broadcast(x, dims, axes_of(node));
      case Op::Reshape: return reshape(x, dims);
      case Op::Transpose: return transpose(x, axes_of(node));
      case Op::Slice: return slice(x, ir::Region::of(node), dims);
      case Op::Reverse: return reverse(x, axes_of(node));
      case Op::Pad: return pad(x, operands[1], ir::Region::of(node), dims);
      case Op::Concat: return concatenate(operands, axis_of(node));
      case Op::UpdateSlice: return update_region(x, operands[1], ir::Region::of(node));
      case Op::Window: return window(x, operands[1], ir::Windows::of(node), ir::pick(dims, ir::Windows::of(node).axes));
      case Op::Fold: return fold(x, ir::Windows::of(node), ir::pick(dims, ir::Windows::of(node).axes));
      case Op::Gather: return gather(graph_, node, operands);
      case Op::Barrier: return held_back(x, operands[1]);
      case Op::Scatter: return scatter(graph_, node, operands);
      case Op::Reduce: return reduced(node);
      case Op::Exchange: return exchange(x, ir::Collective::of(node));
      case Op::Dot:
      case Op::Conv:
      case Op::ConvInputGrad:
      case Op::ConvWeightGrad: return product(node, x, operands[1], options_);
      default: throw InternalError(concat("no StableHLO for ", info(node.op).name));
    }
  }

  const ir::Graph& graph_;
  const Options& options_;
  std::vector<bool> live_;
  Function function_;
  std::vector<Tensor> tensors_;
  Module module_;
};

}  // namespace

Module translate(const ir::Graph& graph, std::span<const backend::Donation> donations, const Options& options) {
  return Translator(graph, options).run(donations);
}

}  // namespace lazuli::pjrt::stablehlo
