#pragma once

// Reverse-mode derivatives. They are ordinary nodes, so a backward pass is fused, tuned and cached like any other.

#include "ir/graph.hpp"

namespace fusion_cache::ir {

/// What flows back to operand `which` of `node`, in that operand's type and shape, given the node's `result` and the
/// gradient `dy` there. Nothing where that is always zero.
std::optional<NodeId> pull_back(Graph& graph, const Node& node, std::size_t which, NodeId result, NodeId dy);

/// The gradient of `sum(y * dy)` with respect to each of `xs`, with `dy` held fixed. `dy` has the shape of `y`.
std::vector<NodeId> gradients(Graph& graph, NodeId y, NodeId dy, const std::vector<NodeId>& xs);

}  // namespace fusion_cache::ir
