// Every family under random legal configurations. CI runs these again under Oclgrind, so the tensors are small.

#include <fmt/core.h>

#include "api/access.hpp"
#include "codegen/generator.hpp"
#include "plan/partition.hpp"
#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::set<std::string> check(const std::string& text, const Sizes& sizes, std::size_t count = 2,
                            Layout layout = Layout::Dense) {
  return check_random_configurations(fusion_of(text), sizes, count, layout);
}

TEST_SUITE_BEGIN("map families");

TEST_CASE("streams are right with broadcasts, ragged rows and small elements") {
  check("def f(x: f32[N], s: f32 = 1): return gelu(x) * s", {1237});
  check("def f(x: f16[M, N], b: f16[N], c: f16[M, 1]): return x * b + c", {9, 136});
  check("def f(x: bf16[M, N], b: bf16[N], k: bool[M, N]): return where(k, x, b), x > b", {11, 75});
  check("def f(x: u8[B, 20, 3], m: f32[3]): return transpose(cast(x, f32) - m, [0, 2, 1])", {7}, 1);
  check("def f(x: i8[M, 32], y: i8[M, 16]): return concat([x[:, ::-1], y + 1], axis=1)", {13}, 1);
  check("def f(x: f64[M, N], b: f64[N]): return x - b", {5, 77}, 1, Layout::Strided);
}

TEST_CASE("an index that runs backwards is signed, since NVIDIA's compiler mishandles one that wraps") {
  const auto fusion = definition_of("def f(x: i8[13, 32]): return x[:, ::-1]");
  const plan::Kernel kernel = plan::partition(fusion->fusion()->descriptor, fusion->classify({}, true)).kernels.at(0);
  const codegen::KernelSpec spec(kernel.descriptor, kernel.variant, {.compute_capability = 90});
  CHECK(generate(spec, search_space(spec).front()).source.text.c_str() == doctest::Contains("in0[(int)("));
}

