// Resampling along axes, with every choice that ONNX's Resize has. IDs rest on these formulas.

#pragma once

#include "ir/term.hpp"

namespace fusion_cache::ir {

struct Resampling {
  enum class Filter : std::uint8_t { Nearest, Linear, Cubic };
  /// How a position of the result maps to one of the input.
  enum class Mapping : std::uint8_t {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
    Shifted
  };
  enum class Rounding : std::uint8_t { HalfDown, HalfUp, Floor, Ceil };

  Filter filter = Filter::Nearest;
  Mapping mapping = Mapping::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  double cubic_a = -0.75;
  bool antialiases = false;       ///< widens the filter where the axis shrinks
  bool excludes_outside = false;  ///< gives taps past the ends no weight, where they would repeat the edge
  double outside = 0;             ///< the result where a crop reaches past the input
};

struct ResizedAxis {
  std::size_t axis;
  Size length;
  std::optional<double> scale = {};  ///< by default the ratio of the lengths
  double start = 0;                  ///< of a crop, as shares of the axis
  double end = 1;

  /// The length is rounded down. For a named extent, the scale must be a whole number of 1024ths.
  static ResizedAxis by_scale(const Term& x, std::size_t axis, double scale);
};

Term resize(const Term& x, const std::vector<ResizedAxis>& axes, const Resampling& how);

/// What a linear or cubic filter makes of a sample at this distance.
Term filter_weight(const Term& distance, const Resampling& how);

}  // namespace fusion_cache::ir
