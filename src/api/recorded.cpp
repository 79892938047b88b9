#include "api/recorded.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/definitions.hpp"
#include "store/names.hpp"

namespace fusion_cache::api {
namespace {

using store::DefinitionRecord;

definition::SharedDefinition decoded(store::Catalog& catalog, const DefinitionRecord& record) {
  try {
    auto definition = frontend::decode_definition(record.body);
    if (definition->id() != record.id) refuse("it has another ID");
    return definition;
  } catch (const Error& error) {
    catalog.warn(fmt::format("the stored definition of {} cannot be used: {}", record.id.hex(), error.what()));
    return nullptr;
  }
}

}  // namespace

definition::SharedDefinition stored_definition(store::Catalog& catalog, const Hash& id) {
  const auto records = catalog.list<DefinitionRecord>(id);
  return records.empty() ? nullptr : decoded(catalog, records[0]);
}

std::vector<runtime::Case> recorded_cases(store::Catalog& catalog, const std::vector<std::string>& names) {
  std::vector<runtime::Case> cases;
  Hash last;
  for (const DefinitionRecord& record : catalog.list<DefinitionRecord>()) {
    if (record.id == last || (!names.empty() && !contains(names, record.name))) continue;
    const definition::SharedDefinition definition = decoded(catalog, record);
    if (!definition) continue;
    last = record.id;
    const ir::Signature& signature = definition->signature();
    for (store::Request& request : catalog.list<store::Request>(record.id)) {
      if (request.sizes.size() != signature.dimensions.size() || !signature.accepts(request.sizes)) continue;
      const auto layout_of = [&](std::size_t tensor) { return request.variant.layout_of(tensor); };
      runtime::Case wanted = runtime::Case::of(definition, std::move(request.sizes));
      if (request.variant.is_region()) wanted.variant = request.variant;
      cases.push_back(wanted.laid_out(tabulated(signature.tensor_count(), layout_of)));
    }
  }
  return cases;
}

definition::SharedDefinition find_definition(store::Catalog& catalog, std::string_view name_or_id) {
  catalog.refresh();
  const Hash id = Hash::from_hex(name_or_id);
  const bool is_id = id != Hash{};
  const auto caches = catalog.list_apart<DefinitionRecord>(is_id ? std::optional(id) : std::nullopt);
  const std::string lost = catalog.unusable_shipped();
  std::vector<std::string> names;
  // The writable cache comes last, since it may hold what other programs and earlier versions called by this name.
  for (auto cache = caches.rbegin(); cache != caches.rend() && (cache->is_shipped || is_id || lost.empty()); ++cache) {
    std::vector<definition::SharedDefinition> found;
    for (const DefinitionRecord& record : cache->records) {
      if (store::is_listed(record)) continue;
      names.push_back(record.name);
      if (auto definition = is_id || record.name == name_or_id ? decoded(catalog, record) : nullptr)
        found.push_back(definition);
    }
    if (found.size() > 1 && !is_id) {
      refuse("several stored fusions are named '{}'; warm the one that you mean again, or use an ID: {}", name_or_id,
             join(mapped(found, [](const definition::SharedDefinition& one) { return one->id().hex(); })));
    }
    if (!found.empty()) return found[0];
  }
  if (!lost.empty())
    fail(ErrorKind::Miss, "cannot find the fusion '{}', since {} is missing or damaged", name_or_id, lost);
  fail(ErrorKind::Miss, "no fusion '{}' is stored{}", name_or_id, suggestion(name_or_id, names));
}

}  // namespace fusion_cache::api
