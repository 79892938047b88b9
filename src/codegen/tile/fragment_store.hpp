#pragma once

#include "codegen/tile/epilogue.hpp"
#include "codegen/tile/fragments.hpp"

namespace fusion_cache::codegen {

/// The local memory through which a warp's results pass: 16 rows of 64 narrow floats, and padding.
inline constexpr std::int64_t kStagingBytes = kFragment * 144;

/// Gives a warp's sums to the epilogue. Those of several results lie side by side in the fragments. `staging` is the
/// address of the warp's own `kStagingBytes`.
void store_fragments(Emitter& emitter, const Fragments& sums, const Epilogue& epilogue, const std::string& staging);

}  // namespace fusion_cache::codegen
