// Every environment variable that Lazuli reads. None is needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lazuli {

enum class Executor { Compiled, Reference };
enum class GraphFormat { Text, StableHlo, Dot };
// Each level explains what the one before it does, and more.
enum class Verbosity { Silent, CompilesAndFallbacks, EarlyFlushes };

// An empty string is a variable that is not set.
struct Settings {
  Executor executor = Executor::Compiled;
  size_t max_pending_ops = 20'000;
  size_t max_uploaded_bytes = size_t{1} << 29;
  size_t cached_graphs = 2048;
  bool winograd = true;
  bool time_kernels = false;
  size_t collective_seconds = 1800;

  Verbosity verbosity = Verbosity::Silent;
  std::string explanations_file;
  bool strict = false;
  bool source_lines = false;
  std::string graphs_file;
  GraphFormat graphs_format = GraphFormat::Text;
  std::string metrics_file;

  std::string disk_cache_path;
  bool disk_cache_read_only = false;
  int64_t disk_cache_bytes = int64_t{1} << 31;
  std::string plugin_flags;  // Plug-ins read these themselves, and they change the code that comes out.
};

// Reads the environment on the first call. Throws a UserError that names a variable with a bad value.
const Settings& settings();

// Of one kind. PyTorch keeps a device's index in a signed byte.
constexpr size_t kMostDevices = 64;

struct DeviceSettings {
  std::string kind;  // In capitals.
  std::string library;
  size_t cpu_count = 1;
  std::optional<size_t> gpu_count;
  std::optional<size_t> local_rank;  // In a launch of a process a device, which of the host's devices is this one's.
  std::optional<int64_t> memory_limit;
  std::string xrt_variables;  // The names of those that are set.
};

// Reads the environment on each call, so that a choice that failed can be corrected. Throws as `settings` does.
DeviceSettings device_settings();

std::string in_capitals(std::string_view text);

// Like every setting, it ignores letter case and surrounding spaces. `source` names the text in an error.
Executor parse_executor(std::string_view source, std::string_view text);
std::string_view name(Executor executor);
GraphFormat parse_graph_format(std::string_view source, std::string_view text);

}  // namespace lazuli
