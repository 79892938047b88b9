#pragma once

#include "definition/definition.hpp"

namespace fusion_cache::definition {

/// One set of sizes for each variant that holds some which the line names and the definition serves: the largest, or
/// large ones where a condition rules those out. Refuses a line that omits a dimension, or that names no such sizes.
std::vector<std::vector<std::int64_t>> sizes_covering(const Definition& definition, const WarmLine& line);
/// The same, together with what the definition's stand-in needs for the other sizes.
std::vector<Sized> launches_covering(const SharedDefinition& definition, const WarmLine& line);

}  // namespace fusion_cache::definition
