#include "tune/tuner.hpp"

#include <algorithm>
#include <barrier>
#include <deque>
#include <thread>

#include "base/text.hpp"
#include "build/diagnosis.hpp"
#include "tune/examiner.hpp"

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

/// Whether a search with this share of the budget could add to what is stored.
bool is_worth_searching(const Task& task, store::Catalog& catalog, const Options& options, double share_seconds) {
  const Problem& problem = *task.problem;
  const std::optional<store::Tuning> previous = problem.stored_tuning(catalog);
  if (!previous || options.retune || (task.wider && previous->wider_ns == 0)) return true;
  const store::Provenance& here = problem.provenance();
  const store::Judge& judge = previous->verified.judge;
  // The default that would be the reference now may be what the callback rejected.
  if (judge.outranks(here.judge)) return false;
  if (judge.kind != store::Judge::Kind::Unknown && judge != here.judge) return true;
  if (previous->families != problem.identity().families) return true;
  const std::vector<store::Trial> trials = catalog.list<store::Trial>(problem.key());
  if (!previous->is_exhaustive && previous->budget_seconds < share_seconds && trials.size() < problem.most_trials())
    return true;
  // Its winner fails here, or a candidate that failed deserves a new chance.
  return std::ranges::any_of(trials, [&](const store::Trial& trial) {
    return !trial.is_right() &&
           (trial.config == previous->config || !trial.still_fails(here, options.deadline_seconds));
  });
}

/// One thread drives each worker: first through trials until the budget is spent, then through the finals.
class Session {
 public:
  Session(const opencl::Device& device, store::Catalog& catalog, const Options& options,
          std::span<const Contest> contests = {})
      : device_(device), catalog_(catalog), options_(options), contests_(contests) {}

  void add(const Task& task, bool searches) {
    Problem& problem = *task.problem;
    searches = searches && can_test(problem);
    if (searches) {
      if (!options_.retune) problem.adopt_stored_sizes(catalog_);
      reopen(problem);
      ++searched_;
    }
    Job& job = jobs_.emplace_back(problem, device_, catalog_, searches, options_.deadline_seconds);
    job.wider = task.wider;
    // A program that never runs for a whole budget should still get to the finals, after a few starts.
    if (options_.lookout != nullptr && !job.previous()) {
      for (const store::Trial& trial : job.trials()) spent_before_ += trial.compile_ms / 1e3;
    }
    largest_workload_ = std::max(largest_workload_, problem.shape().bytes());
  }

  Totals run() {
    if (jobs_.empty()) return totals_;
    const bool searches = searched_ > 0;
    const std::int64_t devices = 1 + std::ssize(options_.equals);
    const std::int64_t room = options_.lookout != nullptr ? 1 : devices * room_for_workers(device_, largest_workload_);
    // Starting a worker takes a GPU a good part of a second.
    const auto worth_starting = static_cast<std::int64_t>(std::clamp(options_.budget_seconds, 2.0, 100.0));
    const std::int64_t workers = std::max<std::int64_t>(
        1,
        std::min({most_workers(devices), room, std::max(std::ssize(jobs_), searches ? devices * worth_starting : 0)}));
    work(workers, false);
    // What is left, where no worker or only some could start.
    if (concluding_ < jobs_.size() || !put_off_.empty()) work(1, true);
    throw_if_cancelled();
    return totals_;
  }

 private:
  void throw_if_cancelled() const {
    options_.lookout != nullptr ? options_.lookout->throw_if_cancelled() : throw_if_interrupted();
  }

  /// A thread whose worker does not start leaves its work to the others, unless this `is_last`.
  void work(std::int64_t workers, bool is_last) {
    is_last_ = is_last;
    WorkerPool pool(device_, {.cache = catalog_.path(),
                              .equals = options_.equals,
                              .lookout = options_.lookout,
                              .on_staying_home = is_last ? options_.on_staying_home : nullptr});
    const bool searches = searched_ > 0 && concluding_ == 0;
    std::barrier search_ended(workers);
    std::vector<std::jthread> threads;
    threads.reserve(static_cast<std::size_t>(workers));
    for (std::int64_t i = 0; i < workers; ++i) {
      threads.emplace_back([&] {
        Examiner examiner(pool, device_, catalog_, options_.deadline_seconds);
        const bool has_worker = !searches || search(examiner);
        search_ended.arrive_and_wait();
        if (has_worker) conclude_jobs(examiner);
        const std::lock_guard lock(mutex_);
        totals_.compiles += examiner.pipeline().compiles();
      });
    }
  }

  [[nodiscard]] double waited_seconds() const {
    return options_.lookout != nullptr ? options_.lookout->waited_seconds() : 0;
  }
  /// Of the budget, so far.
  [[nodiscard]] double seconds() const {
    return spent_before_ + clock_.seconds() - (waited_seconds() - waited_before_);
  }

