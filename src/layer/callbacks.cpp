// Wraps the program's callbacks, so that the layer knows when it is called from one.

#include <memory>

#include "layer/dispatch.hpp"

namespace fusion_cache::layer {
namespace {

/// A callback that is called once, with `Arguments` and then the program's data.
template <class... Arguments>
struct Wrapped {
  void (*callback)(Arguments..., void*);
  void* data;

  static void call(Arguments... arguments, void* self) {
    const std::unique_ptr<Wrapped> wrapped(static_cast<Wrapped*>(self));
    call_back(wrapped->callback, arguments..., wrapped->data);
  }

  /// `set` registers a callback and its data with the driver.
  template <class Set>
  cl_int register_by(const Set& set) const {
    Wrapped* copy = callback != nullptr ? new (std::nothrow) Wrapped(*this) : nullptr;
    if (copy == nullptr) return set(callback, data);
    const cl_int status = set(call, copy);
    if (status != CL_SUCCESS) delete copy;
    return status;
  }
};

template <auto Entry, class Object>
cl_int set_destructor(Object object, void (*callback)(Object, void*), void* data) {
  return Wrapped<Object>{callback, data}.register_by([&](auto... given) { return (next.*Entry)(object, given...); });
}

cl_int set_event_callback(cl_event event, cl_int state, void (*callback)(cl_event, cl_int, void*), void* data) {
  return Wrapped<cl_event, cl_int>{callback, data}.register_by(
      [&](auto... given) { return next.clSetEventCallback(event, state, given...); });
}

cl_int free_shared_memory(cl_command_queue queue, cl_uint count, void** pointers,
                          void (*callback)(cl_command_queue, cl_uint, void**, void*), void* data, cl_uint waits,
                          const cl_event* wait_for, cl_event* event) {
  return Wrapped<cl_command_queue, cl_uint, void**>{callback, data}.register_by(
      [&](auto... given) { return next.clEnqueueSVMFree(queue, count, pointers, given..., waits, wait_for, event); });
}

}  // namespace

void hook_callbacks(cl_icd_dispatch& table) {
  table.clSetEventCallback = set_event_callback;
  table.clEnqueueSVMFree = free_shared_memory;
  table.clSetMemObjectDestructorCallback = set_destructor<&cl_icd_dispatch::clSetMemObjectDestructorCallback, cl_mem>;
  table.clSetProgramReleaseCallback = set_destructor<&cl_icd_dispatch::clSetProgramReleaseCallback, cl_program>;
  table.clSetContextDestructorCallback = set_destructor<&cl_icd_dispatch::clSetContextDestructorCallback, cl_context>;
}

}  // namespace fusion_cache::layer
