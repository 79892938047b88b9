#pragma once

// A name leads to one fusion in a cache. Other versions are superseded: they have @ and the start of their ID after it.

#include <map>
#include <set>

#include "store/store.hpp"

namespace fusion_cache::store {

using Holders = std::map<std::string, std::set<Hash>>;

/// Stores the definition that is about to be warmed, as superseded where another holds its name.
void record_warm(Store& store, DefinitionRecord definition);
/// Gives these stored fusions their names, and supersedes the other holders.
void claim_names(Store& store, const Holders& claimed);

/// Stores the definition that was launched. It takes its name from other launched versions, and changes nothing that a
/// warm has stored.
void record_launch(Store& store, DefinitionRecord definition);
/// Where this fusion is superseded by a version that was only launched, that version.
std::optional<Hash> unwarmed_holder(Store& store, const Hash& id, const std::string& name);

/// Stores a definition from a list of misses, unless the ID has one. All that lies outside its ID may be forged, so it
/// gets a name that no one asks for.
void record_listed(Store& store, const DefinitionRecord& definition);

bool is_superseded(const std::string& name, const Hash& id);
bool is_listed(const DefinitionRecord& record);

/// The names that lead to several fusions, as after a merge of two versions.
Holders ambiguous_names(Store& store);

/// Removes fusions, with what only they use. Gives their number.
std::size_t remove_fusions(Store& store, const std::function<bool(const DefinitionRecord&)>& goes);

}  // namespace fusion_cache::store
