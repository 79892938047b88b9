#pragma once

// Interval arithmetic at run time, which tells what a condition on positions does over a whole block of them.

#include "codegen/emit/emitter.hpp"

namespace fusion_cache::codegen {

/// The first and the last position of a block on an axis, as expressions of type `int`.
struct Positions {
  std::string first;
  std::string last;
};

/// Expressions that are true only where a condition holds in all of a block, or in none of it. Both may be false.
struct Verdict {
  std::string always;
  std::string never;
};

/// Whether `judge` could ever find anything out about the condition.
bool can_judge(const KernelSpec& spec, plan::ValueId condition);

/// Judges a condition over a block of an attention's rows and keys, in the batch that the site names.
Verdict judge(Emitter& emitter, plan::ValueId condition, const Site& batch, const Positions& rows,
              const Positions& keys);

}  // namespace fusion_cache::codegen
