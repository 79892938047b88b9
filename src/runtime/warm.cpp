#include "runtime/warm.hpp"

#include <set>

#include "base/collections.hpp"
#include "runtime/miss.hpp"
#include "runtime/narrowing.hpp"
#include "runtime/run_tuner.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {
namespace {

/// Of the budget, where ranges may then be split.
constexpr double kShareOfWholeRanges = 0.65;

// Rough seconds of one core, on PoCL and on NVIDIA's driver.
constexpr double kCompileSecondsOnCpu = 2;
constexpr double kCompileSecondsOnGpu = 1;
/// A search ends with a few compiles and the full check.
constexpr double kCompilesForFinals = 5;

std::exception_ptr failure_of(const Draft& draft, const tune::Totals& totals) {
  for (const build::Problem* problem : draft.problems()) {
    if (totals.failures.contains(problem->key())) return totals.failures.at(problem->key());
  }
  return nullptr;
}

/// A fusion's regions do, with its sizes below 3. Sizes that empty a tensor are planned apart.
bool shares_general_plan(const Case& own, const std::vector<Case>& cases) {
  const auto is_its_region = [&](const Case& other) {
    return other.definition == own.definition && other.variant.is_region();
  };
  return own.variant.is_region() ||
         (std::ranges::all_of(own.variant.dimensions, &plan::Range::is_exact) &&
          std::ranges::any_of(cases, is_its_region) && !own.definition->classifier().is_emptied(own.sizes));
}

/// Regions as few as can be, for a plan that is seldom used: they part only where a tensor is empty.
std::vector<std::pair<std::size_t, Case>> general_regions(const std::vector<Case>& cases) {
  std::map<std::pair<Hash, std::vector<bool>>, std::size_t> positions;
  std::vector<std::pair<std::size_t, Case>> merged;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case own{cases[i].definition, cases[i].sizes, cases[i].variant.general()};
    if (!shares_general_plan(own, cases)) continue;
    const auto empties = mapped(own.variant.dimensions, [](const plan::Range& range) { return range.high == 0; });
    const auto [position, is_new] = positions.try_emplace({own.definition->id(), empties}, merged.size());
    if (is_new) merged.emplace_back(i, own);
    std::vector<plan::Range>& ranges = merged[position->second].second.variant.dimensions;
    for (std::size_t d = 0; const plan::Range& range : own.variant.dimensions) {
      ranges[d] = {std::min(ranges[d].low, range.low), std::max(ranges[d].high, range.high)};
      ++d;
    }
  }
  return merged;
}

}  // namespace

void Warmed::require_success() const {
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

Warm::Warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases, tune::Options options,
           Layouts layouts)
    : device_(device), catalog_(catalog), options_(std::move(options)), case_count_(cases.size()) {
  for (std::size_t i = 0; i < cases.size(); ++i) add(i, cases[i], true);
  if (layouts == Layouts::AlsoGeneral) add_other_layouts(cases);
}

void Warm::add(std::size_t which, const Case& wanted, bool searches) {
  std::vector<Draft>& drafts = orders_.emplace_back(Order{which, wanted, searches}).drafts;
  if (!searches || options_.budget_seconds <= 0)
    return drafts.push_back(Draft::preferred(wanted, device_, problems_, catalog_));
  if (drafts.emplace_back(wanted, device_, problems_).has_contender())
    drafts.emplace_back(wanted, device_, problems_, Cut::Plain);
  for (Draft& draft : drafts) draft.add_narrower_pieces(device_, problems_, catalog_);
}

void Warm::add_other_layouts(const std::vector<Case>& cases) {
  const auto add_once = [&](std::size_t which, const Case& wanted, bool searches) {
    const auto is_same = [&](const Order& order) {
      return order.wanted.definition->id() == wanted.definition->id() && order.wanted.variant == wanted.variant;
    };
    if (std::ranges::none_of(orders_, is_same)) add(which, wanted, searches);
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& own = cases[i];
    if (own.definition->fusion() == nullptr) continue;
    const bool appends = !own.definition->appends().empty();
    const bool has_room = appends && own.variant == own.with_room().variant;
    if (!own.variant.dense && !has_room) continue;
    if (appends) add_once(i, own.with_room(), true);
    if (!shares_general_plan(own, cases)) add_once(i, Case::of(own.definition, own.sizes, false), false);
    // Keys and values are often slices of a cache, and the general variant would read them element by element.
    if (const Case sliced = own.pitched();
        !has_room && orders_[i].drafts[0].has_attention() && !sliced.variant.is_general())
      add_once(i, sliced, false);
  }
  for (const auto& [which, general] : general_regions(cases)) add_once(which, general, false);
}

Forecast Warm::forecast() const {
  std::set<const build::Problem*> seen;
  std::set<Hash> sources;
  Forecast forecast{orders_.size()};
  double compiles = 0;
  for (const Order& order : orders_) {
    for (const build::Problem* problem : order.drafts[0].problems()) {
      if (!seen.insert(problem).second) continue;
      const std::optional<store::Tuning> tuning = problem->stored_tuning(catalog_);
      if (!tuning && order.searches && options_.budget_seconds > 0) compiles += kCompilesForFinals;
      const Hash source = hash_of(problem->program(tuning ? tuning->config : problem->default_config()).source);
      if (sources.insert(source).second && explain_missing_binary(catalog_, device_, source)) ++forecast.missing;
    }
  }
  forecast.programs = sources.size();
  compiles += static_cast<double>(forecast.missing);
  forecast.seconds =
      options_.budget_seconds + compiles * (device_.target.is_cpu ? kCompileSecondsOnCpu : kCompileSecondsOnGpu) /
                                    static_cast<double>(tune::most_workers());
  return forecast;
}

