// The patterns that the planner fuses, which growing a graph at random would hardly ever hit.

#include "support/author.hpp"

namespace fusion_cache::test {
namespace {

/// Leaves `q` as [B, G * R, T, D], and `k` and `v` as [B, G * R, S, D] and [B, G * R, S, E].
void write_heads(Author& author) {
  for (const auto& [name, heads, length, width] :
       {std::tuple("q", "$G * $R", "$T", "$D"), std::tuple("k", "$G", "$S", "$D"), std::tuple("v", "$G", "$S", "$E")}) {
    const std::string form = author.pick({"plain", "plain", "packed", "transposed"});
    if (form == "packed") {
      author.parameter(fmt::format("{}0: $type[$B, {}, {}, {}]", name, length, heads, width));
      author.line(fmt::format("{0} = transpose({0}0, [0, 2, 1, 3])", name));
    } else if (form == "transposed") {
      author.parameter(fmt::format("{}0: $type[$B, {}, {}, {}]", name, heads, width, length));
      author.line(fmt::format("{0} = transpose({0}0, [0, 1, 3, 2])", name));
    } else {
      author.parameter(fmt::format("{}0: $type[$B, {}, {}, {}]", name, heads, length, width));
      author.line(fmt::format("{0} = {0}0", name));
    }
    if (name != std::string("q")) {
      author.line(fmt::format(
          "{0} = reshape(broadcast_to({0}[:, :, None], [$B, $G, $R, $S, {1}]), [$B, $G * $R, $S, {1}])", name, width));
    }
  }
}

void write_score_work(Author& author) {
  author.line("i, j = arange($T)[:, None] + ($S - $T), arange($S)[None, :]");
  const std::vector<std::pair<std::string, std::string>> steps{
      {"where(j <= i, s, -inf)", ""},
      {"where(j > i, -10000.0, s)", ""},
      {"s + where(j <= i, cast(0, $type), -inf)", ""},
      {"where((i - j < 20) & (i >= j) | (j < 3), s, -inf)", ""},
      {"where(abs(i - j) < 9, s, -30000.0)", ""},
      {"where(j // 16 == maximum(i, 0) // 16, s, -inf)", ""},
      {"where(j < length[:, None, None, None] % 90, s, -1000.0)", "length: i64[$B]"},
      {"where(keep, s, -10000.0)", "keep: bool[$B, 1, 1, $S]"},
      {"s + bias", "bias: $type[$G * $R, $T, $S]"},
      {"s - abs(slope)[:, None, None] * cast(abs(i - j), $type) / 16", "slope: $type[$G * $R]"},
      {"5 * tanh(s / 5)", ""},
      {"s * heat", "heat: f32 = 0.7"}};
  for (const auto& [work, parameter] : steps) {
    if (!author.one_in(7)) continue;
    author.line("s = " + work);
    if (!parameter.empty()) author.parameter(parameter);
  }
}

}  // namespace

RandomGraph random_attention(std::uint64_t seed) {
  Author author(seed);
  author.define("type", author.pick({"f16", "bf16", "f32"}));
  author.size("B", {1, 2});
  author.size("G", {1, 2}, false);
  author.size("R", {1, 1, 3}, false);
  author.size("T", {1, 3, 7, 20, 70, 136});
  author.size("S", {1, 9, 40, 96, 131, 264});
  author.size("D", {5, 16, 24, 64, 80});
  author.size("E", {3, 16, 40, 64});
  write_heads(author);
  author.line("kt = transpose(k, [0, 1, 3, 2])");
  author.line("s = " + author.pick({"q @ kt / sqrt($D)", "(q * 0.3) @ kt", "(q / 2) @ (kt * 0.41)",
                                    "transpose(k @ transpose(q, [0, 1, 3, 2]), [0, 1, 3, 2]) * 0.2"}));
  write_score_work(author);
  author.line("e = exp(s - max(s, axis=-1, keepdims=True))");
  author.line("y = " + author.pick({"softmax(s, axis=-1) @ v", "cast(softmax(cast(s, f32), axis=3), $type) @ v",
                                    "(e / sum(e, axis=-1, keepdims=True)) @ v", "(e @ v) / sum(e, axis=-1)[..., None]",
                                    "exp(s - logsumexp(s, axis=-1, keepdims=True)) @ v",
                                    "(exp(s) * (1 / sum(exp(s), axis=-1, keepdims=True))) @ v"}));
  author.line("return " + author.pick({"y", "transpose(y, [0, 2, 1, 3])", "cast(y, f32) + 1"}));
  return author.finish();
}

RandomGraph random_shared_products(std::uint64_t seed) {
  Author author(seed);
  author.define("type", author.pick({"f16", "bf16"}));
  author.size("M", {3, 16, 40, 70, 136});
  author.size("K", {24, 64, 77, 136, 520});
  author.size("N", {8, 40, 51, 128, 264});
  author.size("W", {16, 37, 72});
  const bool is_transposed = author.one_in(2);
  author.parameter("x: $type[$M, $K]");
  for (const auto& [name, width] : {std::pair("a", "$N"), std::pair("b", "$N"), std::pair("c", "$W")}) {
    author.parameter(
        fmt::format("w{}: $type[{}, {}]", name, is_transposed ? width : "$K", is_transposed ? "$K" : width));
    author.line(fmt::format("{0} = x @ {1}(w{0})", name, is_transposed ? "transpose" : ""));
  }
  author.parameter("bias: $type[$N]");
  author.line("return " + author.pick({"silu(a) * b", "a + bias, transpose(b), relu(c)", "c, cast(a, f32)",
                                       "a - b, b * bias", "gelu(a) * b, c"}));
  return author.finish();
}

RandomGraph random_nested_reduction(std::uint64_t seed) {
  Author author(seed);
  author.define("type", author.pick({"f16", "f32", "f32", "f64"}));
  author.size("M", {5, 33, 72});
  author.size("N", {6, 40, 131});
  author.size("K", {2, 3, 7, 8, 16});
  author.parameter("a: $type[$M, $K], b: $type[$N, $K], c: $type[$M, $N, $K]");
  author.line("inner = " +
              author.pick({"a @ transpose(b)", "sum((a[:, None] - b) ** 2, axis=-1)", "sqrt(mean(c * c, axis=2))",
                           "max(c + b, axis=-1)", "sum(transpose(c, [0, 2, 1]) * a[..., None], axis=1)"}));
  author.line("return " +
              author.pick({"max(inner, axis=1)", "min(inner, axis=0)", "sum(abs(inner))", "logsumexp(inner, axis=1)"}));
  return author.finish();
}

}  // namespace fusion_cache::test
