#include "discovery/choice.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "discovery/hardware.h"
#include "pjrt/plugin.h"

namespace lazuli::discovery {
namespace {

using backend::Inventory;
using Folders = std::vector<std::string>;

struct Package {
  const char* name;
  const char* library;  // Under site-packages.
  int cuda_major = 0;
  int oldest_driver = 0;  // The release of NVIDIA's that first ran that CUDA.
};

constexpr Package kXlaCpu{"xla-cpu-pjrt", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"};
constexpr Package kTpu{"libtpu", "libtpu/libtpu.so"};
constexpr Package kCuda[] = {{"jax-cuda13-pjrt", "jax_plugins/xla_cuda13/xla_cuda_plugin.so", 13, 580},
                             {"jax-cuda12-pjrt", "jax_plugins/xla_cuda12/xla_cuda_plugin.so", 12, 525}};

constexpr const char* kInstallCuda = "Run pip install \".[cuda]\" in Lazuli's source folder";
// The rest is for CUDA's own context and kernels.
constexpr float kUsableShareOfCard = 0.95F;

// Empty if the package is not installed.
std::string find(const Package& package, const Folders& folders) {
  for (const std::string& folder : folders) {
    std::error_code unreadable;
    const auto path = std::filesystem::absolute(std::filesystem::path(folder) / package.library, unreadable);
    if (std::filesystem::exists(path, unreadable)) return path;
  }
  return "";
}

bool has_cuda_plugin(const Folders& folders) {
  return std::ranges::any_of(kCuda, [&](const Package& package) { return !find(package, folders).empty(); });
}

std::string cuda_version(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

class Chooser {
 public:
  Chooser(DeviceSettings settings, const Folders& folders) : settings_(std::move(settings)), folders_(folders) {
    if (settings_.local_rank) settings_.cpu_count = 1;
  }

  Inventory run() {
    if (!settings_.xrt_variables.empty()) {
      inventory_.warnings.push_back(concat("Ignoring ", settings_.xrt_variables,
                                           ": the XRT runtime is gone, and Lazuli connects to no server. It finds "
                                           "local hardware, or takes PJRT_DEVICE"));
    }
    choose_primary();
    if (inventory_.entries.empty() || inventory_.entries[0].kind != "CPU") {
      const size_t count = inventory_.entries.empty() ? settings_.cpu_count : 1;
      for (size_t i = 0; i < count; ++i) inventory_.entries.push_back({"CPU", nullptr});
    }
    return std::move(inventory_);
  }

 private:
  void choose_primary() {
    const std::string& kind = settings_.kind;
    const std::string& library = settings_.library;
    std::string& reason = inventory_.reason;
    if (!kind.empty()) {
      reason = "PJRT_DEVICE=" + kind;
    } else if (!library.empty()) {
      reason = "PJRT_LIBRARY_PATH=" + library;
    } else if (settings_.gpu_count) {
      reason = concat("GPU_NUM_DEVICES=", *settings_.gpu_count);
    } else {
      return choose_unasked();
    }
    if (kind == "CPU") return;
    if (kind == "CPU_XLA") return open_xla_cpu();
    if (kind == "TPU") return open_tpu();
    if (kind == "CUDA" || kind == "GPU" || (kind.empty() && library.empty())) return open_cuda(find_cuda_cards());
    if (library.empty()) {
      throw UserError(ErrorKind::Value, concat("PJRT_DEVICE: expected CPU, CPU_XLA, CUDA, GPU or TPU, but got '", kind,
                                               "'. For other hardware, set PJRT_LIBRARY_PATH to its PJRT plug-in"));
    }
    open({library}, "", std::nullopt);
  }

  void choose_unasked() {
    if (count_tpu_chips() > 0) {
      inventory_.reason = "This machine has a TPU";
      if (!find(kTpu, folders_).empty()) return open_tpu();
      warn_of_missing_plugin("Run pip install \".[tpu]\" in Lazuli's source folder");
    } else if (const CudaCards cards = find_cuda_cards(); cards.count > 0) {
      inventory_.reason = "This machine has a CUDA card";
      if (has_cuda_plugin(folders_)) return open_cuda(cards);
      warn_of_missing_plugin(kInstallCuda);
    } else {
      inventory_.reason = "No accelerator was found";
    }
  }

  void warn_of_missing_plugin(std::string_view remedy) {
    inventory_.reason += ", but its PJRT plug-in is not installed";
    inventory_.warnings.push_back(concat(inventory_.reason, ", so the xla device is the CPU. ", remedy,
                                         ", or set PJRT_DEVICE=CPU to silence this"));
  }

  [[noreturn]] void refuse(std::string_view cause, std::string_view remedy) const {
    throw UserError(ErrorKind::Runtime, concat(inventory_.reason, ", but ", cause, ". ", remedy,
                                               ", or set PJRT_DEVICE=CPU to run on the CPU"));
  }

  std::string library_of(const Package& package, std::string_view remedy) const {
    std::string path = settings_.library.empty() ? find(package, folders_) : settings_.library;
    if (path.empty()) refuse(concat("the package ", package.name, " is not installed"), remedy);
    return path;
  }

  void open_xla_cpu() {
    const auto count = static_cast<int64_t>(settings_.cpu_count);
    open({library_of(kXlaCpu, "Run pip install xla-cpu-pjrt (x86-64 only)"), {{"cpu_device_count", count}}}, "CPU",
         settings_.cpu_count);
  }

  void open_tpu() {
    if (count_tpu_chips() == 0) refuse("this machine has no TPU", "Run on a TPU VM");
    if (settings_.local_rank > 0) refuse("processes cannot share a host's TPU", "Use DataParallel, in one process");
    open({library_of(kTpu, "Run pip install \".[tpu]\" in Lazuli's source folder")}, "TPU", std::nullopt);
  }

  // The newest plug-in that the driver runs.
  std::string cuda_library(const CudaCards& cards) const {
    if (!settings_.library.empty()) return settings_.library;
    const Package* too_new = nullptr;
    for (const Package& package : kCuda) {
      if (find(package, folders_).empty()) continue;
      if (cards.driver_version >= 1000 * package.cuda_major) return find(package, folders_);
      too_new = &package;
    }
    if (too_new == nullptr) refuse("the PJRT plug-in for CUDA is not installed", kInstallCuda);
    refuse(concat("NVIDIA's driver is too old: it runs CUDA ", cuda_version(cards.driver_version), ", and ",
                  too_new->name, " needs CUDA ", too_new->cuda_major),
           concat("Update the driver to release ", too_new->oldest_driver, " or later"));
  }

  void open_cuda(const CudaCards& cards) {
    if (cards.count == 0) refuse(cards.why_none, "Make nvidia-smi list a card");
    const auto count = static_cast<int64_t>(settings_.gpu_count.value_or(cards.count));
    if (count > cards.count) {
      refuse(concat("GPU_NUM_DEVICES is ", count, " and the driver shows only ", cards.count), "Lower it");
    }
    const ir::Dims visible =
        settings_.local_rank ? ir::Dims{static_cast<int64_t>(*settings_.local_rank)} : ir::sequence(count);
    if (visible.back() >= count) {
      refuse(concat("this is process ", visible.back(), " of its host, which has ", count, " card(s)"),
             "Start one process a card");
    }
    const auto share =
        static_cast<float>(settings_.memory_limit.value_or(cards.bytes)) / static_cast<float>(cards.bytes);
    // By default the plug-in takes three quarters of each card at once.
    open({cuda_library(cards),
          {{"preallocate", false},
           {"memory_fraction", std::min(kUsableShareOfCard, share)},
           {"visible_devices", visible}}},
         "CUDA", visible.size());
  }

  void open(pjrt::PluginRequest request, std::string_view expected_kind, std::optional<size_t> count) {
    // Else XLA logs each step of its start.
    setenv("TF_CPP_MIN_LOG_LEVEL", "1", /*replace=*/0);
    request.memory_limit = settings_.memory_limit;
    pjrt::Plugin plugin;
    try {
      plugin = pjrt::open_plugin(request);
    } catch (const UserError& error) {
      throw UserError(error.kind(), concat(inventory_.reason, ", but the device did not start. ", error.what()));
    }
    const std::string kind = in_capitals(plugin.platform);
    if (!expected_kind.empty() && kind != expected_kind) {
      refuse(concat(request.path, " is a plug-in for ", kind), "Correct PJRT_LIBRARY_PATH");
    }
    if (kind == "CPU") count = settings_.cpu_count;
    if (count > plugin.devices.size()) {
      refuse(concat("the plug-in offers ", plugin.devices.size(), " devices, not ", *count), "Ask for fewer");
    }
    plugin.devices.resize(count.value_or(std::min(plugin.devices.size(), kMostDevices)));
    for (auto& device : plugin.devices) inventory_.entries.push_back({kind, std::move(device)});
    inventory_.reason += concat("; the plug-in is ", request.path, " (", plugin.version, ")");
  }

  DeviceSettings settings_;
  const Folders& folders_;
  Inventory inventory_;
};

}  // namespace

Inventory choose_devices(const DeviceSettings& settings, const Folders& folders) {
  return Chooser(settings, folders).run();
}

std::vector<std::string> survey(const Folders& folders) {
  const auto state = [&](const Package& package) {
    const std::string path = find(package, folders);
    return concat(package.name, path.empty() ? " is not installed" : " is at ", path);
  };
  const CudaCards cards = find_cuda_cards();
  const std::string gpus =
      cards.count == 0 ? cards.why_none
                       : concat(cards.count, " card(s), and a driver for CUDA ", cuda_version(cards.driver_version));
  std::vector lines = {concat("TPU: ", count_tpu_chips(), " chip(s); ", state(kTpu)),
                       concat("CUDA: ", gpus, "; ", state(kCuda[0]), "; ", state(kCuda[1])),
                       concat("CPU_XLA: only when PJRT_DEVICE names it; ", state(kXlaCpu)),
                       concat("CPU: Lazuli's own compiler, which needs no plug-in")};
  if (!pjrt::can_open_plugins()) lines.emplace_back("This build had no PJRT header, so it can open no plug-in");
  return lines;
}

}  // namespace lazuli::discovery
