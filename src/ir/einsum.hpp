#pragma once

#include "ir/term.hpp"

namespace fusion_cache::ir {

/// `numpy.einsum` of operands of one type, as batched matrix products from left to right. IDs rest on this formula.
Term einsum(const std::string& spaced_equation, const std::vector<Term>& operands);

}  // namespace fusion_cache::ir
