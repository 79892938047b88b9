// A region is a variant whose ranges span several buckets. One plan serves all of it.

#pragma once

#include "definition/definition.hpp"

namespace fusion_cache::definition {

struct Region {
  Sized typical;  ///< sizes near its middle
  plan::Variant variant;
};

/// Dense variants that between them hold the line's sizes, for the definition or for its stand-in. Where the line has
/// no range wider than a bucket, they are buckets. Refuses a line that omits a dimension, or that names no sizes which
/// the definition can take.
std::vector<Region> regions_covering(const SharedDefinition& definition, const WarmLine& written);

/// Sizes in the variant that the definition takes, as near to its middle as can be found.
std::optional<std::vector<std::int64_t>> typical_sizes(const Definition& definition, const plan::Variant& variant);

}  // namespace fusion_cache::definition
