#pragma once

#include <atomic>
#include <stop_token>
#include <thread>

#include "base/system.hpp"
#include "opencl/queue.hpp"

namespace fusion_cache::tune {

/// What a program does through its cache: launches, and builds that it waits for. Any thread may use it.
class Activity {
 public:
  /// Lives as long as one of those.
  class Scope {
   public:
    explicit Scope(Activity& activity) : activity_(activity) { activity_.begin(); }
    ~Scope() { ++activity_.ended_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Activity& activity_;
  };

  [[nodiscard]] std::uint64_t ended() const { return ended_; }
  /// Whether there has been none since `ended` gave this.
  [[nodiscard]] bool is_idle_since(std::uint64_t ended) const { return begun_ == ended; }
  [[nodiscard]] bool has_several_threads() const { return has_several_threads_; }

 private:
  void begin();

  std::atomic<std::thread::id> first_thread_;
  std::atomic<bool> has_several_threads_ = false;
  std::atomic<std::uint64_t> begun_ = 0;
  std::atomic<std::uint64_t> ended_ = 0;
};

/// Ends a search or a build. It is no `Error`, so nothing takes it for a kernel's failure.
struct Cancelled {};

/// While it is set, searches and builds that someone waits for are cancelled. A signal handler may set it.
std::atomic<bool>& interruption();
void throw_if_interrupted();

/// Tells a search in the background when the program leaves the device alone. One thread at a time.
class Lookout {
 public:
  /// The queue is the program's. It and the activity must outlive this.
  Lookout(const opencl::Queue& queue, const Activity& activity, std::stop_token stop)
      : queue_(queue), activity_(activity), stop_(std::move(stop)) {}

  [[nodiscard]] const std::stop_token& stop() const { return stop_; }
  [[nodiscard]] bool is_cancelled() const { return stop_.stop_requested(); }
  void throw_if_cancelled() const;

  /// Returns once the device has been idle for a moment.
  void await_idle();
  /// Whether it has stayed so since then. If not, that time counts as waiting.
  bool stayed_idle();
  /// Whether the program has done anything since the last call, as far as that shows without asking the driver.
  bool saw_activity();
  /// What does not count against a budget.
  [[nodiscard]] double waited_seconds() const { return waited_seconds_; }

 private:
  /// A moment from which activity is counted.
  struct Mark {
    std::uint64_t ended = 0;
    double cpu_seconds = 0;
    Stopwatch clock = {};
  };

  [[nodiscard]] Mark mark() const;
  [[nodiscard]] bool is_idle_since(const Mark& mark) const;
  bool is_queue_empty();
  void sleep(double seconds) const;

  const opencl::Queue& queue_;
  const Activity& activity_;
  std::stop_token stop_;
  Mark idle_;
  Mark seen_;
  opencl::Event marker_;  // the last one, unless it has completed
  double hold_off_seconds_ = 0;
  double waited_seconds_ = 0;
};

}  // namespace fusion_cache::tune
