#pragma once

#include "codegen/families/reduce/accumulator.hpp"

namespace fusion_cache::codegen {

/// One walk over a row. A reduction goes in the first pass in which all that it needs is known.
struct Pass {
  std::vector<Accumulator> accumulators = {};
  std::vector<plan::Store> stores = {};  ///< only in the last pass, so that an output may be an input
  std::vector<plan::ValueId> held = {};  ///< what later passes take from this one

  [[nodiscard]] std::vector<plan::ValueId> roots() const;
};

/// With `hold`, a row is read once and kept in private memory. Without it, each pass reads the row again, and there are
/// as few passes as one-pass accumulators allow.
std::vector<Pass> schedule_passes(const KernelSpec& spec, bool hold);

}  // namespace fusion_cache::codegen
