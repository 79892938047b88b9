// Set FUSION_CACHE_TEST_SEED to any number for other graphs.

#include <fmt/core.h>

#include "api/access.hpp"
#include "base/random.hpp"
#include "codegen/generator.hpp"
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

TEST_CASE("any legal configuration for a wide region agrees with the reference") {
  const std::array draws{random_graph, random_attention, random_shared_products};
  for (const std::uint64_t seed : test_seeds(6)) {
    const RandomGraph graph = draws.at(seed % draws.size())(seed + 3000);
    INFO("seed ", seed + 3000);
    CHECK_NOTHROW(check_random_configurations(
        graph.fusion, region_around(detail::Access::definition(graph.fusion), graph.sizes), graph.sizes, 1));
  }
}

TEST_CASE("random rows by prepared weights agree with the reference") {
  const std::array results{"x @ a", "silu(x @ a) * (x @ b)", "tanh(x) @ a + sum(x)", "rms_norm(x, x[0]) @ b, x @ a"};
  for (const std::uint64_t seed : test_seeds(4)) {
    Random random(seed);
    const Fusion fusion = fusion_of(fmt::format("def f(x: {0}[T, {1}], a: {0}[{1}, {2}], b: {0}[{1}, {2}]): return {3}",
                                                seed % 3 == 2 ? "f16" : "f32", random.between(40, 3000),
                                                16 * random.between(3, 9), results.at(seed % results.size())));
    const Sizes rows{random.between(1, 2)};
    INFO(fusion.text());
    CHECK_NOTHROW(check_random_configurations(fusion,
                                              variant_of(detail::Access::definition(fusion), rows, Layout::Dense), rows,
                                              1, codegen::weights_for(targets().back(), 2)));
  }
}

TEST_CASE("random matrices times a vector agree with the reference") {
  const std::array vectors{"x", "rms_norm(x, b[0])", "softmax(x)", "layer_norm(x, b[0], b[1])", "x / max(abs(x))"};
  const std::array types{"f32", "f16", "bf16"};
  for (const std::uint64_t seed : test_seeds(5)) {
    Random random(seed);
    const Fusion fusion = fusion_of(fmt::format(
        "def f(x: {0}[1, {1}], a: {0}[N, {1}], b: {0}[N, {1}]): h = {2}; return tanh(h @ transpose(a)) * (h @ "
        "transpose(b))",
        types.at(seed % types.size()), random.between(33, 75) << random.below(4), vectors.at(seed % vectors.size())));
    const Sizes rows{random.between(8, 70)};
    INFO(fusion.text());
    const plan::Variant variant = variant_of(detail::Access::definition(fusion), rows, Layout::Dense);
    CHECK(check_random_configurations(fusion, variant, rows, 1, {}, targets().front()).contains("matvec"));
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
