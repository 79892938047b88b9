#include "opencl/handle.hpp"

#include <map>

#include "base/fail.hpp"

namespace fusion_cache::opencl {

void report_failure(cl_int status, std::string_view what) {
#define NAMED(status) \
  { status, #status }
  static const std::map<cl_int, std::string_view> kNames{NAMED(CL_DEVICE_NOT_AVAILABLE),
                                                         NAMED(CL_COMPILER_NOT_AVAILABLE),
                                                         NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
                                                         NAMED(CL_OUT_OF_RESOURCES),
                                                         NAMED(CL_OUT_OF_HOST_MEMORY),
                                                         NAMED(CL_PROFILING_INFO_NOT_AVAILABLE),
                                                         NAMED(CL_BUILD_PROGRAM_FAILURE),
                                                         NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
                                                         NAMED(CL_INVALID_VALUE),
                                                         NAMED(CL_INVALID_DEVICE),
                                                         NAMED(CL_INVALID_CONTEXT),
                                                         NAMED(CL_INVALID_COMMAND_QUEUE),
                                                         NAMED(CL_INVALID_MEM_OBJECT),
                                                         NAMED(CL_INVALID_IMAGE_SIZE),
                                                         NAMED(CL_INVALID_SAMPLER),
                                                         NAMED(CL_INVALID_GLOBAL_OFFSET),
                                                         NAMED(CL_INVALID_BINARY),
                                                         NAMED(CL_INVALID_BUILD_OPTIONS),
                                                         NAMED(CL_INVALID_KERNEL_NAME),
                                                         NAMED(CL_INVALID_ARG_INDEX),
                                                         NAMED(CL_INVALID_ARG_VALUE),
                                                         NAMED(CL_INVALID_ARG_SIZE),
                                                         NAMED(CL_INVALID_KERNEL_ARGS),
                                                         NAMED(CL_INVALID_WORK_GROUP_SIZE),
                                                         NAMED(CL_INVALID_WORK_ITEM_SIZE),
                                                         NAMED(CL_INVALID_EVENT_WAIT_LIST),
                                                         NAMED(CL_INVALID_EVENT),
                                                         NAMED(CL_INVALID_OPERATION),
                                                         NAMED(CL_INVALID_BUFFER_SIZE),
                                                         NAMED(CL_INVALID_GLOBAL_WORK_SIZE)};
#undef NAMED
  const auto name = kNames.find(status);
  fail(ErrorKind::Device, "{} failed: {}", what,
       name == kNames.end() ? fmt::format("OpenCL status {}", status) : name->second);
}

}  // namespace fusion_cache::opencl
