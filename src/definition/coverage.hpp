// The buckets that a `warm` line reaches. Its dimensions must have no formulas.

#pragma once

#include "definition/definition.hpp"

namespace fusion_cache::definition {

/// Sizes that empty a tensor share no variant, so each costs a compile. With more than this, none is warmed.
inline constexpr std::size_t kMaxEmptying = 64;

/// Refuses a line that omits a dimension.
void require_sizes(const ir::Signature& signature, const WarmLine& line);
/// The definition's conditions, and that no computed extent is 0, since such sizes belong to no bucket.
std::vector<ir::Condition> conditions_for_buckets(const Definition& definition);

/// One set of sizes for each variant that holds some which the line names and the definition serves: the largest, or
/// large ones where a condition rules those out. Refuses a line that omits a dimension, or that names no such sizes.
std::vector<std::vector<std::int64_t>> sizes_covering(const Definition& definition, const WarmLine& line);
/// The same, together with what the definition's stand-in needs for the other sizes.
std::vector<Sized> launches_covering(const SharedDefinition& definition, const WarmLine& line);

}  // namespace fusion_cache::definition
