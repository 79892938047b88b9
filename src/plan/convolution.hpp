#pragma once

#include "ir/windows.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::plan {

/// A convolution of an image whose channels come last, as do the result's. It is a product whose left factor is a view
/// of windows, or a short sum where each group has one input channel.
ir::Term convolve(ir::Term image, ir::Term weights, ir::Slidings slidings, std::int64_t groups, const Weights& known);

}  // namespace fusion_cache::plan
