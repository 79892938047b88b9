#pragma once

#include <string_view>

#include "ir/operation.hpp"

namespace fusion_cache::codegen {

/// An elementwise operation on operands of `type` as an OpenCL C expression, with the placeholders of
/// `Functions::expand`. Empty for `Cast` and `Where`, which the emitter writes.
std::string_view spelling_of(const ir::Operation& operation, DType type);

}  // namespace fusion_cache::codegen
