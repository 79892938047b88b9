// The loader layer's entry points, and the calls that it takes over.

// The dispatch table has typed entries for all versions.
#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <cstring>

#include "base/text.hpp"
#include "layer/journal.hpp"
#include "layer/programs.hpp"

namespace fusion_cache::layer {
namespace {

cl_icd_dispatch next{};
cl_icd_dispatch hooked{};
/// The layer's own calls come back to it through the loader, and must go straight on.
thread_local bool is_inside = false;

/// Never destroyed, since programs are released from static destructors.
Programs& programs() {
  static auto* const kPrograms = new Programs;
  return *kPrograms;
}

/// Does the layer's part of a call. False where it did not, or failed; the driver's own answer then stands.
template <class Work>
bool intervene(const Work& work) noexcept {
  if (is_inside) return false;
  is_inside = true;
  try {
    work();
  } catch (const std::exception& error) {
    store::print_warning(error.what());
    return is_inside = false;
  }
  is_inside = false;
  return true;
}

cl_int answer(std::string_view bytes, std::size_t room, void* value, std::size_t* size) {
  if (value != nullptr && room < bytes.size()) return CL_INVALID_VALUE;
  if (value != nullptr) bytes.copy(static_cast<char*>(value), bytes.size());
  if (size != nullptr) *size = bytes.size();
  return CL_SUCCESS;
}

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T[1])};
}

std::string_view with_null(const std::string& text) { return {text.c_str(), text.size() + 1}; }

/// Those of the source. A cubin also holds the driver's own helper functions.
std::vector<std::string> kernel_names(const Program::Build& build) {
  std::vector<std::string> names = split(build.kernel_names, ';');
  std::erase(names, "");
  return names;
}

std::shared_ptr<const Program::Build> served(cl_program program) {
  return is_inside ? nullptr : programs().served(program);
}

cl_program built(cl_program program) {
  const auto build = served(program);
  return build ? build->stand_in.get() : program;
}

cl_program create_program(cl_context context, cl_uint count, const char** texts, const std::size_t* lengths,
                          cl_int* status) {
  cl_program program = next.clCreateProgramWithSource(context, count, texts, lengths, status);
  if (program == nullptr) return nullptr;
  intervene([&] {
    std::string text;
    for (cl_uint i = 0; i < count; ++i)
      text.append(texts[i], lengths != nullptr && lengths[i] > 0 ? lengths[i] : std::strlen(texts[i]));
    programs().add(program, std::move(text));
  });
  return program;
}

cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                     void (*notify)(cl_program, void*), void* data) {
  cl_device_id only = nullptr;
  const bool names_others =
      count > 0 && devices != nullptr &&
      next.clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof(cl_device_id), &only, nullptr) == CL_SUCCESS &&
      std::count(devices, devices + count, only) != count;
  const bool is_misused =
      names_others || (count == 0) != (devices == nullptr) || (notify == nullptr && data != nullptr);
  cl_int status = CL_SUCCESS;
  const auto compile = [&] { return next.clBuildProgram(program, count, devices, options, nullptr, nullptr); };
  if (is_misused || !intervene([&] { status = programs().build(program, options != nullptr ? options : "", compile); }))
    return next.clBuildProgram(program, count, devices, options, notify, data);
  if (notify != nullptr && (status == CL_SUCCESS || status == CL_BUILD_PROGRAM_FAILURE)) notify(program, data);
  return status;
}

