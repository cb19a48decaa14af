#include <bit>

#include "passes/passes.h"
#include "passes/rewrite.h"
#include "support/hash.h"

namespace lazuli::passes {
namespace {

uint64_t hash_of(const ir::Node& node) {
  uint64_t hash = hash_mix(static_cast<uint64_t>(node.op), WordsHash()(node.operands));
  hash = hash_mix(hash, WordsHash()(node.type.dims));
  for (const ir::Dims& list : node.attributes.lists()) hash = hash_mix(hash, WordsHash()(list));
  return hash;
}

}  // namespace

ir::Graph merge_duplicates(const ir::Graph& graph) {
  // Each node is in the first free place from its hash on. A set would scatter a long graph's entries over the heap.
  struct Place {
    uint32_t hash_bits;
    ir::Id id = -1;
  };
  std::vector<Place> seen(std::bit_ceil<size_t>(graph.size() + graph.size() / 2 + 1));
  return rewrite(graph, [&](ir::Value value) -> ir::Value {
    if (value.node().kind() == ir::Kind::Effect) return value;
    const uint64_t hash = hash_of(value.node());
    const auto hash_bits = static_cast<uint32_t>(hash >> 32);
    for (uint64_t next = hash;; ++next) {
      Place& place = seen[next & (seen.size() - 1)];
      if (place.id < 0) place = {hash_bits, value.id};
      if (place.hash_bits == hash_bits && (*value.graph)[place.id] == value.node()) return {value.graph, place.id};
    }
  });
}

}  // namespace lazuli::passes
