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

/// `count` seeds. Each value of FUSION_CACHE_TEST_SEED gives others.
std::vector<std::uint64_t> test_seeds(std::size_t count);

/// Every element type.
std::vector<DType> all_types();

}  // namespace fusion_cache::test
