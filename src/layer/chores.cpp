#include "layer/chores.hpp"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <thread>

#include "base/system.hpp"
#include "layer/dispatch.hpp"

namespace fusion_cache::layer {
namespace {

constexpr std::chrono::milliseconds kChorePause{200};
/// A program may exit from a signal handler, with a lock of the driver's held.
constexpr std::chrono::seconds kLongestExit{60};

class Chores {
 public:
  /// Never destroyed, since programs call OpenCL from static destructors.
  static Chores& all() {
    static auto* const kChores = new Chores;
    return *kChores;
  }

  void add(const void* owner, Chore chore) {
    if (generation_ != fork_generation()) return;
    const std::lock_guard lock(mutex_);
    if (is_exiting_) return;
    waiting_.emplace(owner, std::move(chore));
    has_work_ = true;
    if (!has_thread_) start_thread();
  }

  void run() {
    if (!has_work_ || generation_ != fork_generation()) return;
    const std::lock_guard running(running_);
    std::unique_lock lock(mutex_);
    std::map<const void*, Chore> taken = std::exchange(waiting_, {});
    lock.unlock();
    std::erase_if(taken, [](const auto& entry) {
      bool is_done = true;
      intervene([&] { is_done = entry.second(); });
      return is_done;
    });
    lock.lock();
    waiting_.merge(taken);
    has_work_ = !waiting_.empty();
  }

  void finish() {
    if (generation_ != fork_generation()) return;
    std::unique_lock lock(mutex_);
    if (std::exchange(is_exiting_, true)) return;
    changed_.notify_all();
    // The thread does the work, since this one's thread-local objects may be gone.
    if (!is_inside) changed_.wait_for(lock, kLongestExit, [&] { return !has_thread_; });
    has_work_ = false;
  }

 private:
  void start_thread() {
    // The program's signals are not for this thread.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
    const std::unique_ptr<sigset_t, decltype(restore)> restoring(&before, restore);
    std::thread([this] { work(); }).detach();
    has_thread_ = true;
  }

  void work() {
    // For an exit from another thread than the main one. The later this is registered, the earlier it runs.
    static_cast<void>(std::atexit([] { all().finish(); }));
    std::unique_lock lock(mutex_);
    for (bool is_last = false; !is_last && has_work_;) {
      is_last = changed_.wait_for(lock, kChorePause, [&] { return is_exiting_; });
      lock.unlock();
      run();
      lock.lock();
    }
    has_thread_ = false;
    changed_.notify_all();
  }

  std::uint64_t generation_ = fork_generation();
  std::mutex running_;  // so that a binary is never replaced by an earlier one
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<const void*, Chore> waiting_;
  std::atomic<bool> has_work_ = false;
  bool has_thread_ = false;
  bool is_exiting_ = false;
};

}  // namespace

void defer(const void* owner, Chore chore) {
  watch_for_exit();
  Chores::all().add(owner, std::move(chore));
}

void do_chores() {
  if (!is_inside && !is_in_callback) Chores::all().run();
}

void watch_for_exit() {
  // `exit` destroys its thread's objects before any static one.
  struct Watch {
    Watch() = default;
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { Chores::all().finish(); }
  };
  thread_local const bool kIsMain = gettid() == getpid();
  if (kIsMain) thread_local const Watch kWatch;
}

}  // namespace fusion_cache::layer
