#pragma once

#include "build/pipeline.hpp"
#include "tune/job.hpp"
#include "tune/worker_pool.hpp"

namespace fusion_cache::tune {

/// Puts candidates through one worker: a trial during the search, and the finals after it.
class Examiner {
 public:
  struct Trial {
    std::string config;
    double cutoff_ns;
    double deadline_seconds;
  };

  /// `deadline_seconds` overrides the jobs' own, unless it is 0.
  Examiner(WorkerPool& pool, const opencl::Device& device, store::Catalog& catalog, double deadline_seconds);

  void start() { worker_.start(); }
  /// In bytes a nanosecond.
  double measure_bandwidth();
  /// Nothing where it was `abandoned`, or where no data can check it. It uses only the job's problem and suite.
  std::optional<store::Trial> run_trial(Job& job, const Trial& trial, const std::function<bool()>& abandoned);
  /// How long the last trial's first run took.
  [[nodiscard]] double last_run_seconds() const { return run_seconds_; }
  /// As in `Reply`, of the last trial.
  [[nodiscard]] std::int64_t last_group_limit() const { return group_limit_; }

  /// Whether some data tells right candidates from wrong ones.
  bool can_judge(Job& job) { return load(job).is_right() && !job.suite().is_blind(); }
  /// Times the best against the default, verifies the winner, and stores it with a tuning, which `describe` completes.
  build::Built hold_finals(Job& job, const std::function<void(store::Tuning&)>& describe);
  build::Pipeline& pipeline() { return pipeline_; }

 private:
  struct Winner {
    std::string config;
    Reply verified;
    store::Tuning tuning;
  };

  /// Throws where the test cannot be prepared.
  Reply load(Job& job);
  static std::vector<std::string> finalists(const Job& job);
  /// The slot of the fastest. Nothing where a finalist failed, which is then recorded, as in `verify_winner`.
  std::optional<std::uint32_t> race(Job& job, const std::vector<std::string>& configs);
  std::optional<Winner> verify_winner(Job& job, const std::vector<std::string>& configs, std::uint32_t slot);

  /// What the job's wider kernel takes, where the winner in `slot` takes `winner_ns`; 0 where it does not run.
  double time_wider(Job& job, std::uint32_t slot, double winner_ns);

  Worker worker_;
  build::Pipeline pipeline_;
  double run_seconds_ = 0;
  std::int64_t group_limit_ = 0;
};

}  // namespace fusion_cache::tune
