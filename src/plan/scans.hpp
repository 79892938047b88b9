// Running totals and scatters, as windows, sorts and picks. Nothing is written out of order, so no atomics are needed
// and every run gives the same bits.

#pragma once

#include "ir/term.hpp"

namespace fusion_cache::plan {

/// `x` has the type of the result. `longest` bounds the length of the axis.
ir::Term expand_scan(ir::Op op, const ir::Term& x, std::size_t axis, std::int64_t longest);

/// `most` bounds the number of updates along the axis.
ir::Term expand_scatter(const ir::Node& scatter, const ir::Term& x, const ir::Term& indices, const ir::Term& updates,
                        std::int64_t most);

}  // namespace fusion_cache::plan
