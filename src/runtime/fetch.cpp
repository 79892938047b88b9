#include "runtime/fetch.hpp"

#include "runtime/miss.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {
namespace {

void record_name(store::Store& store, const store::DefinitionRecord& definition, Naming naming) {
  if (store::is_superseded(definition.name, definition.id) || store::is_listed(definition)) {
    if (!store.has<store::DefinitionRecord>(definition.id)) store.put(definition);
  } else if (naming == Naming::AsWarm && definition.is_warmed) {
    store::record_warm(store, definition);
    store::claim_names(store, {{definition.name, {definition.id}}});
  } else {
    store::record_launch(store, definition);
  }
}

}  // namespace

std::size_t fetch(remote::Remote& remote, store::Catalog& catalog, const opencl::Device& device,
                  const std::optional<std::set<Hash>>& ids, Naming naming) {
  if (!remote.is_set()) return 0;
  const auto is_wanted = [&](const remote::Subject& subject) {
    return subject.is_for(device) && (!ids || ids->contains(subject.id));
  };
  std::size_t count = 0;
  remote.fetch(is_wanted, [&](store::Store& bundle) {
    // It would displace the plan that stands in for it here.
    for (const store::Plan& plan : bundle.list<store::Plan>()) {
      if (has_failed(catalog, device, plan, {})) bundle.erase<store::Plan>(plan.fusion, plan.address().key);
    }
    const std::vector<store::DefinitionRecord> definitions = bundle.list<store::DefinitionRecord>();
    for (const store::DefinitionRecord& definition : definitions) bundle.erase<store::DefinitionRecord>(definition.id);
    catalog.write([&](store::Store& store) {
      store.merge(bundle, true);
      for (const store::DefinitionRecord& definition : definitions) record_name(store, definition, naming);
    });
    ++count;
  });
  return count;
}

}  // namespace fusion_cache::runtime
