#include "ir/layers.hpp"

#include <map>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/indexing.hpp"
#include "ir/resize.hpp"

namespace fusion_cache::ir {
namespace {

template <class T>
std::vector<T> for_each_axis(const std::vector<T>& given, std::size_t axes, const T& otherwise, std::string_view name) {
  if (given.size() > 1 && given.size() != axes)
    refuse("'{}' needs one item, or one for each of {} axes, and got {}", name, axes, given.size());
  return given.size() == axes ? given : std::vector<T>(axes, given.empty() ? otherwise : given[0]);
}

template <class T>
T named(const std::map<std::string_view, T>& choices, std::string_view name, std::string_view argument) {
  if (choices.contains(name)) return choices.at(name);
  refuse("'{}' must be one of {}, not '{}'", argument,
         join(mapped(choices, [](const auto& choice) { return fmt::format("'{}'", choice.first); })), name);
}

std::size_t spatial_axes(const Term& x) {
  if (x.rank() < 3)
    refuse("an image needs a batch, channels and more axes, and got {}", to_string(x.shape(), x.graph().symbol_names));
  return x.rank() - 2;
}

}  // namespace

Slidings WindowArguments::slidings(std::size_t axes) const {
  const auto sizes = for_each_axis<std::int64_t>(size, axes, 1, "kernel_size");
  const auto strides = stride.empty() ? sizes : for_each_axis<std::int64_t>(stride, axes, 1, "stride");
  const auto dilations = for_each_axis<std::int64_t>(dilation, axes, 1, "dilation");
  const auto extra = for_each_axis<std::int64_t>(output_padding, axes, 0, "output_padding");
  const Shape befores = for_each_axis<Size>(before, axes, 0, "padding");
  const Shape afters = for_each_axis<Size>(after, axes, 0, "padding");
  return tabulated(axes, [&](std::size_t i) {
    Sliding sliding{sizes[i], strides[i], dilations[i], befores[i], afters[i] - extra[i]};
    if (!is_same) return sliding;
    if (sliding.stride != 1) refuse("padding='same' needs a stride of 1");
    sliding.before = floor_divide(sliding.span() - 1, 2);
    sliding.after = sliding.span() - 1 - sliding.before;
    return sliding;
  });
}

Term with_bias(const Term& image, const Term& bias) {
  if (bias.rank() != 1) refuse("a bias needs one axis, not {}", to_string(bias.shape(), bias.graph().symbol_names));
  Shape shape = bias.shape();
  shape.resize(image.rank() - 1, 1);
  return image + bias.reshaped(shape);
}

Term convolution(const Term& x, const Term& weights, const std::optional<Term>& bias, WindowArguments window,
                 std::int64_t groups, bool is_transposed) {
  if (window.stride.empty()) window.stride = {1};
  if (!is_transposed && !window.output_padding.empty()) refuse("only a transposed convolution has 'output_padding'");
  const Shape kernel = weights.shape();
  if (kernel.size() == spatial_axes(x) + 2)
    window.size = mapped(std::span(kernel).subspan(2), std::mem_fn(&Size::constant));
  const Term y = (is_transposed ? conv_transpose : conv)(x, weights, window.slidings(spatial_axes(x)), groups);
  return bias ? with_bias(y, *bias) : y;
}

Term pad(Term x, const Shape& before, const Shape& after, std::string_view mode, const Term& fill) {
  const auto border = named<std::optional<Border>>({{"constant", std::nullopt},
                                                    {"edge", Border::Edge},
                                                    {"reflect", Border::Reflect},
                                                    {"symmetric", Border::Symmetric},
                                                    {"wrap", Border::Wrap}},
                                                   mode, "mode");
  const Shape befores = for_each_axis<Size>(before, x.rank(), 0, "pad_width");
  const Shape afters = for_each_axis<Size>(after, x.rank(), 0, "pad_width");
  for (std::size_t axis = 0; axis < x.rank(); ++axis)
    x = border ? pad(x, axis, befores[axis], afters[axis], *border) : pad(x, axis, befores[axis], afters[axis], fill);
  return x;
}

Term interpolate(const Term& x, const Shape& sizes, const std::vector<double>& scales, std::string_view mode,
                 bool aligns_corners) {
  using enum Resampling::Filter;
  using enum Resampling::Mapping;
  const Resampling linear{Linear, aligns_corners ? AlignCorners : HalfPixel};
  const auto how = named<Resampling>({{"nearest", {Nearest, Asymmetric, Resampling::Rounding::Floor}},
                                      {"nearest-exact", {Nearest, HalfPixel, Resampling::Rounding::HalfUp}},
                                      {"linear", linear},
                                      {"bilinear", linear},
                                      {"trilinear", linear},
                                      {"bicubic", {Cubic, linear.mapping}}},
                                     mode, "mode");
  if (sizes.empty() == scales.empty()) refuse("'interpolate' needs either a size or a scale_factor");
  if (aligns_corners && how.filter == Nearest) refuse("'align_corners' does not go with the mode '{}'", mode);
  const std::size_t axes = spatial_axes(x);
  return resize(x,
                tabulated(axes,
                          [&](std::size_t i) {
                            return sizes.empty() ? ResizedAxis::by_scale(
                                                       x, i + 2, for_each_axis(scales, axes, 1.0, "scale_factor")[i])
                                                 : ResizedAxis{i + 2, for_each_axis<Size>(sizes, axes, 0, "size")[i]};
                          }),
                how);
}

std::optional<Op> scatter_join(std::string_view reduce) {
  if (reduce.empty()) return std::nullopt;
  return find_operation(named<std::string_view>({{"sum", "+"}, {"prod", "*"}, {"amin", "minimum"}, {"amax", "maximum"}},
                                                reduce, "reduce"),
                        2)
      ->op;
}

Term covered_by(Term x, const Term& indices, std::size_t axis) {
  for (std::size_t other = 0; other < x.rank() && x.rank() == indices.rank(); ++other) {
    if (other == axis || x.extent(other) == indices.extent(other)) continue;
    Shape shape = x.shape();
    shape[other] = indices.extent(other);
    x = x.sliced(other, {}, shape[other]).reshaped(shape);
  }
  return x;
}

Term scatter_elements(const Term& x, std::size_t axis, Term indices, Term updates, std::optional<Op> join) {
  if (indices.rank() != x.rank()) return scatter(x, axis, indices, updates, join);
  updates = updates.rank() == 0 ? updates.stretched(indices.shape()) : covered_by(updates, indices, x.rank());
  // The lines that the indices leave out get updates that are out of range.
  for (std::size_t other = 0; other < x.rank(); ++other) {
    const Size missing = x.extent(other) - indices.extent(other);
    if (other == axis || missing == 0) continue;
    if (missing.is_constant() && missing.constant() < 0)
      refuse("'scatter' got indices that are longer than the tensor on axis {}", other);
    indices = indices.type() == DType::U64 ? from_start(indices, 0) : indices.as(DType::I64);
    indices = pad(indices, other, 0, missing, indices.size(x.extent(axis)));
    updates = pad(updates, other, 0, missing, updates.constant(0));
  }
  return scatter(x, axis, indices, updates, join);
}

}  // namespace fusion_cache::ir
