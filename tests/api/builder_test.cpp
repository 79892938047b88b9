#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

/// The same values on both sides, so that an expression in C++ can be compared with its text.
struct Twins {
  void check(const Value& built, const std::string& text) const {
    INFO(text);
    CHECK(builder.finish({{"y", built}}).id() ==
          fusion_of("def f(x: f32[M, 6], w: f32[6], i: i32[M], s: f32): return " + text).id());
  }

  Builder builder{"twin"};
  Value m = builder.dimension("rows");
  Value x = builder.input("x", DType::F32, {m, 6});
  Value w = builder.input("w", DType::F32, {6});
  Value i = builder.input("i", DType::I32, {m});
  Value s = builder.scalar("s", DType::F32, 0.5);
};

TEST_SUITE_BEGIN("builder");

TEST_CASE_FIXTURE(Twins, "operators and functions give the ID of the same text") {
  check(-x + w * 2 - 1.5 / x, "-x + w * 2 - 1.5 / x");
  check(pow(x, 3) % s + floor_divide(x, w), "x ** 3 % s + x // w");
  check(((~i & 7) | (i << 2)) ^ (i >> 1), "(~i & 7 | i << 2) ^ i >> 1");
  check(((x < w) == (x >= 0)) != ((x > s) & (x <= 1)), "((x < w) == (x >= 0)) != ((x > s) & (x <= 1))");
  check(where(isnan(x) | isinf(x), 0, clip(x, -1, s)), "where(isnan(x) | isinf(x), 0, clip(x, -1, s))");
  check(arctan2(minimum(x, w), fmod(maximum(x, 0), 2)), "arctan2(minimum(x, w), fmod(maximum(x, 0), 2))");
  check(gelu(x) / sqrt(m), "gelu(x) / sqrt(M)");
  check(cast(x, DType::BF16) * 0.1, "cast(x, bf16) * 0.1");
}

TEST_CASE_FIXTURE(Twins, "reductions and products give the ID of the same text") {
  check(sum(x), "sum(x)");
  check(var(x, {-1}, true), "var(x, axis=1, keepdims=True)");
  check(argmax(x, {0}), "argmax(x, axis=0)");
  check(softmax(x) + log_softmax(x, {0}), "softmax(x) + log_softmax(x, axis=0)");
  check(layer_norm(x, w, w) + rms_norm(x, w), "layer_norm(x, w, w) + rms_norm(x, w)");
  check(matmul(transpose(x), x), "transpose(x) @ x");
}

TEST_CASE_FIXTURE(Twins, "views give the ID of the same text") {
  check(slice(x, 0, 1, m - 1, 2), "x[1:M - 1:2]");
  check(slice(x, -1, {}, {}, -1), "x[:, ::-1]");
  check(reshape(x, {x.shape()[0] * 2, -1}), "reshape(x, [2 * M, 3])");
  check(broadcast_to(1.0, {m, 2}), "broadcast_to(1.0, [M, 2])");
  check(concat({x, x}, 1), "concat([x, x], axis=1)");
  check(take(w, i, 0), "take(w, i, axis=0)");
  check(builder.arange(m + 1), "arange(M + 1)");
}

TEST_CASE_FIXTURE(Twins, "a built fusion has its names, and prints as text with the same ID") {
  const Fusion fusion = builder.finish({{"scaled", x * s}, {"total", sum(i)}});
  CHECK(fusion.name() == "twin");
  CHECK(fusion.dimensions() == std::vector<std::string>{"rows"});
  CHECK(fusion.outputs()[1].name == "total");
  CHECK(fusion.outputs()[1].type == DType::I64);
  CHECK(fusion_of(fusion.text()).id() == fusion.id());
}

TEST_CASE("any names print as text that has the same ID, and ports have their shapes and defaults") {
  Builder odd("my model");
  const Value rows = odd.dimension("for");
  const Value a = odd.input("a/b", DType::F32, {rows, 4});
  const Value b = odd.input("a:b", DType::F32, {rows, 4});
  const Value limit = odd.scalar("inf", DType::F32, 0.5);
  const Fusion fusion =
      odd.finish({{"0]\n", minimum(a - b, std::numeric_limits<double>::infinity()) * limit}, {"for", b}});
  CHECK(fusion_of(fusion.text()).id() == fusion.id());
  CHECK(fusion.outputs()[0].shape == std::vector<std::string>{"for", "4"});
  CHECK(fusion.scalars()[0].default_value.value().number() == Scalar(0.5).number());
}

TEST_CASE_FIXTURE(Twins, "a mistake is thrown by the call that makes it, and leaves the builder usable") {
  Builder other("other");
  CHECK_REFUSED(x + other.input("z", DType::F32, {6}), "different builders");
  CHECK_REFUSED(x + cast(w, DType::F16), "cast(x, f32)");
  CHECK_REFUSED(x + transpose(x), "cannot broadcast [rows, 6] against [6, rows]");
  CHECK_REFUSED(builder.input("x", DType::F32, {1}), "two parameters named 'x'");
  CHECK_REFUSED(builder.input("z", DType::F32, {s}), "a size must be an integer");
  CHECK_REFUSED(builder.input("z", DType::F32, {-2}), "negative size");
  CHECK_REFUSED(builder.scalar("n", DType::U8, 256), "not a value of u8");
  CHECK_REFUSED(builder.finish({}), "at least one output");
  CHECK_REFUSED(builder.finish({{"y", x}, {"y", w}}), "two outputs named 'y'");
  check(x + w, "x + w");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
