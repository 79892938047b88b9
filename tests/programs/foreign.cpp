// A plain OpenCL program that knows nothing of fusion-cache. It prints all that it sees of each build and launch.
//
//   foreign-program FILE OPTIONS LAUNCH...
//
// The file has `kernel void f(global float* data, local float* shared, constant float* table, float gain)`. A launch is
// GLOBAL,LOCAL,OFFSET, or OLD>NEW to rename a file instead. OPTIONS may be several, between "|", each for one build of
// the same program.

#include "foreign.hpp"

#include <filesystem>
#include <iostream>
#include <vector>

namespace {

struct Session {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;

  Session() {
    CHECK(clGetPlatformIDs(1, &platform, nullptr));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
  }

  bool build(cl_program program, const std::string& options) const {
    const auto notify = [](cl_program /*built*/, void* calls) { ++*static_cast<int*>(calls); };
    int calls = 0;
    const cl_int status = clBuildProgram(program, 0, nullptr, options.c_str(), notify, &calls);
    const auto build_info = [&]<class T>(cl_program_build_info name, const T& /*type*/) {
      return ask<T>(clGetProgramBuildInfo, program, device, name);
    };
    const std::string log = build_info(CL_PROGRAM_BUILD_LOG, Text{}).data();
    // Drivers rewrite some options.
    const std::string reported = build_info(CL_PROGRAM_BUILD_OPTIONS, Text{}).data();
    const cl_build_status state = build_info(CL_PROGRAM_BUILD_STATUS, cl_build_status{});
    std::cout << "build " << status << ' ' << state << ", callbacks " << calls << ", options "
              << reported.ends_with(options.substr(options.rfind(' ') + 1)) << ", log "
              << (log.find("look here") != std::string::npos) << '\n';
    if (state != CL_BUILD_SUCCESS) return false;
    std::cout << "kernels " << ask<Text>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_KERNEL_NAMES}).data()
              << ", source "
              << std::string(ask<Text>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_SOURCE}).data()).size()
              << ", binary "
              << (ask<std::size_t>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_BINARY_SIZES}) > 0) << '\n';
    return true;
  }

  void launch(cl_kernel kernel, const std::string& geometry) const {
    if (const std::size_t sign = geometry.find('>'); sign != std::string::npos)
      return std::filesystem::rename(geometry.substr(0, sign), geometry.substr(sign + 1));
    std::size_t global = 0;
    std::size_t local = 0;
    std::size_t offset = 0;
    char comma = 0;
    std::istringstream(geometry) >> global >> comma >> local >> comma >> offset;
    std::vector<float> data(global + offset);
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = 0.37F * static_cast<float>(i % 1000 + 1);
    const std::size_t bytes = data.size() * sizeof(float);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, data.data(), nullptr);
    cl_mem table = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(float), data.data(), nullptr);
    const float gain = 1.1F;
    CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    CHECK(clSetKernelArg(kernel, 1, 1024 * sizeof(float), nullptr));
    CHECK(clSetKernelArg(kernel, 2, sizeof(cl_mem), &table));
    CHECK(clSetKernelArg(kernel, 3, sizeof gain, &gain));
    CHECK(
        clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &global, local > 0 ? &local : nullptr, 0, nullptr, nullptr));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data.data(), 0, nullptr, nullptr));
    CHECK(clFinish(queue));
    std::cout << geometry << ": " << std::hash<std::string_view>()({reinterpret_cast<char*>(data.data()), bytes})
              << '\n'
              << std::flush;
    clReleaseMemObject(buffer);
    clReleaseMemObject(table);
  }
};

}  // namespace

int main(int count, char** words) try {
  Session session;
  const std::string text = text_in(words[1]);
  std::array<const char*, 2> parts{text.c_str(), text.c_str() + 5};
  const std::array<std::size_t, 2> lengths{5, 0};
  cl_program program = clCreateProgramWithSource(session.context, 2, parts.data(), lengths.data(), nullptr);
  std::istringstream builds(std::string(words[2]) + "|");
  for (std::string options; std::getline(builds, options, '|');) {
    if (!session.build(program, options)) continue;
    const auto size = ask<std::size_t>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_BINARY_SIZES});
    cl_kernel kernel = nullptr;
    CHECK(clCreateKernelsInProgram(program, 1, &kernel, nullptr));
    std::cout << "rebuild with a kernel " << clBuildProgram(program, 0, nullptr, "", nullptr, nullptr) << '\n';
    // From here on, only the kernel keeps the program alive.
    CHECK(clReleaseProgram(program));
    for (int i = 3; i < count; ++i) session.launch(kernel, words[i]);
    std::cout << "same program "
              << (ask<cl_program>(clGetKernelInfo, kernel, cl_kernel_info{CL_KERNEL_PROGRAM}) == program) << '\n';
    std::cout << "same size "
              << (ask<std::size_t>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_BINARY_SIZES}) == size)
              << '\n';
    CHECK(clRetainProgram(program));
    CHECK(clReleaseKernel(kernel));
  }
  CHECK(clReleaseProgram(program));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
