// Operators that read between an image's pixels.

#include "ir/indexing.hpp"
#include "ir/resize.hpp"
#include "ir/windows.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Resampling;
using ir::Shape;
using ir::Size;
using ir::Term;

/// The schema has checked the value.
template <class Choice>
Choice chosen(const std::vector<std::string_view>& names, const std::string& value) {
  return static_cast<Choice>(position_of(names, value));
}

Resampling::Filter filter_of(const std::string& mode) {
  return mode.ends_with("linear")  ? Resampling::Filter::Linear
         : mode.ends_with("cubic") ? Resampling::Filter::Cubic
                                   : Resampling::Filter::Nearest;
}

/// Gives all the axes one scale: the least or the greatest that their lengths ask for.
void keep_aspect_ratio(std::vector<ir::ResizedAxis>& axes, const Term& x, bool takes_least) {
  const auto extent = [&](const ir::ResizedAxis& to) { return static_cast<double>(x.extent(to.axis).constant()); };
  const auto scales = mapped(axes, [&](const ir::ResizedAxis& to) {
    if (!to.length.is_constant() || !x.extent(to.axis).is_constant() || extent(to) == 0)
      refuse("keeping the aspect ratio needs sizes that are constant, and not 0");
    return static_cast<double>(to.length.constant()) / extent(to);
  });
  for (ir::ResizedAxis& to : axes) {
    to.scale = takes_least ? std::ranges::min(scales) : std::ranges::max(scales);
    to.length = convert(ir::Number::of_real(*to.scale * extent(to) + 0.5), DType::F64, DType::I64).bits;
  }
}

Terms resize(const Call& c) {
  const Term x = c[0];
  const bool is_early = c.op() == "Upsample" || c.opset < 11;
  Resampling how{
      filter_of(c.text("mode")),
      chosen<Resampling::Mapping>({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                   "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"},
                                  c.text("coordinate_transformation_mode", is_early ? "asymmetric" : "half_pixel")),
      chosen<Resampling::Rounding>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"},
                                   c.text("nearest_mode", is_early ? "floor" : "round_prefer_floor")),
      c.real("cubic_coeff_a", -0.75),
      c.flag("antialias"),
      c.flag("exclude_outside"),
      c.real("extrapolation_value", 0)};
  const Integers named = c.integers("axes", SIZE_MAX).value_or(axes_from(0, x.rank()));
  const std::vector<double> scales = c.reals("scales", is_early ? 1 : 2);
  const Shape sizes = c.sizes("sizes", 3).value_or(Shape());
  const std::vector<double> roi = how.mapping == Resampling::Mapping::Crop ? c.reals("roi", 1) : std::vector<double>();
  if (scales.size() + sizes.size() != named.size() || (!scales.empty() && !sizes.empty()))
    refuse("it needs either a scale or a size for each of {} axes", named.size());
  if (!roi.empty() && roi.size() != 2 * named.size()) refuse("its 'roi' needs a start and an end for each axis");
  std::vector<ir::ResizedAxis> axes = tabulated(named.size(), [&](std::size_t i) {
    const std::size_t axis = axis_in(x.rank(), named[i]);
    ir::ResizedAxis to =
        sizes.empty() ? ir::ResizedAxis::by_scale(x, axis, scales[i]) : ir::ResizedAxis{axis, sizes[i]};
    // ONNX Runtime multiplies in f32, where 10 * 0.7 is 7.
    if (const Size extent = x.extent(axis); sizes.empty() && extent.is_constant())
      to.length = convert(ir::Number::of_real(static_cast<float>(extent.constant()) * static_cast<float>(scales[i])),
                          DType::F64, DType::I64)
                      .bits;
    if (!roi.empty()) std::tie(to.start, to.end) = std::pair(roi[i], roi[named.size() + i]);
    return to;
  });
  if (const std::string policy = c.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch" && !sizes.empty())
    keep_aspect_ratio(axes, x, policy == "not_larger");
  if (!is_early || how.filter != Resampling::Filter::Nearest) return {ir::resize(x, axes, how)};
  Term y = x;
  for (const ir::ResizedAxis& to : axes) {
    how.rounding = to.scale.value_or(1) < 1 ? Resampling::Rounding::Ceil : Resampling::Rounding::Floor;
    y = ir::resize(y, {to}, how);
  }
  return {y};
}

