#pragma once

#include <cstdint>
#include <vector>

namespace fusion_cache::definition {

/// The sizes `first`, `first + step`, ... up to and including `last`.
struct SizeRun {
  std::int64_t first;
  std::int64_t last;
  std::int64_t step = 1;
};

/// One `warm` line: for each of the fusion's dimensions, the sizes to cover. None are given for an omitted dimension.
using WarmLine = std::vector<std::vector<SizeRun>>;

}  // namespace fusion_cache::definition
