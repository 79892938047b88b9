#pragma once

#include <functional>

#include "opencl/queue.hpp"

namespace fusion_cache::opencl {

/// Times commands by the device's clock, or by the host's where the driver's events are useless.
class Timer {
 public:
  /// Enqueues commands, and gives the events of the first and the last.
  using Work = std::function<void(cl_event* first, cl_event* last)>;

  /// Tries the device's clock on two copies. The queue must be in order, have profiling, and outlive the timer.
  explicit Timer(const Queue& queue);

  /// In nanoseconds, after waiting for the work.
  [[nodiscard]] double time(const Work& work) const;
  [[nodiscard]] double time_copy(cl_mem from, cl_mem to, std::int64_t bytes) const;
  [[nodiscard]] bool trusts_events() const { return trusts_events_; }

 private:
  const Queue& queue_;
  bool trusts_events_ = true;
};

/// From the start of the first command to the end of the last, after waiting for it; 0 where the driver does not say.
double elapsed_ns(cl_event first, cl_event last);

/// A device's time that is next to nothing, or is longer than the host saw, is broken. The host's is the next best.
double believed_time(double device_ns, double host_ns);

/// Pushes earlier data out of a GPU's cache, so that a timed kernel reads from memory. A CPU's is left alone.
class CacheFlusher {
 public:
  explicit CacheFlusher(const Queue& queue);
  void flush() const;

 private:
  const Queue& queue_;
  std::int64_t bytes_;
  Memory filler_;
};

}  // namespace fusion_cache::opencl
