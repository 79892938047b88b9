#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <set>

#include "base/system.hpp"
#include "tune/protocol.hpp"

namespace fusion_cache::tune {

/// What the workers of one device share: how they start, and whose turn it is to measure.
class WorkerPool {
 public:
  /// CLBlast's programs go to the file `cache`, unless that is empty.
  WorkerPool(const opencl::Device& device, const std::string& cache);

 private:
  friend class Worker;

  std::filesystem::path program_;
  std::string device_identity_;
  bool shares_host_;  // the device is the CPU, so compiling disturbs a measurement
  TemporaryFolder cuda_cache_;
  std::map<std::string, std::string> variables_;

  std::mutex turn_;
  std::mutex members_mutex_;
  std::set<pid_t> members_;
  std::atomic<bool> is_paused_ = false;
};

/// One worker process, started when it is needed and again after it dies. It must stay with one thread, since it is
/// killed when the thread that started it ends.
class Worker {
 public:
  /// While it lives, this worker has the device to itself. On a CPU, the others are stopped.
  class Turn {
   public:
    explicit Turn(Worker& worker);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    void signal_others(int signal) const;
    Worker& worker_;
    std::lock_guard<std::mutex> lock_;
  };

  explicit Worker(WorkerPool& pool) : pool_(pool) {}
  ~Worker() { stop(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// A worker that dies, passes the deadline or is `abandoned` gives `Crashed` or `TimedOut`, and loses its state.
  Reply ask(const Command& command, double deadline_seconds, const std::function<bool()>& abandoned = {});
  /// Gives how the process ended.
  std::string stop();
  /// How long the last command took, not counting pauses.
  [[nodiscard]] double last_seconds() const { return last_seconds_; }

  /// Which workload it has loaded.
  Hash loaded;

 private:
  void start();

  WorkerPool& pool_;
  std::optional<TemporaryFolder> pocl_cache_;  // PoCL may abort when two processes build one program in one folder
  pid_t process_ = 0;
  int socket_ = -1;
  bool has_turn_ = false;
  double last_seconds_ = 0;
};

}  // namespace fusion_cache::tune
