#pragma once

#include <span>

#include "opencl/context.hpp"

namespace fusion_cache::opencl {

/// A command queue, with its context and device.
class Queue : public Context {
 public:
  /// A new context, and an in-order queue with profiling.
  explicit Queue(const Device& device);
  /// Shares the caller's queue.
  explicit Queue(cl_command_queue queue);
  /// A queue of our own in the same context, for work that must not wait behind the caller's.
  [[nodiscard]] Queue beside() const;

  [[nodiscard]] cl_command_queue get() const { return queue_.get(); }
  [[nodiscard]] bool is_in_order() const { return is_in_order_; }

  /// At least one byte, since OpenCL has no empty buffers.
  [[nodiscard]] Memory allocate(std::int64_t bytes) const;
  [[nodiscard]] Memory upload(std::string_view bytes) const;
  /// Unlike `upload`, it waits for nothing in the queue.
  [[nodiscard]] Memory zeros(std::int64_t bytes) const;
  void write(cl_mem buffer, std::int64_t first_byte, std::string_view bytes) const;
  void read(cl_mem buffer, std::int64_t first_byte, std::span<char> target) const;
  [[nodiscard]] std::string read(cl_mem buffer, std::int64_t first_byte, std::int64_t bytes) const;
  /// Fills the first `bytes` with copies of the pattern.
  void repeat(cl_mem buffer, std::int64_t bytes, std::string_view pattern) const;
  void finish() const { check(clFinish(get()), "waiting for the device"); }

 private:
  void open_queue();

  QueueHandle queue_;
  bool is_in_order_ = true;
};

}  // namespace fusion_cache::opencl
