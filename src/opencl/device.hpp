#pragma once

#include <vector>

#include "opencl/handle.hpp"
#include "program/target.hpp"

namespace fusion_cache::opencl {

inline constexpr std::string_view kPoclPlatform = "Portable Computing Language";

struct Device {
  static Device describe(cl_device_id id);

  cl_device_id id = nullptr;
  std::string name;
  std::string platform;
  bool is_gpu = false;
  std::int64_t memory_bytes = 0;
  std::int64_t largest_buffer = 0;
  program::Target target;

  bool is_available = true;

  /// The key of tunings: the same for equal hardware, whatever the versions of Linux and the driver.
  std::string model;
  /// The key of binaries: the instruction set, and any driver variables that change code.
  std::string architecture;
  /// What release 0.1.0 had for those two, where that differs. They are read and never written.
  std::string former_model;
  std::string former_architecture;
  std::string driver;
  /// `CL_DRIVER_VERSION`. It is no part of a binary's key, but what failed under another is tried again.
  std::string driver_version;

  [[nodiscard]] bool is_nvidia() const { return target.compute_capability > 0; }
  [[nodiscard]] bool is_rusticl() const { return platform == "rusticl"; }
  /// Whether plans that are stored under this key are for it.
  [[nodiscard]] bool answers_to(const std::string& stored_model) const;
};

/// In the loader's order. A device whose driver fails to describe it is left out, and added to `faults`.
std::vector<Device> list_devices(std::vector<std::string>* faults = nullptr);

/// By index or by a part of its name. Empty text means `FUSION_CACHE_DEVICE`, else the first GPU that is available,
/// else the first device that is.
Device select_device(std::string text);

}  // namespace fusion_cache::opencl
