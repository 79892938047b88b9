#include "verify/random_data.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/random.hpp"
#include "base/statistics.hpp"

namespace fusion_cache::verify {
namespace {

/// In the order in which they are tried: any sign; for roots and logarithms; for probabilities and arcsin; for arccosh;
/// for long products; for long sums under an exponential; and for thresholds far from 0.
constexpr auto kRanges = std::to_array<ValueRange>({{-2, 2, 256},
                                                    {0.1, 2, 8, 1},
                                                    {0.05, 0.95, 2},
                                                    {1.1, 3, 4, 1},
                                                    {0.99, 1.01, 2, 1},
                                                    {-0.05, 0.05, 3},
                                                    {-2, -0.1, 32},
                                                    {10, 300, 128},
                                                    {-300, 300, 65536}});
constexpr double kAmpleEvidence = 0.9;
constexpr double kWorthOfOneValue = 0.6;
/// Outputs of one value score more than this, and no mix of ranges is likely to change them.
constexpr double kEvidenceWithoutMixing = 0.45;
constexpr std::size_t kMostSingleChanges = 64;
constexpr int kRandomMixes = 32;

}  // namespace

std::string random_pattern(DType type, std::int64_t elements, std::uint64_t seed, const ValueRange& range) {
  constexpr std::int64_t kPeriod = 65521;
  const std::size_t width = size_of(type);
  const std::int64_t limit = type == DType::Bool ? 2 : range.integer_limit;
  const std::int64_t least = type == DType::Bool ? 0 : range.least_integer;
  Random random(seed);
  std::string bytes(static_cast<std::size_t>(std::clamp<std::int64_t>(elements, 1, kPeriod)) * width, 0);
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    ir::store_element(&bytes[at], type,
                      ir::is_float(type) ? ir::Number::of_real(random.uniform(range.low, range.high))
                                         : ir::Number{random.between(least, limit - 1)});
  }
  return bytes;
}

double evidence_of(const std::vector<reference::Estimate>& answers, DType type) {
  constexpr double kLoosestBound = 0.05;
  if (answers.empty()) return 1;
  std::vector<double> magnitudes;
  for (const reference::Estimate& answer : answers) {
    if (std::isfinite(answer.value.as_double(type))) magnitudes.push_back(std::abs(answer.value.as_double(type)));
  }
  const double typical = quantile(magnitudes, 0.75);
  double telling = 0;
  double commonest = 0;
  std::map<double, double> counts;
  for (const reference::Estimate& answer : answers) {
    const double value = answer.value.as_double(type);
    // A result that has underflowed to 0 is exact enough, though not varied.
    if (!std::isfinite(value) || !(answer.error <= kLoosestBound * (std::abs(value) + typical) + 1e-30)) continue;
    ++telling;
    commonest = std::max(commonest, ++counts[std::abs(value) < 1e-30 ? 0 : value]);
  }
  const bool is_varied = telling > 1 ? commonest <= 0.95 * telling : !counts.contains(0);
  return telling / static_cast<double>(answers.size()) * (is_varied ? 1 : kWorthOfOneValue);
}

ChosenData choose_data(std::size_t inputs, bool mixes,
                       const std::function<double(const std::vector<ValueRange>&)>& evidence) {
  ChosenData best{std::vector(inputs, kRanges[0]), -1};
  const auto attempt = [&](std::vector<ValueRange> ranges) {
    if (best.evidence >= kAmpleEvidence || (best.evidence >= 0 && ranges == best.ranges)) return;
    if (const double found = evidence(ranges); found > best.evidence) best = {std::move(ranges), found};
  };
  for (const ValueRange& range : kRanges) attempt(std::vector(inputs, range));
  if (!mixes || inputs < 2 || best.evidence >= kEvidenceWithoutMixing) return best;

  for (std::size_t change = 0; change < std::min(inputs * kRanges.size(), kMostSingleChanges); ++change) {
    std::vector<ValueRange> ranges = best.ranges;
    ranges[change / kRanges.size()] = kRanges.at(change % kRanges.size());
    attempt(std::move(ranges));
  }
  Random random(inputs);
  for (int mix = 0; mix < kRandomMixes && best.evidence < kEvidenceWithoutMixing; ++mix) {
    std::vector<ValueRange> ranges(inputs);
    std::ranges::generate(ranges, [&] { return kRanges.at(random.below(kRanges.size())); });
    attempt(std::move(ranges));
  }
  return best;
}

}  // namespace fusion_cache::verify
