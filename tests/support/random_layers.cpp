// Layers on images, indexing and quantised weights, whose arguments must fit each other.

#include "support/author.hpp"

namespace fusion_cache::test {
namespace {

/// Adds layers to an image `x` with some spatial axes, and follows its channels. Every window fits an axis of 1.
class Network {
 public:
  Network(Author& author, std::string axes, int channels)
      : author_(author), axes_(std::move(axes)), channels_(channels) {}

  void add_layer() {
    const std::string kind = author_.pick({"conv", "conv", "conv", "conv_transpose", "pool", "pad", "resize", "norm"});
    if (kind.starts_with("conv")) return convolve(kind);
    if (kind == "pool") return pool();
    if (kind == "norm") return normalise();
    if (kind == "resize") return resize();
    const std::string mode = author_.pick({"constant", "edge", "symmetric", "wrap"});
    author_.line(fmt::format("x = pad(x, [[0, 0], [0, 0], {}], mode='{}')", for_each_axis("[2, 1]"), mode));
  }

 private:
  [[nodiscard]] std::string for_each_axis(const std::string& text) const {
    return join(std::vector<std::string>(std::stoul(axes_), text));
  }
  std::string weight(const std::string& shape) {
    const std::string name = fmt::format("w{}", weights_++);
    author_.parameter(fmt::format("{}: $type[{}]", name, shape));
    return name;
  }

  void convolve(const std::string& kind) {
    const int groups = author_.one_in(4) ? channels_ : channels_ % 2 == 0 && author_.one_in(4) ? 2 : 1;
    const int each = std::stoi(groups > 2 ? author_.pick({"1", "2"}) : author_.pick({"3", "8", "16", "32"}));
    const int size = std::stoi(author_.pick({"1", "2", "3", "3"}));
    const int dilation = author_.one_in(4) ? 2 : 1;
    const std::string stride = author_.pick({"1", "1", "2"});
    const bool is_plain = kind == "conv";
    const std::string w =
        weight(fmt::format("{}, {}, {}", is_plain ? groups * each : channels_, is_plain ? channels_ / groups : each,
                           for_each_axis(std::to_string(size))));
    channels_ = groups * each;
    const std::string bias = author_.one_in(2) ? weight(std::to_string(channels_)) : "None";
    author_.line(fmt::format("x = {}{}d(x, {} / 4, {}, stride={}, padding={}, dilation={}, groups={})", kind, axes_, w,
                             bias, stride, ((size - 1) * dilation + (is_plain ? 1 : 0)) / 2, dilation, groups));
    author_.line("x = " + author_.pick({"x", "relu(x)", "x + relu(x)"}));
  }

  void pool() {
    const std::string kind = author_.pick({"max", "avg"});
    const std::string window = author_.pick({"3, 2, 1", "2, 1, 1", "3, 2, 1, ceil_mode=True"});
    author_.line(fmt::format("x = {}_pool{}d(x, {})", kind, axes_, window));
  }

  void normalise() {
    for (const char* step : {"-", "*", "+"}) {
      const std::string w = weight(fmt::format("{}, {}", channels_, for_each_axis("1")));
      author_.line(fmt::format("x = x {} {}", step, w));
    }
  }

  void resize() {
    const std::string linear = axes_ == "1" ? "linear" : axes_ == "2" ? "bilinear" : "trilinear";
    const std::string mode = author_.pick({"nearest", linear});
    author_.line(fmt::format("x = interpolate(x, [{}], mode='{}')", for_each_axis(author_.pick({"3", "4"})), mode));
  }

