#include "runtime/lanes.hpp"

#include "tune/tuner.hpp"

namespace fusion_cache::runtime {
namespace {

/// Misses come in bursts, and a new worker takes PoCL about a second to get ready.
constexpr std::chrono::seconds kIdleTime(5);

}  // namespace

Lanes::Lanes(const opencl::Device& device)
    : pool_(device, {.stands_in = true}), lanes_(static_cast<std::size_t>(tune::most_workers())) {}

Lanes::~Lanes() {
  // A GPU's worker is slow to end, so all do that at once.
  for (Lane& lane : lanes_) lane.thread.request_stop();
}

void Lanes::serve(Lane& lane, const std::stop_token& stop) {
  tune::Worker worker(pool_);
  std::unique_lock lock(mutex_);
  while (arrived_.wait_for(lock, stop, kIdleTime, [&] { return !tasks_.empty(); })) {
    const Task task = tasks_.front();
    tasks_.pop_front();
    --free_;
    lock.unlock();
    try {
      (*task.job)(worker);
    } catch (...) {
      *task.failure = std::current_exception();
    }
    lock.lock();
    // Only now may the caller go on, so that its next miss finds this lane free, and starts no other.
    ++free_;
    --*task.unfinished;
    finished_.notify_all();
  }
  --free_;
  lane.is_running = false;
}

void Lanes::run(const std::vector<Job>& jobs) {
  std::vector<std::exception_ptr> failures(jobs.size());
  std::size_t unfinished = jobs.size();
  std::unique_lock lock(mutex_);
  for (Lane& lane : lanes_) {
    if (lane.is_running || free_ >= tasks_.size() + unfinished) continue;
    lane.thread = std::jthread([this, &lane](const std::stop_token& stop) { serve(lane, stop); });
    lane.is_running = true;
    ++free_;
  }
  for (std::size_t i = 0; i < jobs.size(); ++i) tasks_.push_back({&jobs[i], &failures[i], &unfinished});
  arrived_.notify_all();
  finished_.wait(lock, [&] { return unfinished == 0; });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace fusion_cache::runtime
