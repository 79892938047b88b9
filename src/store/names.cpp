#include "store/names.hpp"

namespace fusion_cache::store {
namespace {

DefinitionRecord superseded(DefinitionRecord record) {
  record.name += "@" + record.id.short_hex();
  return record;
}

/// Kernels are shared between fusions, so each plan that stays protects its own.
void remove_plans(Store& store, const std::set<Hash>& fusions) {
  std::map<Address, bool> tuning_stays;
  std::map<Hash, bool> source_stays;
  store.each<Plan>({}, [&](const Plan& plan) {
    std::vector<PlanStep> steps = plan.steps;
    for (const std::optional<PlanStep>& rival : plan.rivals) {
      if (rival) steps.push_back(*rival);
    }
    for (const PlanStep& step : steps) {
      tuning_stays[{step.kernel, step.tuning}] |= !fusions.contains(plan.fusion);
      source_stays[step.source] |= !fusions.contains(plan.fusion);
    }
  });
  for (const Hash& fusion : fusions) store.erase<Plan>(fusion);
  for (const auto& [tuning, stays] : tuning_stays) {
    if (stays) continue;
    store.erase<Tuning>(tuning.owner, tuning.key);
    store.erase<Trial>(tuning.key);
  }
  for (const auto& [source, stays] : source_stays) {
    if (stays) continue;
    store.erase<SourceRecord>(source);
    store.erase<BinaryRecord>(source);
  }
}

}  // namespace

bool is_superseded(const std::string& name, const Hash& id) { return name.ends_with(superseded({id, "", ""}).name); }

void record_name(Store& store, const DefinitionRecord& definition) {
  const bool is_taken =
      !store.find<DefinitionRecord>(definition.address()) && store.has_key<DefinitionRecord>(definition.address().key);
  const DefinitionRecord named = is_taken ? superseded(definition) : definition;
  if (const auto stored = store.find<DefinitionRecord>(named.address()); stored && stored->body == named.body) return;
  if (!is_taken) store.erase<DefinitionRecord>(definition.id, superseded(definition).address().key);
  store.put(named);
}

void claim_names(Store& store, const Holders& claimed) {
  for (DefinitionRecord& record : store.list<DefinitionRecord>()) {
    const std::string plain = record.name.substr(0, record.name.rfind('@'));
    const bool returns =
        is_superseded(record.name, record.id) && claimed.contains(plain) && claimed.at(plain).contains(record.id);
    const bool yields = claimed.contains(record.name) && !claimed.at(record.name).contains(record.id);
    if (!returns && !yields) continue;
    store.erase<DefinitionRecord>(record.id, record.address().key);
    store.put(returns ? DefinitionRecord{record.id, plain, record.body} : superseded(record));
  }
}

Holders ambiguous_names(Store& store) {
  Holders holders;
  store.each<DefinitionRecord>({}, [&](const DefinitionRecord& record) { holders[record.name].insert(record.id); });
  std::erase_if(holders, [](const auto& entry) { return entry.second.size() == 1; });
  return holders;
}

std::size_t remove_fusions(Store& store, const std::function<bool(const DefinitionRecord&)>& goes) {
  std::set<Hash> gone;
  std::size_t count = 0;
  for (const DefinitionRecord& record : store.list<DefinitionRecord>()) {
    if (!goes(record)) continue;
    store.erase<DefinitionRecord>(record.id, record.address().key);
    if (!store.has<DefinitionRecord>(record.id)) gone.insert(record.id);
    ++count;
  }
  for (const Hash& fusion : gone) store.erase<Request>(fusion);
  remove_plans(store, gone);
  return count;
}

}  // namespace fusion_cache::store
