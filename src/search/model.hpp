#pragma once

#include "search/covariance.hpp"

namespace fusion_cache::search {

struct Observation {
  std::size_t point = 0;
  /// More is better.
  double score = 0;
};

/// In standard deviations of the observed scores.
struct Prediction {
  double mean = 0;
  double deviation = 0;
};

/// A Gaussian process fitted to a few scores. Fitting is cubic in their number, and each prediction quadratic.
class Model {
 public:
  /// `pending` points have no score yet, but leave less to find out near them. `prior` is as for Strategy.
  Model(const Space& space, const Covariance& covariance, std::span<const float> prior,
        std::span<const Observation> observations, std::span<const std::size_t> pending);

  [[nodiscard]] Prediction predict(std::size_t point);
  /// Tells `covariance` which pairs of observations it should hold to be more, or less, alike.
  void teach(Covariance& covariance) const;

 private:
  /// Loops of a fixed length are vectorised even at -O2.
  static constexpr std::size_t kLanes = 8;
  using Block = std::array<float, kLanes>;

  [[nodiscard]] double penalty(std::size_t point) const { return prior_.empty() ? 0 : prior_[point] - mean_prior_; }
  void factorise();
  void absorb(std::span<const Observation> observations);
  /// One value's factor in the similarity to each of `points_`.
  const std::vector<Block>& factors(std::size_t parameter, Space::Choice value);

  const Space& space_;
  const Covariance& covariance_;
  std::span<const float> prior_;
  double mean_prior_ = 0;
  /// The observed points, then the pending ones.
  std::vector<std::size_t> points_;
  /// The lower triangle for each pair of `points_`.
  std::vector<std::vector<double>> similarities_;
  /// The inverse of the Cholesky factor of their covariances, also a lower triangle.
  std::vector<std::vector<double>> whitener_;
  /// The scores, made independent by `whitener_`, and their variance.
  std::vector<double> surprises_;
  double variance_ = 1;

  /// `whitener_` in strips of `kLanes` rows, each stored column by column.
  std::vector<Block> columns_;
  /// By parameter and value, filled on first use.
  std::vector<std::vector<std::vector<Block>>> factors_;
  std::vector<Block> scratch_;
};

}  // namespace fusion_cache::search
