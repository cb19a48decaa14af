// Loads and stores of vectors whose lanes lie anywhere. Gather and scatter instructions are not used: where they exist
// at all, they measure several times slower than a shuffle, or than one access a lane.
#pragma once

#include "cpu/codegen/llvm.h"

namespace lazuli::cpu {

// Whether lanes this far apart are best loaded together with what lies between them.
constexpr bool is_short_stride(int64_t stride) { return stride == -1 || (stride >= 1 && stride <= 4); }

struct Access {
  llvm::Type type;
  // Lane 0; or with `offsets` the buffer, whose first element the lanes that are masked off may read.
  llvm::Value start;
  llvm::Value mask;  // If there is one. That of a store is on in lane 0.

  // Where the lanes are: one of the three.
  int64_t stride = 0;
  llvm::Value long_stride;  // Never with a mask.
  llvm::Value offsets;

  bool is_streamed = false;  // The memory that follows is likely to be wanted, and not to be in cache.
};

llvm::Value load_lanes(llvm::Function& function, const Access& access);
void store_lanes(llvm::Function& function, const Access& access, const llvm::Value& value);

}  // namespace lazuli::cpu