  bool can_test(const Problem& problem) {
    const std::string_view obstacle = build::Suite(problem, device_, build::Effort::Thorough).obstacle();
    if (!obstacle.empty())
      catalog_.warn(fmt::format("{} is {}, since {}", problem.identity().name,
                                problem.stored_tuning(catalog_) ? "not tuned further" : "stored untuned", obstacle));
    return obstacle.empty();
  }

  /// So that a search that is interrupted is taken up again.
  void reopen(const Problem& problem) {
    std::optional<store::Tuning> previous = problem.stored_tuning(catalog_);
    if (!previous && !options_.retune) return;
    catalog_.write([&](store::Store& store) {
      if (options_.retune) store.erase<store::Trial>(problem.key());
      if (!previous) return;
      previous->budget_seconds = 0;
      previous->is_exhaustive = false;
      store.put(*previous);
    });
  }

  /// One kernel that fails does not stop the others. False where the work is left to another worker.
  bool guarded(Job& job, const std::function<void()>& work) {
    const auto give_up = [&] {
      const std::lock_guard lock(mutex_);
      totals_.failures.emplace(job.problem().key(), std::current_exception());
      job.give_up();
    };
    try {
      throw_if_cancelled();
      work();
    } catch (const StartError&) {
      if (!is_last_) return false;
      give_up();
    } catch (...) {
      give_up();
    }
    return true;
  }

  /// Needs the lock.
  void report(const Job& job) const {
    if (options_.on_progress)
      options_.on_progress(
          {job.problem().identity().name, totals_.trials, stored_, jobs_.size(), seconds(), options_.budget_seconds});
  }

