// One collective, compiled for several devices of a client.
#pragma once

#include "pjrt/client/context.h"
#include "pjrt/stablehlo/translate.h"

namespace lazuli::pjrt {

// As `backend::Device::compile_for_ranks` describes it.
class Collective final : public backend::Executable {
 public:
  Collective(std::vector<std::shared_ptr<Context>> ranks, const ir::Graph& graph, const stablehlo::Options& options);

  std::vector<backend::BufferPtr> run(std::span<const backend::BufferPtr> inputs,
                                      std::span<const uint64_t> numbers) override;

 private:
  std::vector<std::shared_ptr<Context>> ranks_;
  Owned<PJRT_LoadedExecutable> executable_;
};

}  // namespace lazuli::pjrt
