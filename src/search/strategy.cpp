#include "search/strategy.hpp"

#include <deque>
#include <unordered_set>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "search/history.hpp"
#include "search/neighbours.hpp"

namespace fusion_cache::search {
namespace {

constexpr std::size_t kInitialPoints = 6;
/// Each initial point is the best of this many random ones.
constexpr std::size_t kInitialDraws = 16;
constexpr std::size_t kInitialDrawsWithPrior = 128;
/// The similarity to an earlier point that is as bad as one unit of prior.
constexpr double kSimilarityPerPrior = 0.25;
/// The model needs some results, however many points are out.
constexpr std::size_t kFewestObservations = 3;

/// Standard deviations added to a prediction. Any fewer, and the search lingers on the first peak that it finds.
constexpr double kOptimism = 3;

// These bound the time of a choice, whatever the size of the space and the number of trials.
constexpr std::size_t kMostObservations = 112;
constexpr std::size_t kMostCandidates = 2000;
constexpr std::size_t kRandomCandidates = 400;
constexpr std::size_t kNearbyAttempts = 200;
constexpr std::size_t kClimbs = 8;
constexpr std::size_t kRunnersUp = 24;

/// The open points considered for one choice, with the score that each might reach.
class Candidates {
 public:
  Candidates(Model& model, const History& history) : model_(model), history_(history) {}

  void add(const std::vector<std::size_t>& points) {
    for (const std::size_t point : points) {
      if (rated_.size() == kMostCandidates) return;
      if (!history_.is_open(point) || !seen_.insert(point).second) continue;
      const auto [mean, deviation] = model_.predict(point);
      rated_.push_back({point, mean + kOptimism * deviation, false});
    }
  }

  /// The most promising candidate that has not been the start of a climb yet, while there is one.
  std::size_t start_climb() {
    const auto key = [](const Rated& rated) { return std::pair(!rated.climbed, rated.promise); };
    Rated& start = *std::ranges::max_element(rated_, {}, key);
    start.climbed = true;
    return start.point;
  }

  std::vector<std::size_t> best(std::size_t count) {
    const auto first = std::span(rated_).first(std::min(count, rated_.size()));
    const auto key = [](const Rated& rated) { return std::pair(-rated.promise, rated.point); };
    std::ranges::partial_sort(rated_, rated_.begin() + std::ssize(first), {}, key);
    return mapped(first, [](const Rated& rated) { return rated.point; });
  }

 private:
  struct Rated {
    std::size_t point;
    double promise;
    bool climbed;
  };

  Model& model_;
  const History& history_;
  std::unordered_set<std::size_t> seen_;
  std::vector<Rated> rated_;
};

}  // namespace

class Strategy::Search {
 public:
  Search(const Space& space, std::uint64_t seed, std::vector<float> prior)
      : space_(space),
        prior_(std::move(prior)),
        random_(seed),
        history_(space.size()),
        neighbours_(space),
        covariance_(space) {}

  void suggest(std::size_t point) { suggested_.push_back(point); }
  void report(std::size_t point, std::optional<double> time) { history_.record(point, time); }

  std::optional<std::size_t> next() {
    if (history_.open_count() == 0) return std::nullopt;
    const std::size_t point = choose();
    history_.give_out(point);
    return point;
  }

 private:
  std::size_t choose() {
    while (!suggested_.empty()) {
      const std::size_t point = suggested_.front();
      suggested_.pop_front();
      if (history_.is_open(point)) return point;
    }
    const bool informed = history_.taken_count() >= kInitialPoints && history_.tried_count() >= kFewestObservations &&
                          history_.has_contrast();
    return informed ? most_promising() : most_novel();
  }

  /// A point with a low prior that is unlike those taken before.
  std::size_t most_novel() {
    const std::vector<std::size_t> taken = history_.latest_taken(kMostObservations);
    const auto points = history_.draw_open(prior_.empty() ? kInitialDraws : kInitialDrawsWithPrior, random_);
    const std::vector<double> costs = mapped(points, [&](std::size_t point) {
      double closest = 0;
      for (const std::size_t other : taken) {
        closest = std::max(closest, covariance_.similarity(space_.choices(point), space_.choices(other)));
      }
      return closest + (prior_.empty() ? 0 : kSimilarityPerPrior * prior_[point]);
    });
    return points[static_cast<std::size_t>(std::ranges::min_element(costs) - costs.begin())];
  }

  /// Rating every point would be too slow, so this climbs from a sample and from around the fastest trials.
  std::size_t most_promising() {
    const std::vector<Observation> observations = history_.observations(kMostObservations, random_);
    Model model(space_, covariance_, prior_, observations, history_.latest_pending());
    Candidates candidates(model, history_);
    candidates.add(runners_up_);
    candidates.add(history_.draw_open(kRandomCandidates, random_));
    if (history_.open_count() > kRandomCandidates) {
      candidates.add(neighbours_.adjacent(observations[0].point, random_));
      candidates.add(neighbours_.adjacent(observations[1].point, random_));
      candidates.add(neighbours_.nearby(observations[0].point, kNearbyAttempts, random_));
      for (std::size_t climb = 0; climb < kClimbs; ++climb) {
        candidates.add(neighbours_.adjacent(candidates.start_climb(), random_));
      }
    }
    runners_up_ = candidates.best(1 + kRunnersUp);
    // One step for each choice keeps up with the trials, and needs no second fit.
    model.teach(covariance_);
    covariance_.learn();
    return runners_up_.front();
  }

  const Space& space_;
  std::vector<float> prior_;
  Random random_;
  History history_;
  Neighbours neighbours_;
  Covariance covariance_;
  std::deque<std::size_t> suggested_;
  /// The best candidates of the last choice, from which the next one goes on climbing.
  std::vector<std::size_t> runners_up_;
};

Strategy::Strategy(const Space& space, std::uint64_t seed, std::vector<float> prior)
    : search_(std::make_unique<Search>(space, seed, std::move(prior))) {}

Strategy::~Strategy() = default;

void Strategy::suggest(std::size_t point) { search_->suggest(point); }

std::optional<std::size_t> Strategy::next() { return search_->next(); }

void Strategy::report(std::size_t point, std::optional<double> time) { search_->report(point, time); }

}  // namespace fusion_cache::search
