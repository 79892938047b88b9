#include "tune/tuner.hpp"

#include <sched.h>

#include <algorithm>
#include <barrier>
#include <deque>
#include <thread>

#include "tune/examiner.hpp"
#include "tune/rig.hpp"

namespace fusion_cache::tune {
namespace {

constexpr std::int64_t kMostWorkers = 12;
/// What a worker's context and cache flusher take on a device, besides the workload.
constexpr std::int64_t kWorkerOverheadBytes = std::int64_t{1} << 30;
/// A trial that is under way may pass the budget by this much.
constexpr double kGraceSeconds = 1;
/// CLBlast compiles for many seconds on a CPU, and for a few on a GPU.
constexpr double kRivalSecondsOnCpu = 60;
constexpr double kRivalSecondsOnGpu = 20;

std::int64_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// One thread drives each worker: first through trials until the budget is spent, then through the finals.
class Session {
 public:
  Session(const opencl::Device& device, store::Catalog& catalog, const Options& options)
      : device_(device), catalog_(catalog), options_(options) {}

  void add(const Task& task) {
    const Problem& problem = *task.problem;
    std::optional<store::Tuning> previous = problem.stored_tuning(catalog_);
    const bool is_settled = previous && !options_.retune &&
                            (previous->is_exhaustive || previous->budget_seconds >= options_.budget_seconds);
    const bool searches = task.searches && options_.budget_seconds > 0 && !is_settled && fits(problem);
    if (searches && options_.retune) {
      catalog_.write([&](store::Store& store) {
        store.erase<store::Trial>(problem.key());
        if (!previous) return;
        // So that an interrupted search is taken up again.
        previous->budget_seconds = 0;
        previous->is_exhaustive = false;
        store.put(*previous);
      });
    }
    if (!searches) {
      const std::string config = previous ? previous->config : problem.default_config();
      const Hash source = hash_of(problem.program(config).source);
      if (catalog_.find<store::SourceRecord>({source}) &&
          catalog_.find<store::BinaryRecord>(
              store::BinaryRecord::address_of(source, opencl::Compatibility::of(device_)[0]))) {
        totals_.configs[problem.key()] = config;
        return;
      }
    }
    jobs_.emplace_back(problem, catalog_, searches);
    largest_workload_ = std::max(largest_workload_, problem.shape().bytes());
  }

  Totals run() {
    if (jobs_.empty()) return totals_;
    WorkerPool pool(device_, catalog_.path());
    const bool searches = std::ranges::any_of(jobs_, &Job::searches);
    const std::int64_t room = device_.memory_bytes / 2 / (largest_workload_ + kWorkerOverheadBytes);
    // Starting a worker takes a GPU a good part of a second.
    const auto worth_starting = static_cast<std::int64_t>(std::clamp(options_.budget_seconds / 2, 2.0, 100.0));
    const std::int64_t workers = std::max<std::int64_t>(
        1, std::min({usable_cores(), kMostWorkers, room, std::max(std::ssize(jobs_), searches ? worth_starting : 0)}));
    std::barrier search_ended(workers);
    {
      std::vector<std::jthread> threads;
      threads.reserve(static_cast<std::size_t>(workers));
      for (std::int64_t i = 0; i < workers; ++i) {
        threads.emplace_back([&, i] {
          Examiner examiner(pool, device_, catalog_, options_.deadline_seconds);
          if (searches) guarded([&] { search(examiner, i == 0); });
          search_ended.arrive_and_wait();
          while (Job* job = next_to_conclude()) guarded([&] { conclude(examiner, *job); });
          const std::lock_guard lock(mutex_);
          totals_.compiles += examiner.compiles();
        });
      }
    }

    return totals_;
  }

 private:
  bool fits(const Problem& problem) {
    if (Rig::fits(device_, problem.shape())) return true;
    catalog_.warn(fmt::format("{} is stored untuned, since its tensors take more than half of the device's memory",
                              problem.identity().name));
    return false;
  }

