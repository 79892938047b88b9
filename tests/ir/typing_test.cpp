#include "base/collections.hpp"
#include "base/random.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

/// The type of an expression, as a `.fuse` file would spell it.
std::string type_of(const std::string& expression) {
  const definition::SharedDefinition definition =
      definition_of("def f(x: f32[M, N], h: f16[N], i: i8[M, 1], u: u16[4], k: bool[N], s: f32): return " + expression);
  const ir::Signature& signature = definition->signature();
  return std::string(name_of(signature.outputs[0].type)) + to_string(signature.outputs[0].shape, signature.dimensions);
}

TEST_SUITE_BEGIN("typing");

TEST_CASE("a literal takes the type that it meets, else f32 or i64") {
  CHECK(type_of("h * sqrt(2)") == "f16[N]");
  CHECK(type_of("h + where(k, 0.0, -1.0)") == "f16[N]");
  CHECK(type_of("h / sqrt(N)") == "f16[N]");
  CHECK(type_of("i + M") == "i8[M, 1]");
  CHECK(type_of("where(k, 1, 0.5)") == "f32[N]");
  CHECK(type_of("where(k, 1, 0)") == "i64[N]");
  CHECK(type_of("where(True, 1, 0.5)") == "f32[]");
  CHECK(type_of("M / 2") == "f32[]");
  CHECK(type_of("h * s") == "f16[N]");
}

TEST_CASE("types are promoted where NumPy and PyTorch agree, and a mask takes the type that it meets") {
  CHECK(type_of("x + h") == "f32[M, N]");
  CHECK(type_of("i * h") == "f16[M, N]");
  CHECK(type_of("k + k") == "bool[N]");
  CHECK(type_of("k & 1") == "bool[N]");
  CHECK(type_of("h * (1 - k)") == "f16[N]");
  CHECK(type_of("sum(x) / sum(k)") == "f32[]");
  CHECK(type_of("mean(k)") == "f32[]");
}

TEST_CASE("other types need a cast, and the error says so") {
  CHECK_REFUSED(type_of("i / i"),
                "'/' got i8, which is ambiguous: NumPy gives f64, and PyTorch f32; convert with cast(x, f32)");
  CHECK_REFUSED(type_of("x * arange(N)"), "ambiguous");
  CHECK_REFUSED(type_of("i / 2"), "cast(x, f32)");
  CHECK_REFUSED(type_of("i * 0.5"), "cast(x, f32)");
  CHECK_REFUSED(type_of("mean(i)"), "cast(x, f32)");
  CHECK_REFUSED(type_of("x & x"), "cast(x, i32)");
  CHECK_REFUSED(type_of("i + 128"), "128 does not fit in i8");
  CHECK_REFUSED(type_of("u + -1"), "-1 does not fit in u16");
  CHECK_REFUSED(type_of("where(x, x, x)"), "needs a bool condition");
  CHECK_REFUSED(type_of("take(x, h)"), "integer indices");
}

TEST_CASE("reductions give NumPy's types and shapes") {
  CHECK(type_of("sum(i, axis=0)") == "i64[1]");
  CHECK(type_of("sum(k)") == "i64[]");
  CHECK(type_of("prod(u)") == "u64[]");
  CHECK(type_of("max(i, axis=-1)") == "i8[M]");
  CHECK(type_of("mean(h, keepdims=True)") == "f16[1]");
  CHECK(type_of("argmin(x, axis=0)") == "i64[N]");
  CHECK(type_of("any(x, axis=1)") == "bool[M]");
  CHECK_REFUSED(type_of("sum(x, axis=2)"), "axis 2 is out of range for the shape [M, N]");
  CHECK_REFUSED(type_of("sum(x, axis=[1, -1])"), "axis 1 twice");
  CHECK_REFUSED(type_of("max(u[:0])"), "empty axis");
}

TEST_CASE("views and products give NumPy's shapes") {
  CHECK(type_of("x[1:, None, -1]") == "f32[M - 1, 1]");
  CHECK(type_of("u[::-3]") == "u16[2]");
  CHECK(type_of("reshape(x, [-1])") == "f32[M * N]");
  CHECK(type_of("concat([x[0], x[:, 0]])") == "f32[M + N]");
  CHECK(type_of("take(x, i, axis=1)") == "f32[M, M, 1]");
  CHECK(type_of("take(x, u)") == "f32[4]");
  CHECK(type_of("x[None] @ transpose(x)") == "f32[1, M, M]");
  CHECK(type_of("h @ h") == "f16[]");
  CHECK_REFUSED(type_of("u[4]"), "index 4 is out of range");
  CHECK_REFUSED(type_of("u[-5]"), "index -5 is out of range");
  CHECK_REFUSED(type_of("reshape(u, [3, -1])"), "cannot make [4] into [3, -1]");
  CHECK_REFUSED(type_of("x @ x"), "inner sizes");
}

TEST_CASE("two different names never broadcast") {
  CHECK_REFUSED(type_of("x + transpose(x)"), "cannot broadcast [M, N] against [N, M]");
  CHECK_REFUSED(type_of("h + cast(u, f16)"), "N is not 4");
}

TEST_CASE("what only the sizes can decide is checked when they are known") {
  const Fusion pairs = fusion_of("def f(x: f32[N], y: f32[4]): return x[:4] + y, max(x[5:])");
  CHECK(pairs.output_shapes({{6}, {4}}) == std::vector<Sizes>{{4}, {}});
  CHECK_REFUSED(pairs.output_shapes({{3}, {4}}), "N=3");
  CHECK_REFUSED(pairs.output_shapes({{5}, {4}}), "'max'");
  CHECK_REFUSED(pairs.output_shapes({{6}, {5}}), "must have the shape [4]");
  CHECK(fusion_of("def f(x: f32[2 * N + 1]): return arange(N)").output_shapes({{9}}) == std::vector<Sizes>{{4}});
}

TEST_CASE("size expressions keep their value in canonical form") {
  Random random(1);
  const Sizes symbols{7, 12};
  for (int round = 0; round < 500; ++round) {
    std::vector<std::pair<ir::Size, std::int64_t>> made{{ir::Size::symbol(0), 7}, {ir::Size::symbol(1), 12}};
    for (const std::int64_t constant : {-3, 0, 2, 4}) made.emplace_back(constant, constant);
    for (int step = 0; step < 4; ++step) {
      const auto [a, x] = made[step > 0 ? made.size() - 1 : random.below(2)];
      const auto [b, y] = made[random.below(6)];
      const std::int64_t quotient = y == 0 ? 0 : (x - (x % y + y) % y) / y;
      const std::vector<std::pair<ir::Size, std::int64_t>> results{
          {a + b, x + y}, {b - a, y - x}, {a * b, x * y}, {floor_divide(a, b), quotient}};
      made.push_back(results[random.below(results.size())]);
    }
    CHECK_MESSAGE(made.back().first.evaluate(symbols) == made.back().second, made.back().first.to_string());
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
