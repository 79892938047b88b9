#pragma once

#include <memory>

#include "search/space.hpp"

namespace fusion_cache::search {

/// Chooses which point of a space to try next, from the times of those tried so far.
class Strategy {
 public:
  /// `prior` is empty, or has a guess for each point, where less is better. The space must outlive the strategy.
  Strategy(const Space& space, std::uint64_t seed, std::vector<float> prior = {});
  ~Strategy();

  /// Suggested points are tried first, in order.
  void suggest(std::size_t point);
  /// A point that was neither given out nor reported before; nothing once there is none. Several may be out at once.
  std::optional<std::size_t> next();
  /// The point's time in any unit, or nothing where it failed. It need not have come from `next`.
  void report(std::size_t point, std::optional<double> time);

 private:
  class Search;
  std::unique_ptr<Search> search_;
};

}  // namespace fusion_cache::search
