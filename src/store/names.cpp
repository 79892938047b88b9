#include "store/names.hpp"

#include <algorithm>

namespace fusion_cache::store {
namespace {

DefinitionRecord superseded(DefinitionRecord record) {
  record.name += "@" + record.id.short_hex();
  return record;
}

DefinitionRecord listed(const DefinitionRecord& record) {
  return {record.id, record.name + " (listed " + record.id.short_hex() + ")", record.body, false};
}

std::vector<DefinitionRecord> holders_of(Store& store, const std::string& name) {
  return store.list_by_key<DefinitionRecord>(DefinitionRecord{{}, name, ""}.address().key);
}

void put_if_new(Store& store, const DefinitionRecord& record) {
  const auto stored = store.find<DefinitionRecord>(record.address());
  if (!stored || stored->body != record.body) store.put(record);
}

void replace(Store& store, const DefinitionRecord& old, const DefinitionRecord& now) {
  store.erase<DefinitionRecord>(old.id, old.address().key);
  store.put(now);
}

/// Kernels are shared between fusions, so each plan that stays protects its own.
void remove_plans(Store& store, const std::set<Hash>& fusions) {
  std::map<Address, bool> tuning_stays;
  std::map<Hash, bool> source_stays;
  store.each<Plan>({}, [&](const Plan& plan) {
    for (const PlanStep* step : plan.steps_and_rivals()) {
      tuning_stays[{step->kernel, step->tuning}] |= !fusions.contains(plan.fusion);
      source_stays[step->source] |= !fusions.contains(plan.fusion);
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

bool is_listed(const DefinitionRecord& record) { return record.name.ends_with(listed({record.id, "", ""}).name); }

void record_listed(Store& store, const DefinitionRecord& definition) {
  if (!store.has<DefinitionRecord>(definition.id)) store.put(listed(definition));
}

void record_warm(Store& store, DefinitionRecord definition) {
  store.erase<DefinitionRecord>(definition.id, listed(definition).address().key);
  const auto stored = store.find<DefinitionRecord>(definition.address());
  definition.is_warmed = stored && stored->is_warmed;
  if (!stored && !holders_of(store, definition.name).empty()) return put_if_new(store, superseded(definition));
  store.erase<DefinitionRecord>(definition.id, superseded(definition).address().key);
  put_if_new(store, definition);
}

void claim_names(Store& store, const Holders& claimed) {
  for (const auto& [name, ids] : claimed) {
    for (const DefinitionRecord& holder : holders_of(store, name)) {
      if (!ids.contains(holder.id)) replace(store, holder, superseded(holder));
    }
    for (const Hash& id : ids) {
      const DefinitionRecord wanted{id, name, ""};
      for (const Address& address : {superseded(wanted).address(), wanted.address()}) {
        const auto stored = store.find<DefinitionRecord>(address);
        if (stored && (stored->name != name || !stored->is_warmed)) replace(store, *stored, {id, name, stored->body});
      }
    }
  }
}

void record_launch(Store& store, DefinitionRecord definition) {
  definition.is_warmed = false;
  const std::vector<DefinitionRecord> holders = holders_of(store, definition.name);
  if (std::ranges::any_of(holders, &DefinitionRecord::is_warmed)) {
    if (!store.find<DefinitionRecord>(definition.address()) &&
        !store.find<DefinitionRecord>(superseded(definition).address()))
      store.put(superseded(definition));
    return;
  }
  for (const DefinitionRecord& holder : holders) {
    if (holder.id != definition.id) replace(store, holder, superseded(holder));
  }
  store.erase<DefinitionRecord>(definition.id, superseded(definition).address().key);
  put_if_new(store, definition);
}

std::optional<Hash> unwarmed_holder(Store& store, const Hash& id, const std::string& name) {
  if (!store.find<DefinitionRecord>(superseded({id, name, ""}).address())) return std::nullopt;
  const std::vector<DefinitionRecord> holders = holders_of(store, name);
  return holders.size() == 1 && !holders[0].is_warmed ? std::optional(holders[0].id) : std::nullopt;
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
