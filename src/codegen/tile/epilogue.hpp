#pragma once

// What becomes of a tile's sums.

#include "codegen/tile/matrix.hpp"

namespace fusion_cache::codegen {

/// Takes the sums of a tile: through the kernel's last elementwise work to its outputs, or else to scratch memory,
/// where the parts of a split sum wait to be merged.
struct Epilogue {
  Site batch;
  Span rows;
  Span columns;
  ir::Size extent;                     ///< of the columns
  std::vector<plan::ValueId> results;  ///< the values that the sums are
  std::vector<plan::Store> stores;
  /// Where a result's sums go at a site, as a pointer to them; empty where the sum is not split.
  std::function<std::string(std::size_t result, const Site& site)> partial = {};

  /// Takes each result's sums at a site that is inside the output.
  void take(Emitter& emitter, const Site& site, const std::vector<std::string>& sums,
            const std::string& first_lane = "") const;
  /// The same for `width` columns at these offsets in the tile, if they are inside. `width` must divide the extent.
  void take(Emitter& emitter, const std::string& row, const std::string& column, std::int64_t width,
            const std::vector<std::string>& sums) const;
};

}  // namespace fusion_cache::codegen
