#pragma once

// The list of what a machine has missed, which travels to CI. It holds descriptors and sizes, and is not trusted.

#include "runtime/case.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::cli {

inline constexpr std::string_view kMissesEnding = ".misses";

std::string misses_text(store::Store& store);

/// Refuses a file that is not such a list. Where `trusted` or the catalog has a fusion, its definition is used. A
/// hand-written kernel that neither has is left out, with a warning.
std::vector<runtime::Case> read_misses(const std::string& path, const std::vector<runtime::Case>& trusted,
                                       store::Catalog& catalog);

}  // namespace fusion_cache::cli
