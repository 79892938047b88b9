#pragma once

#include "build/suite.hpp"
#include "search/strategy.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::tune {

using build::Problem;

/// The same kernel for a wider range of sizes, with its winner.
struct Wider {
  const Problem* problem;
  std::string config;
};

/// The state of one kernel's search, which resumes from the stored trials. Apart from `suite`, one thread at a time.
class Job {
 public:
  /// Without `searches`, the kernel is only compiled, in the configuration that it has.
  /// `deadline_seconds` is as in `store::Trial`.
  Job(const Problem& problem, const opencl::Device& device, store::Catalog& catalog, bool searches,
      double deadline_seconds);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const std::vector<store::Trial>& trials() const { return trials_; }
  [[nodiscard]] const std::optional<store::Tuning>& previous() const { return previous_; }
  /// 0 before any candidate has been right.
  [[nodiscard]] double best_ns() const { return best_ns_; }
  [[nodiscard]] bool searches() const { return strategy_ != nullptr; }
  [[nodiscard]] bool is_exhausted() const { return is_exhausted_ && running_ == 0; }
  [[nodiscard]] bool is_rival(const std::string& config) const;
  build::Suite& suite() { return suite_; }
  /// Ends the search, since no candidate can be checked.
  void give_up() { has_given_up_ = true; }
  [[nodiscard]] bool has_given_up() const { return has_given_up_; }

  /// The worth of one more trial: more where there is more time to gain, and less the longer nothing has improved. 0
  /// where there is nothing to try. `bandwidth` is in bytes a nanosecond, and `stake` is as from `stakes_of`.
  [[nodiscard]] double priority(double bandwidth, double stake) const;
  /// The next configuration to try. Rivals take seconds each, and are tried only when there is `time_for_rivals`.
  std::optional<std::string> start_trial(bool time_for_rivals);
  /// Nothing, where the trial was abandoned.
  void end_trial(const std::optional<store::Trial>& trial);
  /// Takes back a trial that could not begin.
  void put_back(const std::string& config);
  /// A candidate's groups were above this limit. While none has worked, smaller ones are tried next.
  void meet_group_limit(std::int64_t limit);
  [[nodiscard]] bool has_met_group_limit() const { return group_limit_ < INT64_MAX; }
  /// Whether it has had all the trials that the kernel's own file allows.
  [[nodiscard]] bool has_had_enough() const { return trials_.size() + running_ >= problem_.most_trials(); }
  /// Stores a trial, replacing any earlier one of its configuration.
  void record(store::Trial trial);

  /// The right configurations, the fastest first.
  [[nodiscard]] std::vector<store::Trial> ranking(bool rivals = false) const;
  /// A sample above this is hopeless; 0 while there is nothing to compare with.
  [[nodiscard]] double cutoff_ns() const;
  /// How long a candidate may take to run before it counts as hanging.
  [[nodiscard]] double deadline_seconds() const;
  void note_run_seconds(double seconds) { run_seconds_ = std::max(run_seconds_, seconds); }

  /// To time beside the winner.
  std::optional<Wider> wider;

 private:
  /// Forgets the stored trials that say nothing about this search, and gives their configurations.
  std::vector<std::string> drop_outdated_trials();
  void suggest(const std::vector<std::string>& configs);
  void suggest_starting_points(const std::vector<std::string>& outdated);

  const Problem& problem_;
  store::Catalog& catalog_;
  double bytes_;
  double fixed_deadline_;
  std::optional<store::Tuning> previous_;
  std::vector<store::Trial> trials_;
  Problem::Candidates candidates_;
  std::unique_ptr<search::Strategy> strategy_;
  std::map<std::string, std::size_t> points_out_;
  std::vector<std::string> rivals_left_;
  std::vector<std::string> put_back_;
  std::int64_t group_limit_ = INT64_MAX;
  std::size_t running_ = 0;
  bool is_exhausted_ = false;
  double best_ns_ = 0;
  std::size_t trials_at_last_gain_ = 0;
  double run_seconds_ = 0;
  bool has_given_up_ = false;
  build::Suite suite_;
};

}  // namespace fusion_cache::tune
