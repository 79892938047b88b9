// Makes a program that was served from the cache answer as one from source does.

#include "base/collections.hpp"
#include "layer/answers.hpp"
#include "layer/programs.hpp"

namespace fusion_cache::layer {
namespace {

Served hit_of(cl_program program) {
  const Served served = is_inside ? Served() : Programs::all().served(program);
  return served.is_hit() ? served : Served();
}

Programs::Kernel hit_of(cl_kernel kernel) {
  Programs::Kernel found = is_inside ? Programs::Kernel() : Programs::all().find(kernel);
  if (found.build && !found.build->is_served()) found.build = nullptr;
  return found;
}

cl_int replay(const store::QueryAnswer& answer, const Reply& reply) {
  return answer.status == CL_SUCCESS ? reply.bytes(answer.bytes) : answer.status;
}

/// One for each of the program's devices, and empty for those that it was not built for.
cl_int give_binaries(cl_program program, const Build& build, bool only_sizes, const Reply& reply) {
  Devices devices;
  if (!intervene([&] { devices = list_info<cl_device_id>(clGetProgramInfo, program, cl_uint{CL_PROGRAM_DEVICES}); }))
    return CL_OUT_OF_HOST_MEMORY;
  if (reply.value != nullptr && reply.room < devices.size() * sizeof(char*)) return CL_INVALID_VALUE;
  std::string answer;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const store::BinaryRecord* record = build.record(devices[i]);
    const std::string_view binary = record != nullptr ? record->binary.bytes : std::string_view();
    char* place = only_sizes || reply.value == nullptr ? nullptr : static_cast<char**>(reply.value)[i];
    if (place != nullptr) binary.copy(place, binary.size());
    answer += only_sizes ? bytes_of(binary.size()) : bytes_of(place);
  }
  return reply.bytes(answer);
}

cl_int get_program_info(cl_program program, cl_program_info name, std::size_t room, void* value, std::size_t* size) {
  if (const Served hit = hit_of(program); hit.build) {
    if (name == CL_PROGRAM_BINARY_SIZES || name == CL_PROGRAM_BINARIES)
      return give_binaries(program, *hit.build, name == CL_PROGRAM_BINARY_SIZES, {room, value, size});
    const store::QueryAnswer* answer =
        name < CL_PROGRAM_BUILD_STATUS ? find_answer(*hit.build->record(), name) : nullptr;
    if (answer != nullptr) return replay(*answer, {room, value, size});
    if (name > CL_PROGRAM_IL && hit.stand_in != nullptr) program = hit.stand_in;
  }
  return next.clGetProgramInfo(program, name, room, value, size);
}

cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name, std::size_t room,
                      void* value, std::size_t* size) {
  const Served hit = hit_of(program);
  if (const store::BinaryRecord* record = hit.build && device != nullptr ? hit.build->record(device) : nullptr) {
    const store::QueryAnswer* answer = name >= CL_PROGRAM_BUILD_STATUS ? find_answer(*record, name) : nullptr;
    if (answer != nullptr) return replay(*answer, {room, value, size});
    if (hit.stand_in != nullptr) program = hit.stand_in;
  }
  return next.clGetProgramBuildInfo(program, device, name, room, value, size);
}

/// Answers from the record, or else by `ask` of the same kernel from source. Nothing where that cannot be built.
template <class Ask>
std::optional<cl_int> answer_as_source(const Programs::Kernel& kernel, cl_uint name, cl_uint argument,
                                       const Reply& reply, const Ask& ask) {
  if (const store::QueryAnswer* answer = find_answer(*kernel.build->record(), name, kernel.name, argument))
    return replay(*answer, reply);
  std::optional<cl_int> status;
  intervene([&] {
    status = ask(opencl::KernelHandle::make("creating a kernel", clCreateKernel, kernel.build->complete_twin(),
                                            kernel.name.c_str())
                     .get());
  });
  return status;
}

