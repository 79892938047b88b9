#pragma once

#include "definition/definition.hpp"

namespace fusion_cache::definition {

/// One set of sizes for each variant that the line reaches: the largest. Refuses a line that omits a dimension.
std::vector<std::vector<std::int64_t>> sizes_covering(const Definition& definition, const WarmLine& line);

}  // namespace fusion_cache::definition
