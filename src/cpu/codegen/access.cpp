#include "cpu/codegen/access.h"

#include <algorithm>

namespace lazuli::cpu {
namespace {

using llvm::Value;

// The stretch of memory that a short stride covers, as one wide vector.
struct Stretch {
  Stretch(llvm::Function& function, const Access& access) {
    const int64_t lanes = access.type.lanes;
    const int64_t lowest = std::min<int64_t>(access.stride * (lanes - 1), 0);
    type = access.type.times(lanes * std::abs(access.stride));
    start = function.address(access.type.times(1), access.start, llvm::index_constant(lowest));
    owners.resize(type.lanes, lanes);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      places.push_back(lane * access.stride - lowest);
      owners[places.back()] = lane;
    }
    if (!access.mask && type.lanes == lanes) return;
    const auto all = [&](int64_t on) { return function.broadcast(llvm::integer_constant(llvm::kBool, on), lanes); };
    mask = function.shuffle(access.mask ? access.mask : all(1), all(0), owners);
  }

  llvm::Type type;
  Value start;
  Value mask;
  ir::Dims places;  // By lane.
  ir::Dims owners;  // By place: its lane, or one past the last.
};

// The lanes that are masked off get `elsewhere` as their offset.
llvm::Values lane_addresses(llvm::Function& function, const Access& access, const Value& elsewhere) {
  const llvm::Type element = access.type.times(1);
  const Value offsets = access.mask ? function.select(access.mask, access.offsets, elsewhere) : access.offsets;
  llvm::Values addresses;
  for (int64_t lane = 0; lane < access.type.lanes; ++lane) {
    addresses.push_back(offsets     ? function.address(element, access.start, function.extract(offsets, lane))
                        : lane == 0 ? access.start
                                    : function.address(element, addresses.back(), access.long_stride));
  }
  return addresses;
}

// A processor may not learn what to fetch from masked accesses, which then wait for memory at each line.
void look_ahead(llvm::Function& function, const Value& start, const Value& mask) {
  constexpr int64_t kBytesAhead = 1024;
  if (mask) function.prefetch(function.address(llvm::integer(8), start, llvm::index_constant(kBytesAhead)));
}

bool is_scattered(const Access& access) { return access.offsets || access.long_stride; }
bool is_contiguous(const Access& access) {
  return access.type.lanes == 1 || (access.stride == 1 && !is_scattered(access));
}

}  // namespace

Value load_lanes(llvm::Function& function, const Access& access) {
  if (is_contiguous(access)) {
    if (access.is_streamed) look_ahead(function, access.start, access.mask);
    return function.load(access.type, access.start, access.mask);
  }
  if (!is_scattered(access)) {
    const Stretch stretch(function, access);
    if (access.is_streamed) look_ahead(function, stretch.start, stretch.mask);
    const Value wide = function.load(stretch.type, stretch.start, stretch.mask);
    return function.shuffle(wide, wide, stretch.places);
  }
  Value vector{access.type, "poison"};
  int64_t lane = 0;
  for (const Value& address : lane_addresses(function, access, llvm::index_constant(0))) {
    vector = function.insert(vector, function.load(access.type.times(1), address, {}), lane++);
  }
  return vector;
}

void store_lanes(llvm::Function& function, const Access& access, const Value& value) {
  Value vector = function.broadcast(value, access.type.lanes);
  if (is_contiguous(access)) return function.store(vector, access.start, access.mask);
  if (!is_scattered(access)) {
    const Stretch stretch(function, access);
    if (access.is_streamed) look_ahead(function, stretch.start, stretch.mask);
    return function.store(function.shuffle(vector, vector, stretch.owners), stretch.start, stretch.mask);
  }
  // The lanes that are masked off repeat the store of lane 0.
  if (access.mask) vector = function.select(access.mask, vector, function.extract(vector, 0));
  int64_t lane = 0;
  for (const Value& address :
       lane_addresses(function, access, access.mask ? function.extract(access.offsets, 0) : Value{})) {
    function.store(function.extract(vector, lane++), address, {});
  }
}

}  // namespace lazuli::cpu
