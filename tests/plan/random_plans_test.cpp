// Set FUSION_CACHE_TEST_SEED to any number for other graphs.

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "reference/evaluator.hpp"
#include "support/plan_interpreter.hpp"
#include "support/random_graph.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::test {
namespace {

plan::Partition check_plan(const Fusion& fusion, const Sizes& sizes, const plan::Weights& weights = {},
                           const std::optional<plan::Variant>& variant = {}) {
  const definition::SharedDefinition definition = detail::Access::shared(fusion);
  const ir::Descriptor& descriptor = definition->fusion()->descriptor;
  std::vector<std::string> bytes;
  std::vector<Elements> inputs;
  Elements scalars;
  for (const ir::Node& node : std::span(descriptor.nodes).first(descriptor.parameter_count)) {
    const std::int64_t count = element_count(node.shape).evaluate(sizes);
    const std::string& pattern = bytes.emplace_back(verify::random_pattern(node.type, count, bytes.size()));
    Elements& elements = node.op == ir::Op::Scalar ? scalars : inputs.emplace_back();
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i)
      elements.push_back(ir::load_element(&pattern[i * size_of(node.type) % pattern.size()], node.type));
  }
  const auto expected = reference::Evaluator(descriptor, sizes, {bytes.begin(), bytes.end()}).all_outputs();
  plan::Partition cut = plan::partition(descriptor, variant.value_or(definition->classify(sizes, true)),
                                        {.shared_factors = true, .repeated_norms = true}, weights);
  const auto actual = interpret(cut, definition->signature(), sizes, inputs, scalars);
  for (std::size_t which = 0; which < expected.size(); ++which) {
    const DType type = descriptor.output(which).type;
    const auto is_right = [&](ir::Number x, const reference::Estimate& y) { return agrees(x, y, type); };
    REQUIRE(actual[which].size() == expected[which].size());
    const auto [got, wanted] = std::ranges::mismatch(actual[which], expected[which], is_right);
    const std::string difference =
        got == actual[which].end()
            ? ""
            : fmt::format("output {}[{}] is {}, not {} within {}", which, got - actual[which].begin(),
                          to_string(*got, type), to_string(wanted->value, type), wanted->error);
    CHECK(difference == "");
  }
  return cut;
}

/// Whether every kernel has a default configuration, and source for it.
bool can_generate(const RandomGraph& graph, Layout layout, const program::Target& target) {
  const definition::SharedDefinition definition = detail::Access::shared(graph.fusion);
  return std::ranges::all_of(plan::partition(definition->fusion()->descriptor,
                                             variant_of(*definition, graph.sizes, layout), codegen::fusing_for(target))
                                 .kernels,
                             [&](const plan::Kernel& kernel) {
                               const codegen::KernelSpec subject(kernel.descriptor, kernel.variant, target);
                               const std::vector<codegen::Config> space = codegen::search_space(subject);
                               return !space.empty() && !generate(subject, space[0]).source.text.empty();
                             });
}

TEST_SUITE_BEGIN("random plans");

TEST_CASE("a plan's loops compute what the reference does, and stay inside their tensors") {
  for (const std::uint64_t seed : test_seeds(1000)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    CHECK_NOTHROW(check_plan(graph.fusion, graph.sizes));
  }
}

TEST_CASE("a plan for a wide region computes what the reference does") {
  const std::array draws{random_graph, random_graph, random_graph, random_indexing, random_nested_reduction};
  for (const std::uint64_t seed : test_seeds(400)) {
    const RandomGraph graph = draws.at(seed % draws.size())(seed + 5000);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    CHECK_NOTHROW(check_plan(graph.fusion, graph.sizes, {},
                             region_around(detail::Access::definition(graph.fusion), graph.sizes)));
  }
}

TEST_CASE("a GPU's product of one row normalises that row itself") {
  for (const std::string norm : {"rms_norm(x, g)", "layer_norm(x, g, g)", "x / sqrt(sum(x * x))",
                                 "cast(cast(x * rsqrt(mean(x ** 2, axis=-1, keepdims=True) + 1), f16), f32) * g"}) {
    INFO(norm);
    const Fusion fusion =
        fusion_of("def f(x: f32[1, T, 48], g: f32[48], a: f32[48, 40], b: f32[48, 40]):\n  y = " + norm +
                  "\n  return silu(y @ a) * (y @ b)");
    CHECK(check_plan(fusion, {1}).kernels.size() == 1);
  }
}

TEST_CASE("every spelling of attention is fused, and computes what the reference does") {
  for (const std::uint64_t seed : test_seeds(150)) {
    const RandomGraph graph = random_attention(seed);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    const definition::SharedDefinition definition = detail::Access::shared(graph.fusion);
    CHECK(plan::partition(definition->fusion()->descriptor, definition->classify(graph.sizes, true)).is_fused);
    // The interpreter works each score out again for every column.
    if (seed % 15 == 0) check_plan(graph.fusion, graph.sizes);
  }
}

TEST_CASE("shared factors and nested reductions are fused, and compute what the reference does") {
  for (const std::uint64_t seed : test_seeds(60)) {
    const RandomGraph graph = seed % 4 == 0 ? random_shared_products(seed) : random_nested_reduction(seed);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    CHECK(check_plan(graph.fusion, graph.sizes).is_fused);
  }
}

