#include "search/covariance.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::search {
namespace {

/// Shared out among the parameters. They are small so that the first few trials are read as broad trends.
constexpr std::array kUsualWeights = {0.1, 0.3, 0.45, 0.2};
constexpr double kLogNoiseVariance = 4;
/// Keeps the covariance matrix well conditioned, whatever the trials say.
constexpr double kLowestLogRatio = -3;
constexpr double kHighestLogRatio = 6;

std::optional<double> number_in(const std::string& text) {
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

}  // namespace

Covariance::Covariance(const Space& space) {
  const auto varies = [](const Parameter& parameter) { return parameter.values.size() > 1; };
  const double varying = std::max(1.0, static_cast<double>(std::ranges::count_if(space.parameters(), varies)));
  for (const Parameter& parameter : space.parameters()) {
    Axis& axis = axes_.emplace_back(Axis{values_of(parameter), {}});
    for (std::size_t i = 0; i < kDifferences; ++i) axis.weights[i].value = kUsualWeights[i] / varying;
  }
}

std::vector<Covariance::Value> Covariance::values_of(const Parameter& parameter) {
  const auto numbers = mapped(parameter.values, number_in);
  double count = 0;
  double lowest = HUGE_VAL;
  double highest = -HUGE_VAL;
  for (const auto& number : numbers) {
    if (!number) continue;
    ++count;
    lowest = std::min(lowest, *number);
    highest = std::max(highest, *number);
  }
  // Positive numbers are taken for sizes, which act through their ratios. Their order counts too, since ratios alone
  // would crowd the top of an evenly spaced list.
  const double octaves = lowest > 0 && highest > lowest ? std::log2(highest) - std::log2(lowest) : 0;
  double rank = 0;
  return mapped(numbers, [&](const std::optional<double>& number) {
    if (!number) return Value{};
    const double by_rank = rank++ / std::max(count - 1, 1.0);
    if (octaves == 0) return Value{by_rank, false};
    const double by_ratio = (std::log2(*number) - std::log2(lowest)) / octaves;
    int exponent = 0;
    return Value{(by_rank + by_ratio) / 2, std::frexp(*number, &exponent) == 0.5};
  });
}

inline Covariance::Differences Covariance::Axis::differences(Space::Choice a, Space::Choice b) const {
  const Value& first = values[a];
  const Value& second = values[b];
  const double unequal = a != b;
  const double gap = first.position && second.position ? std::abs(*first.position - *second.position) : unequal;
  return {unequal, gap, gap * gap, static_cast<double>(first.power_of_two != second.power_of_two)};
}

inline double Covariance::Axis::distance(Space::Choice a, Space::Choice b) const {
  const Differences parts = differences(a, b);
  double sum = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kDifferences; ++i) sum += weights[i].value * parts[i];
  return sum;
}

double Covariance::similarity(Choices a, Choices b) const {
  double distance = 0;
  for (std::size_t i = 0; i < axes_.size(); ++i) distance += axes_[i].distance(a[i], b[i]);
  return std::exp(-distance);
}

double Covariance::similarity(std::size_t parameter, Space::Choice a, Space::Choice b) const {
  return std::exp(-axes_[parameter].distance(a, b));
}

void Covariance::add_evidence(Choices a, Choices b, double similarity, double slope) {
  const double square = similarity * similarity;
  const double slope_in_distance = -slope * (similarity + 4 * kDetail * square * square);
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const Differences parts = axes_[i].differences(a[i], b[i]);
#pragma GCC unroll 4
    for (std::size_t j = 0; j < kDifferences; ++j) axes_[i].weights[j].slope += slope_in_distance * parts[j];
  }
}

void Covariance::learn() {
  for (Axis& axis : axes_) {
    // Each log-ratio is the parameter's relevance plus a part of its own, both standard normal beforehand.
    double relevance = 0;
    for (const Weight& weight : axis.weights) relevance += weight.log_ratio / (kDifferences + 1);
    for (Weight& weight : axis.weights) weight.climb(relevance - weight.log_ratio);
  }
  noise_.climb(-noise_.log_ratio / kLogNoiseVariance);
}

void Covariance::Weight::climb(double pull) {
  const double direction = slope * value + pull;
  // A change of direction means that the last step overshot.
  longest_step = std::clamp(longest_step * (direction * last_direction < 0 ? 0.5 : 1.3), 0.05, 0.5);
  const double step = std::clamp(direction, -longest_step, longest_step);
  const double reached = std::clamp(log_ratio + step, kLowestLogRatio, kHighestLogRatio);
  value *= std::exp(reached - log_ratio);
  log_ratio = reached;
  last_direction = direction;
  slope = 0;
}

}  // namespace fusion_cache::search
