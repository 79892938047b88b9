#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>

#include "store/backends.hpp"

namespace fusion_cache::runtime {

/// A thread that does tasks in order, behind the program. It starts with the first task. Any thread may use it.
class Background {
 public:
  using Task = std::function<void(const std::stop_token&)>;

  /// A task's failure is a warning.
  explicit Background(store::Warn warn) : warn_(std::move(warn)) {}
  ~Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  void add(Task task);
  /// Whether all tasks were done by then.
  bool wait_until(std::chrono::steady_clock::time_point deadline);
  /// Drops the tasks that have not begun, and waits for the one that has to give up.
  void stop();

 private:
  void serve(const std::stop_token& stop);

  const store::Warn warn_;
  std::once_flag listed_;
  std::mutex mutex_;  // guards the rest
  std::condition_variable_any changed_;
  std::deque<Task> tasks_;  // the first stays while it runs
  bool is_stopped_ = false;
  std::jthread thread_;
};

/// Does the work on a thread of the lowest priority, which the threads and processes that it starts inherit.
void at_low_priority(const std::function<void()>& work);

}  // namespace fusion_cache::runtime
