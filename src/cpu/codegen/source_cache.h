// Remembers what the emitter wrote. A model's layers repeat their nests, and a graph with a new size changes only a
// few.
#pragma once

#include <mutex>

#include "cpu/codegen/emitter.h"
#include "support/memo.h"

namespace lazuli::cpu {

class SourceCache {
 public:
  // What `emit_kernel` gives. A tiled product gets constant sizes, unless graph after graph has given it new ones.
  KernelSource source_of(const Nest& nest, const Schedule& schedule);
  void start_graph();

 private:
  static constexpr size_t kSourcesKept = 1024;

  // Of a kernel with run-time sizes: the graphs that wanted it with sizes not seen before.
  struct Novelty {
    int64_t graphs = 0;
    int64_t last_graph = -1;
  };

  KernelSource emit(const Nest& nest, Schedule schedule);

  std::mutex mutex_;
  // Their buffers are numbered in the order in which the nest names them.
  Memo<KernelSource> sources_{kSourcesKept};
  Memo<Novelty> novelties_{kSourcesKept};
  int64_t graph_ = 0;
};

}  // namespace lazuli::cpu
