#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/size.hpp"

namespace fusion_cache::definition {

/// The sizes `first`, `first + step`, ... up to and including `last`.
struct SizeRun {
  std::int64_t first;
  std::int64_t last;
  std::int64_t step = 1;
};

/// The sizes to cover for one dimension: runs, or a formula of the others. An omitted dimension has neither.
struct DimensionSizes {
  std::vector<SizeRun> runs = {};
  std::optional<ir::Size> formula = {};

  static DimensionSizes of(std::int64_t size) { return {{{size, size}}}; }
  [[nodiscard]] bool is_omitted() const { return runs.empty() && !formula; }
  [[nodiscard]] bool is_single() const { return runs.size() == 1 && runs[0].first == runs[0].last; }
};

/// One `warm` line, with an entry for each of the fusion's dimensions.
using WarmLine = std::vector<DimensionSizes>;

}  // namespace fusion_cache::definition
