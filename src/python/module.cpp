// The module `torch_xla._XLAC`. The public API in `torch_xla` is a thin layer over it.
#include <algorithm>

#include "cpu/device.h"
#include "cpu/runtime/libraries.h"
#include "device/generator.h"
#include "device/memory_ops.h"
#include "device/registration.h"
#include "device/session.h"
#include "discovery/choice.h"
#include "explain/watcher.h"
#include "python/binding.h"
#include "python/frames.h"
#include "python/llvmlite_jit.h"
#include "python/signals.h"
#include "reference/device.h"
#include "support/disk_cache.h"

namespace lazuli::python {
namespace {

using device::checked_index;
using device::index_of;
using device::with_lock;
using device::with_runtime;

// Where plug-ins' packages may be.
std::vector<std::string> import_path() {
  const py::gil_scoped_acquire gil;
  const py::object encode = py::module_::import("os").attr("fsencode");
  std::vector<std::string> folders;
  for (const py::handle folder : py::module_::import("sys").attr("path")) {
    folders.push_back(encode(py::str(folder)).cast<std::string>());
  }
  return folders;
}

backend::Inventory choose_devices() {
  explain::start_watching();
  const std::vector<std::string> folders = import_path();
  return discovery::choose_devices(device_settings(), folders);
}

std::unique_ptr<backend::Device> make_host_device(Executor executor) {
  return executor == Executor::Compiled ? cpu::make_device(make_llvmlite_jit()) : reference::make_device();
}

void bind_devices(py::module_& module) {
  define(module, "device_kinds", [] {
    std::vector<std::string> kinds;
    for (const auto& entry : device::inventory().entries) kinds.push_back(entry.kind);
    return kinds;
  });
  define(module, "reason_for_devices", [] { return device::inventory().reason; });
  define(module, "survey", [] { return discovery::survey(import_path()); });
  module.def("has_chosen_devices", [] { return device::known_device_count() > 0; });
  module.def("expect_cpu_device", &device::expect_cpu_device);
  module.def("current_index", &device::current_index);
  define(module, "set_current_device", &device::set_current_device);
  define(module, "seed_default_generators", &device::seed_default_generators);
  define(module, "default_generator",
         [](c10::Device which) { return device::default_generator(checked_index(which)); });
  define(module, "device_description", [](c10::Device which) {
    return with_runtime(index_of(which), [](trace::Runtime& runtime) { return runtime.device().description(); });
  });
  define(module, "memory_use", [](c10::Device which) {
    const auto [used, peak, limit] =
        with_runtime(index_of(which), [](trace::Runtime& runtime) { return runtime.device().memory_use(); });
    return std::tuple(used, peak, limit);
  });
}

void bind_runtime(py::module_& module) {
  define(module, "sync", &device::sync);
  define(module, "wait", &device::wait);
  define(module, "after_optimizer_step", &device::after_optimizer_step);
  define(module, "after_backward_pass", &device::after_backward_pass);
  define(module, "finish", &device::finish);
  module.def("set_eager_mode", &device::set_eager_mode);
  module.def("is_eager_mode", &device::is_eager_mode);
  module.def("enter_region", &device::enter_region);
  define(module, "leave_region", &device::leave_region);
  module.def("dismiss_threads", &cpu::dismiss_threads);
  module.def("work_alone", &cpu::work_alone);
  define(module, "lock_runtime", &device::lock_runtime);
  define(module, "unlock_runtime", &device::unlock_runtime);
  define(module, "set_recomputing", &device::set_recomputing);
  module.def("has_started", &device::has_started);
  define(module, "failed_steps", &device::failed_steps);
  define(module, "is_lost", [](const at::Tensor& tensor) {
    return with_lock([&] {
      return std::ranges::any_of(contents_of(tensor).pieces, [](const auto& piece) { return bool(piece.value->loss); });
    });
  });
  define(module, "set_disk_cache",
         [](const std::string& folder, bool read_only) { with_lock([&] { set_disk_cache(folder, read_only); }); });
  define(module, "clone_storage", &device::clone_storage);
  // Hugging Face's libraries find tied weights by this.
  define(module, "_xla_get_tensor_id",
         [](const at::Tensor& tensor) { return reinterpret_cast<uintptr_t>(&contents_of(tensor)); });
}

}  // namespace

PYBIND11_MODULE(_XLAC, module) {
  device::set_factories({&choose_devices, &make_host_device});
  device::register_kernels();
  serve_user_lines();
  serve_interruptions();
  bind_devices(module);
  bind_runtime(module);
  bind_debugging(module);
  bind_collectives(module);
}

}  // namespace lazuli::python
