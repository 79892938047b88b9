#pragma once

#include "onnx/call.hpp"

namespace fusion_cache::onnx {

/// A convolution with the node's attributes, and no bias.
ir::Term convolve(const Call& c, const ir::Term& x, const ir::Term& weights);

}  // namespace fusion_cache::onnx
