#pragma once

#include "onnx/call.hpp"

namespace fusion_cache::onnx {

/// The elements of a 4-bit tensor, as `i8` or `u8`.
ir::Term unpacked(const ir::Term& bytes, const Nibbles& nibbles);

/// Whether the operator gives the same result for 4-bit inputs as for those bytes.
inline bool takes_nibbles(std::string_view op) { return op.ends_with("DequantizeLinear") || op == "Cast"; }

}  // namespace fusion_cache::onnx
