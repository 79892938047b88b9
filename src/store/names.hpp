#pragma once

// A name leads to one fusion in a cache. Earlier holders stay, under names of their own.

#include <map>
#include <set>

#include "store/store.hpp"

namespace fusion_cache::store {

using Holders = std::map<std::string, std::set<Hash>>;

/// Stores the definition, unless it has had to give up this name.
void record_name(Store& store, const DefinitionRecord& definition);

/// Renames each other holder of these names, such as an earlier version, to NAME@ and the start of its ID.
void claim_names(Store& store, const Holders& claimed);

bool is_superseded(const std::string& name, const Hash& id);

/// The names that lead to several fusions, as after a merge of two versions.
Holders ambiguous_names(Store& store);

/// Removes the fusions whose name or ID matches the shell pattern, with what only they use. Gives their number.
std::size_t remove_fusions(Store& store, const std::string& pattern);

}  // namespace fusion_cache::store