class GridSampler {
 public:
  explicit GridSampler(const Call& c)
      : x_(c[0]),
        how_{filter_of(c.text("mode", "linear"))},
        padding_(c.text("padding_mode", "zeros")),
        aligns_(c.flag("align_corners")),
        shape_(c.with_rank(1, x_.rank()).shape()) {
    if (x_.rank() < 3 || shape_.back() != std::ssize(shape_) - 2)
      refuse("its grid needs a coordinate for each axis of the image");
    shape_.pop_back();
    const Size points = element_count(std::span(shape_).subspan(1));
    const Term grid = c[1].reshaped({shape_[0], 1, points, std::ssize(shape_) - 1});
    // The grid names the last axis first.
    for (std::int64_t i = std::ssize(shape_) - 1; i-- > 0;) {
      const Term unit = grid.sliced(3, i, i + 1).reshaped({shape_[0], 1, points}).as(ir::arithmetic_type(grid.type()));
      sources_.push_back(source(unit, x_.extent(2 + sources_.size())));
    }
    shape_.insert(shape_.begin() + 1, x_.extent(1));
  }

  [[nodiscard]] Term result() const { return sampled(0, x_.positions(1).constant(0)).reshaped(shape_).as(x_.type()); }

 private:
  [[nodiscard]] Term source(const Term& unit, const Size& extent) const {
    const Term last = unit.size(extent - 1);
    Term position = aligns_ ? (unit + 1) / 2 * last : ((unit + 1) * unit.size(extent) - 1) / 2;
    if (how_.filter == Resampling::Filter::Nearest) position = f("round", position);
    // Far positions must not overflow as integers. Taps that are outside meet the border themselves.
    return f("clip", position, -0x1p30, 0x1p30);
  }

  /// Of the axes from `axis` on, where `line` is the position on those before.
  [[nodiscard]] Term sampled(std::size_t axis, const Term& line) const {
    if (axis == sources_.size()) {
      const Term flat = x_.reshaped({x_.extent(0), x_.extent(1), element_count(part_of(x_.shape(), 2, x_.rank()))});
      const Term value = take_along_axis(flat, line, 2);
      return how_.filter == Resampling::Filter::Nearest ? value : value.as(sources_[0].type());
    }
    const Size extent = x_.extent(axis + 2);
    const auto at = [&](const Term& tap) {
      const Term index = tap.as(DType::I64);
      const ir::Border border = padding_ != "reflection" ? ir::Border::Edge
                                : aligns_                ? ir::Border::Reflect
                                                         : ir::Border::Symmetric;
      const Term value = sampled(axis + 1, line * index.size(extent) + folded_into(index, extent, border));
      return padding_ == "zeros" ? where((0 <= index) & (index < index.size(extent)), value, 0) : value;
    };
    const Term& centre = sources_[axis];
    if (how_.filter == Resampling::Filter::Nearest) return at(centre);
    const int reach = how_.filter == Resampling::Filter::Linear ? 1 : 2;
    std::optional<Term> sum;
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      const Term tap = f("floor", centre) + offset;
      const Term term = at(tap) * filter_weight(tap - centre, how_);
      sum = sum ? *sum + term : term;
    }
    return sum.value();
  }

  Term x_;
  Resampling how_;
  std::string padding_;
  bool aligns_;
  Shape shape_;  // of the result
  Terms sources_;
};

}  // namespace

Operators sampling_operators() {
  return {{"GridSample", [](const Call& c) { return Terms{GridSampler(c).result()}; }},
          {"Resize", resize},
          {"Upsample", resize}};
}

}  // namespace fusion_cache::onnx
