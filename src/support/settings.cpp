#include "support/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <map>

#include "support/error.h"

namespace lazuli {
namespace {

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kSpaces) + 1));
}

std::string normalized(std::string_view text) {
  std::string result = trimmed(text);
  std::ranges::transform(result, result.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return result;
}

[[noreturn]] void reject(std::string_view source, std::string_view expected, std::string_view text) {
  throw UserError(ErrorKind::Value, concat(source, ": expected ", expected, ", but got '", text, "'"));
}

size_t parse_count(std::string_view source, std::string_view text) {
  const std::string digits = normalized(text);
  const char* const last = digits.data() + digits.size();
  size_t count = 0;
  if (std::from_chars(digits.data(), last, count).ptr != last || count == 0) {
    reject(source, "a whole number above 0", text);
  }
  return count;
}

bool parse_switch(std::string_view source, std::string_view text) {
  const std::string word = normalized(text);
  if (word == "1" || word == "on" || word == "true") return true;
  if (word == "0" || word == "off" || word == "false") return false;
  reject(source, "1 or 0", text);
}

size_t parse_device_count(std::string_view source, std::string_view text) {
  const size_t count = parse_count(source, text);
  if (count > kMostDevices) reject(source, concat("at most ", kMostDevices), text);
  return count;
}

// Scripts give -1 to a process that is alone.
std::optional<size_t> parse_rank(std::string_view source, std::string_view text) {
  if (normalized(text) == "-1") return std::nullopt;
  return normalized(text) == "0" ? 0 : parse_count(source, text);
}

int64_t parse_bytes(std::string_view source, std::string_view text) {
  const std::map<std::string, double> units = {{"mb", 1e6}, {"mib", 0x1p20}, {"gb", 1e9}, {"gib", 0x1p30}};
  const std::string size = normalized(text);
  double count = 0;
  const auto unit = units.find(trimmed(std::from_chars(size.data(), size.data() + size.size(), count).ptr));
  const double bytes = unit != units.end() ? count * unit->second : 0;
  if (!(bytes >= 1 && bytes < 0x1p62)) reject(source, "a size in MB, MiB, GB or GiB, as in '8GB'", text);
  return static_cast<int64_t>(bytes);
}

// No shell has expanded a tilde that was in quotes or in a file of settings.
std::string parse_path(std::string_view /*source*/, std::string_view text) {
  const std::string path = trimmed(text);
  const char* const home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path;
}

Verbosity parse_debug_switch(std::string_view source, std::string_view text) {
  return parse_switch(source, text) ? Verbosity::EarlyFlushes : Verbosity::Silent;
}

Verbosity parse_debug_level(std::string_view source, std::string_view text) {
  const std::string digits = normalized(text);
  if (digits.find_first_not_of("0123456789") != std::string::npos) reject(source, "0, 1 or 2", text);
  if (digits.find_first_not_of('0') == std::string::npos) return Verbosity::Silent;
  return parse_count(source, text) == 1 ? Verbosity::CompilesAndFallbacks : Verbosity::EarlyFlushes;
}

template <typename Field, typename Parse>
void read(const char* variable, Field& field, Parse parse) {
  const char* const text = std::getenv(variable);
  if (text != nullptr && !trimmed(text).empty()) field = parse(variable, text);
}

Settings from_environment() {
  Settings values;
  read("LAZULI_EXECUTOR", values.executor, parse_executor);
  read("LAZULI_MAX_PENDING_OPS", values.max_pending_ops, parse_count);
  read("LAZULI_MAX_UPLOADED_BYTES", values.max_uploaded_bytes, parse_count);
  read("LAZULI_WINOGRAD", values.winograd, parse_switch);
  read("LAZULI_TIME_KERNELS", values.time_kernels, parse_switch);
  read("LAZULI_COLLECTIVE_TIMEOUT", values.collective_seconds, parse_count);
  read("XLA_COMPILATION_CACHE_SIZE", values.cached_graphs, parse_count);
  read("PT_XLA_DEBUG", values.verbosity, parse_debug_switch);
  read("PT_XLA_DEBUG_LEVEL", values.verbosity, parse_debug_level);
  read("PT_XLA_DEBUG_FILE", values.explanations_file, parse_path);
  read("LAZULI_STRICT", values.strict, parse_switch);
  read("XLA_IR_DEBUG", values.source_lines, parse_switch);
  read("XLA_SAVE_TENSORS_FILE", values.graphs_file, parse_path);
  read("XLA_SAVE_TENSORS_FMT", values.graphs_format, parse_graph_format);
  read("XLA_METRICS_FILE", values.metrics_file, parse_path);
  read("XLA_PERSISTENT_CACHE_PATH", values.disk_cache_path, parse_path);
  read("XLA_PERSISTENT_CACHE_READ_ONLY", values.disk_cache_read_only, parse_switch);
  read("LAZULI_DISK_CACHE_SIZE", values.disk_cache_bytes, parse_bytes);
  for (const char* variable : {"XLA_FLAGS", "LIBTPU_INIT_ARGS"}) {
    read(variable, values.plugin_flags,
         [&](const char*, const char* text) { return concat(values.plugin_flags, variable, "=", text, "\n"); });
  }
  return values;
}

}  // namespace

const Settings& settings() {
  static const Settings values = from_environment();
  return values;
}

DeviceSettings device_settings() {
  DeviceSettings values;
  read("PJRT_DEVICE", values.kind, [](const char*, const char* text) { return in_capitals(trimmed(text)); });
  read("PJRT_LIBRARY_PATH", values.library, parse_path);
  read("CPU_NUM_DEVICES", values.cpu_count, parse_device_count);
  read("GPU_NUM_DEVICES", values.gpu_count, parse_device_count);
  if (std::getenv("WORLD_SIZE") != nullptr) read("LOCAL_RANK", values.local_rank, parse_rank);
  read("PJRT_LOCAL_PROCESS_RANK", values.local_rank, parse_rank);
  read("LAZULI_MEMORY_LIMIT", values.memory_limit, parse_bytes);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const std::string_view text = *entry; text.starts_with("XRT_")) {
      values.xrt_variables.append(values.xrt_variables.empty() ? "" : ", ").append(text.substr(0, text.find('=')));
    }
  }
  return values;
}

std::string in_capitals(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return result;
}

Executor parse_executor(std::string_view source, std::string_view text) {
  for (const Executor executor : {Executor::Compiled, Executor::Reference}) {
    if (normalized(text) == name(executor)) return executor;
  }
  reject(source, "'compiled' or 'reference'", text);
}

GraphFormat parse_graph_format(std::string_view source, std::string_view text) {
  const std::string word = normalized(text);
  if (word == "text") return GraphFormat::Text;
  if (word == "stablehlo" || word == "hlo") return GraphFormat::StableHlo;
  if (word == "dot") return GraphFormat::Dot;
  reject(source, "'text', 'stablehlo' or 'dot'", text);
}

std::string_view name(Executor executor) { return executor == Executor::Compiled ? "compiled" : "reference"; }

}  // namespace lazuli