cl_int get_kernel_info(cl_kernel kernel, cl_kernel_info name, std::size_t room, void* value, std::size_t* size) {
  const auto ask = [&](cl_kernel asked) { return next.clGetKernelInfo(asked, name, room, value, size); };
  const Programs::Kernel hit = hit_of(kernel);
  if (hit.build && name == CL_KERNEL_PROGRAM) return Reply{room, value, size}.bytes(bytes_of(hit.program));
  if (!hit.build || name != CL_KERNEL_ATTRIBUTES) return ask(kernel);
  const std::optional<cl_int> status = answer_as_source(hit, name, 0, {room, value, size}, ask);
  return status ? *status : ask(kernel);
}

cl_int get_argument_info(cl_kernel kernel, cl_uint argument, cl_kernel_arg_info name, std::size_t room, void* value,
                         std::size_t* size) {
  const auto ask = [&](cl_kernel asked) { return next.clGetKernelArgInfo(asked, argument, name, room, value, size); };
  const Programs::Kernel hit = hit_of(kernel);
  if (!hit.build || name < CL_KERNEL_ARG_ADDRESS_QUALIFIER || name > CL_KERNEL_ARG_NAME) return ask(kernel);
  cl_uint count = 0;
  next.clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr);
  const std::optional<cl_int> status = answer_as_source(hit, name, std::min(argument, count), {room, value, size}, ask);
  return status ? *status : ask(kernel);
}

cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, std::size_t room,
                      void* value, std::size_t* size) {
  // The driver judges the call first.
  const cl_int status = next.clGetKernelWorkGroupInfo(kernel, device, name, room, value, size);
  const Programs::Kernel hit = status == CL_SUCCESS ? hit_of(kernel) : Programs::Kernel();
  const store::BinaryRecord* record = hit.build ? hit.build->record(device) : nullptr;
  const store::QueryAnswer* answer = record != nullptr ? find_answer(*record, name, hit.name) : nullptr;
  return answer != nullptr ? replay(*answer, {room, value, size}) : status;
}

cl_kernel adopted(cl_kernel kernel, cl_program program) {
  if (kernel != nullptr) intervene([&] { Programs::all().add(kernel, program); });
  return kernel;
}

cl_kernel create_kernel(cl_program program, const char* name, cl_int* status) {
  const Served hit = hit_of(program);
  return adopted(next.clCreateKernel(hit.stand_in != nullptr ? hit.stand_in : program, name, status), program);
}

cl_int create_kernels(cl_program program, cl_uint room, cl_kernel* kernels, cl_uint* count) {
  cl_uint made = 0;
  cl_int status = CL_SUCCESS;
  if (const Served hit = hit_of(program); hit.build && hit.build->recipe().makes_executable()) {
    const std::vector<std::string> names = kernel_names(hit.build->record()->kernel_names);
    if (kernels != nullptr && room < names.size()) return CL_INVALID_VALUE;
    for (; made < names.size() && status == CL_SUCCESS; ++made) {
      if (kernels != nullptr) kernels[made] = create_kernel(program, names[made].c_str(), &status);
    }
  } else {
    status = next.clCreateKernelsInProgram(program, room, kernels, &made);
    for (cl_uint i = 0; status == CL_SUCCESS && kernels != nullptr && i < made; ++i) adopted(kernels[i], program);
  }
  if (count != nullptr) *count = made;
  return status;
}

}  // namespace

void hook_queries(cl_icd_dispatch& table) {
  table.clGetProgramInfo = get_program_info;
  table.clGetProgramBuildInfo = get_build_info;
  table.clGetKernelInfo = get_kernel_info;
  table.clGetKernelArgInfo = get_argument_info;
  table.clGetKernelWorkGroupInfo = get_group_info;
  table.clCreateKernel = create_kernel;
  table.clCreateKernelsInProgram = create_kernels;
  table.clCloneKernel = [](cl_kernel kernel, cl_int* status) {
    return adopted(next.clCloneKernel(kernel, status), is_inside ? nullptr : Programs::all().find(kernel).program);
  };
}

}  // namespace fusion_cache::layer
