// A plain OpenCL program that launches the kernels of a file, and prints a checksum of all its memory.
//
//   foreign-launches build|link|binary FILE OPTIONS LAUNCH...
//
// A launch is KERNEL/GLOBAL/LOCAL/OFFSET/ARGUMENTS, with commas in each list. An argument is one of:
//
//   a, b   buffers of 1024 floats        part, which is the first half of a      huge, of 201 MB       null
//   in, out   images of 8 x 4 pixels     sampler     local, of 64 bytes          xHEX, for those bytes     svm
//
// The queue is out of order where it can be. Everything waits for a user event, which is set after the last launch,
// or at the word "wait".

// For shared virtual memory.
#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <iostream>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "foreign.hpp"

namespace {

std::vector<std::string> fields_in(const std::string& text, char separator) {
  std::vector<std::string> fields;
  std::istringstream stream(text);
  for (std::string field; std::getline(stream, field, separator);) fields.push_back(field);
  return fields;
}

std::vector<std::size_t> sizes_in(const std::string& text) {
  std::vector<std::size_t> sizes;
  for (const std::string& field : fields_in(text, ',')) sizes.push_back(std::stoul(field));
  return sizes;
}

class Launcher {
 public:
  Launcher() {
    cl_platform_id platform = nullptr;
    CHECK(clGetPlatformIDs(1, &platform, nullptr));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device_, nullptr));
    context_ = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, nullptr);
    const auto offered =
        ask<cl_command_queue_properties>(clGetDeviceInfo, device_, cl_uint{CL_DEVICE_QUEUE_PROPERTIES});
    queue_ = clCreateCommandQueue(context_, device_, offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    last_ = gate_ = clCreateUserEvent(context_, nullptr);

    std::iota(data_.begin(), data_.end(), 0.F);
    for (const char* name : {"a", "b"})
      memory_[name] = clCreateBuffer(context_, CL_MEM_COPY_HOST_PTR, sizeof data_, data_.data(), nullptr);
    const cl_buffer_region half{0, sizeof data_ / 2};
    memory_["part"] = clCreateSubBuffer(memory_["a"], 0, CL_BUFFER_CREATE_TYPE_REGION, &half, nullptr);
    const cl_image_format format{CL_RGBA, CL_UNORM_INT8};
    cl_image_desc description{};
    description.image_type = CL_MEM_OBJECT_IMAGE2D;
    description.image_width = kPixels[0];
    description.image_height = kPixels[1];
    for (const char* name : {"in", "out"})
      memory_[name] = clCreateImage(context_, CL_MEM_COPY_HOST_PTR, &format, &description, data_.data(), nullptr);
    memory_["null"] = nullptr;
  }

  void build(const std::string& way, const std::string& text, const char* options) {
    program_ = program_from(context_, text);
    if (way == "link") {
      CHECK(clCompileProgram(program_, 0, nullptr, options, 0, nullptr, nullptr, nullptr, nullptr));
      program_ = clLinkProgram(context_, 0, nullptr, "", 1, &program_, nullptr, nullptr, nullptr);
      return;
    }
    CHECK(clBuildProgram(program_, 0, nullptr, options, nullptr, nullptr));
    if (way != "binary") return;
    const auto size = ask<std::size_t>(clGetProgramInfo, program_, cl_uint{CL_PROGRAM_BINARY_SIZES});
    std::vector<unsigned char> binary(size);
    const unsigned char* place = binary.data();
    CHECK(clGetProgramInfo(program_, CL_PROGRAM_BINARIES, sizeof place, &place, nullptr));
    program_ = clCreateProgramWithBinary(context_, 1, &device_, &size, &place, nullptr, nullptr);
    CHECK(clBuildProgram(program_, 0, nullptr, options, nullptr, nullptr));
  }

  void launch(const std::vector<std::string>& fields) {
    if (fields.at(0) == "wait") return wait();
    cl_kernel kernel = clCreateKernel(program_, fields.at(0).c_str(), nullptr);
    cl_uint index = 0;
    for (const std::string& argument : fields_in(fields.at(4), ',')) CHECK(set(kernel, index++, argument));
    const auto global = sizes_in(fields[1]);
    const auto local = sizes_in(fields[2]);
    const auto offset = sizes_in(fields[3]);
    cl_event before = last_;
    CHECK(clEnqueueNDRangeKernel(queue_, kernel, static_cast<cl_uint>(global.size()), offset.data(), global.data(),
                                 local.data(), 1, &before, &last_));
    std::cout << "command " << ask<cl_command_type>(clGetEventInfo, last_, cl_uint{CL_EVENT_COMMAND_TYPE}) << '\n';
    if (before != gate_) CHECK(clReleaseEvent(before));
    CHECK(clReleaseKernel(kernel));
  }

  void finish() {
    open_gate();
    const auto print = [&] {
      std::cout << std::hash<std::string_view>()({reinterpret_cast<char*>(data_.data()), sizeof data_}) << '\n';
    };
    for (const char* name : {"a", "b"}) {
      CHECK(clEnqueueReadBuffer(queue_, memory_[name], CL_TRUE, 0, sizeof data_, data_.data(), 1, &last_, nullptr));
      print();
    }
    const std::array<std::size_t, 3> origin{};
    CHECK(clEnqueueReadImage(queue_, memory_["out"], CL_TRUE, origin.data(), kPixels.data(), 0, 0, data_.data(), 1,
                             &last_, nullptr));
    print();
    std::cout << ask<cl_command_queue_properties>(clGetCommandQueueInfo, queue_, cl_uint{CL_QUEUE_PROPERTIES}) << '\n';
  }

 private:
  static constexpr std::array<std::size_t, 3> kPixels{8, 4, 1};

  void open_gate() {
    if (gate_ != nullptr) CHECK(clSetUserEventStatus(std::exchange(gate_, nullptr), CL_COMPLETE));
  }

  void wait() {
    open_gate();
    CHECK(clFinish(queue_));
  }

  cl_int set(cl_kernel kernel, cl_uint index, const std::string& argument) {
    if (argument == "huge") memory_[argument] = clCreateBuffer(context_, 0, 201'000'000, nullptr, nullptr);
    if (memory_.contains(argument)) return clSetKernelArg(kernel, index, sizeof(cl_mem), &memory_[argument]);
    if (argument == "svm")
      return clSetKernelArgSVMPointer(kernel, index, clSVMAlloc(context_, CL_MEM_READ_WRITE, 64, 0));
    if (argument == "local") return clSetKernelArg(kernel, index, 64, nullptr);
    if (argument == "sampler") {
      cl_sampler sampler = clCreateSampler(context_, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, nullptr);
      return clSetKernelArg(kernel, index, sizeof(cl_sampler), &sampler);
    }
    std::string bytes;
    for (std::size_t at = 1; at < argument.size(); at += 2)
      bytes += static_cast<char>(std::stoi(argument.substr(at, 2), nullptr, 16));
    return clSetKernelArg(kernel, index, bytes.size(), bytes.data());
  }

  cl_device_id device_ = nullptr;
  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  cl_program program_ = nullptr;
  cl_event gate_ = nullptr;
  cl_event last_ = nullptr;
  std::array<float, 1024> data_{};
  std::map<std::string, cl_mem> memory_;
};

}  // namespace

int main(int count, char** words) try {
  static auto* const kLauncher = new Launcher;
  kLauncher->build(words[1], text_in(words[2]), words[3]);
  for (int i = 4; i < count; ++i) kLauncher->launch(fields_in(words[i], '/'));
  kLauncher->finish();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
