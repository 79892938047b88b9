#pragma once

#include "opencl/device.hpp"

namespace fusion_cache::opencl {

/// NVIDIA's machine code for `ptx`, made by the driver itself, with no toolkit.
std::string make_cubin(const Device& device, const std::string& ptx);

}  // namespace fusion_cache::opencl
