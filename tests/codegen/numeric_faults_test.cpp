// Wrong numbers that fusion compilers are known for, each with its right value.

#include <fmt/core.h>

#include <cfloat>
#include <clocale>
#include <cmath>
#include <locale>
#include <tuple>

#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "frontend/definitions.hpp"
#include "plan/partition.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

constexpr double kInf = HUGE_VAL;
constexpr double kNan = NAN;

/// Makes the decimal mark a comma in C++, and in C too where the machine has such a locale.
class CommaLocale {
 public:
  CommaLocale() {
    for (const char* name : {"de_DE.UTF-8", "fr_FR.UTF-8", "ru_RU.UTF-8"})
      static_cast<void>(std::setlocale(LC_NUMERIC, name));
  }
  ~CommaLocale() {
    std::locale::global(before_);
    static_cast<void>(std::setlocale(LC_NUMERIC, "C"));
  }

 private:
  struct Punctuation : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  std::locale before_ = std::locale::global(std::locale(std::locale::classic(), new Punctuation));
};

TEST_SUITE_BEGIN("numeric faults");

TEST_CASE("graphs that differ in one operand do not share a kernel") {
  const std::vector<Input> inputs{{{1}, {8}}, {{1}, {5}}};
  CHECK(compute("def f(d: f32[N], e: f32[N]): return d * e - e", inputs)[0] == Numbers{35});
  CHECK(compute("def f(d: f32[N], e: f32[N]): return d * e - d", inputs)[0] == Numbers{32});
}

TEST_CASE("constants arrive bit for bit, and keep their ID through print and parse") {
  const auto check = [](const std::string& type, const std::string& largest, const Numbers& expected) {
    const Fusion fusion = fusion_of(fmt::format(
        "def f(x: {}[1]): return concat([x * inf, x * -inf, x * nan, x * -0.0, x * (1 / 3), x * 1e-8, x * {}])", type,
        largest));
    CHECK(identical(compute(fusion, {{{1}, {1}}})[0], expected));
    CHECK(fusion_of(fusion.text()).id() == fusion.id());
  };
  check("f32", "3.4028234663852886e38", {kInf, -kInf, kNan, -0.0, 1.0F / 3, 1e-8F, FLT_MAX});
  check("f64", "1.7976931348623157e308", {kInf, -kInf, kNan, -0.0, 1.0 / 3, 1e-8, DBL_MAX});
}

TEST_CASE("no algebra changes a result") {
  const auto y =
      compute("def f(x: f32[N]): return x + 0, x * 0, x - x, 0 - x, -x, x / x", {{{4}, {-0.0, 0, kNan, kInf}}});
  CHECK(identical(y[0], {0, 0, kNan, kInf}));
  CHECK(identical(y[1], {-0.0, 0, kNan, kNan}));
  CHECK(identical(y[2], {0, 0, kNan, kNan}));
  CHECK(identical(y[3], {0, 0, kNan, -kInf}));
  CHECK(identical(y[4], {0, -0.0, kNan, -kInf}));
  CHECK(identical(y[5], {kNan, kNan, kNan, kNan}));
}

TEST_CASE("IDs, text, stored bytes and source are the same where the decimal mark is a comma") {
  const auto everything = [] {
    const std::string text = "def f(x: f32[N, 12345], s: f32 = 2.5): return gelu(x * 1234.5), cast(x, f64) + 0.125";
    const auto definition = definition_of(text);
    std::string all = definition->id().hex() + frontend::text_of(*definition) + definition->encoded();
    for (const plan::Kernel& kernel :
         plan::partition(definition->fusion()->descriptor, definition->classify(Sizes{5000}, true)).kernels) {
      const codegen::KernelSpec spec(kernel.descriptor, kernel.variant, queue().device().target);
      all += kernel.variant.describe() + generate(spec, codegen::search_space(spec)[0]).source.text;
    }
    return all;
  };
  const std::string expected = everything();
  const CommaLocale comma;
  CHECK(everything() == expected);
  CHECK(compute("def f(x: f32[N]): return x * 1234.5", {{{1}, {2}}})[0] == Numbers{2469});
}

