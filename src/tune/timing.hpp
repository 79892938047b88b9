#pragma once

// What to make of measured times.

#include "base/statistics.hpp"

namespace fusion_cache::tune {

/// Which of the finalists' samples wins. The first is the default, which only a gain beyond the noise can beat.
inline std::size_t winner_of(const std::vector<std::vector<double>>& samples) {
  const auto best = static_cast<std::size_t>(std::ranges::min_element(samples, {}, median) - samples.begin());
  const double noise = (relative_spread(samples[0]) + relative_spread(samples[best])) /
                       std::sqrt(static_cast<double>(samples[0].size()));
  return median(samples[best]) * (1 + noise) < median(samples[0]) ? best : 0;
}

}  // namespace fusion_cache::tune
