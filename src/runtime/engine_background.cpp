// What an engine does ahead of its launches, and behind them: preloading, and tuning what a miss has compiled.

#include "runtime/engine.hpp"

namespace fusion_cache::runtime {
namespace {

/// What a miss compiled must not hide what a later warm has tuned. The plans are in the order of their addresses.
bool is_covered_by_tuned_region(const store::Plan& plan, const std::vector<store::Plan>& all) {
  // Exact sizes may be those that empty a tensor, which no region serves.
  return plan.time_ns == 0 && !std::ranges::all_of(plan.variant.dimensions, &plan::Range::is_exact) &&
         std::ranges::any_of(
             std::ranges::equal_range(all, plan.fusion, {}, &store::Plan::fusion),
             [&](const store::Plan& other) { return other.time_ns > 0 && other.variant.holds(plan.variant); });
}

}  // namespace

std::vector<store::Plan> Engine::plans_to_preload(const std::optional<Hash>& fusion) {
  const Hash generator = plan_key({}, {}, queue_.device()).generator;
  const auto list = [&] {
    std::vector<store::Plan> all = catalog_.list<store::Plan>(fusion);
    std::erase_if(all, [&](const store::Plan& plan) {
      return !queue_.device().answers_to(plan.device) || plan.generator != generator;
    });
    return all;
  };
  std::vector<store::Plan> all = list();
  return all.empty() && fusion && loader_.fetch(*fusion) ? list() : all;
}

std::shared_ptr<LoadedPlan> Engine::preload_plan(const store::Plan& listed, FindDefinition find_definition) {
  const bool may_be_outranked = listed.time_ns == 0 && !(options_.shipped.empty() && options_.embedded.empty());
  const std::vector<store::Plan> plans =
      may_be_outranked ? ranked_plans(catalog_, listed.address()) : std::vector{listed};
  const auto usable = std::ranges::find_if(
      plans, [&](const store::Plan& plan) { return !has_failed(catalog_, queue_.device(), plan, {}); });
  if (usable == plans.end()) return nullptr;
  std::shared_ptr<LoadedPlan> ready = loader_.load(*usable);
  if (ready || options_.on_miss == OnMiss::Fail) return ready;
  const auto request = catalog_.find<store::Request>(store::Request{listed.fusion, listed.variant, {}}.address());
  const auto definition = request ? find_definition(catalog_, listed.fusion) : nullptr;
  const tune::Activity::Scope active(activity_);
  return definition ? loader_.prepare({definition, request->sizes, listed.variant}) : nullptr;
}

std::size_t Engine::preload(const std::optional<std::vector<Hash>>& fusions, FindDefinition find_definition,
                            const std::stop_token& stop) {
  const std::stop_callback closing(stop, [this] { loader_.close_remote(); });
  catalog_.refresh();
  std::size_t count = 0;
  using Selection = std::vector<std::optional<Hash>>;
  for (const std::optional<Hash>& fusion : fusions ? Selection(fusions->begin(), fusions->end()) : Selection(1)) {
    if (stop.stop_requested()) break;
    const std::vector<store::Plan> all = plans_to_preload(fusion);
    for (auto listed = all.begin(); listed != all.end() && !stop.stop_requested(); ++listed) {
      const KeyedMutex<Key>::Lock preparing(preparing_, {listed->fusion, listed->variant});
      std::shared_ptr<LoadedPlan> ready =
          is_covered_by_tuned_region(*listed, all) ? nullptr : preload_plan(*listed, find_definition);
      count += ready ? 1U : 0U;
      const std::lock_guard lock(mutex_);
      Loaded& loaded = loaded_[listed->fusion];
      if (ready) std::swap(loaded.variants[listed->variant], ready);
      // Until then, a launch would settle for the variants that happen to come first.
      if (listed + 1 == all.end() || listed[1].fusion != listed->fusion) loaded.has_all_stored = true;
    }
  }
  return count;
}

void Engine::preload_in_background(std::optional<std::vector<Hash>> fusions, FindDefinition find_definition) {
  preloading_.add([this, fusions = std::move(fusions), find_definition](const std::stop_token& stop) {
    preload(fusions, find_definition, stop);
  });
}

bool Engine::wait_for_background(std::chrono::duration<double> timeout) {
  constexpr std::chrono::duration<double> kLongest = std::chrono::years(1);
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::duration_cast<std::chrono::nanoseconds>(std::clamp(timeout, {}, kLongest));
  return preloading_.wait_until(deadline) && tuning_.wait_until(deadline);
}

void Engine::tune_later(Case wanted, const LoadedPlan& ready) {
  if (options_.on_miss != OnMiss::TuneInBackground || ready.time_ns > 0) return;
  if (ready.variant.is_region() && Preference(wanted).rank(ready.variant, true).value().looseness == 0)
    wanted.variant = ready.variant;
  if (!left_to_tuning_.emplace(wanted.definition->id(), wanted.variant).second) return;
  tuning_.add([this, wanted](const std::stop_token& stop) {
    const std::stop_callback closing(stop, [this] { loader_.close_remote(); });
    tune::Lookout lookout(queue_, activity_, stop);
    if (const std::shared_ptr<LoadedPlan> tuned = loader_.improve(wanted, lookout)) swap_in(wanted, tuned);
  });
}

void Engine::swap_in(const Case& wanted, const std::shared_ptr<LoadedPlan>& tuned) {
  std::vector<std::shared_ptr<LoadedPlan>> replaced;  // are released after the lock
  const std::lock_guard lock(mutex_);
  for (auto& [variant, plan] : loaded_[wanted.definition->id()].variants) {
    if (plan == tuned || (variant != wanted.variant && plan->variant != wanted.variant)) continue;
    // A stream keeps the plan that it was given. One that stands in for other variants too must go on doing so.
    if (plan->variant == wanted.variant && plan->in_place == tuned->in_place && &plan->latest() != &tuned->latest())
      plan->latest().successor = tuned;
    replaced.push_back(std::exchange(plan, tuned));
  }
}

}  // namespace fusion_cache::runtime
