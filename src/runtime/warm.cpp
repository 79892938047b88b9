#include "runtime/warm.hpp"

#include <set>

#include "base/collections.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {
namespace {

/// One plan to make.
struct Order {
  std::size_t which;  ///< of the cases
  Case wanted;
  bool searches;
  std::vector<Draft> drafts = {};  ///< of which the fastest is kept
};

tune::Totals build_all(const opencl::Device& device, store::Catalog& catalog, const std::vector<Order*>& orders,
                       const tune::Options& options) {
  std::vector<tune::Task> tasks;
  std::vector<tune::Contest> contests;
  std::set<const build::Problem*> listed;
  for (const Order* order : orders) {
    tune::Contest& contest = contests.emplace_back();
    for (const Draft& draft : order->drafts) {
      contest.cuts.emplace_back();
      for (std::size_t step = 0; build::Problem * problem : draft.problems()) {
        // What runs once is not worth a search.
        const bool repeats = step++ >= draft.prepared_steps();
        if (repeats) contest.cuts.back().push_back(problem);
        if (listed.insert(problem).second) tasks.push_back({problem, order->searches && repeats});
      }
    }
  }
  return tune::tune(device, catalog, tasks, options, contests);
}

std::exception_ptr failure_of(const Draft& draft, const tune::Totals& totals) {
  for (const build::Problem* problem : draft.problems()) {
    if (totals.failures.contains(problem->key())) return totals.failures.at(problem->key());
  }
  return nullptr;
}

/// Gives the plain cut a turn wherever only the fused one was tried, and failed.
void fall_back(const opencl::Device& device, store::Catalog& catalog, std::vector<Order>& orders, Problems& problems,
               tune::Options options, tune::Totals& totals) {
  std::vector<Order*> again;
  for (Order& order : orders) {
    if (!order.drafts[0].has_fallback() || !failure_of(order.drafts[0], totals)) continue;
    try {
      std::rethrow_exception(failure_of(order.drafts[0], totals));
    } catch (const std::exception& error) {
      catalog.warn(fmt::format("{} falls back to its plain cut: {}", order.wanted.label(), error.what()));
    }
    if (order.drafts.size() > 1) continue;
    order.drafts = {Draft(order.wanted, device, problems, Cut::Plain)};
    again.push_back(&order);
  }
  if (again.empty()) return;
  options.budget_seconds = 0;
  totals.add(build_all(device, catalog, again, options));
}

/// Nothing where every draft has failed.
std::optional<store::Plan> fastest_plan(const Order& order, const tune::Totals& totals, store::Catalog& catalog) {
  std::optional<store::Plan> best;
  for (const Draft& draft : order.drafts) {
    if (failure_of(draft, totals)) continue;
    store::Plan plan = draft.finish(totals.built, catalog);
    if (!best || (plan.time_ns > 0 && plan.time_ns < best->time_ns)) best = std::move(plan);
  }
  return best;
}

}  // namespace

void Warmed::require_success() const {
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

Warmed warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases,
            const tune::Options& options, Layouts layouts) {
  Problems problems;
  std::vector<Order> orders;
  orders.reserve(3 * cases.size());
  const auto add = [&](std::size_t which, const Case& wanted, bool searches) {
    std::vector<Draft>& drafts = orders.emplace_back(Order{which, wanted, searches}).drafts;
    const bool races = searches && options.budget_seconds > 0;
    drafts.push_back(races ? Draft(wanted, device, problems) : Draft::preferred(wanted, device, problems, catalog));
    if (races && drafts[0].has_contender()) drafts.emplace_back(wanted, device, problems, Cut::Plain);
  };
  for (std::size_t i = 0; i < cases.size(); ++i) add(i, cases[i], true);
  for (std::size_t i = 0; i < cases.size() && layouts == Layouts::AlsoGeneral; ++i) {
    if (!cases[i].variant.dense || cases[i].definition->fusion() == nullptr) continue;
    add(i, Case::of(cases[i].definition, cases[i].sizes, false), false);
    // Keys and values are often slices of a cache, and the general variant would read them element by element.
    if (const Case sliced = cases[i].pitched(); orders.back().drafts[0].has_attention() && !sliced.variant.is_general())
      add(i, sliced, false);
  }

  Warmed warmed{
      {},
      std::vector<std::exception_ptr>(cases.size()),
      build_all(device, catalog, tabulated(orders.size(), [&](std::size_t i) { return &orders[i]; }), options)};
  fall_back(device, catalog, orders, problems, options, warmed.totals);
  for (const Order& order : orders) {
    const std::optional<store::Plan> plan = fastest_plan(order, warmed.totals, catalog);
    warmed.plans.push_back(plan.value_or(store::Plan{}));
    if (!plan && !warmed.failures[order.which])
      warmed.failures[order.which] = failure_of(order.drafts.back(), warmed.totals);
  }
  catalog.write([&](store::Store& store) {
    for (const store::Plan& plan : warmed.plans) {
      if (plan.fusion != Hash{}) store.put(plan);
    }
  });
  warmed.plans.resize(cases.size());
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
