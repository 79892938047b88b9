#include "plan/partition.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/families/reduce/passes.hpp"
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
  check_kernels("matmul.fuse", {{"matmul_add_relu", 1}, {"bert_ffn_down", 1}, {"bert_qkv", 1}, {"attention", 3}});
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
