// The primitives that take more than one StableHLO op, each with the meaning that `ir/build.h` gives it.
#pragma once

#include <span>

#include "pjrt/stablehlo/builder.h"
#include "pjrt/stablehlo/translate.h"

namespace lazuli::pjrt::stablehlo {

// elementwise.cpp
Tensor elementwise(ir::Op op, DType result, const std::vector<Tensor>& operands);
Combiner combiner(ir::Op op);

// windows.cpp
Tensor window(Tensor x, const Tensor& fill, const ir::Windows& windows, const Dims& counts);
Tensor fold(Tensor taps, const ir::Windows& windows, const Dims& extents);
// Combines the taps of each window, and never lays them out.
Tensor pool(const Tensor& x, const Tensor& fill, const ir::Windows& windows, const Dims& counts, const Tensor& identity,
            const Combiner& combiner);

// indexing.cpp
Tensor gather(const ir::Graph& graph, const ir::Node& node, std::span<const Tensor> operands);
Tensor scatter(const ir::Graph& graph, const ir::Node& node, std::span<const Tensor> operands);
Tensor update_region(const Tensor& base, const Tensor& update, const ir::Region& region);

// sweeps.cpp: Argsort, Scan, Recurrence and Fourier.
Tensor sweep(const ir::Node& node, std::span<const Tensor> operands, const Options& options);

// collectives.cpp
Tensor exchange(const Tensor& x, const ir::Collective& collective);

// products.cpp: Dot, Conv and its gradients.
Tensor product(const ir::Node& node, const Tensor& first, const Tensor& second, const Options& options);

}  // namespace lazuli::pjrt::stablehlo
