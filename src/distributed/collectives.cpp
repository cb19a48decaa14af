#include "distributed/collectives.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include <ranges>
#include <set>

namespace lazuli::distributed {
namespace {

using ir::Op;
using Pattern = ir::Collective::Pattern;

// Each bucket costs a round trip, and the first cannot leave until it is full. A tensor of half this goes alone.
constexpr size_t kBucketBytes = 4 << 20;

Op combiner_for(std::string_view reduction, const at::Tensor& tensor) {
  static const std::map<std::string_view, Op> kCombiners = {{"sum", Op::Add}, {"mul", Op::Mul}, {"max", Op::Max},
                                                            {"min", Op::Min}, {"and", Op::And}, {"or", Op::Or},
                                                            {"xor", Op::Xor}};
  const auto found = kCombiners.find(reduction);
  TORCH_CHECK_VALUE(found != kCombiners.end(),
                    "Expected the reduction 'sum', 'mul', 'max', 'min', 'and' or 'or', but got '", reduction, "'");
  const Op op = found->second;
  const bool is_bitwise = info(op).domain == ir::Domain::Bits;
  TORCH_CHECK_TYPE(tensor.is_complex() ? op == Op::Add : !is_bitwise || !tensor.is_floating_point(), "The reduction '",
                   reduction, "' cannot take a tensor of type ", tensor.scalar_type());
  if (tensor.scalar_type() != at::kBool || is_bitwise) return op;
  return op == Op::Add || op == Op::Max ? Op::Or : Op::And;
}

void check_rank(const Ranks& ranks, const char* name, int64_t rank) {
  TORCH_CHECK_VALUE(rank >= 0 && rank < ranks.size(), name, ": there is no rank ", rank, " in a group of ",
                    ranks.size());
}

int64_t wrapped(const char* name, const at::Tensor& tensor, int64_t dim) {
  TORCH_CHECK_INDEX(dim >= -tensor.dim() && dim < tensor.dim(), name, ": dim ", dim,
                    " is out of range for a tensor of shape ", tensor.sizes());
  return dim < 0 ? dim + tensor.dim() : dim;
}

// With a new first axis, which has an entry for each rank.
at::Tensor shards(const Ranks& ranks, const char* name, const at::Tensor& tensor, int64_t dim) {
  dim = wrapped(name, tensor, dim);
  TORCH_CHECK_VALUE(tensor.size(dim) % ranks.size() == 0, name, ": dim ", dim, " of the shape ", tensor.sizes(),
                    " does not divide among ", ranks.size(), " ranks");
  return tensor.unflatten(dim, {ranks.size(), tensor.size(dim) / ranks.size()}).movedim(dim, 0);
}

at::Tensor dealt_and_joined(const Ranks& ranks, const at::Tensor& parts, int64_t dim) {
  return ranks.exchange(parts, {Pattern::AllToAll}).movedim(0, dim).flatten(dim, dim + 1).contiguous();
}

// Our compiler keeps a convolution's weights with their second axis innermost, so that is how they travel.
at::Tensor in_travelling_order(const at::Tensor& tensor) { return tensor.dim() > 2 ? tensor.movedim(1, -1) : tensor; }

using Transform = std::function<at::Tensor(const at::Tensor&)>;

void transform_bucket(const std::vector<at::Tensor>& bucket, const Transform& transform) {
  std::vector<at::Tensor> parts;
  parts.reserve(bucket.size());
  for (const at::Tensor& tensor : bucket) parts.push_back(in_travelling_order(tensor).flatten());
  const at::Tensor whole = transform(at::cat(parts));
  int64_t start = 0;
  for (const at::Tensor& tensor : bucket) {
    const at::Tensor part = whole.narrow(0, start, tensor.numel()).view(in_travelling_order(tensor).sizes());
    tensor.copy_(tensor.dim() > 2 ? part.movedim(-1, 1) : part);
    start += tensor.numel();
  }
}

// The buckets depend only on the tensors' types and sizes, so all ranks make the same.
void transform_each(const std::vector<at::Tensor>& tensors, const Transform& transform) {
  const at::NoGradGuard no_grad;
  for (const at::Tensor& tensor : tensors) {
    TORCH_CHECK_TYPE(tensor.layout() == c10::kStrided, "A collective takes dense tensors, but got a ", tensor.layout(),
                     " one");
  }
  if (tensors.size() == 1) {
    tensors[0].copy_(transform(tensors[0]));
    return;
  }
  struct Bucket {
    std::vector<at::Tensor> tensors;
    size_t bytes = 0;
  };
  std::map<std::pair<c10::DeviceType, c10::ScalarType>, Bucket> open;
  for (const at::Tensor& tensor : tensors | std::views::reverse) {
    if (tensor.nbytes() >= kBucketBytes / 2) {
      transform_bucket({tensor}, transform);
      continue;
    }
    Bucket& bucket = open[{tensor.device().type(), tensor.scalar_type()}];
    bucket.tensors.push_back(tensor);
    bucket.bytes += tensor.nbytes();
    if (bucket.bytes >= kBucketBytes) transform_bucket(std::exchange(bucket, {}).tensors, transform);
  }
  for (const auto& [kind, bucket] : open) {
    if (!bucket.tensors.empty()) transform_bucket(bucket.tensors, transform);
  }
}

ir::Collective message(const Ranks& ranks, Pattern pattern, int64_t peer, int64_t tag) {
  const char* const name = pattern == Pattern::Send ? "send" : "recv";
  check_rank(ranks, name, peer);
  TORCH_CHECK_VALUE(peer != ranks.rank(), name, ": a rank cannot be its own peer");
  TORCH_CHECK_VALUE(tag >= 0 && tag < std::numeric_limits<int>::max(), name,
                    ": expected a tag from 0 to 2**31 - 2, but got ", tag);
  return {pattern, Op::Copy, {peer, tag}};
}

}  // namespace

at::Tensor all_reduce(const Ranks& ranks, const at::Tensor& tensor, std::string_view reduction, double scale) {
  const ir::Collective collective{Pattern::Reduce, combiner_for(reduction, tensor)};
  // Scaling first costs nothing where the terms are computed, and keeps a mean of halves from overflowing.
  if (scale != 1 && collective.combiner == Op::Add && tensor.is_floating_point()) {
    return ranks.exchange(tensor.detach().mul(scale), collective);
  }
  // Gloo has no arithmetic on these two.
  const c10::ScalarType type = tensor.scalar_type();
  at::Tensor result =
      ranks.exchange(tensor.to(type == at::kBool    ? at::kByte
                               : type == at::kShort ? at::kInt
                                                    : type),
                     collective)
          .to(type);
  if (scale == 1) return result;
  const bool is_exact = c10::isIntegralType(type, /*includeBool=*/true);
  return (is_exact ? result.to(at::kDouble) : result).mul(scale).to(type);
}

at::Tensor reduce_scatter(const Ranks& ranks, const at::Tensor& tensor, std::string_view reduction, double scale,
                          int64_t dim) {
  return all_reduce(ranks, shards(ranks, "reduce_scatter", tensor, dim), reduction, scale)[ranks.rank()].clone();
}

at::Tensor all_gather(const Ranks& ranks, const at::Tensor& tensor, int64_t dim) {
  const at::Tensor own = tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
  std::vector<int64_t> sizes = own.sizes().vec();
  sizes.insert(sizes.begin(), ranks.size());
  return dealt_and_joined(ranks, own.expand(sizes), wrapped("all_gather", own, dim));
}

at::Tensor all_to_all(const Ranks& ranks, const at::Tensor& tensor, int64_t split_dim, int64_t concat_dim) {
  return dealt_and_joined(ranks, shards(ranks, "all_to_all", tensor, split_dim),
                          wrapped("all_to_all", tensor, concat_dim));
}

at::Tensor permute(const Ranks& ranks, const at::Tensor& tensor,
                   const std::vector<std::pair<int64_t, int64_t>>& pairs) {
  ir::Collective collective{Pattern::Permute};
  std::set<int64_t> sources;
  std::set<int64_t> targets;
  for (const auto& [source, target] : std::set(pairs.begin(), pairs.end())) {
    for (const int64_t rank : {source, target}) check_rank(ranks, "collective_permute", rank);
    TORCH_CHECK_VALUE(sources.insert(source).second && targets.insert(target).second,
                      "collective_permute: a rank may be the source of one pair and the target of one, but [", source,
                      ", ", target, "] repeats one");
    collective.peers = ir::join(collective.peers, {source, target});
  }
  return pairs.empty() ? tensor.new_zeros(tensor.sizes()) : ranks.exchange(tensor, collective);
}

void all_reduce_each(const Ranks& ranks, const std::vector<at::Tensor>& tensors, std::string_view reduction,
                     double scale) {
  for (const at::Tensor& tensor : tensors) combiner_for(reduction, tensor);
  if (ranks.size() == 1 && scale == 1) return;
  transform_each(tensors, [&](const at::Tensor& bucket) { return all_reduce(ranks, bucket, reduction, scale); });
}

void broadcast_each(const Ranks& ranks, const std::vector<at::Tensor>& tensors, int64_t root) {
  check_rank(ranks, "broadcast", root);
  if (ranks.size() == 1) return;
  transform_each(tensors, [&](const at::Tensor& bucket) {
    return ranks.exchange(bucket, {Pattern::Broadcast, Op::Copy, {root}});
  });
}

void send(const Ranks& ranks, const at::Tensor& tensor, int64_t peer, int64_t tag) {
  ranks.exchange(tensor, message(ranks, Pattern::Send, peer, tag));
}

void receive(const Ranks& ranks, const at::Tensor& tensor, int64_t peer, int64_t tag) {
  const at::NoGradGuard no_grad;
  tensor.copy_(ranks.exchange(tensor.new_empty(tensor.sizes()), message(ranks, Pattern::Receive, peer, tag)));
}

}  // namespace lazuli::distributed
