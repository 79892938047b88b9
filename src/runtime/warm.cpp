#include "runtime/warm.hpp"

#include <set>

#include "base/collections.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {

void Warmed::require_success() const {
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

Warmed warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases,
            const tune::Options& options, Layouts layouts) {
  Problems problems;
  std::vector<std::pair<std::size_t, Draft>> drafts;  // each with its case
  drafts.reserve(2 * cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) drafts.emplace_back(i, Draft(cases[i], device, problems));
  for (std::size_t i = 0; i < cases.size() && layouts == Layouts::AlsoGeneral; ++i) {
    if (cases[i].variant.dense && cases[i].definition->fusion() != nullptr)
      drafts.emplace_back(i, Draft(Case::of(cases[i].definition, cases[i].sizes, false), device, problems));
  }
  std::vector<tune::Task> tasks;
  std::set<const build::Problem*> listed;
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    for (build::Problem* problem : drafts[i].second.problems()) {
      if (listed.insert(problem).second) tasks.push_back({problem, i < cases.size()});
    }
  }

  Warmed warmed{{}, std::vector<std::exception_ptr>(cases.size()), tune::tune(device, catalog, tasks, options)};
  for (const auto& [which, draft] : drafts) {
    std::exception_ptr failure;
    for (const build::Problem* problem : draft.problems()) {
      if (!failure && warmed.totals.failures.contains(problem->key()))
        failure = warmed.totals.failures.at(problem->key());
    }
    warmed.plans.push_back(failure ? store::Plan{} : draft.finish(warmed.totals.built, catalog));
    if (!warmed.failures[which]) warmed.failures[which] = failure;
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
