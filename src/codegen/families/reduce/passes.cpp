#include "codegen/families/reduce/passes.hpp"

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::ValueId;

void choose_held_values(const plan::Nest& nest, std::vector<Pass>& passes) {
  std::map<ValueId, Pass*> computed_in;
  const auto is_per_row = [&](ValueId id) { return (nest.values[id].variables & only(plan::Variable::Column)) == 0; };
  for (Pass& pass : passes) {
    for (const ValueId id :
         nest.needed_for(pass.roots(), [&](ValueId v) { return is_per_row(v) || computed_in.contains(v); })) {
      if (is_per_row(id)) continue;
      const auto [entry, is_new] = computed_in.emplace(id, &pass);
      if (!is_new) intern(entry->second->held, id);
    }
  }
}

}  // namespace

std::vector<ValueId> Pass::roots() const {
  std::vector<ValueId> ids = values_of(stores);
  for (const Accumulator& accumulator : accumulators) ids.push_back(accumulator.input());
  return ids;
}

std::vector<Pass> schedule_passes(const KernelSpec& spec, bool hold) {
  const plan::Nest& nest = spec.nest;
  std::vector<Pass> passes;
  std::vector<std::size_t> passes_before(nest.values.size());
  for (ValueId id = 0; id < nest.values.size(); ++id) {
    if (nest.values[id].kind != plan::Value::Kind::Reduce) {
      for (const ValueId operand : nest.values[id].operands)
        passes_before[id] = std::max(passes_before[id], passes_before[operand]);
      continue;
    }
    const Accumulator accumulator(spec, id, !hold);
    passes_before[id] = passes_before[accumulator.input()] + 1;
    passes.resize(std::max(passes.size(), passes_before[id]));
    passes[passes_before[id] - 1].accumulators.push_back(accumulator);
  }
  std::vector<plan::Store> stores = nest.stores;
  std::erase_if(stores, [](const plan::Store& store) { return store.per_row; });
  for (const plan::Store& store : stores) passes.resize(std::max(passes.size(), passes_before[store.value] + 1));
  passes.back().stores = stores;
  if (hold) choose_held_values(nest, passes);
  return passes;
}

}  // namespace fusion_cache::codegen
