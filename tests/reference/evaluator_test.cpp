// The reference judges every kernel, so it is itself held to values that were worked out apart from it.

#include "reference/evaluator.hpp"

#include <numbers>

#include "base/collections.hpp"
#include "support/random_graph.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::test {
namespace {

using reference::Estimate;

std::vector<Estimate> estimates(const std::string& result, DType type, const Numbers& x) {
  const auto definition = definition_of(fmt::format("def f(x: {}[N]): return {}", name_of(type), result));
  const std::string bytes = bytes_of(type, x);
  return reference::Evaluator(definition->fusion()->descriptor, {std::ssize(x)}, {bytes}).all_outputs()[0];
}

Numbers values(const std::string& result, DType type, const Numbers& x) {
  return mapped(estimates("cast(" + result + ", f64)", type, x), [](const Estimate& e) { return e.value.real(); });
}

/// An expression of m = [[1, 2, 3], [4, 5, 6]].
Numbers of_matrix(const std::string& result) {
  const auto definition = definition_of("def f(m: f64[2, 3]): return cast(" + result + ", f64)");
  const std::string bytes = bytes_of(DType::F64, {1, 2, 3, 4, 5, 6});
  return mapped(reference::Evaluator(definition->fusion()->descriptor, {}, {bytes}).all_outputs()[0],
                [](const Estimate& e) { return e.value.real(); });
}

TEST_SUITE_BEGIN("reference");

TEST_CASE("views pick the elements that NumPy does") {
  CHECK(of_matrix("transpose(m)") == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(of_matrix("m[::-1, ::2]") == Numbers{4, 6, 1, 3});
  CHECK(of_matrix("m[-1, 9:0:-1]") == Numbers{6, 5});
  CHECK(of_matrix("reshape(m, [3, 2])[:, 1]") == Numbers{2, 4, 6});
  CHECK(of_matrix("broadcast_to(m[:, :1], [2, 2])") == Numbers{1, 1, 4, 4});
  CHECK(of_matrix("concat([m[:, 2:], m], axis=1)") == Numbers{3, 1, 2, 3, 6, 4, 5, 6});
  CHECK(of_matrix("take(m, arange(-5, 8, 4), axis=1)") == Numbers{1, 3, 3, 3, 4, 6, 6, 6});
}

TEST_CASE("a constant row's deviations and a likely class's logarithm leave no room for cancellation") {
  const Estimate normalised = estimates("layer_norm(x, 1, 0, eps=1e-12)", DType::F32, Numbers(768, 3.3))[0];
  CHECK(normalised.value.real() == 0);
  CHECK(normalised.error < 1e-30);
  for (const char* result : {"-log_softmax(x)", "logsumexp(x)"}) {
    const Estimate loss = estimates(result, DType::F32, {0, -18})[0];
    CHECK(loss.value.real() * 1e8 == doctest::Approx(1.522997963));
    CHECK(loss.error < 1e-12);
  }
}

TEST_CASE("every slice of a short axis picks what Python's does, whether its size is named or constant") {
  const std::vector<std::optional<int>> bounds{std::nullopt, -6, -4, -2, -1, 0, 1, 3, 4, 6};
  const auto text = [](std::optional<int> bound) { return bound ? std::to_string(*bound) : ""; };
  for (const int size : {1, 4}) {
    for (const int step : {-3, -1, 1, 2}) {
      const auto place = [&](int bound) {
        return std::clamp(bound < 0 ? bound + size : bound, step > 0 ? 0 : -1, step > 0 ? size : size - 1);
      };
      for (std::size_t both = 0; both < 100; ++both) {
        const std::optional<int> start = bounds[both / 10];
        const std::optional<int> stop = bounds[both % 10];
        Numbers expected;
        for (int i = place(start.value_or(-99 * step)); (place(stop.value_or(99 * step)) - i) * step > 0; i += step)
          expected.push_back(i);
        const std::string slice = fmt::format("[{}:{}:{}]", text(start), text(stop), step);
        INFO(size, slice);
        const Numbers x(static_cast<std::size_t>(size));
        CHECK(values(fmt::format("arange({}){}", size, slice), DType::I8, x) == expected);
        // One element of a named axis is an index, which a launch refuses where it is missing.
        const std::string named = "arange(N)" + slice;
        if (definition_of("def f(x: i8[N]): return " + named)->signature().accepts(Sizes{size}))
          CHECK(values(named, DType::I8, x) == expected);
        else
          CHECK(expected.empty());
      }
    }
  }
}

TEST_CASE("reductions and products follow their definitions") {
  CHECK(of_matrix("sum(m, axis=0)") == Numbers{5, 7, 9});
  CHECK(of_matrix("prod(m, axis=1)") == Numbers{6, 120});
  CHECK(of_matrix("var(m, axis=0) + mean(m)") == Numbers{5.75, 5.75, 5.75});
  CHECK(of_matrix("argmax(m % 2, axis=1)") == Numbers{0, 1});
  CHECK(of_matrix("all(m > 1, axis=1)") == Numbers{0, 1});
  CHECK(of_matrix("m @ transpose(m)") == Numbers{14, 32, 32, 77});
  CHECK(of_matrix("m[:, 0] @ m") == Numbers{17, 22, 27});
  CHECK(of_matrix("softmax(log(m))")[1] == doctest::Approx(1.0 / 3));
  CHECK(of_matrix("exp(log_softmax(log(m), axis=0))")[0] == doctest::Approx(0.2));
  CHECK(of_matrix("exp(logsumexp(log(m)))")[0] == doctest::Approx(21));
  CHECK(of_matrix("layer_norm(m, 2, 10, eps=1 / 3)")[5] == doctest::Approx(12));
  CHECK(of_matrix("rms_norm(m, 6, eps=13 / 3)")[1] == doctest::Approx(4));
}

TEST_CASE("the composed functions have their usual values") {
  CHECK(of_matrix("gelu(m)")[0] == doctest::Approx(0.8413447461));
  CHECK(of_matrix("silu(m)")[1] == doctest::Approx(1.7615941560));
  CHECK(of_matrix("softplus(m - 1)")[0] == doctest::Approx(std::numbers::ln2));
  CHECK(of_matrix("sigmoid(log(m))")[2] == doctest::Approx(0.75));
}

TEST_CASE("integers wrap, and casts round, truncate or saturate") {
  CHECK(values("x + 100", DType::I8, {100, -128}) == Numbers{-56, -28});
  CHECK(values("x << x", DType::U8, {3, 7, 8}) == Numbers{24, 128, 0});
  CHECK(values("-16 >> x", DType::I32, {2, 32, 99}) == Numbers{-4, -1, -1});
  CHECK(values("round(x)", DType::F32, {0.5, 1.5, -2.5}) == Numbers{0, 2, -2});
  CHECK(values("cast(x, i8)", DType::F32, {-1.9, 300, -HUGE_VAL, NAN}) == Numbers{-1, 127, -128, 0});
  CHECK(values("cast(x, f16)", DType::F32, {2049, 2051, 65520, 0x1.8p-24}) == Numbers{2048, 2052, HUGE_VAL, 0x1p-23});
  CHECK(values("cast(x, bf16)", DType::F32, {257, 259}) == Numbers{256, 260});
}

TEST_CASE("narrow floats are rounded only at a cast") {
  CHECK(values("x + 1 - x", DType::F16, {4096}) == Numbers{1});
  CHECK(values("cast(x + 1, f16) - x", DType::F16, {4096}) == Numbers{0});
}

TEST_CASE("an integer expression of dimensions is exact before it meets a narrower type") {
  CHECK(values("x + minimum(N, 100)", DType::I8, Numbers(200, 1))[0] == 101);
  CHECK(values("x + (N >> 2)", DType::U8, Numbers(300, 1))[0] == 76);
  CHECK(values("x + where(x > 0, N, 0) // 4", DType::U8, Numbers(300, 1))[0] == 76);
}

TEST_CASE("the tolerance is none for exact arithmetic, and small after a function") {
  CHECK(estimates("x * 2 + 1", DType::F32, {3})[0].error == 0);
  const Estimate e = estimates("exp(x)", DType::F32, {1})[0];
  CHECK(agrees(ir::Number::of_real(2.718282), e, DType::F32));
  CHECK_FALSE(agrees(ir::Number::of_real(2.7183), e, DType::F32));
  CHECK_FALSE(agrees(ir::Number::of_real(NAN), e, DType::F32));
}

TEST_CASE("the tolerance allows for every order of rounding") {
  const auto allows = [](const std::string& result, const Numbers& x, double actual) {
    return agrees(ir::Number::of_real(actual), estimates(result, DType::F32, x)[0], DType::F32);
  };
  // The sum of equal values may be rounded, but their variance is exactly 0.
  CHECK(allows("sum(x) / 70 - x[0]", Numbers(70, 0.7), 0x1p-24));
  CHECK_FALSE(allows("var(x)", Numbers(70, 0.7), 0x1p-48));
  CHECK(allows("prod(x)", {0x1p100, 0x1p100, 0x1p-100}, 0x1p100));
  CHECK_FALSE(allows("prod(x)", {0x1p100, 0x1p100}, 0x1p100));
  CHECK(allows("(-2) ** (x + 1e-9)", {3}, -8));
}

TEST_CASE("SiLU may be 0 where its sigmoid is below the least normal number, and nowhere else") {
  const std::vector<Estimate> products = estimates("silu(x) * 1000", DType::F32, {-88.8, -80});
  CHECK(agrees(ir::Number::of_real(0), products[0], DType::F32));
  CHECK_FALSE(agrees(ir::Number::of_real(0), products[1], DType::F32));
}

TEST_CASE("sampled elements equal those of a full evaluation, and nearly all have a finite tolerance") {
  std::size_t samples = 0;
  std::size_t judged = 0;
  for (const std::uint64_t seed : test_seeds(100)) {
    const RandomGraph graph = random_graph(seed);
    const auto definition = definition_of(graph.fusion.text());
    const ir::Descriptor& descriptor = definition->fusion()->descriptor;
    const auto bytes = tabulated(descriptor.parameter_count, [&](std::size_t i) {
      return verify::random_pattern(descriptor.nodes[i].type, 997, i);
    });
    const auto all = reference::Evaluator(descriptor, graph.sizes, {bytes.begin(), bytes.end()}).all_outputs()[0];
    reference::Evaluator sampler(descriptor, graph.sizes, {bytes.begin(), bytes.end()});
    for (std::size_t i = 0; i < all.size(); i += all.size() / 8 + 1, ++samples) {
      CHECK(sampler.output(0, static_cast<std::int64_t>(i)).value == all[i].value);
      judged += std::isfinite(all[i].error) ? 1U : 0U;
    }
  }
  CHECK(judged * 10 > samples * 9);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