TEST_CASE("layers, indexing and quantised products compute what the reference does, with prepared weights or not") {
  const std::array draws{random_layers, random_layers, random_indexing, random_quantised_product};
  for (const std::uint64_t seed : test_seeds(48)) {
    const RandomGraph graph = draws.at(seed % 4)(seed);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    const program::Target target{.is_cpu = seed / 4 % 2 == 0, .vector_bytes = 32};
    // A model's narrow layers round where they are stored, which the reference does not allow for.
    const bool has_weights = seed % 4 == 3 || (seed % 4 < 2 && graph.fusion.inputs()[0].type == DType::F32);
    const std::size_t weights = has_weights && seed % 5 != 0 ? graph.fusion.inputs().size() - 1 : 0;
    CHECK_NOTHROW(check_plan(graph.fusion, graph.sizes, codegen::weights_for(target, weights)));
    CHECK_NOTHROW(CHECK(can_generate(graph, static_cast<Layout>(seed / 8 % 4), target)));
  }
}

TEST_CASE("a position in a convolution's result counts in the written order of its axes") {
  check_plan(fusion_of("def f(x: i32[1, 4, 5, 5], w: i32[3, 4, 1, 1]):\n"
                       "  y = conv2d(x, w)\n  return argmax(y, axis=[1, 2, 3]), argmin(y), argmax(y, axis=[2, 3])"),
             {});
}

TEST_CASE("a model's three projections are one product on a CPU, with their biases or without") {
  const std::string head =
      "def f(x: f32[2, T, 8], a: f32[8, 16], b: f32[8, 8], c: f32[8, 8], p: f32[16], q: f32[8]): return ";
  for (const char* results : {"sum(x @ a + p), sum(q + x @ transpose(b)), sum(x @ c + q)", "x @ a + p, x @ b, x @ c"}) {
    const plan::Partition cut =
        check_plan(fusion_of(head + results), {5}, codegen::weights_for({.is_cpu = true, .vector_bytes = 32}, 5));
    std::ptrdiff_t products = 0;
    for (const plan::Kernel& kernel : cut.kernels)
      products += std::ranges::count(kernel.descriptor.nodes, ir::Op::Product, &ir::Node::op);
    CHECK(products == 1);
    CHECK(cut.prepared_kernels > 0);
  }
}

TEST_CASE("every fused kernel has a default for each kind of device") {
  const auto nvidia = [](std::int32_t capability) {
    return program::Target{
        .compute_capability = capability, .compute_units = 132, .max_group = 1024, .local_bytes = 49152};
  };
  const std::array targets{program::Target{.is_cpu = true}, program::Target{.max_group = 64, .local_bytes = 32768},
                           nvidia(75), nvidia(86), nvidia(90)};
  for (const std::uint64_t seed : test_seeds(100)) {
    const RandomGraph graph = seed % 3 == 0 ? random_shared_products(seed) : random_attention(seed);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    CHECK_NOTHROW(CHECK(can_generate(graph, static_cast<Layout>(seed % 4), targets.at(seed % targets.size()))));
  }
}

TEST_CASE("a product plans where the sign of its extents is unclear") {
  const std::string text = "def f(a: f32[5, 3], x: f32[N], b: f32[4, 3, (N - N // 2) // 2]): return a @ b";
  check_plan(fusion_of(text), {12});
}

TEST_CASE("every pair of small sizes that a fusion accepts is planned right") {
  for (const std::string result :
       {"x[1:4] + y[:3]", "x[:8] + y[4:12]", "x[-N:] * y", "x[N - 3:], x[:M - N], x[::-1][N:]",
        "concat([x[3:], y[2:], x[:-5]])", "x[:N] @ y", "reshape(x[:M // 2 * 2], [-1, 2])", "sum(x[N:N + 2] * y[:2])",
        "x[M // 2] + y[-2]", "arange(M - N, N, 2)"}) {
    const Fusion fusion = fusion_of("def f(x: f32[M], y: f32[N]): return " + result);
    for (std::int64_t both = 0; both < 100; ++both) {
      const Sizes sizes{both / 10, both % 10};
      INFO(result, " at ", ir::to_string(sizes));
      if (detail::Access::definition(fusion).signature().accepts(sizes)) CHECK_NOTHROW(check_plan(fusion, sizes));
    }
  }
}

TEST_CASE("long chains of views are planned right") {
  for (const std::string step : {
           "x[1:] + x[:-1]",
           "x[2:] - x[1:-1] * 2 + x[:-2]",
           "concat([x[1:], x[:1]])",
           "concat([x[-1:], x[:-1]])",
           "x[::-1] + x[:, ::-1]",
           "reshape(transpose(x), [M, N]) + 1",
           "reshape(transpose(reshape(x, [N, M]))[::-1], [M, N])",
           "take(x, x[:, 0] % 7, axis=0) + x",
           "x - max(x, axis=0) + min(x, axis=1, keepdims=True)",
       }) {
    const std::string steps = join(std::vector<std::string>(30, "x = " + step), "; ");
    INFO(step);
    const RandomGraph chain{fusion_of("def f(x: i32[M, N]): " + steps + "; return x"), {70, 3}};
    check_plan(chain.fusion, chain.sizes);
    CHECK(can_generate(chain, Layout::Dense, {.is_cpu = true}));
    CHECK(can_generate(chain, Layout::Strided, {}));
  }
}

TEST_CASE("every kernel has a default for CPUs and for GPUs") {
  for (const std::uint64_t seed : test_seeds(300)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed ", seed, " at ", ir::to_string(graph.sizes), ": ", graph.fusion.text());
    CHECK_NOTHROW(CHECK(can_generate(graph, static_cast<Layout>(seed / 2 % 4), {.is_cpu = seed % 2 == 0})));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
