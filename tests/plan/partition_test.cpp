#include "plan/partition.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/families/reduce/passes.hpp"
#include "codegen/generator.hpp"
#include "definition/coverage.hpp"
#include "frontend/definitions.hpp"
#include "plan/nest.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

plan::Partition plan_of(const definition::Definition& definition, const Sizes& sizes, bool dense = true) {
  return plan::partition(definition.fusion()->descriptor, definition.classify(sizes, dense));
}

plan::Partition plan_of(const std::string& text, const Sizes& sizes) { return plan_of(*definition_of(text), sizes); }

/// Checks the number of kernels at every size of the workloads' warm lines.
void check_kernels(const std::string& file, std::map<std::string, std::size_t> expected) {
  for (const auto& definition : frontend::read_definitions(PROJECT_FOLDER "/workloads/" + file)) {
    const auto count = expected.extract(definition->signature().name);
    if (!count) continue;
    for (const definition::WarmLine& line : definition->warm_lines) {
      for (const Sizes& sizes : sizes_covering(*definition, line)) {
        INFO(count.key(), " at ", ir::to_string(sizes));
        CHECK(plan_of(*definition, sizes).kernels.size() == count.mapped());
        CHECK(plan_of(*definition, sizes, false).kernels.size() == count.mapped());
      }
    }
  }
  CHECK(expected.empty());
}

TEST_SUITE_BEGIN("planner");

TEST_CASE("a residual reads what was stored for the product, and does not normalise again") {
  const plan::Partition cut =
      plan_of("def f(x: f32[B, T, 256], w: f32[256, 256], g: f32[256]):\n  y = layer_norm(x, g, g)\n  return y @ w + y",
              {2, 128});
  REQUIRE(cut.kernels.size() == 2);
  CHECK(cut.temporaries.size() == 1);
  CHECK(cut.kernels[1].descriptor.parameter_count == 2);
}

std::size_t distinct_kernels(const plan::Partition& cut) {
  std::set<Hash> ids;
  for (const plan::Kernel& kernel : cut.kernels) ids.insert(kernel.descriptor.id());
  return ids.size();
}

TEST_CASE("equal layers share their kernels at every size") {
  const auto layers = [](int count) {
    const auto weights =
        tabulated(count, [](int i) { return fmt::format("g{0}: f32[96], a{0}: f32[96, 96], b{0}: f32[96, 96]", i); });
    const auto body =
        tabulated(count, [](int i) { return fmt::format("x = x + silu(rms_norm(x, g{0}) @ a{0}) @ b{0}", i); });
    return fmt::format("def f(x: f32[T, 96], {}): {}; return x", join(weights), join(body, "; "));
  };
  for (const std::int64_t rows : {1, 2, 8, 300}) {
    INFO(rows);
    CHECK(distinct_kernels(plan_of(layers(3), {rows})) <= 4);
    CHECK(distinct_kernels(plan_of(layers(20), {rows})) == distinct_kernels(plan_of(layers(3), {rows})));
  }
}

TEST_CASE("the steps of an unrolled loop share their kernels") {
  for (const std::string step :
       {"x = (concat([x[-1:], x[:-1]]) + concat([x[1:], x[:1]])) * 0.25 + x * 0.5", "x = x[::-1] * x",
        "x = x + sum(x * y, axis=0) * y", "y = y + concat([x[1:], x[:1]]) - x; x = x + y - concat([y[-1:], y[:-1]])"}) {
    INFO(step);
    const std::string steps = join(std::vector<std::string>(24, step), "; ");
    const plan::Partition cut = plan_of("def f(x: f32[64, 40], y: f32[64, 40]): " + steps + "; return x", {});
    CHECK(distinct_kernels(cut) <= 4);
    CHECK(cut.kernels.size() <= (step.starts_with('y') ? 48 : 24));
  }
  // Elementwise steps repeat nothing.
  const std::string squares = join(std::vector<std::string>(24, "x = x * x + x"), "; ");
  CHECK(plan_of("def f(x: f32[N]): " + squares + "; return x", {1000}).kernels.size() == 1);
}

TEST_CASE("normalisations and softmaxes are one kernel with what surrounds them") {
  check_kernels("reduce.fuse", {{"residual_layer_norm", 1},
                                {"residual_rms_norm", 1},
                                {"masked_softmax", 1},
                                {"causal_softmax", 1},
                                {"embed", 1}});
}

