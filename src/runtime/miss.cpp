#include "runtime/miss.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::runtime {
namespace {

/// The first few distinct descriptions.
template <class Items, class Describe>
std::string listed(const Items& items, const Describe& describe) {
  constexpr std::size_t kMostShown = 4;
  std::vector<std::string> texts;
  for (const auto& item : items) intern(texts, "'" + describe(item) + "'");
  return texts.size() <= kMostShown
             ? join(texts)
             : fmt::format("{} and {} more", join(part_of(texts, 0, kMostShown)), texts.size() - kMostShown);
}

Miss explain_missing_plan(store::Catalog& catalog, const opencl::Device& device, const Case& wanted) {
  const Hash& id = wanted.definition->id();
  std::vector<store::Plan> plans = catalog.list<store::Plan>(id);
  std::ranges::sort(plans, {}, &store::Plan::variant);
  const auto narrow_to = [&](const auto& keep) {
    const bool any = std::ranges::any_of(plans, keep);
    if (any) std::erase_if(plans, std::not_fn(keep));
    return any;
  };
  if (plans.empty()) return {"new fusion", fmt::format("nothing is compiled for ID {}", id.hex())};
  if (!narrow_to([&](const store::Plan& plan) { return device.answers_to(plan.device); })) {
    return {"other device",
            fmt::format("it is stored for {}, and this is '{}'",
                        listed(plans, [](const store::Plan& plan) { return plan.device; }), device.model)};
  }
  const Hash generator = plan_key(id, wanted.variant, device).generator;
  if (!narrow_to([&](const store::Plan& plan) { return plan.generator == generator; })) {
    return {"generator changed",
            "it was planned under a driver that reports other limits, or by another release; its tunings are kept"};
  }
  const Preference preference(wanted);
  if (narrow_to([&](const store::Plan& plan) { return preference.rank(plan.variant, false).has_value(); }))
    return {"failed here", "its stored kernel failed a check under this driver; `export trials.json` says how"};
  const auto& names = wanted.definition->signature().dimensions;
  const bool has_bucket = narrow_to([&](const store::Plan& plan) {
    return plan.variant.is_region() ? plan.variant.general().holds(wanted.sizes)
                                    : plan.variant.general() == wanted.variant.general();
  });
  return {has_bucket ? "new layout" : "new bucket",
          fmt::format("it needs '{}', and is stored for {}", wanted.variant.describe(names),
                      listed(plans, [&](const store::Plan& plan) { return plan.variant.describe(names); }))};
}

}  // namespace

std::vector<store::Plan> ranked_plans(store::Catalog& catalog, const store::Address& address) {
  std::vector<store::Plan> plans = catalog.find_all<store::Plan>(address);
  std::ranges::stable_sort(plans, {}, [](const store::Plan& plan) { return plan.time_ns == 0; });
  return plans;
}

bool has_failed(store::Catalog& catalog, const opencl::Device& device, const store::Plan& plan,
                const std::optional<store::Judge>& judge) {
  // What fails now is recorded under today's key, even for a plan that has a former one.
  std::map<Hash, Hash> todays;
  for (const store::PlanStep* step :
       plan.device == device.model ? std::vector<const store::PlanStep*>() : plan.needed_steps()) {
    std::optional<store::Tuning> tuning = catalog.find<store::Tuning>({step->kernel, step->tuning});
    if (!tuning) continue;
    tuning->device = device.model;
    todays[step->tuning] = tuning->address().key;
  }
  const auto tuning_key = [&](const store::PlanStep& step) {
    return todays.contains(step.tuning) ? todays.at(step.tuning) : step.tuning;
  };
  return catalog.ask_writable([&](store::Store& store) {
    return std::ranges::any_of(plan.needed_steps(), [&](const store::PlanStep* step) {
      const auto trial = store.find<store::Trial>(store::Trial{tuning_key(*step), step->config}.address());
      return trial && trial->still_fails(build::provenance_of(device, judge.value_or(trial->provenance.judge)), 0);
    });
  });
}

