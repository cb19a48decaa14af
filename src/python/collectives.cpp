// The class `_XLAC.Ranks`, which is behind `xm`'s collectives and the `xla` process group.
#include "distributed/collectives.h"

#include "device/session.h"
#include "python/binding.h"

namespace lazuli::python {

void bind_collectives(py::module_& module) {
  using distributed::Ranks;
  py::class_<Ranks> ranks(module, "Ranks");
  ranks.def(py::init<>());
  ranks.def(py::init([](c10d::Backend& gloo, const std::vector<int64_t>& members, double seconds,
                        const std::vector<int64_t>& devices) {
    auto group = std::make_shared<distributed::GlooGroup>(
        c10::intrusive_ptr<c10d::Backend>::unsafe_reclaim_from_nonowning(&gloo),
        ir::Dims(members.begin(), members.end()), std::chrono::duration<double>(seconds));
    return Ranks(std::move(group), gloo.getRank(), gloo.getSize(), {devices.begin(), devices.end()});
  }));
  ranks.def_property_readonly("rank", &Ranks::rank).def_property_readonly("size", &Ranks::size);
  const auto method = [&](const char* name, auto function) {
    ranks.def(name, torch::wrap_pybind_function(std::move(function)));
  };
  method("all_reduce", &distributed::all_reduce);
  method("reduce_scatter", &distributed::reduce_scatter);
  method("all_gather", &distributed::all_gather);
  method("all_to_all", &distributed::all_to_all);
  method("permute", &distributed::permute);
  method("all_reduce_each", &distributed::all_reduce_each);
  method("broadcast_each", &distributed::broadcast_each);
  method("send", &distributed::send);
  method("receive", &distributed::receive);
  method("barrier", [](const Ranks& self) { self.barrier(); });
  method("give_up", [](const Ranks& self, std::string_view cause) { self.give_up(cause); });
  method("close", [](const Ranks& self) { self.close(); });

  module.attr("COLLECTIVE_FAILED") = distributed::kCollectiveFailed;
  define(module, "collective_seconds", [] { return device::with_lock([] { return settings().collective_seconds; }); });
  define(module, "confine_thread", &device::confine_thread);
  define(module, "flush_exchanges", &device::flush_exchanges);
}

}  // namespace lazuli::python
