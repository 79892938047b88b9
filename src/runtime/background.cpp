#include "runtime/background.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <future>
#include <set>

#include "tune/lookout.hpp"

namespace fusion_cache::runtime {
namespace {

/// Those that have a thread. A program may exit with its cache open, and the driver is torn down under any that runs.
struct Started {
  std::mutex mutex;
  std::set<Background*> all;
  std::atomic<pid_t> process = 0;

  static Started& get() {
    static auto* const kStarted = new Started();
    return *kStarted;
  }

  static void stop_all() {
    Started& self = get();
    if (self.process != getpid()) return;
    const std::lock_guard lock(self.mutex);
    for (Background* background : self.all) background->stop();
  }

  void add(Background* background) {
    const std::lock_guard lock(mutex);
    if (process.exchange(getpid()) == 0) static_cast<void>(std::atexit(stop_all));
    all.insert(background);
  }

  void remove(Background* background) {
    const std::lock_guard lock(mutex);
    all.erase(background);
  }
};

}  // namespace

Background::~Background() {
  Started::get().remove(this);
  stop();
}

void Background::add(Task task) {
  std::call_once(listed_, [&] { Started::get().add(this); });
  const std::lock_guard lock(mutex_);
  if (is_stopped_) return;
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
  tasks_.push_back(std::move(task));
  changed_.notify_all();
}

void Background::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !tasks_.empty(); }) && !stop.stop_requested()) {
    const Task& task = tasks_.front();
    lock.unlock();
    try {
      task(stop);
    } catch (const tune::Cancelled&) {
      return;
    } catch (const std::exception& error) {
      warn_(error.what());
    }
    lock.lock();
    tasks_.pop_front();
    changed_.notify_all();
  }
}

bool Background::wait_until(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return tasks_.empty(); });
}

void Background::stop() {
  std::jthread stopping;
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  stopping = std::move(thread_);
}

void at_low_priority(const std::function<void()>& work) {
  std::async(std::launch::async, [&] {
    constexpr int kLowest = 19;
    setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kLowest);
    work();
  }).get();
}

}  // namespace fusion_cache::runtime
