#pragma once

#include <cmath>

#include "base/fail.hpp"
#include "reference/estimate.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {

/// Makes the fusion's operations one by one on tensors, through the public interface, and drops each value after its
/// last use. `after_each` may replace the values that are alive.
std::vector<Tensor> replay(const Fusion& fusion, const Sizes& sizes, const Stream& stream, std::vector<Tensor> values,
                           const std::function<const Stream&(std::vector<Tensor*>)>& after_each = {});

/// A tensor for each of the fusion's parameters.
std::vector<Tensor> upload(const Fusion& fusion, const Sizes& sizes, const Stream& stream,
                           const std::vector<std::string>& contents);
/// Seeded bytes for each of them.
std::vector<std::string> random_contents(const Fusion& fusion, const Sizes& sizes, double low = -2);

std::vector<std::vector<reference::Estimate>> reference_outputs(const Fusion& fusion, const Sizes& sizes,
                                                                const std::vector<std::string>& contents);

}  // namespace fusion_cache::test
