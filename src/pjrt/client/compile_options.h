// XLA's CompileOptionsProto, serialised. We set so few fields that a Protocol Buffers library would not pay.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace lazuli::pjrt {

// For one replica on each of the devices with these ids.
std::string compile_options(std::span<const int64_t> device_ids);

}  // namespace lazuli::pjrt
