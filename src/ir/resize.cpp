#include "ir/resize.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "ir/indexing.hpp"
#include "ir/windows.hpp"

namespace fusion_cache::ir {
namespace {

using Filter = Resampling::Filter;
using Mapping = Resampling::Mapping;
using Rounding = Resampling::Rounding;

/// Up to this many taps are written out, so that they fuse with the work around them.
constexpr std::int64_t kFewTaps = 4;
constexpr double kLargestScale = 1e6;

class AxisResampler {
 public:
  AxisResampler(const Term& x, const ResizedAxis& to, const Resampling& how)
      : x_(x), to_(to), how_(how), extent_(x.extent(to.axis)), source_(source()) {}

  [[nodiscard]] Term result() const { return how_.filter == Filter::Nearest ? at(nearest()) : filtered(); }
  [[nodiscard]] Term is_inside() const { return aligned((0 <= source_) & (source_ <= source_.size(extent_ - 1))); }

 private:
  [[nodiscard]] Term source() const {
    const Term y = x_.positions(to_.length).as(x_.type() == DType::F64 ? DType::F64 : DType::F32);
    const Term scale = to_.scale ? y.constant(*to_.scale) : y.size(to_.length) / y.size(extent_);
    const Term centred = (y + 0.5) / scale - 0.5;
    const Term last = y.size(extent_ - 1);
    const Term steps = y.size(to_.length - 1);
    switch (how_.mapping) {
      case Mapping::HalfPixel: break;
      case Mapping::HalfPixelSymmetric: return (y.size(extent_) - y.size(to_.length) / scale) / 2 + centred;
      case Mapping::PytorchHalfPixel: return where(0 < steps, centred, 0);
      case Mapping::AlignCorners: return y * last / f("maximum", steps, 1);
      case Mapping::Asymmetric: return y / scale;
      case Mapping::Shifted: return (y + 0.5) / scale;
      case Mapping::Crop: return to_.start * last + where(0 < steps, y / steps, 0.5) * (to_.end - to_.start) * last;
    }
    return centred;
  }

  [[nodiscard]] Term nearest() const {
    // The usual case is exact in integers.
    if (how_.mapping == Mapping::Asymmetric && how_.rounding == Rounding::Floor &&
        (!to_.scale || *to_.scale == std::floor(*to_.scale))) {
      const Term y = x_.positions(to_.length);
      return to_.scale ? f("//", y, *to_.scale) : f("//", y * y.size(extent_), y.size(to_.length));
    }
    if (how_.rounding == Rounding::HalfDown) return f("ceil", source_ - 0.5);
    return f(how_.rounding == Rounding::Ceil ? "ceil" : "floor",
             how_.rounding == Rounding::HalfUp ? source_ + 0.5 : source_);
  }

  /// Lined up with the axis.
  [[nodiscard]] Term aligned(const Term& line) const {
    Shape shape = line.shape();
    shape.resize(shape.size() + x_.rank() - to_.axis - 1, 1);
    return line.reshaped(shape);
  }

  [[nodiscard]] Term at(const Term& position) const {
    return take(x_, folded_into(position.as(DType::I64), extent_, Border::Edge), to_.axis);
  }

  /// What the filter's distances are multiplied by.
  [[nodiscard]] double narrowing() const {
    if (!how_.antialiases) return 1;
    if (!to_.scale && !(extent_.is_constant() && to_.length.is_constant()))
      refuse("antialiasing needs a scale, or sizes that are constant");
    const double scale =
        to_.scale ? *to_.scale : static_cast<double>(to_.length.constant()) / static_cast<double>(extent_.constant());
    return std::clamp(scale, 1 / kLargestScale, 1.0);
  }

  [[nodiscard]] Term filtered() const {
    const double narrow = narrowing();
    const auto reach = static_cast<std::int64_t>(std::ceil((how_.filter == Filter::Linear ? 1 : 2) / narrow));
    const bool normalises = narrow < 1 || how_.excludes_outside;
    const auto weight = [&](const Term& tap, const Term& centre) {
      const Term plain = filter_weight((tap - centre) * narrow, how_);
      return how_.excludes_outside ? where((0 <= tap) & (tap < tap.size(extent_)), plain, 0) : plain;
    };
    const auto weighted = [&](const Term& tap, const Term& by) { return at(tap).as(source_.type()) * aligned(by); };
    const Term first = f("floor", source_) - source_.size(reach - 1);
    if (2 * reach > kFewTaps) {
      const Term taps = first.reshaped({to_.length, 1}) + x_.positions(2 * reach).as(first.type());
      const Term weights = weight(taps, source_.reshaped({to_.length, 1}));
      return weighted(taps, weights / weights.view(Op::Sum, {1, 1}))
          .view(Op::Sum, {0, static_cast<std::int64_t>(to_.axis) + 1});
    }
    Term total = weight(first, source_);
    Term sum = weighted(first, total);
    for (int i = 1; i < 2 * reach; ++i) {
      sum = sum + weighted(first + i, weight(first + i, source_));
      total = total + weight(first + i, source_);
    }
    return normalises ? sum / aligned(total) : sum;
  }

  Term x_;
  const ResizedAxis& to_;
  const Resampling& how_;
  Size extent_;
  Term source_;  // for each position of the result
};

}  // namespace

ResizedAxis ResizedAxis::by_scale(const Term& x, std::size_t axis, double scale) {
  if (!(scale >= 1 / kLargestScale && scale <= kLargestScale))
    refuse("a scale must be from {} to {}, not {}", 1 / kLargestScale, kLargestScale, scale);
  const Size extent = x.extent(axis);
  if (extent.is_constant()) {
    const double length = static_cast<double>(extent.constant()) * scale;
    return {axis, convert(Number::of_real(length), DType::F64, DType::I64).bits, scale};
  }
  // A float is a whole number over a power of two.
  for (std::int64_t divisor = 1; divisor <= 1024; divisor *= 2) {
    if (const double whole = scale * static_cast<double>(divisor); whole == std::floor(whole))
      return {axis, floor_divide(extent * static_cast<std::int64_t>(whole), divisor), scale};
  }
  refuse("the scale {} gives no exact size for the named dimension {}", scale,
         extent.to_string(x.graph().symbol_names));
}

Term filter_weight(const Term& distance, const Resampling& how) {
  const Term d = f("abs", distance);
  if (how.filter == Filter::Linear) return f("relu", 1 - d);
  const double a = how.cubic_a;
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, where(d < 2, a * (d - 1) * (d - 2) * (d - 2), 0));
}

Term resize(const Term& x, const std::vector<ResizedAxis>& axes, const Resampling& how) {
  Term y = x;
  for (const ResizedAxis& to : axes) {
    if (to.length == x.extent(to.axis) && to.scale.value_or(1) == 1 && to.start == 0 && to.end == 1) continue;
    const AxisResampler resampler(y, to, how);
    y = resampler.result();
    if (how.mapping == Mapping::Crop) y = where(resampler.is_inside(), y, how.outside);
  }
  return (is_float(y.type()) && !is_float(x.type()) ? f("round", y) : y).as(x.type());
}

}  // namespace fusion_cache::ir
