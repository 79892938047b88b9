// Set FUSION_CACHE_TEST_SEED to any number for other graphs.

#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("random graphs");

TEST_CASE("the default configuration agrees with the reference, in either layout") {
  for (const std::uint64_t seed : test_seeds(24)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed ", seed);
    CHECK_NOTHROW(check_against_reference(graph.fusion, graph.sizes, seed % 2 == 0 ? Layout::Dense : Layout::Strided));
  }
}

TEST_CASE("any legal configuration agrees with the reference") {
  for (const std::uint64_t seed : test_seeds(8)) {
    const RandomGraph graph = random_graph(seed + 1000);
    INFO("seed ", seed + 1000);
    CHECK_NOTHROW(
        check_random_configurations(graph.fusion, graph.sizes, 1, seed % 4 == 3 ? Layout::Strided : Layout::Dense));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
