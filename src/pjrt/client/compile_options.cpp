// The field numbers are those of xla/pjrt/proto/compile_options.proto and xla/xla_data.proto.
#include "pjrt/client/compile_options.h"

namespace lazuli::pjrt {
namespace {

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(uint64_t number, int64_t value) { return varint(number << 3) + varint(value); }

std::string field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string turn_off(const std::string& flag) {
  const std::string is_false = field(/*bool_field*/ 2, 0);
  return field(/*env_option_overrides*/ 7, field(/*key*/ 1, flag) + field(/*value*/ 2, is_false));
}

}  // namespace

std::string compile_options(std::span<const int64_t> device_ids) {
  const int64_t replicas = std::ssize(device_ids);
  std::string devices;
  for (const int64_t id : device_ids) devices += field(/*replica_device_ids*/ 1, id);
  const std::string assignment = field(/*replica_count*/ 1, replicas) + field(/*computation_count*/ 2, 1) +
                                 field(/*computation_devices*/ 3, devices);
  const std::string build = field(/*device_ordinal, which then follows from the assignment*/ 1, -1) +
                            field(/*num_replicas*/ 4, replicas) + field(/*num_partitions*/ 5, 1) +
                            field(/*device_assignment*/ 9, assignment);
  // The first flag lets XLA skip a rounding to a half, and the second lets Max and Min lose a NaN.
  return field(/*executable_build_options*/ 3, build) + turn_off("xla_allow_excess_precision") +
         turn_off("xla_cpu_enable_fast_min_max");
}

}  // namespace lazuli::pjrt
