// A loader layer that turns the CPU's driver into another one, which is the same on every machine. Its "machine code"
// is the options and the source, so a cache that was made under it can be kept in the repository. It reports each build
// from source on standard error.
//
//   OTHER_DRIVER_VERSION  its version
//   OTHER_DRIVER_GROUP    the largest work-group that it launches
//   OTHER_DRIVER_NAME     its device's name
//   OTHER_DRIVER_PLATFORM its platform's name
//   OTHER_DRIVER_UNITS    makes the device a GPU with this many compute units
//   OTHER_DRIVER_WIDTH    the floats in a CPU's vector
//   OTHER_DRIVER_TIMER    what every command takes by its events, in nanoseconds
//   OTHER_DRIVER_LOCK     a file; only the process that has locked it can have a context
//   OTHER_DRIVER_BROKEN   the first device answers no question
//   OTHER_DRIVER_LATER    a file; a build with a callback returns at once, and starts when that file exists
//   OTHER_DRIVER_QUIRK    options that it adds in secret, which stand for a compiler's bug

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace {

cl_icd_dispatch real{};
cl_icd_dispatch other{};

struct Code {
  std::string source;
  std::string options = {};
  bool is_finished = false;
};

Code& code_of(cl_program program) {
  static auto* const kAll = new std::map<cl_program, Code>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return (*kAll)[program];
}

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

cl_uint number_setting(const char* name, const char* otherwise) {
  return static_cast<cl_uint>(std::stoul(setting(name, otherwise)));
}

/// Where the answer to a query goes.
struct Answer {
  std::size_t room;
  void* value;
  std::size_t* size;

  cl_int bytes(const void* from, std::size_t count) const {
    if (value != nullptr && room < count) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, from, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  }
  [[nodiscard]] cl_int text(const std::string& words) const { return bytes(words.c_str(), words.size() + 1); }
  template <class T>
  [[nodiscard]] cl_int number(T amount) const {
    return bytes(&amount, sizeof amount);
  }
};

cl_int platform_info(cl_platform_id platform, cl_platform_info name, std::size_t room, void* value, std::size_t* size) {
  return name == CL_PLATFORM_NAME ? Answer{room, value, size}.text(setting("OTHER_DRIVER_PLATFORM", "Other platform"))
                                  : real.clGetPlatformInfo(platform, name, room, value, size);
}

cl_int device_info(cl_device_id device, cl_device_info name, std::size_t room, void* value, std::size_t* size) {
  const Answer answer{room, value, size};
  static cl_device_id first = device;
  if (device == first && !setting("OTHER_DRIVER_BROKEN", "").empty()) return CL_INVALID_VALUE;
  if (const cl_uint units = number_setting("OTHER_DRIVER_UNITS", "0"); units > 0) {
    if (name == CL_DEVICE_TYPE) return answer.number(cl_device_type{CL_DEVICE_TYPE_GPU});
    if (name == CL_DEVICE_MAX_COMPUTE_UNITS) return answer.number(units);
    if (name == CL_DEVICE_MAX_WORK_GROUP_SIZE) return answer.number(std::size_t{256});
    if (name == CL_DEVICE_LOCAL_MEM_SIZE) return answer.number(cl_ulong{32768});
  }
  switch (name) {
    case CL_DEVICE_NAME: return answer.text(setting("OTHER_DRIVER_NAME", "Other device"));
    case CL_DRIVER_VERSION: return answer.text(setting("OTHER_DRIVER_VERSION", "1"));
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT: return answer.number(number_setting("OTHER_DRIVER_WIDTH", "4"));
    case CL_DEVICE_SINGLE_FP_CONFIG: return answer.number(cl_device_fp_config{CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST});
    default: return real.clGetDeviceInfo(device, name, room, value, size);
  }
}

cl_int group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, std::size_t room, void* value,
                  std::size_t* size) {
  return name == CL_KERNEL_WORK_GROUP_SIZE
             ? Answer{room, value, size}.number(std::size_t{number_setting("OTHER_DRIVER_GROUP", "4096")})
             : real.clGetKernelWorkGroupInfo(kernel, device, name, room, value, size);
}

cl_int profiling_info(cl_event event, cl_profiling_info name, std::size_t room, void* value, std::size_t* size) {
  if (setting("OTHER_DRIVER_TIMER", "").empty()) return real.clGetEventProfilingInfo(event, name, room, value, size);
  return Answer{room, value, size}.number(
      cl_ulong{name == CL_PROFILING_COMMAND_END ? number_setting("OTHER_DRIVER_TIMER", "") : 0});
}

