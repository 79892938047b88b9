#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace fusion_cache {

/// The value that `fraction` of the samples lie below, interpolated; 0 without samples.
inline double quantile(std::vector<double> samples, double fraction) {
  if (samples.empty()) return 0;
  std::sort(samples.begin(), samples.end());
  const double position = fraction * static_cast<double>(samples.size() - 1);
  return std::lerp(samples[static_cast<std::size_t>(position)], samples[static_cast<std::size_t>(std::ceil(position))],
                   position - std::floor(position));
}

inline double median(const std::vector<double>& samples) { return quantile(samples, 0.5); }

/// The interquartile range, relative to the median.
inline double relative_spread(const std::vector<double>& samples) {
  return median(samples) > 0 ? (quantile(samples, 0.75) - quantile(samples, 0.25)) / median(samples) : 0;
}

}  // namespace fusion_cache
