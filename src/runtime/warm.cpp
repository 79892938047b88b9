#include "runtime/warm.hpp"

#include <set>

#include "base/collections.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {

Warmed warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases,
            const tune::Options& options, bool add_general) {
  catalog.write([&](store::Store& store) {
    for (const Case& wanted : cases) wanted.record(store);
  });
  Problems problems;
  std::vector<Draft> drafts = mapped(cases, [&](const Case& wanted) { return Draft(wanted, device, problems); });
  for (const Case& wanted : cases) {
    if (add_general && wanted.variant.dense && wanted.definition->fusion() != nullptr)
      drafts.emplace_back(Case::of(wanted.definition, wanted.sizes, false), device, problems);
  }
  std::vector<tune::Task> tasks;
  std::set<const tune::Problem*> listed;
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    for (const tune::Problem* problem : drafts[i].problems()) {
      if (listed.insert(problem).second) tasks.push_back({problem, i < cases.size()});
    }
  }

  Warmed warmed{{}, tune::tune(device, catalog, tasks, options)};
  const auto is_settled = [&](const tune::Problem* problem) { return warmed.totals.configs.contains(problem->key()); };
  // One kernel that fails does not cost the others their plans.
  for (const Draft& draft : drafts) {
    if (std::ranges::all_of(draft.problems(), is_settled))
      warmed.plans.push_back(draft.finish(warmed.totals.configs, catalog));
  }
  catalog.write([&](store::Store& store) {
    for (const store::Plan& plan : warmed.plans) store.put(plan);
  });
  if (warmed.totals.failure) std::rethrow_exception(warmed.totals.failure);
  warmed.plans.resize(cases.size());
  return warmed;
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
