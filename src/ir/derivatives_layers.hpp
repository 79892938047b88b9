#pragma once

#include "ir/term.hpp"

namespace fusion_cache::ir {

/// Whether the operation's derivative is here: windows, convolutions, and what works along an axis.
bool is_layer(Op op);

/// What flows back to operand `which`, in any shape that it broadcasts to, given the gradient `g` at the result `r`.
Term layer_pull_back(const Node& node, const std::vector<Term>& operands, std::size_t which, const Term& r,
                     const Term& g);

}  // namespace fusion_cache::ir