TEST_CASE("only a mean that centres its operand is bounded, and its variance takes the same pass") {
  const auto count = [](const std::string& result, ir::Op op) {
    const plan::Partition cut = plan_of("def f(x: f32[M, N], y: f32[M, N]): return " + result, {8, 100});
    REQUIRE(cut.kernels.size() == 1);
    const plan::Nest nest = plan::lower(cut.kernels[0].descriptor).value();
    return std::ranges::count(nest.values, op, &plan::Value::op);
  };
  CHECK(count("mean(x, 1), x - y, y - mean(x, 1)[:, None], x + mean(x, 1)[:, None]", ir::Op::BoundedMean) == 0);
  CHECK(count("mean(x, 1), layer_norm(x, 1, 0), var(x, 1)", ir::Op::BoundedMean) == 1);
  CHECK(count("mean(x, 1), layer_norm(x, 1, 0), var(x, 1)", ir::Op::Sum) == 1);

  const plan::Kernel kernel = plan_of("def f(x: f32[M, N]): return var(x, 1)", {8, 100}).kernels.at(0);
  CHECK(codegen::schedule_passes({kernel.descriptor, kernel.variant, {}}, /*hold=*/false).size() == 1);
}

TEST_CASE("a logsumexp or a sum costs no kernel beside an earlier softmax or variance of its rows") {
  const auto kernels = [](const std::string& result) {
    return plan_of("def f(x: f32[N, N]): return " + result, {64}).kernels.size();
  };
  CHECK(kernels("softmax(x) @ x @ x @ x @ x, logsumexp(x, 1, keepdims=True)") == 5);
  CHECK(kernels("layer_norm(x, 1, 0) @ x @ x @ x @ x, sum(x, 1, keepdims=True)") == 5);
}

TEST_CASE("elementwise work and views need no kernel of their own") {
  check_kernels("pointwise.fuse", {{"adamw", 1}, {"lstm_cell", 1}, {"rope", 1}, {"image_to_planes", 1}});
  check_kernels("matmul.fuse", {{"matmul_add_relu", 1}, {"bert_ffn_down", 1}, {"bert_qkv", 1}, {"attention", 1}});
}

TEST_CASE("attention is one kernel, whose memory grows in step with the tokens") {
  check_kernels("attention.fuse", {{"encoder_attention", 1},
                                   {"padded_attention", 1},
                                   {"causal_attention", 1},
                                   {"capped_window_attention", 1},
                                   {"grouped_decode", 1}});
  const program::Target hopper{.compute_capability = 90, .compute_units = 132, .max_group = 1024, .local_bytes = 49152};
  const Sizes sizes{1, 16384};
  for (const auto& definition : frontend::read_definitions(PROJECT_FOLDER "/workloads/attention.fuse")) {
    const plan::Partition cut = plan_of(*definition, sizes);
    CHECK(cut.temporaries.empty());
    for (const program::Target& target : {hopper, program::Target{}, program::Target{.is_cpu = true}}) {
      const codegen::KernelSpec spec(cut.kernels.at(0).descriptor, cut.kernels.at(0).variant, target);
      const program::Program program = generate(spec, codegen::search_space(spec).at(0));
      // One head's scores alone would take 32,768 bytes for each token.
      CHECK(program.schedule.scratch_bytes.evaluate(sizes) <= 1024 * sizes[1]);
    }
  }
}

TEST_CASE("attention whose weights are wanted too, or whose softmax runs along the queries, keeps the plain cut") {
  const auto is_fused = [](const std::string& body) {
    return plan_of("def f(q: f32[T, 64], k: f32[64, T], v: f32[T, 64]): " + body, {256}).is_fused;
  };
  CHECK(is_fused("return softmax(q @ k) @ v"));
  CHECK_FALSE(is_fused("p = softmax(q @ k); return p @ v, p"));
  CHECK_FALSE(is_fused("return softmax(q @ k, axis=0) @ v"));
}

TEST_CASE("a peak or a total that is broadcast to more rows than the scores have keeps the plain cut") {
  for (const std::string weights : {"softmax(s - broadcast_to(max(s, -1, keepdims=True), [3, T, T]))",
                                    "exp(s) / broadcast_to(sum(exp(s), -1, keepdims=True), [3, T, T])"}) {
    const std::string start = "def f(q: f32[T, 16], k: f32[16, T], v: f32[T, 8]): s = q @ k; p = " + weights;
    CHECK_FALSE(plan_of(start + "; return p @ v", {11}).is_fused);
  }
}