cl_int get_program_info(cl_program program, cl_program_info name, std::size_t room, void* value, std::size_t* size) {
  const auto build = served(program);
  if (build && name == CL_PROGRAM_KERNEL_NAMES) return answer(with_null(build->kernel_names), room, value, size);
  if (build && name == CL_PROGRAM_NUM_KERNELS) return answer(bytes_of(kernel_names(*build).size()), room, value, size);
  if (!build || build->binary.empty() || (name != CL_PROGRAM_BINARY_SIZES && name != CL_PROGRAM_BINARIES)) {
    const bool is_about_code = name >= CL_PROGRAM_BINARY_SIZES && name != CL_PROGRAM_IL;
    return next.clGetProgramInfo(is_about_code ? built(program) : program, name, room, value, size);
  }
  const std::string& binary = build->binary;
  if (name == CL_PROGRAM_BINARY_SIZES) return answer(bytes_of(binary.size()), room, value, size);
  char* place = value != nullptr && room >= sizeof(char*) ? *static_cast<char**>(value) : nullptr;
  if (place != nullptr) binary.copy(place, binary.size());
  return answer(bytes_of(place), room, value, size);
}

cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name, std::size_t room,
                      void* value, std::size_t* size) {
  const auto build = served(program);
  if (!build || (name != CL_PROGRAM_BUILD_LOG && name != CL_PROGRAM_BUILD_OPTIONS))
    return next.clGetProgramBuildInfo(built(program), device, name, room, value, size);
  return answer(with_null(name == CL_PROGRAM_BUILD_LOG ? build->log : build->options), room, value, size);
}

cl_kernel adopted(cl_kernel kernel, cl_program program) {
  if (kernel != nullptr) intervene([&] { programs().add(kernel, program); });
  return kernel;
}

cl_int create_kernels(cl_program program, cl_uint room, cl_kernel* kernels, cl_uint* count) {
  cl_uint made = 0;
  cl_int status = CL_SUCCESS;
  if (const auto build = served(program)) {
    const std::vector<std::string> names = kernel_names(*build);
    if (kernels != nullptr && room < names.size()) return CL_INVALID_VALUE;
    for (; made < names.size() && status == CL_SUCCESS; ++made) {
      if (kernels != nullptr) kernels[made] = next.clCreateKernel(build->stand_in.get(), names[made].c_str(), &status);
    }
  } else {
    status = next.clCreateKernelsInProgram(program, room, kernels, &made);
  }
  for (cl_uint i = 0; status == CL_SUCCESS && kernels != nullptr && i < made; ++i) adopted(kernels[i], program);
  if (count != nullptr) *count = made;
  return status;
}

cl_int get_kernel_info(cl_kernel kernel, cl_kernel_info name, std::size_t room, void* value, std::size_t* size) {
  cl_program program = name == CL_KERNEL_PROGRAM ? programs().program_of(kernel) : nullptr;
  return program != nullptr ? answer(bytes_of(program), room, value, size)
                            : next.clGetKernelInfo(kernel, name, room, value, size);
}

cl_int release_program(cl_program program) {
  intervene([&] { programs().release(program); });
  return next.clReleaseProgram(program);
}

cl_int release_kernel(cl_kernel kernel) {
  cl_program program = is_inside ? nullptr : programs().release(kernel);
  const cl_int status = next.clReleaseKernel(kernel);
  if (program != nullptr) release_program(program);
  return status;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* offset,
              const std::size_t* global, const std::size_t* local, cl_uint count, const cl_event* wait_for,
              cl_event* event) {
  const auto given = [&](const std::size_t* sizes) {
    return std::span(sizes, sizes != nullptr && axes <= 3 ? axes : 0);
  };
  std::optional<Hash> signature;
  intervene([&] { signature = programs().new_launch(kernel, given(offset), given(global), given(local)); });
  if (!signature)
    return next.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, wait_for, event);
  cl_event done = nullptr;
  const cl_int status = next.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, wait_for, &done);
  if (status != CL_SUCCESS) return status;
  if (event != nullptr) next.clRetainEvent(*event = done);
  intervene([&] { programs().await_launch(kernel, *signature, opencl::Event(done)); });
  return status;
}

/// Passes the call on, and then does `After`.
template <auto Entry, void (*After)()>
void follow() {
  hooked.*Entry = [](auto... arguments) {
    const auto result = (next.*Entry)(arguments...);
    intervene(After);
    return result;
  };
}

