#include "tune/examiner.hpp"

#include "base/collections.hpp"
#include "tune/rig.hpp"
#include "tune/timing.hpp"

namespace fusion_cache::tune {
namespace {

using Kind = Command::Kind;
using store::Outcome;

constexpr double kPatientSeconds = 600;
constexpr double kBuildSeconds = 180;
constexpr std::size_t kFinalists = 3;
/// Slower than the best by more than this, a trial is no finalist.
constexpr double kWithinReach = 1.15;

store::Trial failure(const std::string& config, const Reply& reply) {
  return {{}, config, 0, reply.outcome, reply.detail};
}

}  // namespace

double Examiner::measure_bandwidth() {
  deadline_seconds_ = kPatientSeconds;
  const Reply reply = measure({Kind::Bandwidth});
  return reply.is_right() && median(reply.samples_ns.at(0)) > 0 ? 1 / median(reply.samples_ns[0]) : 0;
}

Reply Examiner::build(const Problem& problem, const std::string& config, std::uint32_t slot) {
  Command command{.kind = Kind::Build, .slot = slot, .symbols = problem.shape().symbols};
  try {
    command.program = problem.program(config);
  } catch (const Error& error) {
    return {Outcome::BuildFailed, error.what()};
  }
  ++compiles_;
  return worker_.ask(command, kBuildSeconds, abandoned_);
}

Reply Examiner::load(const Hash& key, const std::function<Workload()>& workload) {
  if (worker_.loaded == key) return {};
  const Command command{.kind = Kind::Load, .workload = workload()};
  const double deadline = std::exchange(deadline_seconds_, fixed_deadline_ > 0 ? kBuildSeconds : kPatientSeconds);
  Reply reply = run(command);
  deadline_seconds_ = deadline;
  worker_.loaded = reply.is_right() ? key : Hash{};
  return reply;
}

Reply Examiner::load(Job& job) {
  Reply reply = load(job.problem().key(), [&] { return job.workload(); });
  if (reply.is_right() || (abandoned_ && abandoned_())) return reply;
  fail(ErrorKind::Tuning, "cannot prepare the data and the reference for {}: {}: {}", job.problem().identity().name,
       name_of(reply.outcome), reply.detail);
}

Reply Examiner::run(const Command& command) {
  // On a CPU, the worker is stopped while another measures. A GPU would go on running.
  if (!device_.target.is_cpu) return measure(command);
  return worker_.ask(command, deadline_seconds_, abandoned_);
}

Reply Examiner::measure(const Command& command) {
  const Worker::Turn turn(worker_);
  return worker_.ask(command, deadline_seconds_, abandoned_);
}

std::optional<store::Trial> Examiner::run_trial(Job& job, const Trial& trial, const std::function<bool()>& abandoned) {
  abandoned_ = abandoned;
  deadline_seconds_ = fixed_deadline_ > 0 ? fixed_deadline_ : trial.deadline_seconds;
  Reply reply = build(job.problem(), trial.config, 0);
  const double compile_ms = worker_.last_seconds() * 1e3;
  if (reply.is_right()) reply = load(job);
  if (reply.is_right()) reply = run({Kind::Check});
  run_seconds_ = reply.is_right() ? worker_.last_seconds() : 0;
  if (reply.is_right()) reply = measure({.kind = Kind::Time, .cutoff_ns = trial.cutoff_ns});
  abandoned_ = {};
  // A candidate that went wrong may have damaged the inputs, the context or the process.
  if (!reply.is_right() && reply.outcome != Outcome::BuildFailed) worker_.stop();
  if (reply.outcome == Outcome::TimedOut && abandoned()) return std::nullopt;
  return store::Trial{{},
                      trial.config,
                      0,
                      reply.outcome,
                      reply.detail,
                      reply.is_right() ? reply.samples_ns.at(0) : std::vector<double>(),
                      compile_ms};
}

std::vector<std::string> Examiner::finalists(const Job& job) {
  std::vector<std::string> configs;
  const auto add_unless_failed = [&](const std::string& config) {
    if (std::ranges::none_of(job.trials(), [&](const store::Trial& t) { return t.config == config && !t.is_right(); }))
      intern(configs, config);
  };
  add_unless_failed(job.problem().default_config());
  if (job.previous()) add_unless_failed(job.previous()->config);
  const std::vector<store::Trial> ranking = job.ranking();
  for (std::size_t i = 0;
       i < std::min(ranking.size(), kFinalists) && ranking[i].time_ns() < kWithinReach * ranking[0].time_ns(); ++i)
    intern(configs, ranking[i].config);
  return configs;
}

bool Examiner::race(Job& job, const std::vector<std::string>& configs, std::vector<std::vector<double>>& samples) {
  for (std::uint32_t slot = 0; slot < configs.size(); ++slot) {
    Reply reply = build(job.problem(), configs[slot], slot);
    if (reply.is_right()) reply = load(job);
    if (reply.is_right()) reply = run({Kind::Check, slot});
    if (reply.is_right()) continue;
    job.record(failure(configs[slot], reply));
    return false;
  }
  if (configs.size() == 1) return true;
  const Reply reply = measure({Kind::Race});
  if (!reply.is_right()) job.record(failure(configs.back(), reply));
  samples = reply.samples_ns;
  return reply.is_right();
}

Reply Examiner::check_across_bucket(Job& job, std::uint32_t slot) {
  const Problem& problem = job.problem();
  const ir::Signature& signature = problem.definition().signature();
  for (const std::vector<std::int64_t>& sizes : problem.other_sizes()) {
    if (!Rig::fits(device_, Workload::shaped(signature, sizes))) continue;
    // Positive values this time, which roots and logarithms do not turn into NaN.
    Reply reply = load(hash_of(problem.key(), sizes), [&] { return problem.workload(sizes, {0.1}); });
    // Where the reference itself cannot run, the kernel is not meant for these sizes.
    if (reply.outcome == Outcome::LaunchFailed || reply.outcome == Outcome::Wrong) continue;
    if (reply.is_right()) reply = run({Kind::Check, slot});
    if (!reply.is_right()) return {reply.outcome, fmt::format("with {}: {}", signature.describe(sizes), reply.detail)};
  }
  return {};
}

std::optional<Verdict> Examiner::hold_finals(Job& job) {
  const Problem& problem = job.problem();
  const std::vector<std::string> configs = finalists(job);
  if (configs.empty()) {
    const store::Trial& failed = *std::ranges::find(job.trials(), problem.default_config(), &store::Trial::config);
    fail(ErrorKind::Tuning, "no configuration of {} works; the default, {}: {}: {}", problem.identity().name,
         failed.config, name_of(failed.outcome), failed.detail);
  }
  std::vector<std::vector<double>> samples;
  if (!race(job, configs, samples)) return std::nullopt;
  std::optional<Verdict> verdict =
      crown(job, configs, samples.empty() ? 0 : static_cast<std::uint32_t>(winner_of(samples)));
  // A gain that does not show a second time was luck.
  const bool was_luck =
      verdict && verdict->tuning->default_ns > 0 && verdict->tuning->time_ns > verdict->tuning->default_ns;
  return was_luck ? crown(job, configs, 0) : verdict;
}

std::optional<Verdict> Examiner::crown(Job& job, const std::vector<std::string>& configs, std::uint32_t slot) {
  const Problem& problem = job.problem();
  Reply reply = check_across_bucket(job, slot);
  if (reply.is_right()) reply = load(job);
  if (reply.is_right()) reply = run({.kind = Kind::Finish, .slot = slot, .verify = true});
  const Reply finished = reply;
  // The stored binary has taken the winner's place, so that is what gets timed last.
  if (reply.is_right()) reply = measure({Kind::Duel, slot});
  if (!reply.is_right()) {
    job.record(failure(configs[slot], reply));
    return std::nullopt;
  }
  if (!finished.detail.empty()) catalog_.warn(problem.identity().name + ": " + finished.detail);
  store::Tuning tuning = problem.identity();
  tuning.time_ns = median(reply.samples_ns.back());
  tuning.noise = relative_spread(reply.samples_ns.back());
  tuning.default_ns = configs[0] == problem.default_config() ? median(reply.samples_ns.front()) : 0;
  return Verdict{configs[slot], problem.program(configs[slot]).source, finished.binaries, tuning};
}

Verdict Examiner::compile_only(Job& job) {
  const Problem& problem = job.problem();
  const bool is_stale = job.previous() && job.previous()->driver != device_.driver;
  // A hand-written kernel has no dry run, and only a run vouches for a cubin or for another driver's winner.
  const bool verify = (is_stale || device_.is_nvidia() || problem.definition().own_kernel() != nullptr) &&
                      Rig::fits(device_, problem.shape());
  std::vector<std::string> configs{problem.default_config()};
  if (job.previous() && job.previous()->config != configs[0]) configs.insert(configs.begin(), job.previous()->config);
  Reply reply;
  for (const std::string& config : configs) {
    reply = build(problem, config, 0);
    if (reply.is_right() && verify) reply = load(job);
    if (reply.is_right()) reply = run({.kind = Kind::Finish, .verify = verify});
    if (!reply.detail.empty() && (reply.is_right() || config != configs.back()))
      catalog_.warn(problem.identity().name + ": " + reply.detail);
    if (!reply.is_right()) continue;
    Verdict verdict{config, problem.program(config).source, reply.binaries};
    if (is_stale && config == job.previous()->config) verdict.tuning = job.previous();
    return verdict;
  }
  fail(ErrorKind::Tuning, "{} in its default configuration, {}: {}: {}", problem.identity().name, configs.back(),
       name_of(reply.outcome), reply.detail);
}

Verdict Examiner::conclude(Job& job) {
  deadline_seconds_ = kPatientSeconds;
  if (!job.searches() || job.trials().empty()) return compile_only(job);
  for (;; worker_.stop()) {
    if (std::optional<Verdict> verdict = hold_finals(job)) return std::move(*verdict);
  }
}

}  // namespace fusion_cache::tune
