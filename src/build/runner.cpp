#include "build/runner.hpp"

namespace fusion_cache::build {

using Kind = Command::Kind;
using store::Outcome;

bool Runner::try_start() {
  try {
    start();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Reply LocalRunner::ask(const Command& command) {
  try {
    return obey(command);
  } catch (const opencl::LaunchError& error) {
    return {.outcome = Outcome::LaunchFailed,
            .detail = error.what(),
            .error = error.kind(),
            .group_limit = error.group_limit};
  } catch (const Error& error) {
    const Outcome outcome = command.kind == Kind::Build         ? Outcome::BuildFailed
                            : error.kind() == ErrorKind::Tuning ? Outcome::Wrong
                                                                : Outcome::LaunchFailed;
    return {.outcome = outcome, .detail = error.what(), .error = error.kind()};
  }
}

void LocalRunner::reset() {
  slots_.clear();
  rig_.reset();
  loaded = {};
}

Reply LocalRunner::load(const verify::TestCase& test) {
  rig_.reset();
  std::optional<opencl::Executable> baseline;
  if (test.baseline) {
    if (const Hash source = hash_of(test.baseline->source); source != baseline_source_) {
      baseline_ = compile(queue_, test.baseline->source);
      baseline_source_ = source;
    }
    baseline.emplace(baseline_, test.baseline->schedule);
  }
  rig_.emplace(queue_, test, baseline ? &*baseline : nullptr);
  // Drivers allocate at first use, and a lack of memory must not be blamed on a candidate.
  queue_.finish();
  return {.evidence = test.descriptor.empty() ? rig_->evidence() : std::nullopt};
}

Reply LocalRunner::obey(const Command& command) {
  if (command.kind == Kind::Load) return load(command.test.value());
  if (command.kind == Kind::Build) {
    const program::Program& program = command.program.value();
    while (slots_.size() > command.slot) slots_.pop_back();
    slots_.emplace_back(queue_, Compiled(queue_, command.pack.value_or(program.source), command.binary), program,
                        command.symbols);
    return {};
  }
  if (command.kind == Kind::Share) {
    slots_.push_back(Candidate(queue_, slots_.at(0).compiled(), command.program.value(), command.symbols));
    return {};
  }
  Candidate& candidate = slots_.at(command.slot);
  if (command.kind == Kind::Finish) {
    std::vector<opencl::Binary> binaries = candidate.finish(command.verify ? &rig_.value() : nullptr);
    return {.detail = candidate.warning(), .binaries = std::move(binaries)};
  }
  std::optional<std::string> fault = rig_.value().check(candidate.executable(), command.kind == Kind::CheckWhole);
  if (!fault && command.peer) fault = rig_->cross_check(candidate.executable(), slots_.at(*command.peer).executable());
  return fault ? Reply{Outcome::Wrong, *fault} : Reply{};
}

}  // namespace fusion_cache::build