void store_launches() { programs().store_launches(); }
void note_separate_compile() { note(kPassed, "is compiled and linked apart"); }

void install_hooks() {
  hooked = next;
  hooked.clCreateProgramWithSource = create_program;
  hooked.clBuildProgram = build_program;
  hooked.clGetProgramInfo = get_program_info;
  hooked.clGetProgramBuildInfo = get_build_info;
  hooked.clRetainProgram = [](cl_program program) {
    intervene([&] { programs().retain(program); });
    return next.clRetainProgram(program);
  };
  hooked.clReleaseProgram = release_program;
  hooked.clCreateKernel = [](cl_program program, const char* name, cl_int* status) {
    return adopted(next.clCreateKernel(built(program), name, status), program);
  };
  hooked.clCloneKernel = [](cl_kernel kernel, cl_int* status) {
    return adopted(next.clCloneKernel(kernel, status), programs().program_of(kernel));
  };
  hooked.clCreateKernelsInProgram = create_kernels;
  hooked.clGetKernelInfo = get_kernel_info;
  hooked.clRetainKernel = [](cl_kernel kernel) {
    intervene([&] { programs().retain(kernel); });
    return next.clRetainKernel(kernel);
  };
  hooked.clReleaseKernel = release_kernel;
  hooked.clEnqueueNDRangeKernel = launch;
  hooked.clEnqueueTask = [](cl_command_queue queue, cl_kernel kernel, cl_uint count, const cl_event* wait_for,
                            cl_event* event) {
    const std::size_t one = 1;
    return launch(queue, kernel, 1, nullptr, &one, &one, count, wait_for, event);
  };
  follow<&cl_icd_dispatch::clCompileProgram, note_separate_compile>();
  follow<&cl_icd_dispatch::clFinish, store_launches>();
  follow<&cl_icd_dispatch::clWaitForEvents, store_launches>();
  follow<&cl_icd_dispatch::clEnqueueReadBuffer, store_launches>();
  follow<&cl_icd_dispatch::clEnqueueReadBufferRect, store_launches>();
  follow<&cl_icd_dispatch::clEnqueueReadImage, store_launches>();
  follow<&cl_icd_dispatch::clEnqueueMapBuffer, store_launches>();
  follow<&cl_icd_dispatch::clEnqueueMapImage, store_launches>();
  follow<&cl_icd_dispatch::clEnqueueSVMMap, store_launches>();
}

}  // namespace
}  // namespace fusion_cache::layer

namespace layer = fusion_cache::layer;

extern "C" {

FUSION_CACHE_API cl_int clGetLayerInfo(cl_layer_info param_name, std::size_t param_value_size, void* param_value,
                                       std::size_t* param_value_size_ret) {
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return layer::answer(layer::bytes_of(cl_layer_api_version{CL_LAYER_API_VERSION_100}), param_value_size, param_value,
                       param_value_size_ret);
}

FUSION_CACHE_API cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                    cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  // A process may have two loaders, and the layer serves the first.
  static std::atomic<bool> is_taken = false;
  if (target_dispatch == nullptr || num_entries_ret == nullptr || layer_dispatch_ret == nullptr ||
      num_entries <= offsetof(cl_icd_dispatch, clCloneKernel) / sizeof(void*) || is_taken.exchange(true))
    return CL_INVALID_VALUE;
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof(cl_icd_dispatch) / sizeof(void*));
  std::memcpy(&layer::next, target_dispatch, *num_entries_ret * sizeof(void*));
  layer::install_hooks();
  *layer_dispatch_ret = &layer::hooked;
  layer::intervene([] { layer::note(layer::kLoaded); });
  return CL_SUCCESS;
}

FUSION_CACHE_API cl_int clInitLayerWithProperties(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                                  cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret,
                                                  const cl_properties* /*properties*/) {
  return clInitLayer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}
}
