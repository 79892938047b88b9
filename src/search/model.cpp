#include "search/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fusion_cache::search {
namespace {

constexpr double kLevelVariance = 1;
/// The score that a unit of prior is expected to cost, and the doubt about that, which lets the trials overrule it.
constexpr double kPriorSlope = 0.25;
constexpr double kPriorSlopeVariance = 0.02;

/// The part of two points' covariance that comes from not knowing the general level, nor how right the prior is.
double trend_covariance(double penalty_a, double penalty_b) {
  return kLevelVariance + kPriorSlopeVariance * penalty_a * penalty_b;
}

/// Over the length of `a`.
double dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Model::Model(const Space& space, const Covariance& covariance, std::span<const float> prior,
             std::span<const Observation> observations, std::span<const std::size_t> pending)
    : space_(space), covariance_(covariance), prior_(prior) {
  for (const Observation& observation : observations) {
    points_.push_back(observation.point);
    if (!prior.empty()) mean_prior_ += prior[observation.point] / static_cast<double>(observations.size());
  }
  points_.insert(points_.end(), pending.begin(), pending.end());
  for (const Parameter& parameter : space.parameters()) factors_.emplace_back(parameter.values.size());
  scratch_.resize((points_.size() + kLanes - 1) / kLanes);
  factorise();
  absorb(observations);
}

void Model::factorise() {
  const std::size_t count = points_.size();
  columns_.resize(scratch_.size() * count);
  std::vector<double> covariances;
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<double>& similarities = similarities_.emplace_back(i + 1);
    covariances.resize(i + 1);
    for (std::size_t j = 0; j <= i; ++j) {
      similarities[j] = covariance_.similarity(space_.choices(points_[i]), space_.choices(points_[j]));
      covariances[j] = Covariance::at(similarities[j]) + trend_covariance(penalty(points_[i]), penalty(points_[j]));
    }
    // Gram-Schmidt: take away from this point whatever the earlier ones explain.
    std::vector<double> row(i + 1);
    row[i] = 1;
    double unexplained = covariances[i];
    for (std::size_t j = 0; j < i; ++j) {
      const double shared = dot(whitener_[j], covariances);
      unexplained -= shared * shared;
      for (std::size_t k = 0; k <= j; ++k) row[k] -= shared * whitener_[j][k];
    }
    const double scale = 1 / std::sqrt(std::max(unexplained, 0.0) + covariance_.noise());
    for (std::size_t j = 0; j <= i; ++j) {
      row[j] *= scale;
      columns_[i / kLanes * count + j][i % kLanes] = static_cast<float>(row[j]);
    }
    whitener_.push_back(std::move(row));
  }
}

void Model::absorb(std::span<const Observation> observations) {
  const auto count = static_cast<double>(observations.size());
  double mean = 0;
  double spread = 0;
  for (const auto& [point, score] : observations) mean += score / count;
  for (const auto& [point, score] : observations) spread += (score - mean) * (score - mean) / count;
  const double deviation = std::max(std::sqrt(spread), 1e-9);
  std::vector<double> residuals;
  for (const auto& [point, score] : observations) {
    residuals.push_back((score - mean) / deviation + kPriorSlope * penalty(point));
    surprises_.push_back(dot(residuals, whitener_[surprises_.size()]));
  }
  variance_ = (dot(surprises_, surprises_) + 1) / (count + 1);
}

const std::vector<Model::Block>& Model::factors(std::size_t parameter, Space::Choice value) {
  std::vector<Block>& blocks = factors_[parameter][value];
  if (!blocks.empty()) return blocks;
  blocks.resize(scratch_.size());
  for (std::size_t i = 0; i < points_.size(); ++i) {
    const double factor = covariance_.similarity(parameter, value, space_.choices(points_[i])[parameter]);
    blocks[i / kLanes][i % kLanes] = static_cast<float>(factor);
  }
  return blocks;
}

Prediction Model::predict(std::size_t point) {
  const auto choices = space_.choices(point);
  for (Block& block : scratch_) block.fill(1);

  for (std::size_t parameter = 0; parameter < choices.size(); ++parameter) {
    const std::vector<Block>& own = factors(parameter, choices[parameter]);
    for (std::size_t block = 0; block < own.size(); ++block) {
      const Block factor = own[block];
      for (std::size_t lane = 0; lane < kLanes; ++lane) scratch_[block][lane] *= factor[lane];
    }
  }
  const std::size_t count = points_.size();
  const double own_penalty = penalty(point);
  for (std::size_t i = 0; i < count; ++i) {
    float& entry = scratch_[i / kLanes][i % kLanes];
    entry = static_cast<float>(Covariance::at(entry) + trend_covariance(own_penalty, penalty(points_[i])));
  }
  double mean = -kPriorSlope * own_penalty;
  double unexplained = Covariance::at(1) + trend_covariance(own_penalty, own_penalty);
  for (std::size_t first = 0; first < count; first += kLanes) {
    const std::size_t last = std::min(first + kLanes, count);
    const Block* columns = &columns_[first / kLanes * count];
    Block shared{};
    for (std::size_t i = 0; i < last; ++i) {
      const float covariance = scratch_[i / kLanes][i % kLanes];
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < kLanes; ++lane) shared[lane] += covariance * columns[i][lane];
    }
    for (std::size_t i = first; i < last; ++i) {
      const double part = shared[i - first];
      unexplained -= part * part;
      if (i < surprises_.size()) mean += part * surprises_[i];
    }
  }
  return {mean, std::sqrt(variance_ * std::max(unexplained, 1e-6))};
}

void Model::teach(Covariance& covariance) const {
  const std::size_t count = surprises_.size();
  std::vector<double> pulls(count);
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = 0; j <= i; ++j) pulls[j] += whitener_[i][j] * surprises_[i];
  }
  // The log-likelihood's slope in the covariance matrix K is (pulls pulls' / variance - inverse of K) / 2.
  std::vector<double> inverse_row;
  for (std::size_t i = 0; i < count; ++i) {
    inverse_row.assign(i + 1, 0);
    for (std::size_t k = i; k < count; ++k) {
      const double factor = whitener_[k][i];
      for (std::size_t j = 0; j <= i; ++j) inverse_row[j] += factor * whitener_[k][j];
    }
    const auto slope = [&](std::size_t j) { return pulls[i] * pulls[j] / variance_ - inverse_row[j]; };
    for (std::size_t j = 0; j < i; ++j) {
      covariance.add_evidence(space_.choices(points_[i]), space_.choices(points_[j]), similarities_[i][j], slope(j));
    }
    covariance.add_noise_evidence(slope(i) / 2);
  }
}

}  // namespace fusion_cache::search
