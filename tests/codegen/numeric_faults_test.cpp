// Wrong numbers that fusion compilers are known for, each with its right value.

#include <fmt/core.h>

#include <cfloat>
#include <clocale>
#include <cmath>
#include <locale>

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

TEST_CASE("a product into memory full of NaN is finite") {
  // `compute` fills each output with NaN before the launch.
  CHECK(compute("def f(a: f32[M, K], w: f32[K, N]): return a @ w", {{{9, 700}, {2}}, {{700, 21}, {0.5}}})[0] ==
        Numbers(9UL * 21, 700));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
