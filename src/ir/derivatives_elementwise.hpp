#pragma once

#include "ir/term.hpp"

namespace fusion_cache::ir {

/// What flows back to one operand of an elementwise operation, before broadcasts are summed. Nothing where the
/// operation is flat.
std::optional<Term> elementwise_pull_back(Op op, const std::vector<Term>& operands, std::size_t which,
                                          const Term& result, const Term& dy);

}  // namespace fusion_cache::ir
