#include "runtime/loader.hpp"

#include "opencl/clblast.hpp"
#include "runtime/warm.hpp"
#include "tune/candidate.hpp"

namespace fusion_cache::runtime {

using opencl::ProgramHandle;

Loader::~Loader() {
  for (const PlainSource& source : unstored_) source.store(programs_.at(source.key()).get());
}

void Loader::update(const std::function<void(Stats&)>& change) {
  const std::lock_guard lock(stats_mutex_);
  change(stats_);
}

Stats Loader::stats() const {
  const std::lock_guard lock(stats_mutex_);
  return stats_;
}

void Loader::count(const tune::Totals& totals) {
  update([&](Stats& stats) {
    stats.compiles += totals.compiles;
    stats.trials += totals.trials;
  });
}

ProgramHandle Loader::keep(const std::optional<LoadedBinary>& loaded) {
  if (!loaded) return {};
  update([&](Stats& stats) {
    ++stats.loads;
    if (loaded->record.binary.needs.format == opencl::Format::Ptx) ++stats.misses["no cubin"];
  });
  return programs_[loaded->record.source] = loaded->program;
}

ProgramHandle Loader::load_program(const Hash& source, bool any_form) {
  const auto known = programs_.find(source);
  return known != programs_.end() ? known->second : keep(load_binary(queue_, catalog_, source, any_form));
}

ProgramHandle Loader::compile(const program::Source& source) {
  update([](Stats& stats) { ++stats.compiles; });
  return opencl::build_from_source(queue_, source);
}

std::optional<opencl::Executable> Loader::load_rival(const std::optional<store::PlanStep>& rival) {
  if (!rival || !options_.use_clblast || !queue_.is_in_order() || !opencl::has_clblast()) return std::nullopt;
  const auto epilogue = catalog_.find<store::SourceRecord>({rival->source});
  try {
    if (epilogue) return opencl::Executable(build(epilogue->source), rival->schedule);
  } catch (const Error& error) {
    catalog_.warn(fmt::format("the generated product stands in for CLBlast: {}", error.what()));
  }
  return std::nullopt;
}

std::shared_ptr<LoadedPlan> Loader::load(const store::Plan& plan) {
  auto ready = std::make_shared<LoadedPlan>(LoadedPlan{plan.variant, {}, plan.temporaries, plan.in_place});
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const store::PlanStep& step = plan.steps[i];
    if (std::optional<opencl::Executable> rival = i < plan.rivals.size() ? load_rival(plan.rivals[i]) : std::nullopt) {
      ready->steps.push_back(std::move(*rival));
      continue;
    }
    try {
      ProgramHandle program = load_program(step.source, options_.on_miss == OnMiss::Fail);
      if (program.get() == nullptr) return nullptr;
      ready->steps.emplace_back(std::move(program), step.schedule);
    } catch (const Error& error) {
      catalog_.warn(fmt::format("a stored binary cannot be used: {}", error.what()));
      programs_.erase(step.source);
      catalog_.write([&](store::Store& store) { store.erase<store::BinaryRecord>(step.source); });
      return nullptr;
    }
  }
  return ready;
}

void Loader::settle(const tune::Problem& problem, const std::string& config, std::optional<store::Tuning> stale) {
  const program::Program program = problem.program(config);
  const Hash key = hash_of(program.source);
  if (load_program(key, false).get() != nullptr) return;
  ProgramHandle built = load_program(key, true);
  programs_.erase(key);
  if (built.get() == nullptr) built = compile(program.source);

  const opencl::Queue own = queue_.beside();
  const opencl::Device& device = own.device();
  const tune::Workload shape = problem.shape();
  tune::Candidate candidate(own, built, program, shape.symbols);
  // Only a run vouches for a cubin or for another driver's winner, and makes PoCL finish a hand-written kernel.
  const bool needs_run = stale || (device.is_nvidia() && !problem.has_slow_reference()) ||
                         (device.target.needs_dry_run && problem.definition().own_kernel() != nullptr);
  std::vector<opencl::Binary> binaries;
  try {
    std::optional<tune::Rig> rig;
    if (needs_run && tune::Rig::fits(device, shape)) rig.emplace(own, problem.workload(problem.identity().sizes, {}));
    binaries = candidate.finish(rig ? &*rig : nullptr);
    built = ProgramHandle::share(candidate.executable().program());
    if (!rig) stale.reset();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Tuning && config != problem.default_config()) throw;
    catalog_.warn(fmt::format("{} is compiled but not stored: {}", problem.identity().name, error.what()));
  }
  programs_[key] = built;
  if (binaries.empty()) return;
  if (!candidate.warning().empty()) catalog_.warn(problem.identity().name + ": " + candidate.warning());
  if (stale) stale->driver = device.driver;
  catalog_.write([&](store::Store& store) {
    tune::put_program(store, program.source, binaries);
    if (stale) store.put(*stale);
  });
}

