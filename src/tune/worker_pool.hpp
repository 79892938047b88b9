#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <set>

#include "base/system.hpp"
#include "tune/lookout.hpp"
#include "tune/messages.hpp"

namespace fusion_cache::tune {

/// A worker did not come up. The device may take only one process, or have no room for another.
class StartError : public Error {
 public:
  explicit StartError(const std::string& message) : Error(ErrorKind::Tuning, message) {}
};

/// What the workers of one kind of device share: how they start, and whose turn it is to measure.
class WorkerPool {
 public:
  struct Setup {
    /// The file that CLBlast's programs go to, unless it is empty.
    std::string cache = {};
    /// Further devices of that kind. Workers are dealt out among all.
    std::vector<opencl::Device> equals = {};
    /// For a search in the background, which has one worker.
    Lookout* lookout = nullptr;
    /// They compile in the program's place, so they share the driver's cache and standard error with it.
    bool stands_in = false;
    /// Where this is set and a worker cannot open the device, its commands run in this process, which is told why.
    std::function<void(std::string_view)> on_staying_home = {};
  };

  WorkerPool(const opencl::Device& device, Setup setup);

 private:
  friend class Worker;

  const Setup setup_;
  std::vector<opencl::Device> devices_;
  const bool shares_host_;  // the device is the CPU, so compiling disturbs a measurement
  std::map<std::string, std::string> variables_;
  std::atomic<std::size_t> dealt_ = 0;
  std::vector<std::mutex> turns_;  // for each device, or for the host that they share
  std::mutex members_mutex_;
  std::set<pid_t> members_;
  std::atomic<bool> is_paused_ = false;
};

/// One worker process, started when it is needed and again after it dies. It must stay with one thread, since it is
/// killed when the thread that started it ends.
class Worker : public build::Runner {
 public:
  /// `fixed_deadline_seconds` is the user's, for a candidate's first run; with 0, `set_deadline` decides that too.
  explicit Worker(WorkerPool& pool, double fixed_deadline_seconds = 0)
      : pool_(pool), device_(pool.dealt_++ % pool.devices_.size()), fixed_deadline_(fixed_deadline_seconds) {}
  ~Worker() override { stop(); }

  void start() override;
  /// A worker that dies, passes the deadline or is abandoned gives `Crashed` or `TimedOut`, and loses its state.
  Reply ask(const Command& command) override;
  void set_deadline(double seconds) override { deadline_ = seconds; }
  void reset() override;

  /// How long the last command took, not counting pauses.
  [[nodiscard]] double last_seconds() const { return last_seconds_; }

  /// Is asked while a command runs.
  std::function<bool()> is_abandoned;

 private:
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

  void spawn();
  /// In seconds, for a command that uses the device.
  [[nodiscard]] double deadline_for(Command::Kind kind) const;
  /// Repeats it until the program, if there is one, has left the device alone throughout.
  Reply measure(const Command& command, double deadline_seconds);
  Reply sample(const Command& command, double deadline_seconds);
  Reply exchange(const Command& command, double deadline_seconds);
  /// Gives how the process ended.
  std::string stop();

  WorkerPool& pool_;
  const std::size_t device_;  // among the pool's
  const double fixed_deadline_;
  double deadline_ = 0;
  // Thousands of losing candidates should not fill the user's own driver cache. And PoCL may abort when two processes
  // build one program in one folder.
  std::optional<TemporaryFolder> driver_cache_;
  std::unique_ptr<build::Runner> at_home_;  // in place of the process
  pid_t process_ = 0;
  int socket_ = -1;
  std::size_t slots_ = 0;
  bool has_turn_ = false;
  double last_seconds_ = 0;
};

}  // namespace fusion_cache::tune
