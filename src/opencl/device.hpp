#pragma once

#include <vector>

#include "opencl/handle.hpp"
#include "program/target.hpp"

namespace fusion_cache::opencl {

struct Device {
  static Device describe(cl_device_id id);

  cl_device_id id = nullptr;
  std::string name;
  std::string platform;
  bool is_gpu = false;
  std::int64_t memory_bytes = 0;
  std::int64_t largest_buffer = 0;
  program::Target target;

  /// The key of tunings: the same for equal hardware, whatever the driver's version.
  std::string model;
  /// The key of binaries: the instruction set, and any driver variables that change code.
  std::string architecture;
  std::string driver;
  /// `CL_DRIVER_VERSION`. It is no part of a binary's key, but what failed under another is tried again.
  std::string driver_version;

  [[nodiscard]] bool is_nvidia() const { return target.compute_capability > 0; }
};

/// In the loader's order.
std::vector<Device> list_devices();

/// By index or by a part of its name. Empty text means `FUSION_CACHE_DEVICE`, else the first GPU, else the first
/// device.
Device select_device(std::string text);

}  // namespace fusion_cache::opencl
