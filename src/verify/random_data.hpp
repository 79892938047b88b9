// The values that kernels are tested on.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/number.hpp"
#include "reference/estimate.hpp"

namespace fusion_cache::verify {

struct ValueRange {
  double low = -2;  ///< of floats
  double high = 2;
  std::int64_t integer_limit = 256;  ///< integers are below it
  std::int64_t least_integer = 0;

  bool operator==(const ValueRange&) const = default;
};

/// Seeded values to repeat through a buffer. Their count is prime, so that no stride can line up with it.
std::string random_pattern(DType type, std::int64_t elements, std::uint64_t seed, const ValueRange& range = {});

/// How well these right answers of one output would show a wrong kernel, from 0 to 1. NaN, an infinity and a value that
/// rounding can move far show little, and one value throughout shows less than many.
double evidence_of(const std::vector<reference::Estimate>& answers, DType type);

/// With less evidence than this, a check says nothing.
inline constexpr double kLeastEvidence = 0.1;

struct ChosenData {
  std::vector<ValueRange> ranges;  ///< for each input
  double evidence = 0;
};

/// Seeks ranges on which a kernel's outputs are finite and telling. It tries one range for all inputs, and then, with
/// `mixes`, a range for each.
ChosenData choose_data(std::size_t inputs, bool mixes,
                       const std::function<double(const std::vector<ValueRange>&)>& evidence);

}  // namespace fusion_cache::verify
