// Gets an executable for a module: from the disk cache if it is there, and otherwise from the plug-in's compiler.
#pragma once

#include "pjrt/client/context.h"

namespace lazuli::pjrt {

// With a replica on each of the devices that have these ids.
Owned<PJRT_LoadedExecutable> load_or_compile(const Context& context, std::string module, const ir::Dims& device_ids);

// The part of a loaded executable that is not tied to a device.
Owned<PJRT_Executable> code_of(const Owned<PJRT_LoadedExecutable>& executable);

}  // namespace lazuli::pjrt
