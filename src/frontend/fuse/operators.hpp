// Python's operators and subscripts, on values of every kind.

#pragma once

#include "frontend/fuse/context.hpp"

namespace fusion_cache::frontend {

/// Of one operand or two. `and` and `or` are the caller's, since they leave an operand out.
FuseValue apply_operator(Context& context, const std::string& symbol, const std::vector<FuseValue>& operands);

/// `whole[index]`.
FuseValue subscript(Context& context, const FuseValue& whole, const FuseValue& index);
/// The tensor as it is after `whole[index] = value`.
ir::Operand with_items(Context& context, ir::Operand whole, const FuseValue& index, const FuseValue& value);

/// The items of a list, or the rows of a tensor.
std::vector<FuseValue> iterated(Context& context, const FuseValue& value);

}  // namespace fusion_cache::frontend