  Author& author_;
  std::string axes_;
  int channels_;
  int weights_ = 0;
};

}  // namespace

RandomGraph random_layers(std::uint64_t seed) {
  Author author(seed);
  author.define("type", author.pick({"f32", "f32", "f16", "bf16"}));
  const std::string axes = author.pick({"1", "2", "2", "3"});
  const std::string channels = author.pick({"1", "3", "4", "16"});
  author.size("B", {1, 2});
  author.size("H", {1, 2, 5}, false);
  author.size("W", axes == "1" ? Sizes{1, 9, 40} : Sizes{3, 6});
  author.parameter(fmt::format("x: $type[$B, {}, {}$W]", channels,
                               axes == "1"   ? ""
                               : axes == "2" ? "$H, "
                                             : "2, $H, "));
  Network network(author, axes, std::stoi(channels));
  for (int more = std::stoi(author.pick({"1", "2", "2"})); more > 0; --more) network.add_layer();
  author.line("return " + author.pick({"x", "x", "mean(x, axis=-1)", "concat([x, -x], axis=1)"}));
  return author.finish();
}

RandomGraph random_indexing(std::uint64_t seed) {
  Author author(seed);
  const std::string type = author.pick({"f32", "f16", "f64", "i32", "u8"});
  author.define("type", type);
  author.define("index", author.pick({"i8", "i32", "i64", "u16"}));
  author.size("M", {1, 3, 20});
  author.size("N", {1, 7, 33, 130});
  author.size("K", {1, 4, 50});
  author.parameter("x: $type[$M, $N], i: $index[$M, $K], u: $type[$M, $K]");
  author.line("j = " + author.pick({"i", "fmod(i, 9)", "fmod(i, 40)"}));
  author.define("join", author.pick({"", "sum", "prod", "amin", "amax"}));
  author.define("axis", author.pick({"0", "1", "1"}));
  author.line(
      "return " +
      author.pick({"take_along_axis(x, j, axis=1) + u", "x[j[:, :1], j]", "put_along_axis(x, j, u, 1, reduce='$join')",
                   "put_along_axis(transpose(x), transpose(j), transpose(u), 0, reduce='$join')",
                   "index_put(x, [j[:, ::-1], j], u, accumulate=True)", "cumsum(x, axis=$axis)",
                   "cumprod(x[:, ::-1], axis=$axis)", "logcumsumexp(cast(x, f32), axis=$axis)",
                   "sort(x, axis=$axis), argsort(-x, axis=$axis, descending=True)", "topk(x, 1, axis=$axis)"}));
  return author.finish();
}

RandomGraph random_quantised_product(std::uint64_t seed) {
  Author author(seed);
  author.define("type", author.pick({"f16", "f16", "bf16", "f32"}));
  author.size("M", {1, 2, 7, 16, 40});
  author.size("N", {16, 50, 64}, false);
  author.size("G", {1, 3, 8}, false);
  author.size("L", {16, 32, 32, 64}, false);
  author.parameter("x: $type[$M, $G * $L]");
  if (author.one_in(3)) {
    author.parameter(fmt::format("codes: {}[$N, $G, $L]", author.pick({"i8", "u8"})));
  } else {
    author.parameter("b: u8[$N, $G, $L // 2, 1]");
    author.line("halves = " +
                author.pick({"concat([b & 15, b >> 4], axis=3)", "concat([b // 16, b % 16], axis=3)",
                             "(b >> cast(arange(2) * 4, u8)) & 15", "cast(concat([b << 4, b], axis=3), i8) >> 4"}));
    author.line("codes = reshape(halves, [$N, $G, $L])");
  }
  author.parameter(author.pick({"scales: $type[$N, $G, 1]", "scales: $type[$N, 1, 1]"}));
  const std::string zero = author.pick({"", " - 8", " - cast(zeros, $type)", " - 0.5"});
  if (zero.ends_with(')')) author.parameter("zeros: u8[$N, $G, 1]");
  author.line(fmt::format("w = reshape((cast(codes, $type){}) * scales, [$N, $G * $L])", zero));
  author.line("return " + author.pick({"x @ transpose(w)", "relu(x @ transpose(w)) / 64"}));
  return author.finish();
}

}  // namespace fusion_cache::test