TEST_CASE("a bias that is a product too may be on either side of the scores") {
  for (const std::string scores : {"bias + q @ k", "q @ k + bias"}) {
    const std::string start =
        "def f(q: f32[6, T, 16], k: f32[6, 16, T], v: f32[6, T, 8], r: f32[T, T, 12], w: f32[12, 6]):\n"
        "  bias = transpose(r @ w, [2, 0, 1])\n  return softmax(" +
        scores;
    CHECK(plan_of(start + ") @ v", {40}).kernels.size() == 2);
  }
}

TEST_CASE("products of one factor are one kernel on tensor cores, and so is a reduction of short reductions") {
  const auto kernels = [](const std::string& text, const Sizes& sizes) {
    const auto definition = definition_of(text);
    return plan::partition(definition->fusion()->descriptor, definition->classify(sizes, true),
                           {.shared_factors = true})
        .kernels.size();
  };
  const std::string three = "def f(x: f16[T, 512], a: f16[512, 512], b: f16[512, 512], c: f16[512, 128]): return ";
  CHECK(kernels(three + "x @ a, x @ b, x @ c", {100}) == 1);
  CHECK(kernels(three + "silu(x @ a) * (x @ b)", {100}) == 1);
  CHECK(kernels("def f(x: f32[M, 1, 8], y: f32[N, 8]): return max(sum(x * y, axis=2), axis=1)", {4096, 256}) == 1);
}

TEST_CASE("a graph of 10,000 operations plans, in a few temporaries") {
  std::string text = "def f(x: f32[M, N], b: f32[N]):\n";
  for (int i = 0; i < 2000; ++i) text += fmt::format("    x = tanh(x * b + sum(x, axis={})[None, 0])\n", i % 2);
  const auto definition = definition_of(text + "    return x");
  REQUIRE(definition->fusion()->descriptor.nodes.size() >= 10'000);
  const plan::Partition planned = plan_of(*definition, {100, 200});
  CHECK(planned.kernels.size() <= 4000);
  CHECK(planned.temporaries.size() <= 200);
}

TEST_CASE("a chain of 10,000 elementwise operations is cut into long kernels that take turns at two temporaries") {
  const std::string steps = join(std::vector<std::string>(5000, "x = x * y + 1"), "; ");
  const plan::Partition planned = plan_of("def f(x: f32[N], y: f32[N]): " + steps + "; return x", {1000});
  CHECK(planned.kernels.size() <= 50);
  CHECK(planned.temporaries.size() == 2);
}

TEST_CASE("thousands of views, parts or outputs plan") {
  const auto numbered = [](const std::string& pattern, const std::string& separator) {
    std::vector<std::string> items;
    while (items.size() < 2000) items.push_back(replace_all(pattern, "#", std::to_string(items.size())));
    return join(items, separator);
  };
  for (const std::string& body :
       {numbered("x = x[1:]", "; ") + "; return x",
        numbered("x = reshape(transpose(x), [M, N])[::-1]", "; ") + "; return x",
        "return concat([" + numbered("x[None, #]", ", ") + "])", "return " + numbered("x + #", ", ")}) {
    const std::size_t kernels = plan_of("def f(x: f32[M, N]): " + body, {3000, 5}).kernels.size();
    CHECK(kernels >= 1);
    CHECK(kernels <= 200);
  }
}

TEST_CASE("fusions that contain the same kernel share it") {
  const auto first_kernel = [](const std::string& text) { return plan_of(text, {64, 64}).kernels[0].descriptor.id(); };
  CHECK(first_kernel("def f(x: f32[M, N]): return sum(sum(exp(x), axis=1))") ==
        first_kernel("def g(s: f32, y: f32[A, B]): return max(sum(exp(y), axis=1)) * s"));
}

TEST_CASE("an output may be an input only where each element is read for its own index") {
  const auto may_overwrite = [](const std::string& result) {
    return contains(plan_of("def f(x: f32[N, N]): return " + result, {64}).in_place[0], 0U);
  };
  CHECK(may_overwrite("x + 1"));
  CHECK(may_overwrite("softmax(x)"));
  CHECK(may_overwrite("log_softmax(x)"));
  CHECK(may_overwrite("layer_norm(x, 1, 0)"));
  CHECK_FALSE(may_overwrite("transpose(x)"));
  CHECK_FALSE(may_overwrite("x + x[0]"));
  CHECK_FALSE(may_overwrite("x[::-1]"));
  CHECK_FALSE(may_overwrite("x @ x"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
