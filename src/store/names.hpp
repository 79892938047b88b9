#pragma once

// A name leads to one fusion in a cache. Other versions are superseded: they have @ and the start of their ID after it.

#include <map>
#include <set>

#include "store/store.hpp"

namespace fusion_cache::store {

using Holders = std::map<std::string, std::set<Hash>>;

/// Stores the definition, as superseded where another holds its name.
void record_name(Store& store, const DefinitionRecord& definition);

/// Gives these stored fusions their names, and supersedes the other holders.
void claim_names(Store& store, const Holders& claimed);

bool is_superseded(const std::string& name, const Hash& id);

/// The names that lead to several fusions, as after a merge of two versions.
Holders ambiguous_names(Store& store);

/// Removes fusions, with what only they use. Gives their number.
std::size_t remove_fusions(Store& store, const std::function<bool(const DefinitionRecord&)>& goes);

}  // namespace fusion_cache::store
