#pragma once

#include "base/random.hpp"
#include "search/model.hpp"

namespace fusion_cache::search {

/// What has become of each point of a space: it is open, pending (given out) or tried.
class History {
 public:
  explicit History(std::size_t points);

  void give_out(std::size_t point);
  /// A later time for a point replaces the earlier one.
  void record(std::size_t point, std::optional<double> time);

  [[nodiscard]] bool is_open(std::size_t point) const { return places_.at(point) < open_count_; }
  [[nodiscard]] std::size_t open_count() const { return open_count_; }
  [[nodiscard]] std::size_t taken_count() const { return order_.size() - open_count_; }
  [[nodiscard]] std::size_t tried_count() const { return ranking_.size(); }
  /// Whether any trial did better than another.
  [[nodiscard]] bool has_contrast() const { return !ranking_.empty() && ranking_.front().time < ranking_.back().time; }

  /// `count` different open points at random, or all where there are fewer.
  std::vector<std::size_t> draw_open(std::size_t count, Random& random);
  /// The last `count` points to have been given out or tried.
  [[nodiscard]] std::vector<std::size_t> latest_taken(std::size_t count) const;
  [[nodiscard]] std::span<const std::size_t> latest_pending() const { return pending_; }
  /// At most `count` trials, best first: the fastest, the latest and a sample of the rest. They are scored by rank,
  /// which neither the unit, nor very slow points, nor failures can distort.
  [[nodiscard]] std::vector<Observation> observations(std::size_t count, Random& random) const;

 private:
  struct Trial {
    /// Infinite for a failure.
    double time = 0;
    std::size_t point = 0;
    auto operator<=>(const Trial&) const = default;
  };

  void close(std::size_t point);
  void swap_places(std::size_t a, std::size_t b);

  /// The open points, then the others from the latest to the earliest; and where each point is in that order.
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> places_;
  std::size_t open_count_;
  std::vector<std::size_t> pending_;
  std::vector<bool> tried_;
  std::vector<Trial> ranking_;
  std::vector<Trial> latest_;
};

}  // namespace fusion_cache::search
