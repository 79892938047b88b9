// A plain OpenCL program that builds in the ways its words say, and prints all that it sees.
//
//   foreign-builds DEVICES STEP...
//
// DEVICES is "all", "last" of a context that has all, "sub" for one sub-device, or "subs" for a context of them. Files
// have `kernel void k(global int* y)`. The options "null" are a null pointer. The steps:
//
//   build:FILE:OPTIONS
//   compile:FILE:OPTIONS[:HEADER...]
//   link:OPTIONS                        of all objects and libraries so far
//   rebuild:OPTIONS, recompile:OPTIONS
//   extend:OPTIONS                      builds for the first device too
//   callback:FILE                       builds in an event's callback
//   ask, run
//   poll                                launches and reads with no blocking call
//   notified                            waits for the first callback of a build
//   create:FILE, remove:FILE, await:FILE, kill

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>
#include <vector>

#include "foreign.hpp"

namespace {

using Fields = std::vector<std::string>;

const char* options_in(const std::string& word) { return word == "null" ? nullptr : word.c_str(); }

template <class Query, class... Args>
void print_answers(cl_uint first, cl_uint last, Query query, Args... args) {
  for (cl_uint name = first; name <= last; ++name) {
    Text value{};
    std::size_t size = 0;
    const cl_int status = query(args..., name, value.size(), value.data(), &size);
    std::cout << std::hex << name << std::dec << ' ' << status << ' ';
    for (const char c : std::string_view(value.data(), status == CL_SUCCESS ? size : 0))
      std::cout << (c >= ' ' ? std::string(1, c) : "\\" + std::to_string(c));
    std::cout << '\n';
  }
}

template <class Condition>
void poll_until(const Condition& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

std::atomic<bool> was_notified = false;

class Builder {
 public:
  explicit Builder(const std::string& choice) {
    cl_platform_id platform = nullptr;
    cl_uint count = 0;
    CHECK(clGetPlatformIDs(1, &platform, nullptr));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kRoom, all_.data(), &count));
    if (choice.starts_with("sub")) {
      const std::array<cl_device_partition_property, 3> parts{CL_DEVICE_PARTITION_EQUALLY, 1, 0};
      CHECK(clCreateSubDevices(all_[0], parts.data(), kRoom, all_.data(), &count));
      count = choice == "sub" ? 1 : std::min(count, 2U);
    }
    all_.resize(count);
    context_ = clCreateContext(nullptr, count, all_.data(), nullptr, nullptr, nullptr);
    devices_ = choice == "all" || choice == "subs" ? all_ : std::vector{all_.back()};
    if (devices_.size() == 1) named_ = devices_.data();
  }

  void perform(const Fields& step) {
    const std::string& verb = step[0];
    if (verb == "build" || verb == "compile") program_ = source_ = program_from(context_, text_in(step[1]));
    if (verb == "build" || verb == "rebuild")
      report(clBuildProgram(program_, count(), named_, options_in(step.back()), notify, nullptr));
    if (verb == "extend") report(clBuildProgram(program_, 1, all_.data(), options_in(step[1]), notify, nullptr));
    if (verb == "compile") compile(step[2], {step.begin() + 3, step.end()});
    if (verb == "recompile") compile(step[1], {});
    if (verb == "link") link(step[1]);
    if (verb == "ask") ask_all();
    if (verb == "run" || verb == "poll") run(verb == "run");
    if (verb == "callback") build_in_callback(step[1]);
    if (verb == "notified") poll_until([] { return was_notified.load(); });
    if (verb == "create") std::ofstream(step[1]).flush();
    if (verb == "remove") std::filesystem::remove(step[1]);
    if (verb == "await") poll_until([&] { return std::filesystem::exists(step[1]); });
    if (verb == "kill") static_cast<void>(std::raise(SIGKILL));
  }

 private:
  static constexpr cl_uint kRoom = 1024;

  static void notify(cl_program /*program*/, void* /*data*/) {
    std::cout << "notified\n";
    was_notified = true;
  }
  static void report(cl_int status) { std::cout << "status " << status << '\n'; }
  [[nodiscard]] cl_uint count() const { return named_ != nullptr ? 1 : 0; }

  void compile(const std::string& options, const Fields& files) {
    std::vector<cl_program> headers;
    std::vector<const char*> names;
    for (const std::string& file : files) {
      headers.push_back(program_from(context_, text_in("embedded/" + file)));
      names.push_back(file.c_str());
    }
    report(clCompileProgram(source_, count(), named_, options_in(options), static_cast<cl_uint>(files.size()),
                            headers.data(), names.data(), notify, nullptr));
    for (cl_program header : headers) CHECK(clReleaseProgram(header));
    CHECK(clRetainProgram(source_));
    objects_.push_back(source_);
  }

