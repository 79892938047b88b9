#include "tune/lookout.hpp"

#include <ctime>

namespace fusion_cache::tune {
namespace {

/// A shorter pause is only the gap between two launches.
constexpr double kPauseSeconds = 1e-3;
constexpr double kMarkerPollSeconds = 5e-5;
/// Where pauses keep proving too short, we look less and less often.
constexpr double kLongestHoldOffSeconds = 0.25;
/// On a CPU, the program's own threads use the device too. They may take this share of its cores.
constexpr double kIdleShareOfCores = 0.05;
constexpr double kIdleCpuSeconds = 2e-4;

/// Of the process, without this thread.
double cpu_seconds_of_others() {
  const auto seconds = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  return seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID);
}

}  // namespace

std::atomic<bool>& interruption() {
  static std::atomic<bool> is_set = false;
  return is_set;
}

void throw_if_interrupted() {
  if (interruption()) throw Cancelled{};
}

void Activity::begin() {
  ++begun_;
  const std::thread::id self = std::this_thread::get_id();
  if (has_several_threads_ || first_thread_.load() == self) return;
  if (std::thread::id none; !first_thread_.compare_exchange_strong(none, self)) has_several_threads_ = true;
}

void Lookout::throw_if_cancelled() const {
  if (is_cancelled()) throw Cancelled();  // NOLINT(hicpp-exception-baseclass): it must pass every handler of errors
}

void Lookout::sleep(double seconds) const {
  sleep_unless_stopped(seconds, stop_);
  throw_if_cancelled();
}

Lookout::Mark Lookout::mark() const { return {activity_.ended(), cpu_seconds_of_others()}; }

bool Lookout::is_idle_since(const Mark& mark) const {
  const double allowed =
      kIdleCpuSeconds + kIdleShareOfCores * mark.clock.seconds() * static_cast<double>(usable_cores());
  return activity_.is_idle_since(mark.ended) &&
         (!queue_.device().target.is_cpu || cpu_seconds_of_others() - mark.cpu_seconds <= allowed);
}

bool Lookout::is_queue_empty() {
  const bool is_new = marker_.get() == nullptr;
  if (is_new) {
    opencl::check(clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, marker_.out()), "enqueueing a marker");
    opencl::check(clFlush(queue_.get()), "flushing the queue");
  }
  // Waiting for an event would spin on some drivers, and could not be cancelled.
  for (const Stopwatch clock; opencl::info<cl_int>(clGetEventInfo, marker_.get(),
                                                   cl_event_info{CL_EVENT_COMMAND_EXECUTION_STATUS}) > CL_COMPLETE;) {
    if (!is_new || clock.seconds() > kPauseSeconds) return false;
    sleep(kMarkerPollSeconds);
  }
  marker_ = {};
  return is_new;
}

void Lookout::await_idle() {
  const Stopwatch clock;
  sleep(hold_off_seconds_);
  const auto has_paused = [&] {
    idle_ = mark();
    sleep(kPauseSeconds);
    return is_idle_since(idle_);
  };
  // The first pause spares a program that keeps launching our markers.
  while (!has_paused() || !is_queue_empty() || !has_paused()) continue;
  waited_seconds_ += clock.seconds();
}

bool Lookout::stayed_idle() {
  const bool was_idle = is_idle_since(idle_) && is_queue_empty();
  hold_off_seconds_ = was_idle ? 0 : std::min(2 * hold_off_seconds_ + kPauseSeconds, kLongestHoldOffSeconds);
  if (!was_idle) waited_seconds_ += idle_.clock.seconds();
  return was_idle;
}

bool Lookout::saw_activity() {
  const bool was_idle = is_idle_since(seen_);
  seen_ = mark();
  return !was_idle;
}

}  // namespace fusion_cache::tune
