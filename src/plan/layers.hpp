#pragma once

#include "plan/variant.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::plan {

/// The same fusion without convolutions, running totals and scatters; nothing where it needs no change.
///  - Images have their channels last, from one convolution to the next.
///  - A product's weights are `Stored` as its kernel reads them.
///  - A batch normalisation after a convolution is one stored scale and one stored shift.
///  - In a model, a narrow float that is rounded for a product is rounded for its other users too, as ONNX has it.
std::optional<ir::Graph::Finished> expand_layers(const ir::Descriptor& fusion, const Variant& variant,
                                                 const Weights& weights);

}  // namespace fusion_cache::plan
