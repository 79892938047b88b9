#pragma once

#include <array>

#include "search/space.hpp"

namespace fusion_cache::search {

/// How alike the scores of two points are expected to be. Each way in which the values of a parameter can differ has a
/// weight, and the weights are learnt from the trials.
class Covariance {
 public:
  using Choices = std::span<const Space::Choice>;

  explicit Covariance(const Space& space);

  /// From 0 to 1, which is for equal points.
  [[nodiscard]] double similarity(Choices a, Choices b) const;
  /// One parameter's factor in the similarity of two points.
  [[nodiscard]] double similarity(std::size_t parameter, Space::Choice a, Space::Choice b) const;
  /// A broad trend, plus detail that fades four times as fast, so that a local peak need not bend the trend.
  [[nodiscard]] static double at(double similarity) {
    const double square = similarity * similarity;
    return similarity + kDetail * square * square;
  }
  /// The variance of a score that no other point explains.
  [[nodiscard]] double noise() const { return noise_.value; }

  /// Notes how fast the log-likelihood of the trials would rise with the covariance of this pair.
  void add_evidence(Choices a, Choices b, double similarity, double slope);
  void add_noise_evidence(double slope) { noise_.slope += slope; }
  /// Moves the weights one step towards the most probable ones, and forgets the evidence.
  void learn();

 private:
  static constexpr double kDetail = 0.15;
  /// Being unequal, the gap, its square, and only one being a power of two.
  static constexpr std::size_t kDifferences = 4;
  using Differences = std::array<double, kDifferences>;

  struct Weight {
    /// `pull` is the slope of the log-prior at `log_ratio`.
    void climb(double pull);

    double value = 0;
    /// Of `value` to the usual one.
    double log_ratio = 0;
    /// Of the log-likelihood at `value`.
    double slope = 0;
    double last_direction = 0;
    double longest_step = 0.3;
  };
  struct Value {
    /// From 0 to 1 among the parameter's numbers; nothing for a word.
    std::optional<double> position;
    bool power_of_two = false;
  };
  struct Axis {
    std::vector<Value> values;
    std::array<Weight, kDifferences> weights;

    [[nodiscard]] Differences differences(Space::Choice a, Space::Choice b) const;
    [[nodiscard]] double distance(Space::Choice a, Space::Choice b) const;
  };

  static std::vector<Value> values_of(const Parameter& parameter);

  std::vector<Axis> axes_;
  Weight noise_{0.001};
};

}  // namespace fusion_cache::search
