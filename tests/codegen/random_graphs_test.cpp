// Set FUSION_CACHE_TEST_SEED to any number for other graphs.

#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("random graphs");

TEST_CASE("the default configuration agrees with the reference, in any layout") {
  for (const std::uint64_t seed : test_seeds(24)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed ", seed);
    CHECK_NOTHROW(check_against_reference(graph.fusion, graph.sizes, static_cast<Layout>(seed % 4)));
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

/// The default against the whole fusion's reference, and a random configuration of each family against its kernel's.
void check_pattern(RandomGraph (*draw)(std::uint64_t), std::size_t count) {
  for (const std::uint64_t seed : test_seeds(count)) {
    const RandomGraph graph = draw(seed + 2000);
    const Layout layout = seed % 2 == 0 ? Layout::Dense : static_cast<Layout>(1 + seed / 2 % 3);
    INFO("seed ", seed + 2000);
    CHECK_NOTHROW(check_against_reference(graph.fusion, graph.sizes, layout));
    CHECK_NOTHROW(check_random_configurations(graph.fusion, graph.sizes, 1, layout));
  }
}

TEST_CASE("random attention agrees with the reference") { check_pattern(random_attention, 6); }
TEST_CASE("random products of one factor agree with the reference") { check_pattern(random_shared_products, 4); }
TEST_CASE("random nested reductions agree with the reference") { check_pattern(random_nested_reduction, 6); }
TEST_CASE("random layers on images agree with the reference") { check_pattern(random_layers, 4); }
TEST_CASE("random indexing agrees with the reference") { check_pattern(random_indexing, 6); }
TEST_CASE("random quantised products agree with the reference") { check_pattern(random_quantised_product, 3); }

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