TEST_CASE("integer division rounds down and never traps") {
  for (const auto& [type, least] : {std::pair("i8", -128.0), std::pair("i32", -0x1p31), std::pair("i64", -0x1p63)}) {
    const auto y =
        compute(fmt::format("def f(a: {0}[N], b: {0}[N]): return a // b, a % b, fmod(a, b), a // 0, a // -1", type),
                {{{6}, {least, 7, -7, 7, -7, 0}}, {{6}, {-1, 0, 2, -2, -2, 0}}});
    CHECK(y[0] == Numbers{least, 0, -4, -4, 3, 0});
    CHECK(y[1] == Numbers{0, 0, 1, -1, -1, 0});
    CHECK(y[2] == Numbers{0, 0, -1, 1, -1, 0});
    CHECK(y[3] == Numbers(6, 0));
    CHECK(y[4] == Numbers{least, -7, 7, -7, 7, 0});
  }
}

TEST_CASE("a negative base has whole powers, and no others") {
  const auto y = compute("def f(x: f32[N], p: f32[N]): return x ** 3, x ** -2.3, x ** p, cast(x, i32) ** cast(p, i32)",
                         {{{2}, {-2}}, {{2}, {3, -2.3}}});
  CHECK(y[0] == Numbers{-8, -8});
  CHECK(identical(y[1], {kNan, kNan}));
  CHECK(identical(y[2], {-8, kNan}));
  CHECK(y[3] == Numbers{-8, 0});
}

TEST_CASE("nothing overflows inside a function") {
  const auto y =
      compute("def f(x: f32[N]): return tanh(x), sigmoid(x), softplus(x), silu(x), erf(x), gelu(x), gelu(x / 75.53)",
              {{{2}, {1000, -1000}}});
  CHECK(y[0] == Numbers{1, -1});
  CHECK(y[1] == Numbers{1, 0});
  CHECK(y[2] == Numbers{1000, 0});
  CHECK(y[3] == Numbers{1000, 0});
  CHECK(y[4] == Numbers{1, -1});
  CHECK(y[5] == Numbers{1000, 0});
  CHECK(std::abs(y[6][1]) < 1e-30);  // gelu(-13.24)
}

TEST_CASE("a row that is masked but for its last value has a one-hot softmax") {
  Numbers row(4096, -kInf);
  row.back() = 0;
  Numbers one_hot(4096, 0);
  one_hot.back() = 1;
  const auto y =
      compute("def f(x: f32[M, N]): return softmax(x), log_softmax(x), logsumexp(x, -1)", {{{1, 4096}, row}});
  CHECK(y[0] == one_hot);
  CHECK(y[1] == row);
  CHECK(y[2] == Numbers{0});
}

