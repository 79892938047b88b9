#include "tune/examiner.hpp"

#include "base/collections.hpp"
#include "build/diagnosis.hpp"
#include "tune/timing.hpp"

namespace fusion_cache::tune {
namespace {

using Kind = Command::Kind;
using store::Outcome;

constexpr double kFinalsDeadlineSeconds = 600;
constexpr std::size_t kFinalists = 3;
/// Slower than the best by more than this, a trial is no finalist.
constexpr double kWithinReach = 1.15;

store::Trial trial_of(const std::string& config, const Reply& reply) {
  return {.tuning = {}, .config = config, .outcome = reply.outcome, .detail = reply.detail};
}

/// Where the default is the reference and is itself wrong, a candidate that agrees with it proves nothing.
bool has_unsound_reference(const Job& job) {
  const Problem& problem = job.problem();
  return !problem.is_generated() && problem.provenance().judge.kind == store::Judge::Kind::Default &&
         std::ranges::any_of(job.trials(), [&](const store::Trial& trial) {
           return trial.config == problem.default_config() && trial.outcome == Outcome::Wrong;
         });
}

build::Pipeline::Options options_for_warm(const opencl::Device& device, store::Catalog& catalog,
                                          double deadline_seconds) {
  const auto has_binary = [&](const Hash& source) {
    return catalog.find<store::SourceRecord>({source}) && build::has_finished_binary(catalog, device, source);
  };
  return {.has_binary = has_binary, .deadline_seconds = deadline_seconds};
}

}  // namespace

Examiner::Examiner(WorkerPool& pool, const opencl::Device& device, store::Catalog& catalog, double deadline_seconds)
    : worker_(pool, deadline_seconds),
      pipeline_(device, catalog, worker_, options_for_warm(device, catalog, deadline_seconds)) {}

double Examiner::measure_bandwidth() {
  const Reply reply = worker_.ask({Kind::Bandwidth});
  return reply.is_right() && median(reply.samples_ns.at(0)) > 0 ? 1 / median(reply.samples_ns[0]) : 0;
}

Reply Examiner::load(Job& job) {
  Reply reply = job.suite().load(worker_);
  if (reply.is_right() || (worker_.is_abandoned && worker_.is_abandoned())) return reply;
  fail(ErrorKind::Tuning, "cannot prepare the data and the reference for {}: {}: {}{}", job.problem().identity().name,
       name_of(reply.outcome), reply.detail, likely_cause(job.problem(), reply.outcome, reply.detail));
}

std::optional<store::Trial> Examiner::run_trial(Job& job, const Trial& trial, const std::function<bool()>& abandoned) {
  const auto forget = [](Worker* worker) { worker->is_abandoned = {}; };
  const std::unique_ptr<Worker, decltype(forget)> while_trying(&worker_, forget);
  worker_.is_abandoned = abandoned;
  worker_.set_deadline(trial.deadline_seconds);
  Reply reply = pipeline_.compile(worker_, job.problem(), trial.config, 0);
  const double compile_ms = worker_.last_seconds() * 1e3;
  if (reply.is_right()) reply = load(job);
  if (job.suite().is_blind()) return std::nullopt;
  if (reply.is_right()) reply = worker_.ask({Kind::Check});
  run_seconds_ = reply.is_right() ? worker_.last_seconds() : 0;
  if (reply.is_right()) reply = worker_.ask({.kind = Kind::Time, .cutoff_ns = trial.cutoff_ns});
  group_limit_ = reply.group_limit;
  // A launch that the driver would not take has damaged nothing.
  if (!reply.is_right() && reply.outcome != Outcome::BuildFailed && group_limit_ == 0) worker_.reset();
  if (reply.outcome == Outcome::TimedOut && abandoned()) return std::nullopt;
  store::Trial result = trial_of(trial.config, reply);
  if (reply.is_right()) result.samples_ns = reply.samples_ns.at(0);
  result.compile_ms = compile_ms;
  return result;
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
  // The winner is also checked against another configuration.
  if (configs.size() == 1 && ranking.size() > 1 && job.problem().is_generated()) intern(configs, ranking[1].config);
  return configs;
}

std::optional<std::uint32_t> Examiner::race(Job& job, const std::vector<std::string>& configs) {
  for (std::uint32_t slot = 0; slot < configs.size(); ++slot) {
    Reply reply = pipeline_.compile(worker_, job.problem(), configs[slot], slot);
    if (reply.is_right()) reply = load(job);
    if (reply.is_right()) reply = worker_.ask({Kind::Check, slot});
    if (reply.is_right()) continue;
    job.record(trial_of(configs[slot], reply));
    return std::nullopt;
  }
  if (configs.size() == 1) return 0;
  const Reply reply = worker_.ask({Kind::Race});
  if (reply.is_right()) return winner_of(reply.samples_ns);
  job.record(trial_of(configs.back(), reply));
  return std::nullopt;
}

std::optional<Examiner::Winner> Examiner::verify_winner(Job& job, const std::vector<std::string>& configs,
                                                        std::uint32_t slot) {
  const Problem& problem = job.problem();
  std::optional<std::uint32_t> peer;
  if (configs.size() > 1 && problem.is_generated()) peer = slot == 0 ? 1 : 0;
  Reply verified = job.suite().verify(worker_, slot, peer);
  if (peer && !verified.is_right() && verified.outcome != Outcome::Wrong) {
    // Either of the two may have crashed, so the winner gets a turn alone.
    worker_.reset();
    Reply alone = pipeline_.compile(worker_, problem, configs[slot], 0);
    if (alone.is_right()) alone = job.suite().verify(worker_, 0);
    job.record(alone.is_right() ? trial_of(configs[*peer], verified) : trial_of(configs[slot], alone));
    return std::nullopt;
  }
  // The stored binary has taken the winner's place, so that is what gets timed last.
  const Reply timed = verified.is_right() ? worker_.ask({Kind::Duel, slot}) : verified;
  if (!timed.is_right()) {
    job.record(trial_of(configs[slot], timed));
    return std::nullopt;
  }
  store::Tuning tuning = problem.identity();
  tuning.time_ns = median(timed.samples_ns.back());
  tuning.noise = relative_spread(timed.samples_ns.back());
  tuning.default_ns = configs[0] == problem.default_config() ? median(timed.samples_ns.front()) : 0;
  return Winner{configs[slot], std::move(verified), std::move(tuning)};
}

double Examiner::time_wider(Job& job, std::uint32_t slot, double winner_ns) {
  Reply reply = pipeline_.compile(worker_, *job.wider.value().problem, job.wider.value().config, slot + 1);
  if (reply.is_right()) reply = worker_.ask({Kind::Race});
  if (reply.is_right()) return winner_ns * median(reply.samples_ns.back()) / median(reply.samples_ns.at(slot));
  worker_.reset();
  return 0;
}

build::Built Examiner::hold_finals(Job& job, const std::function<void(store::Tuning&)>& describe) {
  const Problem& problem = job.problem();
  worker_.set_deadline(kFinalsDeadlineSeconds);
  for (; !has_unsound_reference(job); worker_.reset()) {
    const std::vector<std::string> configs = finalists(job);
    if (configs.empty()) break;
    const std::optional<std::uint32_t> fastest = race(job, configs);
    std::optional<Winner> winner = fastest ? verify_winner(job, configs, *fastest) : std::nullopt;
    // A gain that does not show a second time was luck.
    if (winner && winner->tuning.default_ns > 0 && winner->tuning.time_ns > winner->tuning.default_ns)
      winner = verify_winner(job, configs, 0);
    if (!winner) continue;
    if (job.previous()) winner->tuning.wider_ns = job.previous()->wider_ns;
    const auto slot = static_cast<std::uint32_t>(position_of(configs, winner->config));
    if (job.wider) winner->tuning.wider_ns = time_wider(job, slot, winner->tuning.time_ns);
    describe(winner->tuning);
    return pipeline_.store(problem, winner->config, std::move(winner->verified), winner->tuning);
  }
  // The search may have ended before it came to groups that are small enough.
  if (job.has_met_group_limit()) return pipeline_.build(problem);
  const store::Trial& failed = *std::ranges::find(job.trials(), problem.default_config(), &store::Trial::config);
  fail(ErrorKind::Tuning, "no configuration of {} works; the default, {}: {}: {}{}", problem.identity().name,
       failed.config, name_of(failed.outcome), failed.detail, likely_cause(problem, failed.outcome, failed.detail));
}

}  // namespace fusion_cache::tune