  void guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!totals_.failure) totals_.failure = std::current_exception();
      has_failed_ = true;
    }
  }

  /// Needs the lock.
  void report(const Job& job) const {
    if (options_.on_progress)
      options_.on_progress({job.problem().identity().name, totals_.trials, stored_, jobs_.size(), clock_.seconds()});
  }

  /// Stays with the `last` job where that is nearly as good, since its data is already loaded.
  std::pair<Job*, Examiner::Trial> next_trial(const Job* last) {
    const std::lock_guard lock(mutex_);
    const double seconds_left = options_.budget_seconds - clock_.seconds();
    while (seconds_left > 0 && !has_failed_) {
      const auto worth = [&](const Job& job) {
        return job.priority(bandwidth_ > 0 ? bandwidth_.load() : HUGE_VAL) * (&job == last ? 1.3 : 1);
      };
      Job& job = *std::ranges::max_element(jobs_, {}, worth);
      if (worth(job) == 0) break;
      if (const auto config =
              job.start_trial(seconds_left > (device_.target.is_cpu ? kRivalSecondsOnCpu : kRivalSecondsOnGpu))) {
        return {&job,
                {*config, job.cutoff_ns(),
                 job.is_rival(*config) ? seconds_left + job.deadline_seconds() : job.deadline_seconds()}};
      }
    }
    return {};
  }

  void search(Examiner& examiner, bool measures_bandwidth) {
    if (measures_bandwidth) bandwidth_ = examiner.measure_bandwidth();
    for (const Job* last = nullptr;;) {
      const auto [job, trial] = next_trial(last);
      if (job == nullptr) return;
      // The default has to be compiled in any case.
      const bool is_needed = trial.config == job->problem().default_config();
      const auto abandoned = [&] {
        return has_failed_ || (!is_needed && clock_.seconds() > options_.budget_seconds + kGraceSeconds);
      };
      const std::optional<store::Trial> result = examiner.run_trial(*job, trial, abandoned);
      const std::lock_guard lock(mutex_);
      job->end_trial(result);
      if (result && !job->is_rival(result->config)) job->note_run_seconds(examiner.last_run_seconds());
      totals_.trials += result ? 1U : 0U;
      report(*job);
      last = job;
    }
  }

  Job* next_to_conclude() {
    const std::lock_guard lock(mutex_);
    return concluding_ < jobs_.size() ? &jobs_[concluding_++] : nullptr;
  }

  void conclude(Examiner& examiner, Job& job) {
    Verdict verdict = examiner.conclude(job);
    if (verdict.tuning) {
      store::Tuning& tuning = *verdict.tuning;
      tuning.config = verdict.config;
      tuning.source = hash_of(verdict.source);
      tuning.driver = device_.driver;
      if (job.searches() && !job.trials().empty()) describe_search(job, tuning);
    }
    catalog_.write([&](store::Store& store) {
      put_program(store, verdict.source, verdict.binaries);
      if (verdict.tuning) store.put(*verdict.tuning);
    });
    const std::lock_guard lock(mutex_);
    totals_.configs[job.problem().key()] = verdict.config;
    ++stored_;
    report(job);
  }

  void describe_search(const Job& job, store::Tuning& tuning) const {
    tuning.bytes = static_cast<double>(job.problem().shape().bytes());
    tuning.bandwidth = bandwidth_;
    // A search that only reached the default should not stop the next one.
    tuning.budget_seconds = job.trials().size() > 1 ? options_.budget_seconds : 0;
    tuning.is_exhaustive = job.is_exhausted();
    if (const std::vector<store::Trial> rivals = job.ranking(true); !rivals.empty()) {
      tuning.rival_config = rivals[0].config;
      tuning.rival_type = job.problem().program(rivals[0].config).schedule.gemm.value().type;
      tuning.rival_ns = rivals[0].time_ns();
    }
  }

  const opencl::Device& device_;
  store::Catalog& catalog_;
  const Options& options_;
  const Stopwatch clock_;
  std::deque<Job> jobs_;
  std::int64_t largest_workload_ = 0;
  std::atomic<double> bandwidth_ = 0;
  std::atomic<bool> has_failed_ = false;

  std::mutex mutex_;
  Totals totals_;
  std::size_t concluding_ = 0;
  std::size_t stored_ = 0;
};

}  // namespace

Totals tune(const opencl::Device& device, store::Catalog& catalog, const std::vector<Task>& tasks,
            const Options& options) {
  Session session(device, catalog, options);
  for (const Task& task : tasks) session.add(task);
  return session.run();
}

void put_program(store::Store& store, const program::Source& source, const std::vector<opencl::Binary>& binaries) {
  const store::SourceRecord record{source};
  store.put(record);
  for (const opencl::Binary& binary : binaries) store.put(store::BinaryRecord{record.address().owner, binary});
}

}  // namespace fusion_cache::tune