TEST_CASE("long and narrow sums keep their digits") {
  CHECK(compute("def f(x: f16[N]): return mean(x)", {{{70'000}, {1}}})[0] == Numbers{1});
  CHECK(compute("def f(x: bf16[N, 2]): return mean(x, axis=0)", {{{70'000, 2}, {1}}})[0] == Numbers{1, 1});
  CHECK(compute("def f(x: f32[N]): return sum(x)", {{{20'000'000}, {1}}})[0] == Numbers{20'000'000});
  for (const std::int64_t count : {64, 400'000}) {
    const auto y = compute("def f(x: f32[N]): return var(x)", {{{count}, {9999.25, 10000.25, 9999.75, 10000.75}}});
    CHECK(y[0][0] == doctest::Approx(0.3125).epsilon(1e-4));
  }
}

TEST_CASE("integer arithmetic on a dimension meets a narrow float unrounded") {
  for (const char* type : {"f16", "bf16"}) {
    const Fusion fusion = fusion_of(fmt::format(
        "def f(x: {}[N]): return (x[:1] + (N | 1)) - N, x[:1] * N / (N >> 1), (x[:1] + (N ^ 1) * 0.5) - N / 2", type));
    CHECK(compute(fusion, {{{140'000}, {1}}}) == std::vector<Numbers>{{2}, {2}, {1.5}});
    CHECK(fusion_of(fusion.text()).id() == fusion.id());
  }
}

TEST_CASE("NaN is kept from either side") {
  const auto y = compute(
      "def f(a: f32[N], b: f32[N]): return minimum(a, b), maximum(a, b), clip(a, b, 5), clip(a, 0, b), relu(a + b)",
      {{{34}, {kNan, 1}}, {{34}, {1, kNan}}});
  for (const Numbers& result : y) CHECK(identical(result, Numbers(34, kNan)));

  Numbers diagonal(37UL * 37, 1);
  Numbers positions;
  for (std::size_t i = 0; i < 37; ++i) {
    diagonal[i * 38] = kNan;
    positions.push_back(static_cast<double>(i));
  }
  const auto extremes =
      compute("def f(x: f32[N, N]): return min(x, 1), max(x, 1), argmax(x, 1)", {{{37, 37}, diagonal}});
  CHECK(identical(extremes[0], Numbers(37, kNan)));
  CHECK(identical(extremes[1], Numbers(37, kNan)));
  CHECK(extremes[2] == positions);
}

TEST_CASE("masks, NaN, ties and large means are right under any configuration") {
  const auto check = [](const std::string& result) {
    const std::string text = "def f(x: f32[M, N]): i, j = arange(M)[:, None], arange(N); return " + result;
    CHECK(check_random_configurations(fusion_of(text), {5, 1500}, 3).contains("reduce"));
  };
  // Row 0 is masked whole, and row 1 but for its last value.
  check("softmax(where(j >= N - i * i * i * i, x, -inf))");
  check("logsumexp(where(j == i * 300, where(i % 2 == 0, inf, nan), x), axis=1), var(x + 1e4, axis=1)");
  check("argmax(where(j % 700 == i * 400, nan, round(x)), axis=1), min(where(j == i * 400, nan, x), axis=1)");
}

TEST_CASE("a constant row centres to exactly zero") {
  for (const auto& [type, huge] : {std::pair("f16", 6e4), {"bf16", -3e38}, {"f32", 3e38}, {"f64", -1e308}}) {
    for (const std::int64_t count : {1, 771, 100'003}) {
      INFO(fmt::format("{}[{}]", type, count));
      Numbers rows;
      for (const double value : {3.3, -1234.567, huge})
        rows.resize(rows.size() + static_cast<std::size_t>(count), value);
      const auto y = compute(
          fmt::format("def f(x: {}[3, N]): return layer_norm(x, 1, 0, eps=1e-12), var(x, 1), x - mean(x, 1)[:, None]",
                      type),
          {{{3, count}, rows}});
      for (const Numbers& result : y) CHECK(std::ranges::count(result, 0.0) == std::ssize(result));
    }
  }
}

TEST_CASE("a constant row centres to zero however that is written, and in gradients") {
  for (const std::string step :
       {"y = mean(x, 0) - x", "y = x + -mean(x, 0)", "y = x - mean(x)", "y = transpose(x) - mean(x, 0)[:, None]",
        "y = cast(x, f64) - cast(mean(x, 0), f64)", "y, = grad(var(x, 0), 1.0, [x])",
        "y, = grad(layer_norm(transpose(x), 3.3, 0, eps=1e-12), 1.0, [x])"}) {
    INFO(step);
    const Numbers y = compute("def f(x: f32[N, 5]): " + step + "; return y", {{{771, 5}, {3.3}}})[0];
    CHECK(std::ranges::count(y, 0.0) == std::ssize(y));
  }
}

TEST_CASE("a mean that centres keeps NaN, infinities and an overflow") {
  const auto y =
      compute("def f(x: f32[M, 3]): return mean(x, 1), var(x, 1)",
              {{{6, 3}, {1, kNan, 1, kInf, kInf, kInf, 1, -kInf, 1, kInf, 0, -kInf, 3e38, 3e38, 1e38, 1, 2, 6}}});
  CHECK(identical(y[0], {kNan, kInf, -kInf, kNan, kInf, 3}));
}

TEST_CASE("a likely class keeps its small log-probability") {
  for (const auto& [type, gap, digits] :
       {std::tuple("f16", 8.0, 1e-3), {"bf16", 18, 1e-2}, {"f32", 18, 1e-5}, {"f64", 50, 1e-12}}) {
    for (const std::size_t count : {2U, 1000U}) {
      INFO(fmt::format("{}[{}]", type, count));
      Numbers row(count, -gap);
      row[count / 2] = 0;
      const auto y = compute(fmt::format("def f(x: {}[N]): return log_softmax(x + 7), logsumexp(x), x + 7 - "
                                         "logsumexp(x + 7), logsumexp(x + 7) - (x + 7)",
                                         type),
                             {{{std::ssize(row)}, row}});
      const double loss = std::log1p(static_cast<double>(count - 1) * std::exp(-gap));
      for (const double found : {-y[0][count / 2], y[1][0], -y[2][count / 2], y[3][count / 2]})
        CHECK(found / loss == doctest::Approx(1).epsilon(digits));
    }
  }
}

TEST_CASE("logsumexp is right for infinities, NaN, ties, and rows of one element or none") {
  const Fusion fusion = fusion_of("def f(x: f32[M, N]): return logsumexp(x, 1), log_softmax(x)");
  const auto pairs = compute(fusion, {{{5, 2}, {-kInf, -kInf, kInf, kInf, 1, kInf, kNan, kInf, -kInf, -FLT_MAX}}});
  CHECK(identical(pairs[0], {-kInf, kInf, kInf, kNan, -FLT_MAX}));
  CHECK(identical(pairs[1], {kNan, kNan, kNan, kNan, -kInf, kNan, kNan, kNan, -kInf, 0}));
  const auto ties = compute(fusion, {{{2, 2}, {-FLT_MAX, -FLT_MAX, 5, 5}}});
  for (const double value : ties[1]) CHECK(value == doctest::Approx(-std::log(2.0)));
  const auto singles = compute(fusion, {{{4, 1}, {-kInf, kInf, kNan, 3}}});
  CHECK(identical(singles[0], {-kInf, kInf, kNan, 3}));
  CHECK(identical(singles[1], {kNan, kNan, kNan, 0}));
  CHECK(compute(fusion, {{{2, 0}, {0}}})[0] == Numbers{-kInf, -kInf});
}

TEST_CASE("the gradient of logsumexp is a softmax, however large the row") {
  for (const char* type : {"bf16", "f32", "f64"}) {
    for (const char* axes : {"axis=1", "axis=0, keepdims=True"}) {
      const std::string text =
          fmt::format("def f(x: {}[N, N]): dx, = grad(logsumexp(x, {}), 1.0, [x]); return dx", type, axes);
      INFO(text);
      for (const double value : {-1e9, 3e7, 1e30}) {
        const auto y = compute(text, {{{4, 4}, {value}}});
        for (const double found : y[0]) CHECK(found == doctest::Approx(0.25));
      }
    }
  }
}

TEST_CASE("a logsumexp that meets other rows than its own is subtracted as it stands") {
  check_against_reference(
      fusion_of(
          "def f(x: f32[N, N]): return x - logsumexp(x, 1), x - logsumexp(x, 0)[:, None], x - logsumexp(x * 2, 0)"),
      {5});
}

TEST_CASE("constant rows and likely classes are right under any configuration") {
  // The reference allows no error in these zeros, and only a relative one in these logarithms.
  for (const char* type : {"f32", "f64"}) {
    const auto check = [&](const std::string& steps, const Sizes& sizes) {
      const std::string text = fmt::format("def f(x: {}[M, N]): i, j = arange(M)[:, None], arange(N); {}", type, steps);
      CHECK(check_random_configurations(fusion_of(text), sizes, 3).contains("reduce"));
    };
    check("h = where(i == 0, 3.3, where(i == 1, -3e38, x)); return layer_norm(h, 1, 0, eps=1e-12), var(h, 1)",
          {3, 1501});
    check("h = where(j < 9, 3.3, x); return h - mean(h, 0), var(h, 0)", {700, 20});
    check("return log_softmax(where(j == i * 300, 45, where(i == 4, -inf, x)))", {6, 1501});
    check(
        "dx, = grad(logsumexp(where(j < 9, -1e9, x), 0), 1.0, [x]); return dx, logsumexp(where(i == j, 0, x - 45), 0)",
        {700, 20});
  }
}

TEST_CASE("a product into memory full of NaN is finite") {
  // `compute` fills each output with NaN before the launch.
  CHECK(compute("def f(a: f32[M, K], w: f32[K, N]): return a @ w", {{{9, 700}, {2}}, {{700, 21}, {0.5}}})[0] ==
        Numbers(9UL * 21, 700));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
