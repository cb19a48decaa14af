#include "distributed/ranks.h"

#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <array>

#include "device/access.h"
#include "device/session.h"
#include "device/tensor.h"
#include "ir/build.h"
#include "support/metrics.h"

namespace lazuli::distributed {
namespace {

using device::index_of;
using device::with_runtime;

constexpr size_t kExecutablesKept = 256;

// For the threads that meet in a client's collective. Needs the runtime's lock, and is never destroyed.
struct Meetings {
  // By device: what its rank brings, and then what it gets.
  std::array<trace::ValuePtr, kMostDevices + 1> values;
  Memo<std::unique_ptr<backend::Executable>> executables{kExecutablesKept};

  static Meetings& all() {
    static auto* const instance = new Meetings;
    return *instance;
  }

  void run(const ir::Dims& indices, const ir::Type& type, ir::Collective collective) {
    std::vector<backend::Device*> devices;
    std::vector<backend::BufferPtr> inputs;
    for (const int64_t index : indices) {
      devices.push_back(values[index]->device);
      inputs.push_back(values[index]->buffer);
    }
    const std::string purpose = describe(collective, type);
    Key key(purpose.begin(), purpose.end());
    for (const backend::Device* const device : devices) key.push_back(reinterpret_cast<intptr_t>(device));
    const device::HostScope scope;
    const auto& executable = executables.get(key, [&] {
      ir::Graph graph;
      graph.outputs = {ir::exchange(ir::parameter(graph, 0, type), collective).id};
      return devices[0]->compile_for_ranks(graph, devices);
    });
    if (!executable) return;
    const std::vector<backend::BufferPtr> results = executable->run(inputs, {});
    for (size_t i = 0; i < indices.size(); ++i) {
      values[indices[i]] = std::make_shared<trace::Value>(trace::Value{results[i], devices[i]});
    }
    ++metrics::counter("ClientCollectives");
  }
};

void await(const backend::Transfer& transfer) {
  const metrics::Timer timer("ExchangeWaitTime");
  const device::PythonPause pause;
  backend::await(transfer);
}

at::Tensor row_major_tensor(trace::Runtime& runtime, const at::Tensor& like, trace::ValuePtr value) {
  const ir::Type type = device::view_of(like).type();
  const ir::Dims strides = ir::row_major_strides(type.dims);
  return device::new_tensor(runtime, index_of(like), trace::share({type.dtype, type.dims, strides}), std::move(value));
}

}  // namespace

Ranks::Ranks(std::shared_ptr<GlooGroup> group, int64_t rank, int64_t size, ir::Dims devices)
    : group_(std::move(group)),
      number_(backend::number_group(group_)),
      rank_(rank),
      size_(size),
      devices_(std::move(devices)) {}

template <typename Work>
auto Ranks::or_give_up(const Work& work) const {
  try {
    return work();
  } catch (const UserError& error) {
    give_up(error.what());
    device::raise_in_pytorch(error);
  } catch (const std::exception& error) {
    give_up(error.what());
    throw;
  } catch (const backend::Interruption& interruption) {
    give_up("it was interrupted");
    std::rethrow_exception(interruption.cause);
  }
}

at::Tensor Ranks::exchange(const at::Tensor& tensor, ir::Collective collective) const {
  const at::Tensor plain = tensor.detach().resolve_conj().resolve_neg();
  TORCH_CHECK_TYPE(plain.layout() == c10::kStrided, "A collective takes dense tensors, but got a ", plain.layout(),
                   " one");
  if (plain.is_complex()) return at::view_as_complex(exchange(at::view_as_real(plain), std::move(collective)));
  TORCH_CHECK_TYPE(device::is_plain(plain), "A collective cannot take a tensor of type ", plain.scalar_type());
  if (plain.numel() == 0 || !group_) return plain.clone(at::MemoryFormat::Contiguous);
  collective.ranks = size_;
  collective.group = number_;
  ++metrics::counter("Collectives");
  return or_give_up([&] {
    if (!plain.is_xla()) return through_host(plain, collective);
    const backend::Traits traits =
        with_runtime(index_of(plain), [](trace::Runtime& runtime) { return runtime.device().traits(); });
    // A thread that waited inside a graph would hold the lock that the other ranks need.
    if (traits.exchanges_in_graphs && devices_.empty()) return in_graph(plain, collective);
    const bool may_span = !traits.exchanges_in_graphs && !collective.is_between_two() && !devices_.empty() &&
                          devices_[rank_] == index_of(plain);
    const at::Tensor result = may_span ? in_client(plain, collective) : at::Tensor();
    return result.defined() ? result : through_host(plain, collective);
  });
}

at::Tensor Ranks::in_graph(const at::Tensor& tensor, const ir::Collective& collective) const {
  at::Tensor result = with_runtime(index_of(tensor), [&](trace::Runtime& runtime) {
    device::before_op(runtime);
    trace::ValuePtr value = device::read(runtime, tensor);
    return row_major_tensor(runtime, tensor,
                            runtime.recorder().exchange(std::move(value), device::view_of(tensor).type(), collective));
  });
  device::after_op();
  return result;
}

at::Tensor Ranks::in_client(const at::Tensor& tensor, const ir::Collective& collective) const {
  const ir::Type type = device::view_of(tensor).type();
  trace::ValuePtr& place = Meetings::all().values[index_of(tensor)];
  const trace::ValuePtr own = with_runtime(index_of(tensor), [&](trace::Runtime& runtime) {
    const trace::ValuePtr value = device::read(runtime, tensor);
    const trace::FlushCause cause("a collective needed a value");
    device::flush(runtime);
    value->throw_if_lost();
    return place = value;
  });
  const std::string purpose = describe(collective, type) + " on the devices";
  await(group_->meet(purpose));
  if (rank_ == 0) device::with_lock([&] { Meetings::all().run(devices_, type, collective); });
  await(group_->meet(purpose));
  return with_runtime(index_of(tensor), [&](trace::Runtime& runtime) {
    trace::ValuePtr result = std::exchange(place, nullptr);
    return result == own ? at::Tensor() : row_major_tensor(runtime, tensor, std::move(result));
  });
}

at::Tensor Ranks::through_host(const at::Tensor& tensor, const ir::Collective& collective) const {
  device::flush_exchanges();
  const trace::FlushCause cause("a collective needed a value");
  const auto host = std::make_shared<at::Tensor>(tensor.to(tensor.options().device(c10::kCPU), /*non_blocking=*/false,
                                                           /*copy=*/true, at::MemoryFormat::Contiguous));
  await(group_->start(collective, device::view_of(*host).type(), {host, static_cast<std::byte*>(host->data_ptr())}));
  return collective.pattern == ir::Collective::Pattern::Send ? tensor : host->to(tensor.device());
}

void Ranks::barrier() const {
  if (!group_) return;
  or_give_up([&] {
    device::flush_exchanges();
    await(group_->meet("a barrier"));
  });
}

void Ranks::give_up(std::string_view cause) const {
  if (group_) group_->give_up(cause);
}

void Ranks::close() const {
  if (!group_) return;
  or_give_up([&] {
    device::flush_exchanges();
    const device::PythonPause pause;
    group_->close();
  });
}

}  // namespace lazuli::distributed