cl_context create_context(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                          void (*notify)(const char*, const void*, std::size_t, void*), void* data, cl_int* status) {
  static const std::string kLock = setting("OTHER_DRIVER_LOCK", "");
  static const int kFile = open(kLock.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (kLock.empty() || flock(kFile, LOCK_EX | LOCK_NB) == 0)
    return real.clCreateContext(properties, count, devices, notify, data, status);
  if (status != nullptr) *status = CL_DEVICE_NOT_AVAILABLE;
  return nullptr;
}

cl_program create(cl_context context, const Code& code, cl_int* status) {
  const char* text = code.source.c_str();
  cl_program program = real.clCreateProgramWithSource(context, 1, &text, nullptr, status);
  code_of(program) = code;
  return program;
}

cl_program from_source(cl_context context, cl_uint count, const char** texts, const std::size_t* lengths,
                       cl_int* status) {
  Code code;
  for (cl_uint i = 0; i < count; ++i)
    code.source.append(texts[i], lengths != nullptr && lengths[i] > 0 ? lengths[i] : std::strlen(texts[i]));
  return create(context, code, status);
}

cl_program from_binary(cl_context context, cl_uint /*count*/, const cl_device_id* /*devices*/,
                       const std::size_t* lengths, const unsigned char** binaries, cl_int* /*each*/, cl_int* status) {
  const std::string binary(reinterpret_cast<const char*>(binaries[0]), lengths[0]);
  const std::size_t end = binary.find('\n');
  return create(context, {binary.substr(end + 1), binary.substr(0, end), true}, status);
}

cl_int build(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
             void (*notify)(cl_program, void*), void* data) {
  Code& code = code_of(program);
  if (!code.is_finished) {
    std::cerr << "building from sources\n";
    code.options = (options != nullptr ? options : "") + (" " + setting("OTHER_DRIVER_QUIRK", ""));
  }
  const std::string awaited = setting("OTHER_DRIVER_LATER", "");
  if (notify == nullptr || awaited.empty())
    return real.clBuildProgram(program, count, devices, code.options.c_str(), notify, data);
  std::thread([=, options = code.options] {
    while (!std::filesystem::exists(awaited)) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    real.clBuildProgram(program, 0, nullptr, options.c_str(), notify, data);
  }).detach();
  return CL_SUCCESS;
}

cl_int program_info(cl_program program, cl_program_info name, std::size_t room, void* value, std::size_t* size) {
  if (name != CL_PROGRAM_BINARY_SIZES && name != CL_PROGRAM_BINARIES)
    return real.clGetProgramInfo(program, name, room, value, size);
  const std::string binary = code_of(program).options + "\n" + code_of(program).source;
  if (name == CL_PROGRAM_BINARY_SIZES) return Answer{room, value, size}.number(binary.size());
  binary.copy(*static_cast<char**>(value), binary.size());
  return CL_SUCCESS;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* offset,
              const std::size_t* global, const std::size_t* local, cl_uint waits, const cl_event* wait_for,
              cl_event* event) {
  std::size_t group = 1;
  for (cl_uint axis = 0; local != nullptr && axis < axes; ++axis) group *= local[axis];
  if (group > number_setting("OTHER_DRIVER_GROUP", "4096")) return CL_INVALID_WORK_GROUP_SIZE;
  return real.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, waits, wait_for, event);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info param_name, std::size_t param_value_size,
                                                     void* param_value, std::size_t* param_value_size_ret) {
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return Answer{param_value_size, param_value, param_value_size_ret}.number(
      cl_layer_api_version{CL_LAYER_API_VERSION_100});
}

[[gnu::visibility("default")]] cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                                  cl_uint* num_entries_ret,
                                                  const cl_icd_dispatch** layer_dispatch_ret) {
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof real / sizeof(void*));
  std::memcpy(&real, target_dispatch, *num_entries_ret * sizeof(void*));
  other = real;
  other.clGetPlatformInfo = platform_info;
  other.clGetDeviceInfo = device_info;
  other.clGetKernelWorkGroupInfo = group_info;
  other.clGetEventProfilingInfo = profiling_info;
  other.clCreateContext = create_context;
  other.clCreateProgramWithSource = from_source;
  other.clCreateProgramWithBinary = from_binary;
  other.clBuildProgram = build;
  other.clGetProgramInfo = program_info;
  other.clEnqueueNDRangeKernel = launch;
  *layer_dispatch_ret = &other;
  return CL_SUCCESS;
}
}
