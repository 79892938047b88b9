#include "runtime/loader.hpp"

#include "opencl/clblast.hpp"
#include "runtime/warm.hpp"
#include "tune/worker_pool.hpp"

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

std::optional<opencl::Executable> Loader::load_step(const store::PlanStep& step) {
  try {
    ProgramHandle program = load_program(step.source, options_.on_miss == OnMiss::Fail);
    if (program.get() != nullptr) return opencl::Executable(std::move(program), step.schedule);
  } catch (const Error& error) {
    catalog_.warn(fmt::format("a stored binary cannot be used: {}", error.what()));
    programs_.erase(step.source);
    catalog_.write([&](store::Store& store) { store.erase<store::BinaryRecord>(step.source); });
  }
  return std::nullopt;
}

std::shared_ptr<LoadedPlan> Loader::load(const store::Plan& plan) {
  auto loaded = std::make_shared<LoadedPlan>(plan);
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    std::optional<opencl::Executable> step = i < plan.rivals.size() ? load_rival(plan.rivals[i]) : std::nullopt;
    if (!step) step = load_step(plan.steps[i]);
    if (!step) return nullptr;
    loaded->steps.push_back(std::move(*step));
  }
  // A run keeps counters between its launches, so they must not overlap.
  for (const store::Substitute& run : std::span(plan.runs).first(queue_.is_in_order() ? plan.runs.size() : 0)) {
    if (std::optional<opencl::Executable> kernel = load_step(run.step)) loaded->add(run, std::move(*kernel));
  }
  for (const store::Substitute& choice : plan.choices) {
    std::optional<opencl::Executable> kernel = load_step(choice.step);
    if (!kernel) return nullptr;
    loaded->add(choice, std::move(*kernel));
  }
  if (plan.variant.is_region()) regions_[plan.address()] = {loaded};
  return loaded;
}

std::shared_ptr<LoadedPlan> Loader::build_plan(const Case& wanted, bool is_suspicious) {
  Problems problems;
  const Draft draft = Draft::preferred(wanted, queue_.device(), problems, catalog_);
  try {
    return build_draft(wanted, draft, is_suspicious);
  } catch (const Error& error) {
    if (!draft.has_fallback()) throw;
    catalog_.warn(fmt::format("{} falls back to its plain cut: {}", wanted.label(), error.what()));
  }
  return build_draft(wanted, Draft(wanted, queue_.device(), problems, Cut::Plain), is_suspicious);
}

std::shared_ptr<LoadedPlan> Loader::build_draft(const Case& wanted, const Draft& draft, bool is_suspicious) {
  const bool may_compile = options_.on_miss != OnMiss::Fail;
  build::LocalRunner local(queue_.beside());
  tune::WorkerPool pool(queue_.device(), "");
  tune::Worker worker(pool);
  const auto has_binary = [&](const Hash& source) { return load_program(source, !may_compile).get() != nullptr; };
  build::Pipeline pipeline(queue_.device(), catalog_, worker,
                           {.local = &local,
                            .has_binary = has_binary,
                            .is_hurried = true,
                            .may_compile = may_compile,
                            .is_suspicious = is_suspicious});

  std::map<Hash, build::Built> all;
  bool is_stored = true;
  for (const build::Problem* problem : draft.problems()) {
    if (all.contains(problem->key())) continue;
    const std::size_t compiles = pipeline.compiles();
    const build::Built built = pipeline.build(*problem);
    count({pipeline.compiles() - compiles});
    // The cache may have no room for it, so it is not read back.
    if (!built.binaries.empty())
      programs_[hash_of(built.source)] = opencl::build_from_binary(queue_, built.binaries.back());
    if (!built.is_stored) programs_[hash_of(built.source)] = build::compile(queue_, built.source);
    is_stored = is_stored && built.is_stored;
    all[problem->key()] = {built.config, built.judge};
  }
  const store::Plan plan = draft.finish(all, catalog_);
  if (is_stored) catalog_.write([&](store::Store& store) { store.put(plan); });
  std::shared_ptr<LoadedPlan> loaded = load(plan);
  if (!loaded) fail(ErrorKind::Device, "the driver cannot run {}", wanted.label());
  return loaded;
}

std::shared_ptr<LoadedPlan> Loader::reexamine(const Case& wanted) { return build_plan(wanted, true); }

void Loader::search(const Case& wanted) {
  try {
    const Warmed warmed = warm(queue_.device(), catalog_, {wanted}, {options_.tune_budget.count()}, Layouts::AsGiven);
    count(warmed.totals);
    warmed.require_success();
  } catch (const Error& error) {
    catalog_.warn(fmt::format("{} could not be tuned: {}", wanted.label(), error.what()));
  }
}

