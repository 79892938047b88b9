#pragma once

// Turns an attention into `Scores` and `Attend`, with its scales moved to where they cost nothing.

#include "plan/folding.hpp"

namespace fusion_cache::plan {

/// No family holds longer queries, keys or values.
inline constexpr std::int64_t kLargestHead = 256;

/// The product of queries and keys of this type, given before they are rounded to it. A scale on a narrow factor moves
/// to the result, so that the factor can be copied as it is.
ir::NodeId add_scores(FoldingGraph& graph, ir::NodeId queries, ir::NodeId keys, DType type);

/// An elementwise operation on scores, in which a division by a scalar is a multiplication.
ir::NodeId apply_to_scores(FoldingGraph& graph, ir::Op op, const std::vector<ir::NodeId>& operands);

/// The scores with their constant scales gathered into a last multiplication, which kernels fold into `exp`.
ir::NodeId with_scale_last(FoldingGraph& graph, ir::NodeId scores);

}  // namespace fusion_cache::plan
