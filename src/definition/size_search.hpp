// Finds sizes that meet a fusion's conditions, among those that one variant holds.

#pragma once

#include <functional>
#include <optional>

#include "definition/warm_line.hpp"
#include "ir/descriptor.hpp"

namespace fusion_cache::definition {

/// The sizes of a run that have one alignment. The run starts and ends with such a size.
struct Strip {
  SizeRun run;
  std::int64_t alignment;

  /// Nothing where the run has no size of that alignment.
  static std::optional<Strip> of(SizeRun run, std::int64_t alignment);
};

/// A strip for each dimension.
using Cell = std::vector<Strip>;
std::vector<std::int64_t> largest_in(const Cell& cell);

class SizeSearch {
 public:
  using Sizes = std::vector<std::int64_t>;
  struct Goal {
    std::vector<ir::Condition> all_hold;
    /// Where these certainly hold, `is_wanted` is taken to be false.
    std::optional<std::vector<ir::Condition>> one_fails;
    std::function<bool(const Sizes&)> is_wanted;
  };

  explicit SizeSearch(Goal goal);

  /// Prefers large sizes. It misses none in a small cell, and gives the same answer every time.
  std::optional<Sizes> find(const Cell& cell);
  /// The same for sizes of any alignment, with a run for each dimension.
  std::optional<Sizes> find_any(const std::vector<SizeRun>& runs);

 private:
  std::optional<Sizes> bisect(const Cell& cell, std::int64_t& steps_left) const;
  [[nodiscard]] std::optional<Sizes> probe(const Cell& cell) const;
  [[nodiscard]] bool is_ruled_out(const Cell& cell) const;
  [[nodiscard]] bool meets(const Sizes& sizes) const;

  Goal goal_;
  ir::Shape margins_;                                // the right side less the left, for each of `all_hold`
  std::vector<std::vector<std::uint32_t>> symbols_;  // of each margin
  std::int64_t steps_taken_ = 0;
};

}  // namespace fusion_cache::definition
