#pragma once

#include "tune/job.hpp"
#include "tune/worker_pool.hpp"

namespace fusion_cache::tune {

/// What a job ends with.
struct Verdict {
  std::string config;
  program::Source source;
  std::vector<opencl::Binary> binaries;
  std::optional<store::Tuning> tuning = {};  ///< where there is a new or newly verified one
};

/// Puts candidates through one worker: a trial during the search, and the finals after it.
class Examiner {
 public:
  struct Trial {
    std::string config;
    double cutoff_ns;
    double deadline_seconds;
  };

  /// `deadline_seconds` overrides the jobs' own, unless it is 0.
  Examiner(WorkerPool& pool, const opencl::Device& device, const store::Catalog& catalog, double deadline_seconds)
      : worker_(pool), device_(device), catalog_(catalog), fixed_deadline_(deadline_seconds) {}

  /// In bytes a nanosecond.
  double measure_bandwidth();
  /// Nothing where it was `abandoned`. It uses only the job's problem and workload.
  std::optional<store::Trial> run_trial(Job& job, const Trial& trial, const std::function<bool()>& abandoned);
  /// How long the last trial's first run took.
  [[nodiscard]] double last_run_seconds() const { return run_seconds_; }
  /// Times the best against the default, checks the winner across its bucket, and makes its machine code.
  Verdict conclude(Job& job);

  [[nodiscard]] std::size_t compiles() const { return compiles_; }

 private:
  Reply build(const Problem& problem, const std::string& config, std::uint32_t slot);
  Reply load(const Hash& key, const std::function<Workload()>& workload);
  Reply load(Job& job);
  /// A command that runs kernels without timing them.
  Reply run(const Command& command);
  Reply measure(const Command& command);

  static std::vector<std::string> finalists(const Job& job);
  /// False where a finalist failed, which is then recorded.
  bool race(Job& job, const std::vector<std::string>& configs, std::vector<std::vector<double>>& samples);
  Reply check_across_bucket(Job& job, std::uint32_t slot);
  std::optional<Verdict> hold_finals(Job& job);
  std::optional<Verdict> crown(Job& job, const std::vector<std::string>& configs, std::uint32_t slot);
  Verdict compile_only(Job& job);

  Worker worker_;
  const opencl::Device& device_;
  const store::Catalog& catalog_;
  double fixed_deadline_;
  double deadline_seconds_ = 0;
  std::function<bool()> abandoned_;
  double run_seconds_ = 0;
  std::size_t compiles_ = 0;
};

}  // namespace fusion_cache::tune
