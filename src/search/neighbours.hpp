#pragma once

#include "base/random.hpp"
#include "search/space.hpp"

namespace fusion_cache::search {

/// Finds the legal points near a point, in a time that does not grow with the space.
class Neighbours {
 public:
  explicit Neighbours(const Space& space);

  /// The points that differ in one parameter. Of a long list of values, only the nearest and a sample are visited.
  [[nodiscard]] std::vector<std::size_t> adjacent(std::size_t point, Random& random) const;
  /// The legal results of `attempts` moves in two or three parameters, for where constraints tie them together.
  [[nodiscard]] std::vector<std::size_t> nearby(std::size_t point, std::size_t attempts, Random& random) const;

 private:
  using Choices = std::span<const Space::Choice>;

  /// The slot that holds these choices, or the empty one where they belong.
  [[nodiscard]] std::size_t slot_of(Choices choices) const;
  void add_if_legal(Choices choices, std::vector<std::size_t>& points) const;

  const Space& space_;
  std::vector<std::size_t> varying_;
  /// An open-addressed hash table of points, which takes a fraction of the memory of a standard map.
  std::vector<std::uint32_t> slots_;
};

}  // namespace fusion_cache::search
