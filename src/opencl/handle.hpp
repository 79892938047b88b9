#pragma once

#include <CL/cl.h>

#include <string>
#include <string_view>
#include <utility>

namespace fusion_cache::opencl {

[[noreturn]] void report_failure(cl_int status, std::string_view what);

/// Throws a device error that says `what` failed, and with which status.
inline void check(cl_int status, std::string_view what) {
  if (status != CL_SUCCESS) report_failure(status, what);
}

/// Owns one reference to an OpenCL object.
template <class T, cl_int (*Retain)(T), cl_int (*Release)(T)>
class Handle {
 public:
  Handle() = default;
  explicit Handle(T object) : object_(object) {}
  Handle(const Handle& other) : object_(other.object_) {
    if (object_ != nullptr) Retain(object_);
  }
  Handle(Handle&& other) noexcept : object_(other.release()) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Handle() {
    if (object_ != nullptr) Release(object_);
  }

  /// Takes a reference of its own to an object that someone else owns.
  static Handle share(T object) {
    check(Retain(object), "retaining an OpenCL object");
    return Handle(object);
  }
  /// Calls `create` with the arguments and a place for its status.
  template <class Create, class... Args>
  static Handle make(std::string_view what, Create create, Args... args) {
    cl_int status = CL_SUCCESS;
    Handle handle(create(args..., &status));
    check(status, what);
    return handle;
  }

  [[nodiscard]] T get() const { return object_; }
  T release() { return std::exchange(object_, nullptr); }
  /// A place for a call to put a new object.
  T* out() { return &(*this = Handle()).object_; }

 private:
  T object_ = nullptr;
};

using ContextHandle = Handle<cl_context, clRetainContext, clReleaseContext>;
using QueueHandle = Handle<cl_command_queue, clRetainCommandQueue, clReleaseCommandQueue>;
using ProgramHandle = Handle<cl_program, clRetainProgram, clReleaseProgram>;
using KernelHandle = Handle<cl_kernel, clRetainKernel, clReleaseKernel>;
using Memory = Handle<cl_mem, clRetainMemObject, clReleaseMemObject>;
using SamplerHandle = Handle<cl_sampler, clRetainSampler, clReleaseSampler>;
using Event = Handle<cl_event, clRetainEvent, clReleaseEvent>;

/// One property, through any of the `clGet...Info` functions.
template <class T, class Query, class... Args>
T info(Query query, Args... args) {
  constexpr std::string_view kWhat = "asking the OpenCL driver for a property";
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    std::size_t size = 0;
    check(query(args..., 0, nullptr, &size), kWhat);
    value.resize(size);
    check(query(args..., size, value.data(), nullptr), kWhat);
    value.resize(value.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  } else {
    check(query(args..., sizeof(T[1]), &value, nullptr), kWhat);
  }
  return value;
}

}  // namespace fusion_cache::opencl