std::vector<store::Plan> stored_plans(store::Catalog& catalog, const opencl::Device& device, const Case& wanted,
                                      bool any_will_do) {
  const auto usable_at = [&](const store::Address& address) {
    std::vector<store::Plan> plans = ranked_plans(catalog, address);
    // A generated kernel's only plan was stored after any failure that is known, so most starts need not ask.
    if (plans.size() > 1 || wanted.definition->own_kernel() != nullptr ||
        (!plans.empty() && plans[0].device != device.model)) {
      std::erase_if(plans, [&](const store::Plan& plan) {
        return has_failed(catalog, device, plan, build::judge_of(*wanted.definition));
      });
    }
    if (!plans.empty() && plans[0].time_ns > 0 && !any_will_do)
      std::erase_if(plans, [](const store::Plan& plan) { return plan.time_ns == 0; });
    return plans;
  };
  const store::Plan own = plan_key(wanted.definition->id(), wanted.variant, device);
  std::vector<store::Plan> best = usable_at(own.address());
  if (!best.empty() && best[0].time_ns > 0) return best;

  const Preference preference(wanted);
  std::multimap<Preference::Rank, store::Address> others;  // by the rank that each has if it is tuned
  for (const auto& [other] : catalog.list<store::PlanHead>(own.fusion)) {
    const bool is_own = other.device == own.device && other.variant == own.variant;
    if (is_own || other.generator != own.generator || !device.answers_to(other.device)) continue;
    if (const auto rank = preference.rank(other.variant, true)) others.emplace(*rank, other.address());
  }
  const auto rank_of = [&](const store::Plan& plan) { return preference.rank(plan.variant, plan.time_ns > 0).value(); };
  for (const auto& [hope, address] : others) {
    if (!best.empty() && rank_of(best[0]) <= hope) break;
    std::vector<store::Plan> plans = usable_at(address);
    if (!plans.empty() && (best.empty() || rank_of(plans[0]) < rank_of(best[0]))) best = std::move(plans);
  }
  return best;
}

std::optional<Miss> explain_missing_binary(store::Catalog& catalog, const opencl::Device& device, const Hash& source) {
  const std::size_t damaged = catalog.damaged();
  for (const opencl::Compatibility& needs : opencl::Compatibility::accepted_by(device)) {
    const auto record = catalog.find<store::BinaryRecord>(store::BinaryRecord::address_of(source, needs));
    if (record && record->serves(device)) return std::nullopt;
  }
  if (catalog.damaged() > damaged) return Miss{"damaged entry", "its binary fails its checksum"};
  std::vector<store::BinaryRecord> binaries = catalog.list<store::BinaryRecord>(source);
  if (binaries.empty()) return Miss{"no binary", "no machine code is stored for its source"};
  const std::string architectures =
      listed(binaries, [](const store::BinaryRecord& record) { return record.binary.needs.architecture; });
  std::erase_if(binaries, [&](const store::BinaryRecord& record) {
    return record.binary.needs.architecture != device.architecture;
  });
  if (binaries.empty())
    return Miss{"other architecture",
                fmt::format("it was built for {}, and this is '{}'", architectures, device.architecture)};
  return Miss{"driver changed",
              fmt::format("it was built by {}, and this is '{}'",
                          listed(binaries, [](const store::BinaryRecord& record) { return record.binary.made_by; }),
                          device.driver)};
}

std::optional<Miss> explain_miss(store::Catalog& catalog, const opencl::Device& device, const Case& wanted) {
  const std::size_t damaged = catalog.damaged();
  const std::vector<store::Plan> plans = stored_plans(catalog, device, wanted);
  if (plans.empty())
    return catalog.damaged() > damaged ? Miss{"damaged entry", "its plan fails its checksum"}
                                       : explain_missing_plan(catalog, device, wanted);
  std::optional<Miss> miss;
  for (const store::Plan& plan : plans) {
    miss.reset();
    for (const store::PlanStep* step : plan.needed_steps()) {
      if (!miss) miss = explain_missing_binary(catalog, device, step->source);
    }
    if (!miss) break;
  }
  return miss;
}

}  // namespace fusion_cache::runtime
