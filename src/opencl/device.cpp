#include "opencl/device.hpp"

#include <CL/cl_ext.h>

#include <bit>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "definition/includes.hpp"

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

program::Target target_of(cl_device_id id) {
  program::Target target;
  const auto type = property<cl_device_type>(id, CL_DEVICE_TYPE);
  target.is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0 && (type & CL_DEVICE_TYPE_GPU) == 0;
  target.has_f64 = property<cl_device_fp_config>(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
  target.has_exact_division =
      (property<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  if (target.is_cpu) {
    target.vector_bytes = 4 * std::clamp<std::int64_t>(number<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 4, 16);
    return target;
  }
  target.compute_units = number<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  target.max_group =
      static_cast<std::int64_t>(std::bit_floor(property<std::size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE)));
  target.local_bytes = number<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  if (property<std::string>(id, CL_DEVICE_EXTENSIONS).find("cl_nv_device_attribute_query") != std::string::npos) {
    target.compute_capability =
        static_cast<std::int32_t>(10 * number<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                                  number<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
  }
  return target;
}

/// These change the code that the device's driver makes.
void add_variables(Device& device, std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const std::string value = environment(variable); !value.empty())
      device.architecture += fmt::format(" {}={}", variable, value);
  }
}

/// PoCL names a CPU "driver-architecture-model", and has renamed its drivers between versions.
void describe_pocl(Device& device) {
  device.target.needs_dry_run = device.target.is_cpu;
  if (device.target.is_cpu) device.model = device.name.substr(device.name.find('-') + 1);
  const auto version = property<std::string>(device.id, CL_DEVICE_VERSION);
  if (const std::size_t at = version.find("HSTR: "); at != std::string::npos)
    device.architecture = version.substr(at + 6);
  device.driver = info<std::string>(clGetPlatformInfo, property<cl_platform_id>(device.id, CL_DEVICE_PLATFORM),
                                    cl_platform_info{CL_PLATFORM_VERSION});
  add_variables(device, {"POCL_EXTRA_BUILD_FLAGS", "POCL_WORK_GROUP_METHOD", "POCL_WORK_GROUP_SPECIALIZATION",
                         "POCL_LLVM_CPU_NAME", "POCL_KERNELLIB_NAME"});
}

}  // namespace

Device Device::describe(cl_device_id id) {
  Device device;
  device.id = id;
  device.name = device.model = device.architecture = property<std::string>(id, CL_DEVICE_NAME);
  device.platform = info<std::string>(clGetPlatformInfo, property<cl_platform_id>(id, CL_DEVICE_PLATFORM),
                                      cl_platform_info{CL_PLATFORM_NAME});
  device.is_gpu = (property<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  device.memory_bytes = number<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  device.largest_buffer = number<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  device.target = target_of(id);
  device.driver_version = property<std::string>(id, CL_DRIVER_VERSION);
  device.driver = device.platform + " " + device.driver_version;
  if (device.is_nvidia()) device.architecture = fmt::format("sm_{}", device.target.compute_capability);
  if (device.platform == "Portable Computing Language") describe_pocl(device);
  if (device.platform.starts_with("AMD"))
    add_variables(device, {"AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"});
  if (device.platform == "Clover") add_variables(device, {"CLOVER_EXTRA_BUILD_OPTIONS"});
  if (device.platform == "Oclgrind") add_variables(device, {"OCLGRIND_BUILD_OPTIONS"});
  if (const std::string headers = definition::digest_of_forced_headers(); !headers.empty())
    device.architecture += " headers=" + headers;
  return device;
}

std::vector<Device> list_devices() {
  const auto listed = []<class T>(std::vector<T> ids, const auto& query) {
    cl_uint count = 0;
    if (query(0U, nullptr, &count) == CL_SUCCESS) ids.resize(count);
    if (!ids.empty()) check(query(count, ids.data(), nullptr), "listing OpenCL devices");
    return ids;
  };
  std::vector<Device> devices;
  for (cl_platform_id platform : listed(std::vector<cl_platform_id>(), clGetPlatformIDs)) {
    const auto query = [&](cl_uint count, cl_device_id* ids, cl_uint* found) {
      return clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids, found);
    };
    append(devices, mapped(listed(std::vector<cl_device_id>(), query), Device::describe));
  }
  if (devices.empty()) {
    fail(ErrorKind::Device,
         "no OpenCL device was found. Install your GPU's OpenCL driver, or run on the CPU with PoCL: apt install "
         "pocl-opencl-icd");
  }
  return devices;
}

Device select_device(std::string text) {
  if (text.empty()) text = environment("FUSION_CACHE_DEVICE");
  const std::vector<Device> devices = list_devices();
  const std::optional<std::size_t> index = parse_number<std::size_t>(text);
  if (index && *index < devices.size()) return devices[*index];
  // A longer number may be a model's, as in "4090".
  const bool is_index = index && text.size() < 3;
  const auto found = std::ranges::find_if(devices, [&](const Device& device) {
    return text.empty()
               ? device.is_gpu
               : !is_index &&
                     lowercase(device.name + " " + device.platform + " " + device.driver).find(lowercase(text)) !=
                         std::string::npos;
  });
  if (found != devices.end()) return *found;
  if (text.empty()) return devices.front();
  std::size_t position = 0;
  refuse("no device matches '{}'; there are: {}", text,
         join(mapped(devices, [&](const Device& device) { return fmt::format("{} ({})", position++, device.name); })));
}

}  // namespace fusion_cache::opencl
