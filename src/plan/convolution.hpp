#pragma once

#include "ir/windows.hpp"

namespace fusion_cache::plan {

/// A convolution of an image whose channels come last, as do the result's. It is a product whose left factor is a view
/// of windows, or a short sum where each group has one input channel. `arrange` gives the matrices of weights, which
/// are [taps * in, out] for each group, their form in memory.
ir::Term convolve(ir::Term image, ir::Term weights, const ir::Slidings& slidings, std::int64_t groups,
                  const std::function<ir::Term(const ir::Term&)>& arrange);

}  // namespace fusion_cache::plan
