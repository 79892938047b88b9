#pragma once

// Fusions and sizes as a cache gives them back.

#include "runtime/draft.hpp"

namespace fusion_cache::api {

/// The requests that the catalog has recorded, on any device. With `names`, only those of the fusions so named.
std::vector<runtime::Case> recorded_cases(store::Catalog& catalog, const std::vector<std::string>& names = {});

/// Null, with a warning, where the stored one cannot be decoded.
definition::SharedDefinition stored_definition(store::Catalog& catalog, const Hash& id);

/// As `Cache::find`.
definition::SharedDefinition find_definition(store::Catalog& catalog, std::string_view name_or_id);

}  // namespace fusion_cache::api
