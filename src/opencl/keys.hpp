// The keys under which a device's tunings and binaries are stored.

#pragma once

#include "opencl/device.hpp"

namespace fusion_cache::opencl {

/// Gives a device that is otherwise described its `model`, its `architecture`, and their former values.
void assign_keys(Device& device);

/// A device's name without the versions of Linux, LLVM and the like, which Mesa puts into it.
std::string without_versions(std::string name);

}  // namespace fusion_cache::opencl
