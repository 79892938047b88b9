#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace fusion_cache::bench {

struct Replay {
  /// For each seed, the rows tried in order, counted from 0.
  std::vector<std::vector<std::size_t>> runs;
  /// The median number of trials until a time within 5% of the best; nothing where too few runs got there.
  std::optional<double> median_trials;
  /// The same median for random search, exactly.
  double random_trials = 0;
  /// The time to report one trial and choose the next.
  double mean_choice_ms = 0;
  double worst_choice_ms = 0;
};

/// Runs the search on an exhaustively measured space, with the seeds from 0, for `trials` trials each or until the rows
/// run out. The parameters are the columns before `time_ms`, and an empty time is a failure.
Replay replay_search(const std::string& csv_path, std::size_t seeds, std::size_t trials);

}  // namespace fusion_cache::bench
