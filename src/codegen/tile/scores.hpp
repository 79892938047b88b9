#pragma once

#include <cmath>
#include "codegen/emit/emitter.hpp"

namespace fusion_cache::codegen {

/// The elementwise work between an attention's two products, and the softmax's arithmetic. Kernels keep scores and
/// peaks without the last constant scale, which they apply inside `exp`.
struct Scores {
  /// A condition on positions, which hides a score wherever it is not `shows`.
  struct Mask {
    plan::ValueId condition;
    bool shows;
  };

  plan::ValueId product = 0;  ///< of the queries and the keys
  plan::ValueId value = 0;
  double scale = 1;
  ir::Weighing weighing = ir::Weighing::Shifted;
  std::vector<Mask> masks = {};
  double ceiling = -HUGE_VAL;  ///< no hidden score is above this

  /// Where a row's peak starts. It is finite, so that a score of -inf has a weight of 0 and not NaN.
  static constexpr const char* kLowestPeak = "-FLT_MAX";

  static Scores of(const KernelSpec& spec);

  /// The scores in the site's lanes, given their `products`. Where `is_clear`, the masks are known to hide none.
  std::string at(Emitter& emitter, const Site& site, const std::string& products, bool is_clear) const;
  /// The weight of a score beside a peak, before it is divided by the row's total.
  std::string weight(Functions& functions, const Vector& type, const std::string& score, const std::string& peak) const;
  /// What a finished row's sums are multiplied by.
  [[nodiscard]] std::string reciprocal(const std::string& peak, const std::string& total) const;
  /// Whether hidden scores are finite, so that they count in a row that has nothing greater.
  [[nodiscard]] bool can_hidden_count() const { return !masks.empty() && ceiling > -HUGE_VAL; }
  /// The condition under which they would count beside this peak.
  [[nodiscard]] std::string hidden_count_beside(const std::string& peak) const;
};

}  // namespace fusion_cache::codegen
