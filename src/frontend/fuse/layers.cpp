// The built-in functions on images and indices.

#include "ir/layers.hpp"

#include "frontend/fuse/call.hpp"
#include "ir/indexing.hpp"

namespace fusion_cache::frontend {
namespace {

using ir::Op;
using ir::Term;
using Terms = std::vector<Term>;

struct Layer {
  std::string parameters;
  std::function<Terms(const Call&)> apply;
};

/// The first argument, which must have this many spatial axes.
Term image(const Call& c, std::size_t axes) {
  const Term x = c.term(0);
  if (x.rank() != axes + 2) {
    refuse("its input must have {} axes: a batch, channels and {} more; it has the shape {}", axes + 2, axes,
           to_string(x.shape(), x.graph().symbol_names));
  }
  return x;
}

ir::WindowArguments padded(ir::WindowArguments window, const Call& c, std::size_t padding) {
  if (!c.is_text(padding)) {
    const auto [before, after] = c.pairs(padding);
    window.before = before;
    window.after = after;
    return window;
  }
  const std::string way = c.text(padding, "");
  if (way != "same" && way != "valid") refuse("'padding' must be sizes, 'same' or 'valid', not '{}'", way);
  window.is_same = way == "same";
  return window;
}

Terms convolution(std::size_t axes, bool is_transposed, const Call& c) {
  const Term x = image(c, axes);
  ir::WindowArguments window{.stride = c.integers(3), .dilation = c.integers(is_transposed ? 7 : 5)};
  if (is_transposed) window.output_padding = c.integers(5);
  return {ir::convolution(x, c.term(1, x), c.has(2) ? std::optional(c.term(2, x)) : std::nullopt, padded(window, c, 4),
                          c.has(6) ? c.integer(6) : 1, is_transposed)};
}

Terms pool(std::size_t axes, bool averages, const Call& c) {
  const Term x = image(c, axes);
  if (!c.has(1)) refuse("a pool needs its 'kernel_size'");
  ir::WindowArguments window{.size = c.integers(1), .stride = c.integers(2)};
  if (!averages) window.dilation = c.integers(4);
  const ir::Slidings slidings = padded(window, c, 3).slidings(axes);
  return {averages ? avg_pool(x, slidings, c.flag(4), c.flag(5, true)) : max_pool(x, slidings, c.flag(5))};
}

Terms pad(const Call& c) {
  const Term x = c.term(0);
  auto [before, after] = c.pairs(1);
  // As in NumPy, two plain sizes are one pair for every axis.
  if (c.is_flat(1) && before.size() > 2) refuse("'pad_width' must be a size, a pair, or a pair for each axis");
  if (c.is_flat(1) && before.size() == 2) {
    before.pop_back();
    after.erase(after.begin());
  }
  return {ir::pad(x, before, after, c.text(2, "constant"), c.has(3) ? c.term(3, x) : x.constant(0))};
}

Terms unfold(const Call& c) {
  const Term x = c.term(0);
  const ir::Shape padding = c.has(5) ? c.shape(5) : ir::Shape{0};
  if (padding.empty() || padding.size() > 2) refuse("'padding' must be a size or a pair of sizes");
  const ir::Sliding sliding{c.integer(2), c.has(3) ? c.integer(3) : 1, c.has(4) ? c.integer(4) : 1, padding.front(),
                            padding.back()};
  return {ir::unfold(x, c.axis(1), sliding, c.has(6) ? c.term(6, x) : x.constant(0))};
}

/// Without an axis it flattens its input, as NumPy does.
Terms running_total(Op op, const Call& c) {
  const Term x = c.term(0);
  if (c.has(1)) return {x.view(op, {static_cast<std::int64_t>(c.axis(1))})};
  return {x.reshaped({element_count(x.shape())}).view(op, {0})};
}

Terms topk(const Call& c) {
  const auto [values, indices] = ir::topk(c.term(0), c.size(1), c.axis(2, -1), c.flag(3, true));
  return {values, indices};
}

Terms interpolate(const Call& c) {
  return {ir::interpolate(c.term(0), c.has(1) ? c.shape(1) : ir::Shape(), c.has(2) ? c.reals(2) : std::vector<double>(),
                          c.text(3, "nearest"), c.flag(4))};
}

Terms scatter(const Call& c) {
  const Term x = c.term(0);
  return {scatter_elements(x, c.axis(1), c.term(2), c.term(3, x), ir::scatter_join(c.text(4, "")))};
}

Terms put_along_axis(const Call& c) {
  const Term x = c.term(0);
  return {ir::scatter(x, c.axis(3), c.term(1), c.term(2, x), ir::scatter_join(c.text(4, "")))};
}

Terms index_put(const Call& c) {
  const Term x = c.term(0);
  return {ir::index_put(x, c.terms(1), c.term(2, x), c.flag(3) ? std::optional(Op::Add) : std::nullopt)};
}

const std::map<std::string, Layer>& layers() {
  static const auto kLayers = [] {
    std::map<std::string, Layer> all{
        {"argsort",
         {"x axis descending", [](const Call& c) { return Terms{argsort(c.term(0), c.axis(1, -1), c.flag(2))}; }}},
        {"index_put", {"x indices values accumulate", index_put}},
        {"interpolate", {"x size scale_factor mode align_corners", interpolate}},
        {"pad", {"x pad_width mode constant_values", pad}},
        {"put_along_axis", {"x indices values axis reduce", put_along_axis}},
        {"scatter", {"x axis index src reduce", scatter}},
        {"sort", {"x axis descending", [](const Call& c) { return Terms{sort(c.term(0), c.axis(1, -1), c.flag(2))}; }}},
        {"take_along_axis",
         {"x indices axis", [](const Call& c) { return Terms{take_along_axis(c.term(0), c.term(1), c.axis(2, -1))}; }}},
        {"topk", {"x k axis largest", topk}},
        {"unfold", {"x axis size step dilation padding value", unfold}}};
    for (const Op op : {Op::CumSum, Op::CumProd, Op::LogCumSumExp})
      all[std::string(ir::operation(op).name)] = {"x axis", std::bind_front(running_total, op)};
    for (const std::size_t axes : {1U, 2U, 3U}) {
      all[fmt::format("conv{}d", axes)] = {"x weight bias stride padding dilation groups",
                                           std::bind_front(convolution, axes, false)};
      all[fmt::format("conv_transpose{}d", axes)] = {"x weight bias stride padding output_padding groups dilation",
                                                     std::bind_front(convolution, axes, true)};
      all[fmt::format("max_pool{}d", axes)] = {"x kernel_size stride padding dilation ceil_mode",
                                               std::bind_front(pool, axes, false)};
      all[fmt::format("avg_pool{}d", axes)] = {"x kernel_size stride padding ceil_mode count_include_pad",
                                               std::bind_front(pool, axes, true)};
    }
    return all;
  }();
  return kLayers;
}

}  // namespace

std::vector<std::string> layer_names() {
  return mapped(layers(), [](const auto& entry) { return entry.first; });
}

std::optional<std::vector<std::string>> layer_parameters(const std::string& name) {
  const auto found = layers().find(name);
  return found != layers().end() ? std::optional(split(found->second.parameters, ' ')) : std::nullopt;
}

FuseValue call_layer(const std::string& name, const Call& call) {
  const auto results =
      mapped(layers().at(name).apply(call), [](const Term& result) { return FuseValue{ir::Operand{result.id()}}; });
  return results.size() == 1 ? results[0] : FuseValue::list(results);
}

}  // namespace fusion_cache::frontend
