#include "runtime/warm.hpp"

#include <set>

#include "base/collections.hpp"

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
  warmed.plans = mapped(drafts, [&](const Draft& draft) { return draft.finish(warmed.totals.configs, catalog); });
  catalog.write([&](store::Store& store) {
    for (const store::Plan& plan : warmed.plans) store.put(plan);
  });
  warmed.plans.resize(cases.size());
  return warmed;
}

formats::SharedDefinition stored_definition(store::Catalog& catalog, const Hash& id) {
  try {
    const auto records = catalog.list<store::DefinitionRecord>(id);
    if (records.empty()) refuse("it is missing");
    auto definition = std::make_shared<const formats::Definition>(formats::Definition::decoded(records[0].body));
    if (definition->id() != id) refuse("it has another ID");
    return definition;
  } catch (const Error& error) {
    catalog.warn(fmt::format("the stored definition of {} cannot be used: {}", id.hex(), error.what()));
    return nullptr;
  }
}

void claim_names(store::Store& store, const std::vector<Case>& cases) {
  std::map<std::string, std::set<Hash>> holders;
  for (const Case& wanted : cases) holders[wanted.definition->signature().name].insert(wanted.definition->id());
  for (store::DefinitionRecord& record : store.list<store::DefinitionRecord>()) {
    if (!holders.contains(record.name) || holders.at(record.name).contains(record.id)) continue;
    store.erase<store::DefinitionRecord>(record.id, record.address().key);
    record.name += "@" + record.id.hex().substr(0, 8);
    store.put(record);
  }
}

std::vector<Case> recorded_cases(store::Catalog& catalog) {
  std::vector<Case> cases;
  formats::SharedDefinition definition;
  for (store::Request& request : catalog.list<store::Request>()) {
    if (!definition || definition->id() != request.fusion) definition = stored_definition(catalog, request.fusion);
    if (definition && request.sizes.size() == definition->signature().dimensions.size() &&
        definition->signature().accepts(request.sizes)) {
      cases.push_back(Case::of(definition, std::move(request.sizes), request.variant.dense));
    }
  }
  return cases;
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
