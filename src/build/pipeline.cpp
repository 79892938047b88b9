#include "build/pipeline.hpp"

#include <chrono>

#include "base/collections.hpp"
#include "build/diagnosis.hpp"
#include "program/pack.hpp"

namespace fusion_cache::build {
namespace {

using Kind = Command::Kind;
using store::Outcome;

constexpr double kDefaultDeadlineSeconds = 600;

/// Others may pass, as a lack of memory or a busy machine does.
bool is_final(Outcome outcome) { return outcome == Outcome::Wrong || outcome == Outcome::Crashed; }

double deadline_for(const store::Tuning& winner) { return 30 + 50 * winner.time_ns * 1e-9; }

/// Whether this very source has run under this compiler. Format 1 knows only the driver.
bool has_run_here(const store::Tuning& tuning, const Hash& source, const store::Provenance& here) {
  return tuning.source == source && (tuning.verified.architecture.empty() ? tuning.verified.driver == here.driver
                                                                          : tuning.verified.has_compiler_of(here));
}

std::optional<store::Trial> standing_failure(store::Catalog& catalog, const Problem& problem, const std::string& config,
                                             double deadline_seconds) {
  for (store::Trial& trial : catalog.find_all<store::Trial>(store::Trial{problem.key(), config}.address())) {
    if (trial.still_fails(problem.provenance(), deadline_seconds)) return std::move(trial);
  }
  return std::nullopt;
}

}  // namespace

void record_trial(store::Catalog& catalog, const Problem& problem, store::Trial& trial, double deadline_seconds) {
  trial.tuning = problem.key();
  trial.provenance = problem.provenance();
  trial.deadline_seconds = deadline_seconds;
  trial.sizes = problem.identity().sizes;
  trial.ended_ms = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  const Hash source = is_final(trial.outcome) ? hash_of(problem.program(trial.config).source) : Hash{};
  catalog.write([&](store::Store& store) {
    store.put(trial);
    for (const store::BinaryRecord& record : store.list<store::BinaryRecord>(source)) {
      if (record.binary.made_by == trial.provenance.driver &&
          record.binary.needs.architecture == trial.provenance.architecture)
        store.erase<store::BinaryRecord>(source, record.address().key);
    }
  });
}

bool has_finished_binary(store::Catalog& catalog, const opencl::Device& device, const Hash& source) {
  return std::ranges::any_of(opencl::Compatibility::accepted_by(device), [&](const opencl::Compatibility& needs) {
    if (needs.format == opencl::Format::Ptx) return false;
    const auto record = catalog.find<store::BinaryRecord>(store::BinaryRecord::address_of(source, needs));
    return record && record->serves(device);
  });
}

Reply Pipeline::compile(Runner& runner, const Problem& problem, const std::string& config, std::uint32_t slot) {
  Command command{.kind = Kind::Build, .slot = slot, .symbols = problem.shape().symbols()};
  try {
    command.program = problem.program(config);
  } catch (const Error& error) {
    return {.outcome = Outcome::BuildFailed, .detail = error.what(), .error = error.kind()};
  }
  ++compiles_;
  return runner.ask(command);
}

Reply Pipeline::compile_unless_stored(Runner& runner, const Problem& problem, const std::string& config) {
  const program::Program program = problem.program(config);
  const Hash source = hash_of(program.source);
  // PTX serves every driver, and only has to be finished again.
  const opencl::Compatibility form = opencl::Compatibility::of(device_).back();
  const auto stored = catalog_.find<store::BinaryRecord>(store::BinaryRecord::address_of(source, form));
  if (stored && (form.format == opencl::Format::Ptx || options_.has_binary(source))) {
    Reply reply = runner.ask(
        {.kind = Kind::Build, .program = program, .binary = stored->binary, .symbols = problem.shape().symbols()});
    if (reply.is_right()) return reply;
  }
  if (!options_.may_compile)
    fail(ErrorKind::Miss, "{} has no stored machine code that passes its checks", problem.identity().name);
  return compile(runner, problem, config, 0);
}

Built Pipeline::store(const Problem& problem, const std::string& config, Reply verified,
                      std::optional<store::Tuning> tuning) {
  if (!verified.detail.empty()) catalog_.warn(problem.identity().name + ": " + verified.detail);
  Built built{config, problem.provenance().judge, problem.program(config).source, std::move(verified.binaries)};
  const store::SourceRecord record{built.source};
  if (tuning) {
    tuning->config = config;
    tuning->source = record.address().owner;
    tuning->verified = problem.provenance();
  }
  catalog_.write([&](store::Store& store) {
    store.put(record);
    for (const opencl::Binary& binary : built.binaries) store.put(store::BinaryRecord{record.address().owner, binary});
    if (tuning) store.put(*tuning);
  });
  return built;
}

Pipeline::Attempt Pipeline::attempt(Runner& runner, Suite& suite, const std::string& config) {
  const Problem& problem = suite.problem();
  Reply reply = compile_unless_stored(runner, problem, config);
  if (!reply.is_right()) return {reply};
  if (!suite.can_test() || (options_.is_hurried && problem.has_slow_reference() && config == problem.default_config()))
    return {runner.ask({Kind::Finish})};
  Attempt result{suite.load(runner)};
  result.is_untested = !result.reply.is_right();
  if (!result.is_untested) result.reply = suite.verify(runner, 0);
  if (!result.reply.is_right()) runner.reset();
  return result;
}

Runner& Pipeline::runner_for(const Problem& problem) {
  if (options_.local == nullptr) return worker_;
  const bool wants_worker = !problem.is_generated() || options_.prefers_worker;
  return wants_worker && worker_.try_start() ? worker_ : *options_.local;
}

void Pipeline::record_failure(const Problem& problem, const std::string& config, const Reply& reply) {
  store::Trial trial{.tuning = problem.key(), .config = config, .outcome = reply.outcome, .detail = reply.detail};
  if (const auto earlier = catalog_.find<store::Trial>(trial.address())) trial.order = earlier->order;
  record_trial(catalog_, problem, trial, options_.deadline_seconds);
}

std::optional<Built> Pipeline::build_winner(const Problem& problem, const store::Tuning& tuning) {
  if (standing_failure(catalog_, problem, tuning.config, options_.deadline_seconds)) return std::nullopt;
  const store::Provenance& here = problem.provenance();
  const store::Judge& judge = tuning.verified.judge;
  const Hash source = hash_of(problem.program(tuning.config).source);
  const bool is_judged =
      !options_.is_suspicious &&
      (judge.satisfies(here.judge) || (judge.kind == store::Judge::Kind::Unknown && options_.is_hurried));
  const bool has_run = has_run_here(tuning, source, here);
  // Under another driver, a binary may have been stored where the callback was not at hand.
  if (is_judged && (has_run || judge.kind != store::Judge::Kind::Callback) && options_.has_binary(source))
    return Built{tuning.config, judge};

  const auto give_way = [&](std::string_view why) {
    catalog_.warn(fmt::format("{}: the stored winner, {}, gives way to the default, since {}", problem.identity().name,
                              tuning.config, why));
    return std::nullopt;
  };
  // The default has to run in any case, so it is no greater risk here.
  const bool may_run_here = has_run || tuning.config == problem.default_config();
  Runner& runner = may_run_here ? runner_for(problem) : worker_;
  Suite suite(problem, device_, has_run && is_judged ? Effort::Quick : Effort::Thorough,
              judge.outranks(here.judge) ? tuning.config : "");
  if (!may_run_here && !suite.can_test()) return give_way(fmt::format("it cannot be tested: {}", suite.obstacle()));
  try {
    runner.start();
  } catch (const Error& error) {
    if (options_.local == nullptr) throw;
    return give_way(fmt::format("it cannot be tested under this driver: {}", error.what()));
  }
  runner.set_deadline(deadline_for(tuning));
  auto [reply, is_untested] = attempt(runner, suite, tuning.config);
  if (is_untested) return give_way("its reference does not run: " + reply.detail);
  if (!reply.is_right()) {
    record_failure(problem, tuning.config, reply);
    return give_way(fmt::format("it fails here: {}: {}", name_of(reply.outcome), reply.detail));
  }
  if (suite.is_blind() && !(has_run && is_judged)) return give_way("no test data gives finite results to check it by");
  const bool is_news = !(has_run && is_judged) && !judge.outranks(here.judge) && suite.can_test();
  Built built = store(problem, tuning.config, std::move(reply), is_news ? std::optional(tuning) : std::nullopt);
  if (has_run && judge.outranks(here.judge)) built.judge = judge;
  return built;
}

Built Pipeline::build_default(const Problem& problem) {
  const store::Judge& judge = problem.provenance().judge;
  // Where the default is the reference, nothing can vouch for the others without it.
  std::vector<std::string> configs =
      judge.kind == store::Judge::Kind::Default ? problem.first_configs(1) : problem.leading_configs();
  Suite suite(problem, device_, Effort::Quick);
  Reply first;
  std::int64_t group_limit = INT64_MAX;
  for (std::size_t tried = 0; tried < configs.size(); ++tried) {
    const std::string config = configs[tried];
    const std::optional<store::Trial> failure = standing_failure(catalog_, problem, config, options_.deadline_seconds);
    Attempt result{failure ? Reply{failure->outcome, failure->detail} : Reply{}};
    if (!is_final(result.reply.outcome)) {
      // A hand-written kernel's binary may have been stored for another description of it, with another reference.
      if (problem.is_generated() && !failure && !options_.is_suspicious &&
          options_.has_binary(hash_of(problem.program(config).source)))
        return {config, judge};
      Runner& runner = runner_for(problem);
      runner.set_deadline(kDefaultDeadlineSeconds);
      result = attempt(runner, suite, config);
      // PoCL may abort where another process builds the same program, which is not the program's fault.
      if (result.reply.outcome == Outcome::Crashed && options_.prefers_worker) result = attempt(runner, suite, config);
      if (is_final(result.reply.outcome) && !result.is_untested) record_failure(problem, config, result.reply);
    }
    if (result.reply.is_right()) {
      if (failure)
        catalog_.write(
            [&](store::Store& store) { store.erase<store::Trial>(failure->tuning, failure->address().key); });
      if (!first.is_right())
        catalog_.warn(fmt::format("{}: {} stands in for the default: {}: {}", problem.identity().name, config,
                                  name_of(first.outcome), first.detail));
      return store(problem, config, std::move(result.reply), std::nullopt);
    }
    if (result.is_untested && options_.is_hurried && first.is_right()) {
      catalog_.warn(fmt::format("{} is compiled but not checked or stored: {}{}", problem.identity().name,
                                result.reply.detail, likely_cause(problem, result.reply.outcome, result.reply.detail)));
      return {config, judge, problem.program(config).source, {}, false};
    }
    if (first.is_right()) first = result.reply;
    if (const std::int64_t limit = result.reply.group_limit; limit > 0 && limit < group_limit) {
      const std::vector<std::string> fitting = problem.configs_within(group_limit = limit);
      const std::size_t wanted = judge.kind == store::Judge::Kind::Default ? 1 : fitting.size();
      configs.insert(configs.begin() + std::ptrdiff_t{1} + static_cast<std::ptrdiff_t>(tried), fitting.begin(),
                     fitting.begin() + static_cast<std::ptrdiff_t>(std::min(wanted, fitting.size())));
    }
    if (result.is_untested || (result.reply.outcome == Outcome::BuildFailed && !problem.is_generated())) break;
  }
  fail(options_.is_hurried ? first.error : ErrorKind::Tuning, "{} in its default configuration, {}: {}: {}{}",
       problem.identity().name, configs[0], name_of(first.outcome), first.detail,
       likely_cause(problem, first.outcome, first.detail));
}

bool Pipeline::passes(const Problem& problem, const std::string& config) {
  Suite suite(problem, device_, Effort::Thorough);
  worker_.set_deadline(kDefaultDeadlineSeconds);
  return suite.can_test() && !standing_failure(catalog_, problem, config, options_.deadline_seconds) &&
         attempt(worker_, suite, config).reply.is_right() && !suite.is_blind();
}

Built Pipeline::build(const Problem& problem) {
  const std::optional<store::Tuning> tuning = problem.stored_tuning(catalog_);
  // One from a former key of the device is what the new plan will refer to.
  if (tuning && !catalog_.find<store::Tuning>(tuning->address()))
    catalog_.write([&](store::Store& store) { store.put(*tuning); });
  std::optional<Built> winner = tuning ? build_winner(problem, *tuning) : std::nullopt;
  return winner ? std::move(*winner) : build_default(problem);
}

bool Pipeline::can_share(const Problem& problem, const opencl::Device& device, store::Catalog& catalog) {
  return problem.is_generated() && !problem.has_slow_reference() && Suite(problem, device, Effort::Quick).can_test() &&
         !problem.stored_tuning(catalog) && !standing_failure(catalog, problem, problem.default_config(), 0);
}

std::vector<Built> Pipeline::build_packed(std::span<const Problem* const> problems) {
  const auto programs = mapped(problems, [](const Problem* one) { return one->program(one->default_config()); });
  Runner& runner = runner_for(*problems[0]);
  runner.set_deadline(kDefaultDeadlineSeconds);
  ++compiles_;
  // All are launched before any binary is taken, since that freezes the program on PoCL.
  bool works = true;
  for (std::size_t i = 0; works && i < problems.size(); ++i) {
    Command command{
        .kind = i == 0 ? Kind::Build : Kind::Share, .program = programs[i], .symbols = problems[i]->shape().symbols()};
    if (i == 0) command.pack = program::packed(programs);
    works = runner.ask(command).is_right();
  }
  std::vector<Built> built;
  for (std::uint32_t slot = 0; works && slot < problems.size(); ++slot) {
    Reply reply = Suite(*problems[slot], device_, Effort::Quick).verify(runner, slot);
    works = reply.is_right();
    if (works)
      built.push_back(store(*problems[slot], problems[slot]->default_config(), std::move(reply), std::nullopt));
  }
  // A failure is blamed on a kernel only when it stands alone.
  if (!works) runner.reset();
  for (const Problem* problem : problems.subspan(built.size())) built.push_back(build(*problem));
  return built;
}

}  // namespace fusion_cache::build
