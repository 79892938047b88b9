#include "opencl/queue.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::opencl {
namespace {

std::size_t unsigned_size(std::int64_t size) { return static_cast<std::size_t>(size); }

template <class T>
T queue_property(cl_command_queue queue, cl_command_queue_info name) {
  return info<T>(clGetCommandQueueInfo, queue, name);
}

}  // namespace

Queue::Queue(const Device& device)
    : Context(device, ContextHandle::make("creating an OpenCL context", clCreateContext, nullptr, 1U, &device.id,
                                          nullptr, nullptr)) {
  open_queue();
}

Queue::Queue(cl_command_queue queue)
    : Context(Device::describe(queue_property<cl_device_id>(queue, CL_QUEUE_DEVICE)),
              ContextHandle::share(queue_property<cl_context>(queue, CL_QUEUE_CONTEXT))),
      queue_(QueueHandle::share(queue)),
      is_in_order_((queue_property<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES) &
                    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0) {}

void Queue::open_queue() {
  queue_ = QueueHandle::make("creating an OpenCL queue", clCreateCommandQueue, context(), device().id,
                             cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE});
  is_in_order_ = true;
}

Queue Queue::beside() const {
  Queue other = *this;
  other.open_queue();
  return other;
}

Memory Queue::allocate(std::int64_t bytes) const {
  return Memory::make(fmt::format("allocating {} on {}", format_bytes(static_cast<double>(bytes)), device().name),
                      clCreateBuffer, context(), cl_mem_flags{CL_MEM_READ_WRITE},
                      unsigned_size(std::max<std::int64_t>(bytes, 1)), nullptr);
}

Memory Queue::upload(std::string_view bytes) const {
  Memory buffer = allocate(std::ssize(bytes));
  write(buffer.get(), 0, bytes);
  return buffer;
}

Memory Queue::zeros(std::int64_t bytes) const {
  std::string contents(unsigned_size(bytes), 0);
  return Memory::make("allocating device memory", clCreateBuffer, context(),
                      cl_mem_flags{CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR}, contents.size(),
                      static_cast<void*>(contents.data()));
}

void Queue::write(cl_mem buffer, std::int64_t first_byte, std::string_view bytes) const {
  if (bytes.empty()) return;
  check(clEnqueueWriteBuffer(get(), buffer, CL_TRUE, unsigned_size(first_byte), bytes.size(), bytes.data(), 0, nullptr,
                             nullptr),
        "writing to the device");
}

void Queue::read(cl_mem buffer, std::int64_t first_byte, std::span<char> target) const {
  if (target.empty()) return;
  check(clEnqueueReadBuffer(get(), buffer, CL_TRUE, unsigned_size(first_byte), target.size(), target.data(), 0, nullptr,
                            nullptr),
        "reading from the device");
}

std::string Queue::read(cl_mem buffer, std::int64_t first_byte, std::int64_t bytes) const {
  std::string data(unsigned_size(bytes), 0);
  read(buffer, first_byte, data);
  return data;
}

void Queue::repeat(cl_mem buffer, std::int64_t bytes, std::string_view pattern) const {
  write(buffer, 0, pattern.substr(0, unsigned_size(bytes)));
  for (std::size_t done = pattern.size(); done > 0 && done < unsigned_size(bytes); done *= 2) {
    check(clEnqueueCopyBuffer(get(), buffer, buffer, 0, done, std::min(done, unsigned_size(bytes) - done), 0, nullptr,
                              nullptr),
          "copying on the device");
  }
}

}  // namespace fusion_cache::opencl
