#include "runtime/loader.hpp"

#include "opencl/clblast.hpp"
#include "runtime/background.hpp"
#include "runtime/fetch.hpp"

namespace fusion_cache::runtime {

Loader::Loader(const opencl::Queue& queue, store::Catalog& catalog, const CacheOptions& options,
               const tune::Activity& activity)
    : queue_(queue),
      catalog_(catalog),
      options_(options),
      remote_(remote::Settings::of(options.remote, options.trust),
              [&catalog](std::string_view text) { catalog.warn(text); }),
      programs_(queue, catalog, remote_, counters_, options.on_miss != OnMiss::Fail),
      builder_(queue, catalog, programs_, counters_, activity, options.on_miss != OnMiss::Fail) {}

bool Loader::fetch(const Hash& fusion) {
  runtime::fetch(remote_, catalog_, queue_.device(), std::set{fusion});
  // Another thread may just have taken its bundle.
  return remote_.is_set();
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
    opencl::ProgramHandle program = programs_.load(step.source);
    if (program.get() != nullptr) return opencl::Executable(std::move(program), step.schedule, step.source);
  } catch (const Error& error) {
    catalog_.warn(fmt::format("a stored binary cannot be used: {}", error.what()));
    programs_.discard(step.source);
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
  const std::lock_guard lock(regions_mutex_);
  if (plan.variant.is_region()) regions_[plan.fusion][plan.address()] = {loaded};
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
  const std::map<Hash, build::Built> all = builder_.build(draft.problems(), is_suspicious);
  const bool is_stored = std::ranges::all_of(all, [](const auto& entry) { return entry.second.is_stored; });
  const store::Plan plan = draft.finish(all, catalog_);
  if (is_stored) catalog_.write([&](store::Store& store) { store.put(plan); });
  std::shared_ptr<LoadedPlan> loaded = load(plan);
  if (!loaded) fail(ErrorKind::Device, "the driver cannot run {}", wanted.label());
  return loaded;
}

std::shared_ptr<LoadedPlan> Loader::reexamine(const Case& wanted) { return build_plan(wanted, true); }

Warmed Loader::search(store::Catalog& catalog, const std::vector<Case>& cases, tune::Options options, Layouts layouts) {
  std::unique_lock lock(searching_, std::defer_lock);
  if (options.lookout == nullptr) {
    lock.lock();
    options.on_progress = watcher_.on_progress;
  }
  Warmed warmed = runtime::warm(queue_.device(), catalog, cases, options, layouts);
  counters_.add(warmed.totals.compiles, warmed.totals.trials);
  warmed.require_success();
  return warmed;
}

void Loader::warm(const std::vector<Case>& cases, double budget_seconds) {
  const std::shared_ptr<void> watched = watcher_.on_start();
  store::Catalog catalog = catalog_.strict();
  catalog.refresh();
  runtime::fetch(remote_, catalog, queue_.device(), ids_of(cases));
  record_warm(catalog, cases);
  for (const Case& wanted : cases) {
    for (const std::string& remark : wanted.definition->remarks) catalog.warn(remark);
  }
  const auto on_staying_home = [&](std::string_view cause) {
    catalog.warn(
        fmt::format("no other process can open the device ({}), so candidates run in this one, and one that "
                    "crashes or hangs takes it along",
                    cause));
  };
  search(catalog, cases, {.budget_seconds = budget_seconds, .on_staying_home = on_staying_home}, Layouts::AlsoGeneral);
  claim_names(catalog, cases);
}

std::shared_ptr<LoadedPlan> Loader::improve(const Case& wanted, tune::Lookout& lookout) {
  lookout.await_idle();
  fetch(wanted.definition->id());
  for (const store::Plan& plan : stored_plans(catalog_, queue_.device(), wanted)) {
    if (plan.time_ns == 0 || !plan.variant.holds(wanted.variant)) continue;
    std::shared_ptr<LoadedPlan> loaded = load(plan);
    if (loaded && !loaded->needs_rebuilding_for(*wanted.definition)) return loaded;
  }
  store::Catalog catalog = catalog_.impatient_after(lookout.stop());
  Warmed warmed;
  at_low_priority([&] {
    warmed = search(catalog, {wanted}, {.budget_seconds = options_.tune_budget.count(), .lookout = &lookout},
                    Layouts::AsGiven);
  });
  return load(warmed.plans[0]);
}

std::map<store::Address, Loader::Region> Loader::regions_of(const Hash& fusion) {
  const std::lock_guard lock(regions_mutex_);
  return regions_[fusion];
}

std::shared_ptr<LoadedPlan> Loader::find_region(const Case& wanted) {
  const Preference preference(wanted);
  for (auto& [address, region] : regions_of(wanted.definition->id())) {
    std::shared_ptr<LoadedPlan> loaded = region.plan.lock();
    const auto rank = loaded ? preference.rank(loaded->variant, loaded->time_ns > 0) : std::nullopt;
    if (!rank || loaded->needs_rebuilding_for(*wanted.definition)) continue;
    if (!region.stored) {
      region.stored =
          std::make_shared<const std::vector<store::PlanHead>>(catalog_.list<store::PlanHead>(address.owner));
      const std::lock_guard lock(regions_mutex_);
      regions_[address.owner][address].stored = region.stored;
    }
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
    std::shared_ptr<LoadedPlan> loaded =
        plan.variant.is_region() ? regions_of(plan.fusion)[plan.address()].plan.lock() : nullptr;
    if (!loaded || loaded->time_ns != plan.time_ns) loaded = load(plan);
    if (loaded && !loaded->needs_rebuilding_for(*wanted.definition)) return loaded;
    if (loaded) unjudged = loaded;
  }
  return unjudged ? build_plan(wanted, false) : nullptr;
}

std::shared_ptr<LoadedPlan> Loader::prepare(const Case& wanted) {
  const std::size_t damaged = catalog_.damaged();
  std::shared_ptr<LoadedPlan> loaded = find_stored(wanted);
  if (!loaded && catalog_.refresh()) loaded = find_stored(wanted);
  if (!loaded && fetch(wanted.definition->id())) loaded = find_stored(wanted);
  if (loaded) return loaded;

  const std::shared_ptr<void> watched = watcher_.on_start();
  const Miss miss = catalog_.damaged() > damaged
                        ? Miss{"damaged entry", "a stored record fails its checks"}
                        : explain_miss(catalog_, queue_.device(), wanted)
                              .value_or(Miss{"binary refused", "this driver does not take the stored machine code"});
  counters_.add_miss(miss.reason);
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
    try {
      search(catalog_, {wanted}, {options_.tune_budget.count()}, Layouts::AsGiven);
    } catch (const Error& error) {
      catalog_.warn(fmt::format("{} could not be tuned: {}", wanted.label(), error.what()));
    }
    loaded = find_stored(wanted);
  }
  if (!loaded) loaded = build_plan(wanted, false);
  if (must_work_first) record();
  return loaded;
}

}  // namespace fusion_cache::runtime
