#pragma once

// Expands the operations on whole rows into the few reductions that kernels know. Operands are in their arithmetic
// type.

#include "plan/folding.hpp"

namespace fusion_cache::plan {

/// As in a reduction's node: whether it keeps its axes, then the axes.
using Attributes = std::vector<std::int64_t>;

/// One of the reductions that kernels know. Over one element or none, it needs no loop.
ir::NodeId reduce(FoldingGraph& graph, ir::Op op, ir::NodeId x, const Attributes& attributes);

/// Any reduction of the language, of `x`, whose result has this `shape`.
ir::NodeId expand_reduction(FoldingGraph& graph, const ir::Node& node, ir::NodeId x, const ir::Shape& shape);

/// log(sum(exp(shifted))), where each row's peak is 0. Adding the peak's own 1 to the sum would round small terms away.
ir::NodeId log_of_exponentials(FoldingGraph& graph, ir::NodeId shifted, const Attributes& kept);

ir::NodeId log_softmax(FoldingGraph& graph, ir::NodeId x, const Attributes& attributes);

/// Softmax, the normalisations and their kin.
ir::NodeId expand_row_function(FoldingGraph& graph, const ir::Node& node, const std::vector<ir::NodeId>& operands);

}  // namespace fusion_cache::plan
