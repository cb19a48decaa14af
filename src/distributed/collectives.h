// The collectives that users call, as exchanges. None is differentiable, and all ranks are numbered within their group.
#pragma once

#include <string_view>
#include <vector>

#include "distributed/ranks.h"

namespace lazuli::distributed {

// `reduction` is "sum", "mul", "max", "min", "and", "or" or "xor".
at::Tensor all_reduce(const Ranks& ranks, const at::Tensor& tensor, std::string_view reduction, double scale);
at::Tensor reduce_scatter(const Ranks& ranks, const at::Tensor& tensor, std::string_view reduction, double scale,
                          int64_t dim);
at::Tensor all_gather(const Ranks& ranks, const at::Tensor& tensor, int64_t dim);
at::Tensor all_to_all(const Ranks& ranks, const at::Tensor& tensor, int64_t split_dim, int64_t concat_dim);
at::Tensor permute(const Ranks& ranks, const at::Tensor& tensor, const std::vector<std::pair<int64_t, int64_t>>& pairs);

// These two work in place, on buckets of tensors. The last go first, since their gradients are the first to be ready.
void all_reduce_each(const Ranks& ranks, const std::vector<at::Tensor>& tensors, std::string_view reduction,
                     double scale);
void broadcast_each(const Ranks& ranks, const std::vector<at::Tensor>& tensors, int64_t root);

// A send never waits for its receive.
void send(const Ranks& ranks, const at::Tensor& tensor, int64_t peer, int64_t tag);
void receive(const Ranks& ranks, const at::Tensor& tensor, int64_t peer, int64_t tag);

}  // namespace lazuli::distributed