std::shared_ptr<LoadedPlan> Loader::find_region(const Case& wanted) {
  const Preference preference(wanted);
  for (auto& [address, region] : regions_) {
    std::shared_ptr<LoadedPlan> loaded = address.owner == wanted.definition->id() ? region.plan.lock() : nullptr;
    const auto rank = loaded ? preference.rank(loaded->variant, loaded->time_ns > 0) : std::nullopt;
    if (!rank || loaded->needs_judging_by(*wanted.definition)) continue;
    if (!region.stored) region.stored = catalog_.list<store::PlanHead>(address.owner);
    const bool may_be_outranked = std::ranges::any_of(*region.stored, [&](const store::PlanHead& other) {
      return other.key.variant != loaded->variant && preference.rank(other.key.variant, true).value_or(*rank) < *rank;
    });
    if (!may_be_outranked) return loaded;
  }
  return nullptr;
}

std::shared_ptr<LoadedPlan> Loader::find_stored(const Case& wanted) {
  if (std::shared_ptr<LoadedPlan> region = find_region(wanted)) return region;
  std::shared_ptr<LoadedPlan> unjudged;
  for (const store::Plan& plan : stored_plans(catalog_, queue_.device(), wanted, options_.on_miss == OnMiss::Fail)) {
    std::shared_ptr<LoadedPlan> loaded = plan.variant.is_region() ? regions_[plan.address()].plan.lock() : nullptr;
    if (!loaded || loaded->time_ns != plan.time_ns) loaded = load(plan);
    if (loaded && !loaded->needs_judging_by(*wanted.definition)) return loaded;
    if (loaded) unjudged = loaded;
  }
  return unjudged ? build_plan(wanted, false) : nullptr;
}

std::shared_ptr<LoadedPlan> Loader::prepare(const Case& wanted) {
  const std::size_t damaged = catalog_.damaged();
  std::shared_ptr<LoadedPlan> loaded = find_stored(wanted);
  if (!loaded && catalog_.refresh()) loaded = find_stored(wanted);
  if (loaded) return loaded;

  const Miss miss = catalog_.damaged() > damaged
                        ? Miss{"damaged entry", "a stored record fails its checks"}
                        : explain_miss(catalog_, queue_.device(), wanted)
                              .value_or(Miss{"binary refused", "this driver does not take the stored machine code"});
  update([&](Stats& stats) { ++stats.misses[miss.reason]; });
  const auto record = [&] { catalog_.write([&](store::Store& store) { wanted.record_launch(store); }); };
  // A hand-written kernel that does not work would make every later `warm` fail.
  const bool must_work_first = wanted.definition->own_kernel() != nullptr && options_.on_miss != OnMiss::Fail;
  if (!must_work_first) record();
  if (options_.on_miss == OnMiss::Fail)
    fail(ErrorKind::Miss, "{} is not in the cache ({}: {})", wanted.label(), miss.reason, miss.detail);
  // A region that has lost its machine code still has its tunings.
  if (const auto stored = stored_plans(catalog_, queue_.device(), wanted); !stored.empty()) {
    const plan::Variant& region = stored[0].variant;
    if (region.is_region() && stored[0].time_ns > 0)
      return build_plan({wanted.definition, wanted.sizes, region}, false);
  }
  if (options_.on_miss == OnMiss::Tune) {
    search(wanted);
    loaded = find_stored(wanted);
  }
  if (!loaded) loaded = build_plan(wanted, false);
  if (must_work_first) record();
  return loaded;
}

ProgramHandle Loader::build(const program::Source& source) {
  PlainSource plain(source, queue_, catalog_);
  const bool has_key = plain.obstacle().empty();
  if (has_key && (programs_.contains(plain.key()) || keep(plain.load()).get() != nullptr))
    return programs_.at(plain.key());

  const std::string reason = has_key ? plain.miss_reason() : "cannot be keyed";
  update([&](Stats& stats) { ++stats.misses[reason]; });
  if (options_.on_miss == OnMiss::Fail)
    fail(ErrorKind::Miss, "the source is not in the cache ({}{}{})", reason, has_key ? "" : ": it ", plain.obstacle());
  ProgramHandle program = compile(source);
  plain.look_for_unread_files();
  if (!plain.obstacle().empty()) return program;
  queue_.device().target.needs_dry_run ? unstored_.push_back(plain) : plain.store(program.get());
  return programs_[plain.key()] = program;
}

}  // namespace fusion_cache::runtime
