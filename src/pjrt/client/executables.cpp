#include "pjrt/client/executables.h"

#include <fstream>

#include "pjrt/client/compile_options.h"
#include "support/disk_cache.h"
#include "support/metrics.h"
#include "support/settings.h"

namespace lazuli::pjrt {
namespace {

// The first processor's model and features, on x86-64 and on Arm. XLA's CPU back end compiles for exactly those.
std::string host_processor() {
  std::ifstream file("/proc/cpuinfo");
  std::string text;
  for (std::string line; std::getline(file, line) && !line.empty();) {
    for (const char* field : {"model", "flags", "Features", "CPU "}) {
      if (line.starts_with(field)) text += line + "\n";
    }
  }
  return text;
}

std::string key_for(const Context& context, const std::string& options, const std::string& module) {
  static const std::string processor = host_processor();
  const Api& api = context.api();
  const auto version = LAZULI_PJRT_CALL(api, Client_PlatformVersion, .client = context.client());
  return concat("PJRT ", api.version(), "\n", api.build(), "\n",
                std::string_view(version.platform_version, version.platform_version_size), "\n", context.kind(), "\n",
                processor, settings().plugin_flags, options, "\n", module);
}

Owned<PJRT_LoadedExecutable> compile(const Context& context, const std::string& options, std::string& module) {
  constexpr std::string_view kFormat = "mlir";
  const PJRT_Program program{PJRT_Program_STRUCT_SIZE, nullptr,       module.data(), module.size(),
                             kFormat.data(),           kFormat.size()};
  return {LAZULI_PJRT_CALL(context.api(), Client_Compile, .client = context.client(), .program = &program,
                           .compile_options = options.data(), .compile_options_size = options.size())
              .executable,
          context.api()};
}

Owned<PJRT_LoadedExecutable> deserialize(const Context& context, const std::string& bytes) {
  return {LAZULI_PJRT_CALL(context.api(), Executable_DeserializeAndLoad, .client = context.client(),
                           .serialized_executable = bytes.data(), .serialized_executable_size = bytes.size())
              .loaded_executable,
          context.api()};
}

std::string serialize(const Owned<PJRT_LoadedExecutable>& executable) {
  const Owned<PJRT_Executable> code = code_of(executable);
  const auto result = LAZULI_PJRT_CALL(executable.get_deleter(), Executable_Serialize, .executable = code.get());
  const std::unique_ptr<PJRT_SerializedExecutable, void (*)(PJRT_SerializedExecutable*)> owner(
      result.serialized_executable, result.serialized_executable_deleter);
  return {result.serialized_bytes, result.serialized_bytes_size};
}

}  // namespace

Owned<PJRT_LoadedExecutable> load_or_compile(const Context& context, std::string module, const ir::Dims& device_ids) {
  const std::string options = compile_options(device_ids);
  DiskCache* const cache = disk_cache();
  if (cache == nullptr) return compile(context, options, module);

  // A plug-in need not be able to save an executable, nor to load all that it has saved.
  const std::string key = key_for(context, options, module);
  try {
    if (const auto bytes = cache->load(key)) return deserialize(context, *bytes);
  } catch (const UserError&) {
    ++metrics::counter("PersistentCacheLoadFailure");
  }
  Owned<PJRT_LoadedExecutable> executable = compile(context, options, module);
  try {
    if (!cache->is_read_only()) cache->store(key, serialize(executable));
  } catch (const UserError&) {
    ++metrics::counter("PersistentCacheStoreFailure");
  }
  return executable;
}

Owned<PJRT_Executable> code_of(const Owned<PJRT_LoadedExecutable>& executable) {
  const Api& api = executable.get_deleter();
  return {LAZULI_PJRT_CALL(api, LoadedExecutable_GetExecutable, .loaded_executable = executable.get()).executable, api};
}

}  // namespace lazuli::pjrt
