#pragma once

#include "opencl/device.hpp"

namespace fusion_cache::opencl {

/// NVIDIA's machine code for `ptx`, made by the driver itself, with no toolkit. Of the build options, only
/// `-cl-nv-maxrregcount` still matters at this stage.
std::string make_cubin(const Device& device, const std::string& ptx, const std::string& options);

/// Whether the PTX and its options use only what is known to work alike from a cubin, so that one can be trusted with
/// no run to check it.
bool cubin_is_equivalent(std::string_view ptx, const std::string& options);

/// PTX for `sm_90`, with the instructions that `program::kSm90aMark` has hidden from the compiler.
std::string retargeted_to_sm90a(const std::string& ptx);

}  // namespace fusion_cache::opencl
