// The casts that NumPy and PyTorch make by themselves.

#pragma once

#include "frontend/fuse/context.hpp"

namespace fusion_cache::frontend {

ir::Operand cast(Context& context, ir::Operand value, DType type);

/// The type that the operands have together.
DType result_type(Context& context, const std::vector<ir::Operand>& operands);
/// The operands in that type, or in the one that the operation needs. A literal is left for the composer.
std::vector<ir::Operand> promoted(Context& context, std::vector<ir::Operand> operands,
                                  const ir::Operation* row = nullptr);

/// `Composer::apply`, on promoted operands.
ir::Operand apply_promoted(Context& context, const ir::Operation& row, const std::vector<ir::Operand>& operands);
ir::Operand concat_promoted(Context& context, const std::vector<ir::Operand>& parts, std::int64_t axis);

}  // namespace fusion_cache::frontend