  /// Stays with the `last` job where that is nearly as good, since its data is already loaded.
  std::pair<Job*, Examiner::Trial> next_trial(const Job* last) {
    const std::lock_guard lock(mutex_);
    const double seconds_left = options_.budget_seconds - seconds();
    const std::set<const Problem*> outrun = outrun_kernels(contests_, jobs_);
    const std::map<const Problem*, double> stakes = stakes_of(contests_, jobs_);
    while (seconds_left > 0) {
      const auto worth = [&](const Job& job) {
        if (outrun.contains(&job.problem())) return 0.0;
        return job.priority(bandwidth_ > 0 ? bandwidth_.load() : HUGE_VAL, stakes.at(&job.problem())) *
               (&job == last ? 1.3 : 1);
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

  void run_trial(Examiner& examiner, Job& job, const Examiner::Trial& trial) {
    // The default has to be compiled in any case.
    const bool is_needed = trial.config == job.problem().default_config();
    const auto abandoned = [&] { return !is_needed && seconds() > options_.budget_seconds + kGraceSeconds; };
    const std::optional<store::Trial> result = examiner.run_trial(job, trial, abandoned);
    const std::lock_guard lock(mutex_);
    if (job.suite().is_blind()) job.give_up();
    job.end_trial(result);
    if (result && examiner.last_group_limit() > 0) job.meet_group_limit(examiner.last_group_limit());
    if (result && !job.is_rival(result->config)) job.note_run_seconds(examiner.last_run_seconds());
    totals_.trials += result ? 1U : 0U;
    report(job);
  }

  /// False where its worker does not start.
  bool search(Examiner& examiner) {
    for (const Job* last = nullptr;;) {
      const std::pair<Job*, Examiner::Trial> next = next_trial(last);
      if (next.first == nullptr) return true;
      const bool has_worker = guarded(*next.first, [&] {
        examiner.start();
        if (needs_bandwidth_.exchange(false)) bandwidth_ = examiner.measure_bandwidth();
        run_trial(examiner, *next.first, next.second);
      });
      last = next.first;
      if (has_worker) continue;
      const std::lock_guard lock(mutex_);
      next.first->put_back(next.second.config);
      return false;
    }
  }

  Job* next_to_conclude() {
    const std::lock_guard lock(mutex_);
    if (!put_off_.empty()) {
      Job* job = put_off_.back();
      put_off_.pop_back();
      return job;
    }
    while (concluding_ < jobs_.size() && totals_.failures.contains(jobs_[concluding_].problem().key())) ++concluding_;
    return concluding_ < jobs_.size() ? &jobs_[concluding_++] : nullptr;
  }

  void conclude_jobs(Examiner& examiner) {
    while (Job* job = next_to_conclude()) {
      if (guarded(*job, [&] { conclude(examiner, *job); })) continue;
      const std::lock_guard lock(mutex_);
      return put_off_.push_back(job);
    }
  }

  /// Such a search has ended well, but has chosen nothing.
  void warn_if_only_one_works(const Job& job) const {
    const std::vector<store::Trial>& trials = job.trials();
    if (job.problem().is_generated() || trials.size() < 2 || job.ranking().size() != 1 || job.has_met_group_limit())
      return;
    // One failure says nothing against a description that an independent reference has vouched for.
    if (trials.size() == 2 && job.problem().provenance().judge.kind != store::Judge::Kind::Default) return;
    const store::Trial& failed = *std::ranges::find(trials, false, &store::Trial::is_right);
    catalog_.warn(fmt::format("every candidate of {} but {} fails; {}: {}: {}{}", job.problem().identity().name,
                              job.ranking()[0].config, failed.config, name_of(failed.outcome), failed.detail,
                              likely_cause(job.problem(), failed.outcome, failed.detail)));
  }

  void conclude(Examiner& examiner, Job& job) {
    const Problem& problem = job.problem();
    if (!job.ranking().empty() && !examiner.can_judge(job)) job.give_up();
    if (job.has_given_up()) {
      catalog_.warn(
          fmt::format("{} is stored untuned: no test data was found that makes its results finite and telling, so no "
                      "candidate can be checked{}",
                      problem.identity().name, problem.is_generated() ? "" : "; give its inputs sample values"));
    }
    build::Built built = job.trials().empty() || job.has_given_up()
                             ? examiner.pipeline().build(problem)
                             : examiner.hold_finals(job, [&](store::Tuning& tuning) { describe_search(job, tuning); });
    warn_if_only_one_works(job);
    const std::lock_guard lock(mutex_);
    totals_.built[problem.key()] = {std::move(built.config), built.judge};
    ++stored_;
    report(job);
  }

  void describe_search(const Job& job, store::Tuning& tuning) const {
    tuning.bytes = static_cast<double>(job.problem().shape().bytes());
    tuning.bandwidth = bandwidth_;
    // A search that only reached the default or its own limit should not stop the next one.
    tuning.budget_seconds =
        job.trials().size() > 1 && !job.has_had_enough() ? options_.budget_seconds / static_cast<double>(searched_) : 0;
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
  std::span<const Contest> contests_;
  const Stopwatch clock_;
  const double waited_before_ = waited_seconds();
  double spent_before_ = 0;
  std::deque<Job> jobs_;
  std::size_t searched_ = 0;
  std::int64_t largest_workload_ = 0;
  bool is_last_ = false;
  std::atomic<bool> needs_bandwidth_ = true;
  std::atomic<double> bandwidth_ = 0;

  std::mutex mutex_;  // guards the rest, and the jobs while they are searched
  Totals totals_;
  std::size_t concluding_ = 0;
  std::vector<Job*> put_off_;
  std::size_t stored_ = 0;
};

}  // namespace

std::string Progress::describe() const {
  const std::string state =
      stored > 0 ? fmt::format("stored {} of {}", stored, counted(kernels, "kernel"))
                 : fmt::format("tuning, {:.0f} of {:.0f} s, {}", seconds, budget_seconds, counted(trials, "trial"));
  return fmt::format("{}: {:.44}", state, kernel);
}

std::int64_t most_workers(std::int64_t devices) { return std::min(usable_cores(), devices * kMostWorkers); }

std::int64_t room_for_workers(const opencl::Device& device, std::int64_t workload_bytes) {
  return std::max<std::int64_t>(device.memory_bytes / 2 / (workload_bytes + kWorkerOverheadBytes), 1);
}

void Totals::add(Totals more) {
  compiles += more.compiles;
  trials += more.trials;
  more.built.merge(built);
  built = std::move(more.built);
  failures.merge(more.failures);
}

Totals tune(const opencl::Device& device, store::Catalog& catalog, const std::vector<Task>& tasks,
            const Options& options, std::span<const Contest> contests) {
  const auto sharers = static_cast<double>(std::ranges::count(tasks, true, &Task::searches));
  const auto searches = [&](const Task& task) {
    return task.searches && options.budget_seconds > 0 &&
           is_worth_searching(task, catalog, options, options.budget_seconds / sharers);
  };
  const Stopwatch clock;
  Session first(device, catalog, options, contests);
  std::vector<Task> settled;
  for (const Task& task : tasks) {
    const bool is_searched = searches(task);
    first.add(task, is_searched);
    if (!is_searched) settled.push_back(task);
  }
  Totals totals = first.run();

  // A stored winner may have failed its check just now. What is left of the budget goes to finding another.
  Options remaining = options;
  remaining.budget_seconds -= clock.seconds();
  Session second(device, catalog, remaining);
  for (const Task& task : settled) {
    if (remaining.budget_seconds <= 0 || !searches(task)) continue;
    second.add(task, true);
    totals.built.erase(task.problem->key());
    totals.failures.erase(task.problem->key());
  }
  totals.add(second.run());
  return totals;
}

}  // namespace fusion_cache::tune
