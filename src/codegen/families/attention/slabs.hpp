#pragma once

// What the two families of attention on tensor cores share.

#include "codegen/families/attention/attention.hpp"
#include "codegen/tile/online_softmax.hpp"

namespace fusion_cache::codegen {

/// An attention's three operands in local memory, with their heads padded to whole fragments.
struct AttentionSlabs {
  /// `wgmma` needs the widest panels.
  AttentionSlabs(const Attention& operands, const AttentionTiling& tiling, bool is_for_wgmma);

  static bool is_asynchronous(const Attention& attention);

  void copy_queries(Emitter& emitter, const Copiers& copiers, const KeyBlocks& tile, const std::string& address) const;
  void copy_keys(Emitter& emitter, const Copiers& copiers, const KeyBlocks& tile, const std::string& cursor,
                 const std::string& address) const;
  void copy_values(Emitter& emitter, const Copiers& copiers, const KeyBlocks& tile, const std::string& cursor,
                   const std::string& address) const;

  const Attention& attention;
  Slab queries;
  Slab keys;
  Slab values;
};

/// Ends a warp's rows: completes their softmax, and gives their sums to the epilogue.
void store_rows(Emitter& emitter, const KeyBlocks& tile, OnlineSoftmax& softmax, const Fragments& sums,
                const std::string& staging);

}  // namespace fusion_cache::codegen
