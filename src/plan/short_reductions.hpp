#pragma once

#include "ir/graph.hpp"
#include "plan/variant.hpp"

namespace fusion_cache::plan {

/// Makes a `Fold` of each short reduction or shallow product whose results are only reduced again. A fold is computed
/// where it is used, so the inner results never reach memory.
ir::Graph::Finished fold_short_reductions(ir::Graph::Finished simple, const Variant& variant);

}  // namespace fusion_cache::plan
