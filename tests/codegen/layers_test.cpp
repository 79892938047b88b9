// The operations on images and indices, beside PyTorch's and NumPy's values, in each way to write them.

#include "base/collections.hpp"
#include "support/tensors.hpp"

namespace fusion_cache::test {
namespace {

const Numbers kX{3, -1, 4, 1, -5, 9, 2, 6, -5, 3, 5, 8};
const Numbers kW{1, -2, 0, 3, 2, 1, -1, 4};
const std::vector<std::int64_t> kI{2, 0, 2, 1, 2, 1, 0, 1};

std::string with_operands(const std::string& results) {
  return "def f(x: f64[12], w: f64[8], i: i64[2, 4]):\n"
         "  m, image, signal = reshape(x, [3, 4]), reshape(x, [1, 1, 3, 4]), reshape(x, [1, 2, 6])\n  return " +
         results;
}

std::vector<Numbers> results_of(const std::string& results) {
  return compute(with_operands(results), {{{12}, kX}, {{8}, kW}, {{2, 4}, {kI.begin(), kI.end()}}});
}

constexpr const char* kEach =
    "conv2d(image, reshape(w, [2, 1, 2, 2]), stride=2, padding=1), "
    "conv_transpose1d(signal, reshape(w, [2, 1, 4]), stride=2), max_pool2d(image, 2), "
    "avg_pool1d(signal, 3, ceil_mode=True), unfold(x, 0, 3, 4), pad(m, [[0, 1], [2, 0]], mode='reflect'), "
    "interpolate(signal, [4], mode='linear'), cumsum(m, 0), cumprod(m, 1), logcumsumexp(m, 1), "
    "take_along_axis(m, i, 0), m[i, i], put_along_axis(m, i, reshape(w, [2, 4]), 0, 'amax'), "
    "index_put(m, [i, i], reshape(w, [2, 4]), True), argsort(m), sort(m, 0, True), topk(m, 2)[1]";

/// `kEach`, for a builder's values or a stream's tensors.
template <class X>
std::vector<X> each_operation(const X& x, const X& w, const X& i) {
  const X m = reshape(x, {3, 4});
  const X image = reshape(x, {1, 1, 3, 4});
  const X signal = reshape(x, {1, 2, 6});
  return {conv(image, reshape(w, {2, 1, 2, 2}), {}, {.stride = {2}, .padding = {1}}),
          conv_transpose(signal, reshape(w, {2, 1, 4}), {}, {.stride = {2}}),
          max_pool(image, {2}),
          avg_pool(signal, {3}, {.ceil_mode = true}),
          unfold(x, 0, 3, 4),
          pad(m, {{0, 1}, {2, 0}}, "reflect"),
          interpolate(signal, {4}, "linear"),
          cumsum(m, 0),
          cumprod(m, 1),
          logcumsumexp(m, 1),
          take_along_axis(m, i, 0),
          gather_nd(m, {i, i}),
          put_along_axis(m, i, reshape(w, {2, 4}), 0, "amax"),
          index_put(m, {i, i}, reshape(w, {2, 4}), true),
          argsort(m),
          sort(m, 0, true),
          topk(m, 2).second};
}

void check_close(const Numbers& actual, const Numbers& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) CHECK(actual[i] == doctest::Approx(expected[i]).epsilon(1e-8));
}

TEST_SUITE_BEGIN("layers");

TEST_CASE("each gives the values of PyTorch or NumPy") {
  const std::vector<std::pair<std::string, Numbers>> cases{
      {"conv2d(image, reshape(w, [2, 1, 2, 2]), w[:2], stride=2, padding=1)",
       {10, 13, 1, -4, 21, 7, 10, 15, -3, -27, 35, 2}},
      {"conv2d(image, reshape(w, [1, 1, 2, 4]), padding='same')", {0, 29, 5, 12, 28, 15, 8, 8, 25, 13, -7, -11}},
      {"conv1d(signal, reshape(w, [4, 1, 2]), dilation=3, groups=2)", {1, 9, -14, 3, -15, 27, 7, 17, -2, 10, 14, 37}},
      {"conv3d(reshape(x, [1, 1, 2, 2, 3]), reshape(w, [1, 1, 2, 2, 2]))", {17, 52}},
      {"conv_transpose1d(signal, reshape(w, [2, 1, 4]), stride=2, padding=1, output_padding=1)",
       {-4, 9, 25, -12, 8, 12, -7, 2, 30, 20, -5, -8, 59}},
      {"conv_transpose1d(signal[..., :2], reshape(w, [2, 2, 2]), w[:4], stride=3, groups=2, dilation=2)",
       {4, 1, -5, 0, 1, 3, -2, -2, 7, -2, -2, -5, 4, 0, 2, 12, 0, 6, 1, 3, 11, -3, 3, 27}},
      {"max_pool2d(-abs(image), 2, padding=1)", {-3, -1, -1, -5, -2, -6}},
      {"max_pool1d(signal, 2, stride=2, dilation=2, ceil_mode=True)", {4, 4, -5, 2, 5, 5}},
      {"avg_pool2d(image, 2, ceil_mode=True)", {1.5, 3.25, -1, 6.5}},
      {"avg_pool1d(signal, 4, 3, 2)", {0.5, -0.25, 1, 2, 2.25, 3.25}},
      {"avg_pool1d(signal, 4, 3, 2, count_include_pad=False)", {1, -0.25, 2, 4, 2.25, 6.5}},
      {"pad(m[0], [1, 2], constant_values=7)", {7, 3, -1, 4, 1, 7, 7}},
      {"pad(m[0], [2, 5], mode='edge')", {3, 3, 3, -1, 4, 1, 1, 1, 1, 1, 1}},
      {"pad(m[0], [2, 5], mode='reflect')", {4, -1, 3, -1, 4, 1, 4, -1, 3, -1, 4}},
      {"pad(m[0], [2, 5], mode='symmetric')", {-1, 3, 3, -1, 4, 1, 1, 4, -1, 3, 3}},
      {"pad(m[0], [2, 5], mode='wrap')", {4, 1, 3, -1, 4, 1, 3, -1, 4, 1, 3}},
      {"interpolate(signal, [4])", {3, -1, 1, -5, 2, 6, 3, 5}},
      {"interpolate(signal[:, :1], scale_factor=2, mode='linear')",
       {3, 2, 0, 0.25, 2.75, 3.25, 1.75, -0.5, -3.5, -1.5, 5.5, 9}},
      {"interpolate(image, [5, 2], mode='bilinear', align_corners=True)", {3, 1, -1, 3.5, -5, 6, -5, 7, -5, 8}},
      {"interpolate(image, [3, 2], mode='bicubic')", {0.53125, 2.96875, 2.65625, 3.34375, -1.1875, 6.6875}},
      {"unfold(x, 0, 3, 4)", {3, -1, 4, -5, 9, 2, -5, 3, 5}},
      {"take_along_axis(m, i, axis=0)", {-5, -1, 5, 6, -5, 9, 4, 6}},
      {"m[i[0], i[1]]", {5, -1, -5, 9}},
      {"m[:, i[0] - 3]", {1, -1, 1, 4, 6, 9, 6, 2, 8, 3, 8, 5}},
      {"put_along_axis(m, i, reshape(w, [2, 4]), 0)", {3, -2, -1, 1, -5, 1, 2, 4, 2, 3, 0, 8}},
      {"scatter(m, 1, i, reshape(w, [2, 4]), reduce='sum')", {1, 2, 5, 1, -6, 14, 4, 6, -5, 3, 5, 8}},
      {"scatter(m, 1, i, reshape(w, [2, 4]), reduce='prod')", {-6, -3, 0, 1, 5, 36, 4, 6, -5, 3, 5, 8}},
      {"scatter(m, 1, i, reshape(w, [2, 4]), reduce='amax')", {3, 3, 4, 1, -1, 9, 2, 6, -5, 3, 5, 8}},
      {"index_put(m, [i[0], i[1]], w[:4], accumulate=True)", {3, -3, 4, 1, -5, 12, 2, 6, -5, 3, 6, 8}},
      {"cumsum(m, axis=0)", {3, -1, 4, 1, -2, 8, 6, 7, -7, 11, 11, 15}},
      {"cumprod(m, axis=1)", {3, -3, -12, -12, -5, -45, -90, -540, -5, -15, -75, -600}},
      {"logcumsumexp(x[:3] * 300, axis=0)", {900, 900, 1200}},
      {"sort(m, axis=0, descending=True)", {3, 9, 5, 8, -5, 3, 4, 6, -5, -1, 2, 1}},
      {"argsort(x)", {4, 8, 1, 3, 6, 0, 9, 2, 10, 7, 11, 5}},
      {"argsort(x, descending=True)", {5, 11, 7, 10, 2, 0, 9, 6, 3, 1, 4, 8}},
      {"topk(m, 2)[0]", {4, 3, 9, 6, 8, 5}},
      {"topk(m, 1, axis=0, largest=False)[1]", {1, 0, 1, 0}},
  };
  for (const auto& [text, expected] : cases) {
    INFO(text);
    const std::vector<std::string> contents{bytes_of(DType::F64, kX), bytes_of(DType::F64, kW),
                                            bytes_of(DType::I64, {kI.begin(), kI.end()})};
    const Fusion fusion = fusion_of(with_operands("cast(" + text + ", f64)"));
    check_close(mapped(reference_outputs(fusion, {}, contents).at(0), [](const auto& y) { return y.value.real(); }),
                expected);
  }
}

TEST_CASE("the builder gives the ID that the text does, and tensors give its values") {
  Builder builder("f");
  const Value x = builder.input("x", DType::F64, {12});
  const Value w = builder.input("w", DType::F64, {8});
  const Value i = builder.input("i", DType::I64, {2, 4});
  std::vector<std::pair<std::string, Value>> outputs;
  for (const Value& y : each_operation(x, w, i)) outputs.emplace_back(fmt::format("y{}", outputs.size()), y);
  CHECK(builder.finish(outputs).id() == fusion_of(with_operands(kEach)).id());

  const Stream stream(cache());
  const std::vector<Tensor> tensors = each_operation(stream.tensor<double>({12}, kX), stream.tensor<double>({8}, kW),
                                                     stream.tensor<std::int64_t>({2, 4}, kI));
  const std::vector<Numbers> expected = results_of(kEach);
  REQUIRE(tensors.size() == expected.size());
  for (std::size_t which = 0; which < tensors.size(); ++which)
    check_close(cast(tensors[which], DType::F64).read<double>(), expected[which]);
}

TEST_CASE("an index out of range is clamped where it reads and dropped where it writes, and NaN sorts last") {
  const std::vector<Numbers> y = compute(
      "def f(x: f32[4], i: i64[4]):\n"
      "  return take_along_axis(x, i, 0), put_along_axis(x, i, 7, 0), argsort(x), argsort(x, descending=True)",
      {{{4}, {2, NAN, -0.0, 0}}, {{4}, {1e18, -1e18, -3, 4}}});
  CHECK(identical(y[0], {0, 2, NAN, 0}));
  CHECK(identical(y[1], {2, 7, -0.0, 0}));
  CHECK(y[2] == Numbers{2, 3, 0, 1});
  CHECK(y[3] == Numbers{1, 0, 2, 3});
}

TEST_CASE("the formulas that exporters write keep their values") {
  const Fusion guarded = fusion_of(
      "def f(q: f32[20, 16], v: f32[20, 16]):\n  i = arange(20)\n"
      "  p = softmax(where(i < i[:, None], q @ transpose(q), -inf))\n  return where(isnan(p), 0, p) @ v");
  const Numbers attended = compute(guarded, {{{20, 16}, {0.5}}, {{20, 16}, {3}}}).at(0);
  CHECK(attended.front() == 0);
  CHECK(attended.back() == doctest::Approx(3));
  CHECK(compute("def f(x: f32[2]): s = x - max(x, keepdims=True); return s - log(sum(exp(s), keepdims=True))",
                {{{2}, {20, 0}}})[0][0] == doctest::Approx(-std::exp(-20)).scale(0));
  check_against_reference(fusion_of("def f(x: f16[N]): return x * (erf(x * 3 / 1.4140625) + 1)"), {5000});
}

TEST_CASE("arguments that do not fit are refused by name") {
  for (const auto& [text, message] :
       std::vector<std::pair<std::string, const char*>>{{"conv2d(signal, w)", "must have 4 axes"},
                                                        {"conv1d(signal, reshape(w, [2, 1, 4]))", "groups=1"},
                                                        {"conv1d(signal, reshape(w, [1, 2, 4]), stride=0)", "stride"},
                                                        {"pad(x, 1, mode='mirror')", "'mirror'"},
                                                        {"topk(x, 13)", "13"},
                                                        {"topk(x, 1)[2]", "outside a list of 2 items"},
                                                        {"take_along_axis(m, w, 0)", "indices"}}) {
    INFO(text);
    CHECK_REFUSED(fusion_of(with_operands(text)), message);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
