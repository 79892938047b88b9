#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "tune/worker_pool.hpp"

namespace fusion_cache::runtime {

/// The threads on which misses are built. Each has a worker process, which starts when it is first used. They end when
/// they have been idle for a few seconds. Any thread may use it.
class Lanes {
 public:
  using Job = std::function<void(tune::Worker&)>;

  explicit Lanes(const opencl::Device& device);
  ~Lanes();
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;

  /// Does the jobs side by side, and waits for all. Throws the first failure.
  void run(const std::vector<Job>& jobs);

 private:
  struct Lane {
    bool is_running = false;
    std::jthread thread;
  };

  struct Task {
    const Job* job;
    std::exception_ptr* failure;
    std::size_t* unfinished;
  };

  void serve(Lane& lane, const std::stop_token& stop);

  tune::WorkerPool pool_;
  std::mutex mutex_;  // guards the rest
  std::condition_variable_any arrived_;
  std::condition_variable finished_;
  std::deque<Task> tasks_;
  std::size_t free_ = 0;  // running lanes without a task
  std::vector<Lane> lanes_;
};

}  // namespace fusion_cache::runtime