  void link(const std::string& options) {
    cl_int status = CL_SUCCESS;
    program_ = clLinkProgram(context_, count(), named_, options_in(options), static_cast<cl_uint>(objects_.size()),
                             objects_.data(), notify, nullptr, &status);
    report(status);
    for (cl_program object : objects_) CHECK(clReleaseProgram(object));
    objects_ = {program_};
  }

  void ask_all() const {
    cl_device_id device = devices_.back();
    print_answers(CL_PROGRAM_NUM_DEVICES, CL_PROGRAM_NUM_DEVICES, clGetProgramInfo, program_);
    print_answers(CL_PROGRAM_SOURCE, CL_PROGRAM_SOURCE, clGetProgramInfo, program_);
    print_answers(CL_PROGRAM_NUM_KERNELS, CL_PROGRAM_KERNEL_NAMES, clGetProgramInfo, program_);
    print_answers(CL_PROGRAM_BUILD_STATUS, CL_PROGRAM_BINARY_TYPE, clGetProgramBuildInfo, program_, device);
    if (ask<cl_program_binary_type>(clGetProgramBuildInfo, program_, device, cl_uint{CL_PROGRAM_BINARY_TYPE}) !=
        CL_PROGRAM_BINARY_TYPE_EXECUTABLE)
      return;
    cl_kernel kernel = clCreateKernel(program_, "k", nullptr);
    print_answers(CL_KERNEL_ATTRIBUTES, CL_KERNEL_ATTRIBUTES, clGetKernelInfo, kernel);
    for (const cl_uint argument : {0U, 1U})
      print_answers(CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_NAME, clGetKernelArgInfo, kernel, argument);
    print_answers(CL_KERNEL_WORK_GROUP_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE, clGetKernelWorkGroupInfo, kernel, device);
    std::cout << "own " << (ask<cl_program>(clGetKernelInfo, kernel, cl_uint{CL_KERNEL_PROGRAM}) == program_) << '\n';
    CHECK(clReleaseKernel(kernel));
  }

  void run(bool blocks) const {
    for (cl_device_id device : devices_) {
      cl_command_queue queue = clCreateCommandQueue(context_, device, 0, nullptr);
      cl_kernel kernel = clCreateKernel(program_, "k", nullptr);
      int value = 0;
      cl_mem buffer = clCreateBuffer(context_, CL_MEM_COPY_HOST_PTR, sizeof value, &value, nullptr);
      CHECK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
      CHECK(clEnqueueTask(queue, kernel, 0, nullptr, nullptr));
      // The second read comes when the launch has surely ended.
      for (int round = 0; round < 2; ++round) {
        cl_event read = nullptr;
        CHECK(clEnqueueReadBuffer(queue, buffer, blocks, 0, sizeof value, &value, 0, nullptr, &read));
        CHECK(clFlush(queue));
        poll_until([&] { return ask<cl_int>(clGetEventInfo, read, cl_uint{CL_EVENT_COMMAND_EXECUTION_STATUS}) <= 0; });
      }
      std::cout << "value " << value << '\n' << std::flush;
      CHECK(clReleaseKernel(kernel));
    }
  }

  void build_in_callback(const std::string& file) {
    program_ = program_from(context_, text_in(file));
    cl_event event = clCreateUserEvent(context_, nullptr);
    const auto build = [](cl_event /*event*/, cl_int /*state*/, void* data) {
      auto& self = *static_cast<Builder*>(data);
      report(clBuildProgram(self.program_, self.count(), self.named_, "", notify, nullptr));
      std::cerr << "cache " << (std::filesystem::exists("cache.db") ? "written" : "untouched") << '\n';
      self.was_called_ = true;
    };
    CHECK(clSetEventCallback(event, CL_COMPLETE, build, this));
    CHECK(clSetUserEventStatus(event, CL_COMPLETE));
    poll_until([&] { return was_called_.load(); });
  }

  std::vector<cl_device_id> all_ = std::vector<cl_device_id>(kRoom);
  std::vector<cl_device_id> devices_;
  const cl_device_id* named_ = nullptr;
  cl_context context_ = nullptr;
  cl_program program_ = nullptr;
  cl_program source_ = nullptr;  // the last one from a file
  std::vector<cl_program> objects_;
  std::atomic<bool> was_called_ = false;
};

}  // namespace

int main(int count, char** words) try {
  static auto* const kBuilder = new Builder(words[1]);
  for (int i = 2; i < count; ++i) {
    Fields step;
    std::istringstream fields(std::string(words[i]) + ":");
    for (std::string field; std::getline(fields, field, ':');) step.push_back(field);
    kBuilder->perform(step);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