tune::Totals Warm::build(const std::vector<Order*>& orders, double budget_seconds) {
  std::vector<tune::Task> tasks;
  std::vector<tune::Contest> contests;
  std::map<const build::Problem*, std::size_t> listed;
  for (const Order* order : orders) {
    tune::Contest contest;
    for (const Draft& draft : order->drafts) {
      contest.cuts.emplace_back();
      for (std::size_t step = 0; const Draft::Part& part : draft.parts()) {
        // What runs once, or only where a caller leaves no room, is not worth a search.
        const bool repeats = step++ >= draft.skipped_steps();
        for (build::Problem* problem : part.pieces) {
          if (repeats) contest.cuts.back().push_back(problem);
          if (listed.try_emplace(problem, tasks.size()).second) tasks.push_back({problem, false});
          tasks[listed.at(problem)].searches |= order->searches && repeats;
        }
      }
    }
    if (order->searches) contests.push_back(std::move(contest));
  }
  tune::Options options = options_;
  options.budget_seconds = budget_seconds;
  return tune::tune(device_, catalog_, tasks, options, contests);
}

void Warm::search(tune::Totals& totals) {
  std::vector<Draft*> searched;
  for (Order& order : orders_) {
    for (Draft& draft : order.drafts) {
      if (order.searches && options_.budget_seconds > 0) searched.push_back(&draft);
    }
  }
  const double share = can_narrow(searched) ? kShareOfWholeRanges : 1;
  totals.add(
      build(tabulated(orders_.size(), [&](std::size_t i) { return &orders_[i]; }), options_.budget_seconds * share));
  if (share == 1) return;
  tune::Options rest = options_;
  rest.budget_seconds *= 1 - share;
  tune_narrower_pieces(device_, catalog_, searched, problems_, rest, totals);
}

void Warm::fall_back(tune::Totals& totals) {
  std::vector<Order*> again;
  for (Order& order : orders_) {
    if (!order.drafts[0].has_fallback() || !failure_of(order.drafts[0], totals)) continue;
    try {
      std::rethrow_exception(failure_of(order.drafts[0], totals));
    } catch (const std::exception& error) {
      catalog_.warn(fmt::format("{} falls back to its plain cut: {}", order.wanted.label(), error.what()));
    }
    if (order.drafts.size() > 1) continue;
    order.drafts = {Draft(order.wanted, device_, problems_, Cut::Plain)};
    again.push_back(&order);
  }
  if (!again.empty()) totals.add(build(again, 0));
}

Warmed Warm::run() {
  Warmed warmed{{}, std::vector<std::exception_ptr>(case_count_), {}};
  search(warmed.totals);
  fall_back(warmed.totals);
  RunTuner runs(device_, catalog_, options_, warmed.totals);
  for (const Order& order : orders_) {
    store::Plan& best = warmed.plans.emplace_back();
    const Draft* fastest = nullptr;
    for (const Draft& draft : order.drafts) {
      if (failure_of(draft, warmed.totals)) continue;
      store::Plan plan = draft.finish(warmed.totals.built, catalog_);
      if (fastest != nullptr && !(plan.time_ns > 0 && plan.time_ns < best.time_ns)) continue;
      best = std::move(plan);
      fastest = &draft;
    }
    if (fastest != nullptr && order.searches) runs.add_runs(order.wanted, *fastest, best);
    if (fastest == nullptr && !warmed.failures[order.which])
      warmed.failures[order.which] = failure_of(order.drafts.back(), warmed.totals);
  }
  catalog_.write([&](store::Store& store) {
    for (const store::Plan& plan : warmed.plans) {
      if (plan.fusion != Hash{}) store.put(plan);
    }
  });
  warmed.plans.resize(case_count_);
  return warmed;
}

void record_warm(store::Catalog& catalog, const std::vector<Case>& cases) {
  catalog.write([&](store::Store& store) {
    for (const Case& wanted : cases) wanted.record_warm(store);
  });
}

void claim_names(store::Catalog& catalog, const std::vector<Case>& cases) {
  store::Holders claimed;
  for (const Case& wanted : cases) claimed[wanted.definition->signature().name].insert(wanted.definition->id());
  catalog.write([&](store::Store& store) { claim_names(store, claimed); });
}

std::vector<Case> shard(const std::vector<Case>& cases, std::size_t index, std::size_t count) {
  const auto bucket_of = [](const Case& wanted) {
    return std::pair(wanted.definition->id(), wanted.variant.general());
  };
  std::map<std::pair<Hash, plan::Variant>, std::size_t> shares;
  for (const Case& wanted : cases) shares.emplace(bucket_of(wanted), 0);
  std::size_t next = 0;
  for (auto& [bucket, share] : shares) share = next++ % count;
  std::vector<Case> own = cases;
  std::erase_if(own, [&](const Case& wanted) { return shares.at(bucket_of(wanted)) != index; });
  return own;
}

}  // namespace fusion_cache::runtime
