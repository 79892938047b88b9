#include "tune/run_trial.hpp"

#include "base/statistics.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::tune {
namespace {

constexpr double kRunDeadlineSeconds = 60;
/// A missed wait shows only now and then, and each launch has to leave the counters right for the next.
constexpr int kRunChecks = 4;

}  // namespace

RunResult try_run(Worker& worker, const RunTrial& trial) {
  using Kind = Command::Kind;
  worker.set_deadline(kRunDeadlineSeconds);
  worker.loaded = {};
  Reply reply = worker.ask({.kind = Kind::Load, .test = trial.test});
  if (reply.is_right() && reply.evidence.value_or(0) < verify::kLeastEvidence)
    reply = {store::Outcome::LaunchFailed, "random data does not give finite results to check it by"};
  const auto ask = [&](const Command& command) {
    if (reply.is_right()) reply = worker.ask(command);
    return reply;
  };
  ask({.kind = Kind::Build, .slot = 0, .program = trial.separate, .symbols = trial.test.symbols()});
  ask({.kind = Kind::Build, .slot = 1, .program = trial.persistent, .symbols = trial.test.symbols()});
  RunResult result{ask({.kind = Kind::Finish, .slot = 1, .verify = true})};
  const Reply timed = ask({Kind::Race});
  for (int check = 0; check < kRunChecks; ++check) ask({Kind::CheckWhole, 1});
  if (!reply.is_right()) {
    worker.reset();
    return {reply};
  }
  result.separate_ns = median(timed.samples_ns.at(0));
  result.time_ns = median(timed.samples_ns.at(1));
  result.noise = relative_spread(timed.samples_ns[1]);
  return result;
}

}  // namespace fusion_cache::tune
