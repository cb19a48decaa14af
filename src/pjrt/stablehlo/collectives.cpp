#include "ir/build.h"
#include "pjrt/stablehlo/primitives.h"

namespace lazuli::pjrt::stablehlo {
namespace {

// Not every plug-in has StableHLO's own broadcast. A sum of bits keeps -0.0 and NaN as they are.
Tensor broadcast_from(const Tensor& x, int64_t root, int64_t ranks) {
  const int64_t bytes = byte_size(x.dtype());
  const DType integer = bytes == 1 ? DType::I8 : bytes == 2 ? DType::I16 : bytes == 4 ? DType::I32 : DType::I64;
  const Tensor bits = bitcast(x, integer);
  const Tensor rank = replica_id(*x.function);
  const Tensor is_root = broadcast(compare("EQ", rank, full_like(rank, root)), x.dims(), {});
  return bitcast(all_reduce(map("select", {is_root, bits, full_like(bits, 0)}), ranks, combiner(ir::Op::Add)),
                 x.dtype());
}

// XLA's collectives have no bitwise reductions, so for those each rank takes all the values.
Tensor combined(const Tensor& x, ir::Op op, int64_t ranks) {
  if (info(op).domain != ir::Domain::Bits) return all_reduce(x, ranks, combiner(op));
  const Tensor all = all_to_all(broadcast(x, ir::join({ranks}, x.dims()), ir::sequence(x.rank(), 1)), ranks);
  return reduce(all, constant(*x.function, {x.dtype(), {}}, op == ir::Op::And ? ir::identity(op, x.dtype()) : 0), {0},
                combiner(op));
}

}  // namespace

Tensor exchange(const Tensor& x, const ir::Collective& collective) {
  using enum ir::Collective::Pattern;
  if (x.dtype() == DType::Bool) return convert(exchange(convert(x, DType::U8), collective), DType::Bool);
  switch (collective.pattern) {
    case Reduce: return combined(x, collective.combiner, collective.ranks);
    case Broadcast: return broadcast_from(x, collective.peers[0], collective.ranks);
    case AllToAll: return all_to_all(x, collective.ranks);
    case Permute: return collective_permute(x, collective.peers);
    default:
      throw UserError(ErrorKind::NotImplemented, "A send or a receive has no StableHLO: it goes through the host");
  }
}

}  // namespace lazuli::pjrt::stablehlo
