#pragma once

// Formulas that a fusion writes out, and that lose their digits when they are computed as they stand.

#include <optional>
#include <vector>

#include "ir/descriptor.hpp"

namespace fusion_cache::plan {

/// For each node, whether it is a mean of a value that is centred over the same axes: by `x - mean(x)`, in either order
/// and through any views and casts, by `var` or by `layer_norm`.
std::vector<bool> find_centring_means(const ir::Descriptor& fusion);

/// The `logsumexp` that the node is, through views that line each of its results up with the row that it came from.
std::optional<ir::NodeId> aligned_logsumexp(const ir::Descriptor& fusion, ir::NodeId id);

}  // namespace fusion_cache::plan