TEST_CASE("transposing tiles are right at ragged edges") {
  CHECK(check("def f(a: f32[M, N], b: f32[N, M]): return a + transpose(b)", {37, 50}).contains("transpose"));
  CHECK(check("def f(a: f16[2, M, 3, N]): return transpose(a, [0, 3, 2, 1])", {17, 18}, 1).contains("transpose"));
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("reduce families");

TEST_CASE("rows that take several passes are right, held or streamed") {
  check("def f(x: f32[T, 192], g: f32[192]): return layer_norm(x + g, g, g)", {7}, 3);
  check("def f(x: f16[M, N]): return softmax(x * 3)", {3, 531}, 4);
  check("def f(x: f32[M, N]): return softmax(x, axis=0), var(x, axis=0)", {45, 36}, 3);
  check("def f(x: f32[M, N]): return x / sum(abs(x)), logsumexp(x)", {30, 52}, 3);
}

TEST_CASE("bounded means and sums beside a peak are right, along rows and across them") {
  const std::string rows = "def f(x: f32[M, N]): i, j = arange(M)[:, None], arange(N); ";
  check(rows + "h = where(i == 1, 3.3, x); return h - mean(h, 1, keepdims=True), var(h, 1)", {4, 203}, 3);
  check(rows + "return log_softmax(where(i == j, 18, x), axis=0)", {45, 36}, 3);
}

TEST_CASE("a fold is right, with its terms read together or one by one") {
  check("def f(x: f32[M, N, 8], w: f32[M, 1, 8]): return max(sum(x * w, axis=-1), axis=1)", {6, 41});
  check("def f(a: f16[M, K], b: f16[N, K]): return argmin(sum((a[:, None] - b) ** 2, axis=2), axis=1)", {20, 3, 9}, 1);
}

TEST_CASE("plain reductions are right along any axes") {
  check("def f(x: f32[M, N]): return x * 2, sum(x * x, axis=0)", {300, 21}, 3);
  check("def f(x: f32[B, 5, 24]): return mean(x, axis=[0, 2]), var(x, axis=[0, 2])", {40});
  check("def f(x: i8[M, N]): return argmax(x, axis=1), min(x, axis=1), sum(x, axis=1), any(x > 120, axis=1)", {5, 333});
  check("def f(x: f64[M, N]): return argmin(x, axis=0), max(x, axis=0)", {70, 19}, 1);
  check("def f(t: f32[50, 64], i: i32[T]): return sum(take(t, i % 50, axis=0), axis=1)", {9}, 1);
  check("def f(x: f32[M, N]): return softmax(x)", {6, 41}, 1, Layout::Strided);
}

TEST_CASE("a matrix times a vector is right, with any reductions of the vector in front") {
  const auto matvec = [](const std::string& results, const std::string& type, const Sizes& sizes) {
    INFO(results);
    const std::string head = fmt::format("def f(x: {0}[K], a: {0}[N, K], b: {0}[N, K], r: {0}[N]): return ", type);
    const Fusion fusion = fusion_of(head + results);
    const plan::Variant variant = variant_of(detail::Access::definition(fusion), sizes, Layout::Dense);
    CHECK(check_random_configurations(fusion, variant, sizes, 2, {}, targets().front()).contains("matvec"));
  };
  matvec("r + sum(a * x, axis=1)", "f16", {576, 21});
  matvec("silu(sum(a * tanh(x), axis=1)) * sum(abs(b - x), axis=1)", "f32", {75, 9});
  matvec("rms_norm(x, b[0])[None] @ transpose(a)", "f16", {200, 13});
  matvec("layer_norm(x, b[0], b[1])[None] @ transpose(a) + r", "f32", {52, 16});
}

TEST_CASE("one row by weights in panels is right") {
  const Fusion fusion = fusion_of("def f(x: f32[1, 37], a: f32[37, 96], b: f32[37, 96]): return (x @ a) * (x @ b)");
  const std::set<std::string> families =
      check_random_configurations(fusion, plan::Variant{}, {}, 1, codegen::weights_for(targets().back(), 2));
  CHECK(families.contains("row_panels") == targets().back().is_cpu);
}

TEST_CASE("sorts are right in one group and in several, and scatters and running totals with them") {
  CHECK(check("def f(x: f32[M, N]): return argsort(x)", {3, 77}).contains("merge_sort"));
  check("def f(x: i8[N, 2]): return argsort(x, axis=0, descending=True)", {1100}, 1);
  check("def f(x: f32[N], i: i8[40], u: f32[40]): return put_along_axis(cumsum(x, 0), i, u, 0, 'sum')", {70}, 1);
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("product families");

TEST_CASE("products are right at ragged sizes, with epilogues") {
  const std::string layer = "def f(a: f32[M, K], w: f32[K, N], b: f32[N]): return relu(a @ w + b)";
  CHECK(check(layer, {37, 29, 45}).contains("tiles"));
  check(layer, {20, 132, 36});
  check(layer, {18, 1, 20}, 1);
  check(layer, {9, 21, 35}, 1, Layout::Strided);
  check("def f(a: f64[B, 1, 9, K], w: f64[2, K, 20]): return (a * 2) @ w", {3, 10}, 1);
}

TEST_CASE("transposed and sliced factors, and views of the result, need no copy") {
  check("def f(a: f32[K, M], w: f32[N, K]): return transpose(a)[1:] @ transpose(w)", {24, 22, 20});
  check("def f(x: f16[B, 8, 64], w: f16[64, 48]): return transpose(reshape(x @ w, [B, 8, 3, 16]), [2, 0, 1, 3])", {4});
  check("def f(a: bf16[K, M], w: bf16[N, K]): return transpose(a) @ transpose(w)", {136, 24, 40});
  check("def f(a: f16[M, K], w: f16[K, N]): return a @ w", {19, 35, 21});
}

TEST_CASE("tensor cores are right with either factor in either layout, in batches, and with any epilogue") {
  if (skips(!queue().device().target.has_mma(), "this device has no tensor cores")) return;
  const auto families =
      check("def f(a: f16[M, K], w: f16[K, N], b: f16[N]): return gelu(a @ w + b)", {300, 520, 392}, 4);
  CHECK(families.contains("tensor_cores"));
  CHECK(families.contains("wgmma") == queue().device().target.has_wgmma());
  check("def f(a: bf16[M, K], w: bf16[N, K], r: bf16[M, N]): return a @ transpose(w) + r", {7, 2056, 333}, 3);
  check("def f(a: f16[B, K, M], w: f16[B, K, N]): return cast(transpose(a, [0, 2, 1]) @ w, f32)", {3, 200, 264, 136},
        3);
  check("def f(a: f16[M, K], w: f16[N, K]): return a @ transpose(w)", {4200, 72, 1300}, 2, Layout::Pitched);
  check("def f(x: bf16[M, K], a: bf16[K, N], b: bf16[K, N]): return silu(x @ a) * (x @ b)", {150, 1040, 200}, 3);
  check("def f(x: f16[M, K], a: f16[200, K], b: f16[72, K]): return x @ transpose(a), x @ transpose(b)", {50, 1040}, 3);
}

TEST_CASE("a convolution is a product that reads its windows in place, and a depthwise one is a stream") {
  const std::string image = "def f(x: f32[B, 4, H, 7], w: f32[16, 4, 3, 3], d: f32[4, 1, 3, 3]): return ";
  CHECK(check(image + "relu(conv2d(x, w, stride=2, padding=1))", {2, 5}, 1).contains("tiles"));
  CHECK(!check(image + "conv2d(x, d, padding=1, groups=4)", {2, 5}, 1).contains("tiles"));
}

/// A panel is one or two of the device's own vectors wide.
std::int64_t float_lanes() { return queue().device().target.vector_bytes / 4; }

TEST_CASE("a CPU multiplies by weights in panels") {
  if (skips(!queue().device().target.is_cpu, "this device is no CPU")) return;
  CHECK(check(fmt::format("def f(x: f32[M, K], w: f32[3, K, {}]):\n"
                          "  return relu(x @ reshape(transpose(w, [1, 0, 2]), [K, {}]))",
                          2 * float_lanes(), 6 * float_lanes()),
              {13, 21})
            .contains("panels"));
}

TEST_CASE("a CPU packs windows rightly, whether a pixel is part of a vector, one vector or a run of them") {
  if (skips(!queue().device().target.is_cpu, "this device is no CPU")) return;
  const std::int64_t lanes = float_lanes();
  for (const std::int64_t channels : {lanes / 4, lanes, 4 * lanes, 6 * lanes}) {
    INFO(channels, " channels");
    CHECK(check(fmt::format("def f(x: f32[1, H, 4, {0}], w: f32[2, 3, 3, {0}, {1}]):\n"
                            "  filters = reshape(transpose(w, [0, 4, 3, 1, 2]), [{2}, {0}, 3, 3])\n"
                            "  return transpose(conv2d(transpose(x, [0, 3, 1, 2]), filters, padding=1), [0, 2, 3, 1])",
                            channels, lanes, 2 * lanes),
                {3}, 1)
              .contains("panels"));
  }
}

TEST_CASE("tensor cores are right with windows, and with quantised weights in any spelling") {
  if (skips(!queue().device().target.has_mma(), "this device has no tensor cores")) return;
  const std::string layer = "def f(x: f16[B, {0}, H, 19], w: f16[72, {0}, 3, 3]): return conv2d(x, w, None, {1}, 1)";
  CHECK(check(fmt::format(fmt::runtime(layer), 64, 1), {3, 23}, 3).contains("tensor_cores"));
  check(fmt::format(fmt::runtime(layer), 3, 2), {5, 40}, 3);
  std::multiset<std::string> met;
  for (const std::uint64_t seed : test_seeds(40)) {
    const RandomGraph graph = random_quantised_product(seed);
    INFO(graph.fusion.text());
    met.merge(check_random_configurations(graph.fusion, graph.sizes, 1));
  }
  CHECK(met.count("unpacking") > 10);
}

TEST_CASE("a product with one row is a reduction") {
  CHECK(check("def f(x: bf16[1, K], w: bf16[K, N], v: bf16[K, N]): return silu(x @ w) * (x @ v)", {90, 40}) ==
        std::set<std::string>{"reduce"});
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("attention families");

/// `work` makes the scores from `s`, with `i` and `j` for the positions.
std::string attention(const std::string& type, const std::string& heads, const std::string& work,
                      const std::string& more = "") {
  return fmt::format(
      "def f(q: {0}[B, T, {1}], k: {0}[B, S, {1}], v: {0}[B, S, {1}]{3}):\n"
      "  i, j = arange(T)[:, None] + (S - T), arange(S)\n  s = q @ transpose(k, [0, 2, 1]) / sqrt({1})\n"
      "  return softmax({2}) @ v",
      type, heads, work, more);
}

TEST_CASE("attention is right at ragged sizes, with masks that hide blocks") {
  const auto families = check(attention("f32", "16", "where(j <= i, s, -inf)"), {1, 37, 75}, 1);
  CHECK(families.contains("attention_tiles"));
  CHECK(families.contains("attention_packed") == (queue().device().target.compute_capability == 0));
  // The first rows see no key, so the hidden blocks count after all.
  check(attention("bf16", "20", "where((j <= i) & keep, s, -1e4)", ", keep: bool[S]"), {1, 72, 66}, 1, Layout::Mixed);
}

TEST_CASE("decoding is right, with the keys split or whole") {
  CHECK(check(attention("f16", "16", "s + bias", ", bias: f16[S]"), {2, 3, 301}, 2).contains("attention_decode"));
}

TEST_CASE("decoding for a region is right where most parts have no keys") {
  for (const char* work : {"s", "where(j <= i - 3, s, -1e4)"}) {
    const plan::Variant region{{{1, 1}, {1, 1}, {17, 4096}}};
    CHECK(check_random_configurations(fusion_of(attention("f32", "16", work)), region, {1, 1, 70}, 2)
              .contains("attention_decode"));
  }
}

TEST_CASE("attention on tensor cores is right for heads of any size") {
  if (skips(!queue().device().target.has_mma(), "this device has no tensor cores")) return;
  const auto families = check(attention("f16", "64", "where(j <= i, s, -inf)"), {70, 400, 520}, 3);
  CHECK(families.contains("attention_mma"));
  CHECK(families.contains("attention_wgmma") == queue().device().target.has_wgmma());
  check(attention("bf16", "128", "where((j <= i) & (i - j < 150), 5 * tanh(s / 5), -1e9)"), {2, 600, 531}, 3);
  check(attention("f16", "80", "where(keep, s, -1e4)", ", keep: bool[B, 1, S]"), {3, 200, 200}, 2, Layout::Pitched);
  check(attention("bf16", "256", "s"), {2, 130, 200}, 2);
  check(attention("f16", "16", "s"), {2, 130, 200}, 2);
  check(attention("f16", "128", "s"), {8, 4, 3001}, 3);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