std::string Loader::settle(const tune::Problem& problem) {
  if (const auto tuning = problem.stored_tuning(catalog_)) {
    try {
      settle(problem, tuning->config, tuning->driver == queue_.device().driver ? std::nullopt : tuning);
      return tuning->config;
    } catch (const Error& error) {
      catalog_.warn(fmt::format("{}: the stored winner fails under this driver, so the default is used: {}",
                                problem.identity().name, error.what()));
    }
  }
  settle(problem, problem.default_config(), std::nullopt);
  return problem.default_config();
}

std::shared_ptr<LoadedPlan> Loader::after_miss(const Case& wanted) {
  if (options_.on_miss == OnMiss::Tune) {
    try {
      count(warm(queue_.device(), catalog_, {wanted}, {options_.tune_budget.count()}, false).totals);
    } catch (const Error& error) {
      catalog_.warn(fmt::format("{} could not be tuned: {}", wanted.label(), error.what()));
    }
  }
  Problems problems;
  const Draft draft(wanted, queue_.device(), problems);
  std::map<Hash, std::string> configs;
  for (const auto& [key, problem] : problems) configs[problem->key()] = settle(*problem);
  const store::Plan plan = draft.finish(configs, catalog_);
  catalog_.write([&](store::Store& store) { store.put(plan); });
  std::shared_ptr<LoadedPlan> ready = load(plan);
  if (!ready) fail(ErrorKind::Device, "the driver cannot run {}", wanted.label());
  return ready;
}

std::shared_ptr<LoadedPlan> Loader::prepare(const Case& wanted) {
  const std::size_t damaged = catalog_.damaged();
  for (const store::Plan& plan : stored_plans(catalog_, queue_.device(), wanted, options_.on_miss == OnMiss::Fail)) {
    if (std::shared_ptr<LoadedPlan> ready = load(plan)) return ready;
  }
  const Miss miss = catalog_.damaged() > damaged
                        ? Miss{"damaged entry", "a stored record fails its checks"}
                        : explain_miss(catalog_, queue_.device(), wanted)
                              .value_or(Miss{"binary refused", "this driver does not take the stored machine code"});
  update([&](Stats& stats) { ++stats.misses[miss.reason]; });
  catalog_.write([&](store::Store& store) { wanted.record(store); });
  if (options_.on_miss == OnMiss::Fail)
    fail(ErrorKind::Miss, "{} is not in the cache ({}: {})", wanted.label(), miss.reason, miss.detail);
  return after_miss(wanted);
}

ProgramHandle Loader::build(const program::Source& source) {
  const PlainSource plain(source, queue_, catalog_);
  const bool has_key = plain.obstacle().empty();
  if (has_key && (programs_.contains(plain.key()) || keep(plain.load()).get() != nullptr))
    return programs_.at(plain.key());

  const std::string reason = has_key ? plain.miss_reason() : "cannot be keyed";
  update([&](Stats& stats) { ++stats.misses[reason]; });
  if (options_.on_miss == OnMiss::Fail)
    fail(ErrorKind::Miss, "the source is not in the cache ({}{}{})", reason, has_key ? "" : ": it ", plain.obstacle());
  ProgramHandle program = compile(source);
  if (!has_key) return program;
  queue_.device().target.needs_dry_run ? unstored_.push_back(plain) : plain.store(program.get());
  return programs_[plain.key()] = program;
}

}  // namespace fusion_cache::runtime
