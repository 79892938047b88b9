#pragma once

#include "plan/folding.hpp"

namespace fusion_cache::plan {

/// The one row of a left factor as [1, depth, 1 or columns], where each column repeats the reductions that normalise
/// the row. They then run in the product's own kernel, which saves a step that would keep a whole GPU waiting.
ir::NodeId with_repeated_norms(FoldingGraph& graph, ir::NodeId row, const ir::Size& columns);

}  // namespace fusion_cache::plan
