#include "base/collections.hpp"
#include "base/text.hpp"
#include "support/tensors.hpp"

namespace fusion_cache::test {
namespace {

const Sizes kSizes{3, 4};
constexpr const char* kParameters = "x: f64[M, N], y: f64[N], z: f64[M, 1], w: f64[2, N, M], i: i64[2, 3]";

const std::vector<std::string> kExpressions{"x[1:, ::-2]",
                                            "x[-1, :-1:2] * y[3]",
                                            "transpose(w, [2, 0, 1])",
                                            "reshape(x, [N, M]) * w",
                                            "broadcast_to(z, [2, M, N])",
                                            "concat([x, z, x * x], axis=1)",
                                            "take(x, i - 2, axis=1)",
                                            "take(w, i, axis=0)",
                                            "sum(x * z, axis=0)",
                                            "prod(x, axis=1)",
                                            "prod(x - where(arange(N) == 1, x, 0), axis=1) + sum(x)",
                                            "mean(w, axis=[0, 2], keepdims=True)",
                                            "var(x * y, axis=1)",
                                            "min(x, axis=0) * max(w)",
                                            "logsumexp(x, axis=1)",
                                            "softmax(w, axis=[0, 1])",
                                            "log_softmax(x * y)",
                                            "layer_norm(x, y, z, eps=z * z)",
                                            "layer_norm(y, x, 1)",
                                            "rms_norm(x, y)",
                                            "x @ w",
                                            "w @ x",
                                            "y @ w",
                                            "x @ y",
                                            "y @ y",
                                            "where(x > y, x * z, -y)",
                                            "cast(cast(x, i32), f64) * x + x ** 2 + 2 ** y + 3 / z"};

Fusion forward(const std::string& expression) {
  return fusion_of(fmt::format("def f({}): return {}", kParameters, expression));
}

/// The result is weighted unevenly, so that no error can cancel out.
std::string loss_of(const std::string& expression) { return fmt::format("sum(sin({}))", expression); }

Fusion backward(const std::string& expression) {
  return fusion_of(
      fmt::format("def f({}):\n  r = {}\n  return grad(r, cos(r), [x, y, z, w])", kParameters, expression));
}

void check_against_finite_differences(const std::string& expression) {
  constexpr double kStep = 1e-6;
  INFO(expression);
  const Fusion loss = forward(loss_of(expression));
  const std::vector<std::string> contents = random_contents(loss, kSizes, 0.1);
  const auto derived = reference_outputs(backward(expression), kSizes, contents);
  for (std::size_t which = 0; which < derived.size(); ++which) {
    for (std::size_t i = 0; i < derived[which].size(); ++i) {
      const auto moved = [&](double step) {
        std::vector<std::string> changed = contents;
        Numbers values = numbers_of(DType::F64, changed[which]);
        values[i] += step;
        changed[which] = bytes_of(DType::F64, values);
        return reference_outputs(loss, kSizes, changed)[0][0].value.real();
      };
      CHECK(derived[which][i].value.real() ==
            doctest::Approx((moved(kStep) - moved(-kStep)) / (2 * kStep)).epsilon(1e-6));
    }
  }
}

TEST_SUITE_BEGIN("derivatives");

TEST_CASE("every elementwise operation on floats agrees with finite differences, with broadcasts summed back") {
  for (const ir::Operation& row : ir::operations()) {
    if (row.category != ir::Category::Elementwise || row.on_floats.compute == nullptr || row.gives_bool) continue;
    // Each within its domain, and on both sides of 0 where that is in it.
    const bool needs_positive =
        contains(std::vector<std::string_view>{"**", "sqrt", "rsqrt", "log", "log2", "log10"}, row.name);
    const std::string x = row.name == "arccosh" ? "(x + 1)" : needs_positive ? "x" : "(x * 0.9 - 1)";
    const auto operands = part_of<std::string>({x, row.arity == 3 ? "(y - 1)" : "(y / 3)", "(z - 0.5)"}, 0,
                                               static_cast<std::size_t>(row.arity));
    check_against_finite_differences(!row.is_operator() ? fmt::format("{}({})", row.name, join(operands))
                                     : row.arity == 1   ? fmt::format("{}{}", row.name, x)
                                                        : join(operands, row.name));
  }
}

TEST_CASE("views, reductions, normalisations and products agree with finite differences") {
  for (const std::string& expression : kExpressions) check_against_finite_differences(expression);
  check_against_finite_differences("grad(tanh(x @ y), 1, y)");
}

TEST_CASE("windows, scatters and running totals agree with finite differences") {
  for (const char* expression :
       {"conv1d(w, x[..., None], z[:, 0], padding=1)",
        "conv2d(w[None], reshape(x[:2, :4], [2, 1, 2, 2]), stride=2, padding=2, dilation=2, groups=2)",
        "conv_transpose1d(w, transpose(x)[:, None, :3], stride=2, padding=1, output_padding=1)",
        "max_pool2d(w[None], 2, 1, 1)", "avg_pool1d(w, 2, ceil_mode=True)", "unfold(x, 1, 2, 1, 2, 1, y[0])",
        "pad(x, 2, mode='reflect')", "interpolate(w, [5], mode='linear')",
        "take_along_axis(w[0, :, :3], i - 2, axis=0)", "x[i % 3, i]", "sort(x) * y", "cumsum(x, 1)",
        "logcumsumexp(w, 1)", "cumprod(x - where(arange(N) == 1, x, 0), 1) + cumprod(x, 0)",
        "put_along_axis(w[0, :, :3], i - 1, w[1, :2, :3], 0)", "put_along_axis(w[0, :, :3], i, w[1, :2, :3], 0, 'sum')",
        "put_along_axis(w[0, :, :3], i, w[1, :2, :3], 0, 'prod')",
        "put_along_axis(w[0, :, :3], i, w[1, :2, :3], 0, 'amax')"})
    check_against_finite_differences(expression);
}

TEST_CASE("a tape gives the gradient of a convolution and a pool") {
  const Stream stream(cache());
  const Tensor x = stream.tensor<float>({1, 1, 5}, std::vector<float>{1, 5, 2, 0, 3});
  const Tensor w = stream.tensor<float>({1, 1, 2}, std::vector<float>{2, 1});
  Tape tape;
  const std::vector<Tensor> flows = tape.grad(sum(max_pool(conv(x, w), {2})), {x, w});
  CHECK(flows[0].read<float>() == std::vector<float>{0, 2, 3, 1, 0});
  CHECK(flows[1].read<float>() == std::vector<float>{7, 2});
}

TEST_CASE("a tape on tensors gives what grad gives in a fusion") {
  const Stream stream(cache());
  for (const std::string& expression : kExpressions) {
    INFO(expression);
    const std::vector<std::string> contents = random_contents(forward(expression), kSizes, 0.1);
    const std::vector<Tensor> inputs = upload(forward(expression), kSizes, stream, contents);
    Tape tape;
    const std::vector<Tensor> flows =
        tape.grad(replay(forward(loss_of(expression)), kSizes, stream, inputs).at(0), part_of(inputs, 0, 4));
    const auto expected = reference_outputs(backward(expression), kSizes, contents);
    for (std::size_t which = 0; which < flows.size(); ++which) {
      const Numbers actual = flows[which].read<double>();
      REQUIRE(actual.size() == expected[which].size());
      for (std::size_t i = 0; i < actual.size(); ++i)
        CHECK(actual[i] == doctest::Approx(expected[which][i].value.real()).epsilon(1e-10));
    }
  }
}

TEST_CASE("a backward pass is a fusion like any other") {
  const Fusion layer = fusion_of(
      "def f(x: f16[T, 24], w: f16[24, 40], dy: f16[T, 40], s: f32 = 1):\n"
      "  dx, dw, ds = grad(gelu(x @ w) * s, dy, [x, w, s])\n  return dx, dw, ds");
  check_against_reference(layer, {9});
  CHECK(fusion_of(layer.text()).id() == layer.id());
  const std::string head = "def f(x: f32[4]):\n";
  CHECK(fusion_of(head + "  a = exp(x)\n  b = sin(x)\n  c = -x\n  return grad(a * b * c, 1, x)").id() ==
        fusion_of(head + "  c = -x\n  b = sin(x)\n  a = exp(x)\n  return grad(a * b * c, 1, x)").id());
  CHECK_REFUSED(fusion_of("def f(x: i32[4]): return grad(x, 1, [x])"), "'grad' needs floats, not i32");
  CHECK_REFUSED(fusion_of("def f(x: f32[4], d: f32[5]): return grad(x, d, [x])"), "cannot make [5] into [4]");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
