#pragma once

#include <fmt/core.h>

#include <cmath>

#include "support/harness.hpp"

namespace fusion_cache::test {

struct RandomGraph {
  Fusion fusion;
  Sizes sizes;  ///< for its named dimensions, small enough for the reference
};

/// A valid fusion that depends only on the seed. It mixes all types, views, reductions and products.
RandomGraph random_graph(std::uint64_t seed);
/// An attention in a random spelling, with random heads, scales and work on its scores.
RandomGraph random_attention(std::uint64_t seed);
/// Narrow products of one left factor, with random layouts and epilogues.
RandomGraph random_shared_products(std::uint64_t seed);
/// A reduction of a short reduction.
RandomGraph random_nested_reduction(std::uint64_t seed);
/// A few layers on images. All parameters but the first may be weights.
RandomGraph random_layers(std::uint64_t seed);
/// Gathers, scatters, running totals and sorts, with indices that may be out of range.
RandomGraph random_indexing(std::uint64_t seed);
/// A product with 4-bit or 8-bit weights in a random spelling. All parameters but the first may be weights.
RandomGraph random_quantised_product(std::uint64_t seed);

/// `count` seeds. Each value of FUSION_CACHE_TEST_SEED gives others.
std::vector<std::uint64_t> test_seeds(std::size_t count);

/// Every element type.
std::vector<DType> all_types();

}  // namespace fusion_cache::test
