#include "opencl/timer.hpp"

#include <algorithm>
#include <cmath>

#include "base/system.hpp"

namespace fusion_cache::opencl {
namespace {

constexpr std::int64_t kFlushBytes = std::int64_t{256} << 20;

Timer::Work copying(const Queue& queue, cl_mem from, cl_mem to, std::int64_t bytes) {
  return [=, &queue](cl_event* first, cl_event* last) {
    check(clEnqueueCopyBuffer(queue.get(), from, to, 0, 0, static_cast<std::size_t>(bytes), 0, nullptr, last),
          "copying on the device");
    clRetainEvent(*first = *last);
  };
}

/// By the device's clock, and by the host's since the stopwatch started.
std::pair<double, double> both_times(const Timer::Work& work, const Stopwatch& host) {
  Event first;
  Event last;
  work(first.out(), last.out());
  const double device_ns = elapsed_ns(first.get(), last.get());
  return {device_ns, host.seconds() * 1e9};
}

}  // namespace

Timer::Timer(const Queue& queue) : queue_(queue) {
  const std::int64_t bytes =
      std::min(std::int64_t{queue.device().target.is_cpu ? 1 : 32} << 20, queue.device().largest_buffer / 2);
  const Memory from = queue.zeros(bytes);
  const Memory to = queue.allocate(bytes);
  const auto quickest = [&](std::int64_t size) {
    std::pair least{HUGE_VAL, HUGE_VAL};
    for (int round = 0; round < 3; ++round)
      least = std::min(least, both_times(copying(queue, from.get(), to.get(), size), {}));
    return least;
  };
  // No memory moves more than this many bytes in a nanosecond.
  constexpr double kGreatestBandwidth = 50'000;
  const auto [long_ns, host_ns] = quickest(bytes);
  trusts_events_ = believed_time(long_ns, host_ns) == long_ns &&
                   long_ns * kGreatestBandwidth > static_cast<double>(bytes) && long_ns > quickest(4).first;
}

double Timer::time(const Work& work) const {
  if (!trusts_events_) queue_.finish();
  const auto [device_ns, host_ns] = both_times(work, {});
  return trusts_events_ ? believed_time(device_ns, host_ns) : host_ns;
}

double Timer::time_copy(cl_mem from, cl_mem to, std::int64_t bytes) const {
  return time(copying(queue_, from, to, bytes));
}

double elapsed_ns(cl_event first, cl_event last) {
  check(clWaitForEvents(1, &last), "running a kernel");
  cl_ulong start = 0;
  cl_ulong end = 0;
  const bool is_known =
      clGetEventProfilingInfo(first, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr) == CL_SUCCESS &&
      clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr) == CL_SUCCESS;
  return is_known && end > start ? static_cast<double>(end - start) : 0;
}

double believed_time(double device_ns, double host_ns) {
  constexpr double kLeastNs = 10;
  return device_ns >= kLeastNs && device_ns <= 2 * host_ns ? device_ns : host_ns;
}

CacheFlusher::CacheFlusher(const Queue& queue)
    : queue_(queue),
      bytes_(queue.device().target.is_cpu ? 0 : std::min(kFlushBytes, queue.device().largest_buffer / 64 * 16)),
      filler_(queue.allocate(bytes_)) {}

void CacheFlusher::flush() const {
  const cl_uint zero = 0;
  if (bytes_ == 0) return;
  check(clEnqueueFillBuffer(queue_.get(), filler_.get(), &zero, sizeof zero, 0, static_cast<std::size_t>(bytes_), 0,
                            nullptr, nullptr),
        "flushing the device's cache");
}

}  // namespace fusion_cache::opencl
