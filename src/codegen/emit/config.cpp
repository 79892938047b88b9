#include "codegen/emit/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fusion_cache::codegen {

std::string Config::text() const {
  std::string text = "family=" + family;
  for (const auto& [name, value] : values) text += fmt::format(" {}={}", name, value);
  return text;
}

std::vector<Config> with_best_at(double penalty, std::vector<Config> configs) {
  if (configs.empty()) return configs;
  const double shift = penalty - std::ranges::min(configs, {}, &Config::penalty).penalty;
  for (Config& config : configs) config.penalty += shift;
  return configs;
}

Choices powers_of_two(std::int64_t first, std::int64_t last) {
  Choices values;
  for (std::int64_t value = first; value <= last; value *= 2) values.push_back(value);
  return values;
}

double log2_distance(std::int64_t a, std::int64_t b) { return log2_shortfall(a, b) + log2_shortfall(b, a); }

double log2_shortfall(std::int64_t value, std::int64_t wanted) {
  return value >= wanted
             ? 0
             : std::log2(static_cast<double>(wanted) / static_cast<double>(std::max<std::int64_t>(value, 1)));
}

}  // namespace fusion_cache::codegen
