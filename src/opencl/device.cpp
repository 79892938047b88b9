#include "opencl/device.hpp"

#include <CL/cl_ext.h>

#include <bit>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "opencl/keys.hpp"

namespace fusion_cache::opencl {
namespace {

template <class T>
T property(cl_device_id id, cl_device_info name) {
  return info<T>(clGetDeviceInfo, id, name);
}

template <class T>
std::int64_t number(cl_device_id id, cl_device_info name) {
  return static_cast<std::int64_t>(property<T>(id, name));
}

/// For a property that an old device may not know.
template <class T>
T property_or(cl_device_id id, cl_device_info name, T otherwise) {
  T value{};
  return clGetDeviceInfo(id, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : otherwise;
}

std::string platform_text(cl_platform_id platform, cl_platform_info name) {
  return info<std::string>(clGetPlatformInfo, platform, name);
}

program::Target target_of(cl_device_id id, bool is_pocl) {
  program::Target target;
  const auto type = property<cl_device_type>(id, CL_DEVICE_TYPE);
  target.is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0 && (type & CL_DEVICE_TYPE_GPU) == 0;
  target.has_f64 = property_or<cl_device_fp_config>(id, CL_DEVICE_DOUBLE_FP_CONFIG, 0) != 0;
  target.has_exact_division =
      (property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  if (target.is_cpu) {
    target.vector_bytes =
        4 * std::clamp<std::int64_t>(property_or<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 4), 4, 16);
    target.needs_dry_run = is_pocl;
    return target;
  }
  target.compute_units = number<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  target.max_group =
      static_cast<std::int64_t>(std::bit_floor(property<std::size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE)));
  target.local_bytes = number<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  // PoCL's driver for CUDA has the extension too, but its binaries are not PTX.
  if (!is_pocl &&
      property<std::string>(id, CL_DEVICE_EXTENSIONS).find("cl_nv_device_attribute_query") != std::string::npos) {
    target.compute_capability =
        static_cast<std::int32_t>(10 * number<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                                  number<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
  }
  return target;
}

template <class T, class Query>
std::vector<T> listed(const Query& query) {
  std::vector<T> ids;
  cl_uint count = 0;
  if (query(0U, nullptr, &count) == CL_SUCCESS) ids.resize(count);
  if (!ids.empty()) check(query(count, ids.data(), nullptr), "listing OpenCL devices");
  return ids;
}

}  // namespace

Device Device::describe(cl_device_id id) {
  auto* const platform = property<cl_platform_id>(id, CL_DEVICE_PLATFORM);
  Device device;
  device.id = id;
  device.name = property<std::string>(id, CL_DEVICE_NAME);
  device.platform = platform_text(platform, CL_PLATFORM_NAME);
  const bool is_pocl = device.platform == kPoclPlatform;
  device.is_gpu = (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  device.is_available = property_or<cl_bool>(id, CL_DEVICE_AVAILABLE, CL_TRUE) != CL_FALSE;
  device.memory_bytes = number<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  device.largest_buffer = number<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  device.target = target_of(id, is_pocl);
  device.driver_version = property<std::string>(id, CL_DRIVER_VERSION);
  device.driver =
      is_pocl ? platform_text(platform, CL_PLATFORM_VERSION) : device.platform + " " + device.driver_version;
  assign_keys(device);
  return device;
}

std::vector<Device> list_devices(std::vector<std::string>* faults) {
  std::vector<Device> devices;
  std::vector<std::string> broken;
  const std::vector<cl_platform_id> platforms = listed<cl_platform_id>(clGetPlatformIDs);
  for (cl_platform_id platform : platforms) {
    const auto attempt = [&](const auto& work) {
      try {
        work();
      } catch (const Error& error) {
        broken.push_back(
            fmt::format("a device of platform {} is left out: {}", position_of(platforms, platform), error.what()));
      }
    };
    std::vector<cl_device_id> ids;
    attempt([&] {
      ids = listed<cl_device_id>([&](cl_uint count, cl_device_id* into, cl_uint* found) {
        return clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, into, found);
      });
    });
    for (cl_device_id id : ids) attempt([&] { devices.push_back(Device::describe(id)); });
  }
  if (devices.empty() && !broken.empty()) fail(ErrorKind::Device, "no OpenCL device works; {}", join(broken, "; "));
  if (devices.empty()) {
    fail(ErrorKind::Device,
         "no OpenCL device was found. Install your GPU's OpenCL driver, or run on the CPU with PoCL: apt install "
         "pocl-opencl-icd");
  }
  if (faults != nullptr) *faults = std::move(broken);
  return devices;
}

Device select_device(std::string text) {
  if (text.empty()) text = environment("FUSION_CACHE_DEVICE");
  const std::vector<Device> devices = list_devices();
  if (text.empty())
    return *std::ranges::min_element(devices, {},
                                     [](const Device& one) { return std::pair(!one.is_available, !one.is_gpu); });
  const std::optional<std::size_t> index = parse_number<std::size_t>(text);
  if (index && *index < devices.size()) return devices[*index];
  // A longer number may be a model's, as in "4090".
  const bool is_index = index && text.size() < 3;
  const auto found = std::ranges::find_if(devices, [&](const Device& device) {
    return !is_index && lowercase(device.name + " " + device.platform + " " + device.driver).find(lowercase(text)) !=
                            std::string::npos;
  });
  if (found != devices.end()) return *found;
  std::size_t position = 0;
  refuse("no device matches '{}'; there are: {}", text,
         join(mapped(devices, [&](const Device& device) { return fmt::format("{} ({})", position++, device.name); })));
}

}  // namespace fusion_cache::opencl
