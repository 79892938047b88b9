#pragma once

// What the families of attention share: the operands, the merge of split keys, and rules of thumb for tiles.

#include "codegen/tile/epilogue.hpp"
#include "codegen/tile/key_blocks.hpp"

namespace fusion_cache::codegen {

struct Attention {
  explicit Attention(const KernelSpec& kernel);

  /// Whether all three operands are of one narrow type.
  [[nodiscard]] bool suits_tensor_cores() const;

  const KernelSpec& spec;
  Scores scores;
  Matrix queries;
  Matrix keys;
  Matrix values;
  DType type;  ///< of the values
  // The most that the bucket has.
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t key_count;
  std::int64_t depth;
  std::int64_t columns;

  [[nodiscard]] std::int64_t tiles_of(const AttentionTiling& tiling) const;
  /// Every part needs a block of keys, throughout the bucket.
  [[nodiscard]] bool is_legal(const AttentionTiling& tiling) const;
  /// For a family that walks with `KeyBlocks::for_each`. A region's shortest rows may then leave parts without work.
  [[nodiscard]] bool is_legal_with_idle_parts(const AttentionTiling& tiling) const;
  /// Leaves out tiles far larger than the work, and splits that only add groups to a full device.
  [[nodiscard]] bool is_sensible(const AttentionTiling& tiling, std::int64_t least_m, std::int64_t least_n) const;
  /// For tiles that are mostly padding or hidden, for fewer than `wanted` of them, and for a merge.
  [[nodiscard]] double penalty(const AttentionTiling& tiling, std::int64_t wanted) const;
  /// The blocks of keys that a tile is expected to meet.
  [[nodiscard]] double blocks_of(const AttentionTiling& tiling) const;
};

/// The values of `parts` to try.
Choices key_parts();

/// Where a tile's sums go: to the outputs, once they are normalised, or as they are to scratch memory if the keys are
/// split. The tile has room for `padded_columns`.
Epilogue epilogue_of(KernelWriter& kernel, const KeyBlocks& tile, std::int64_t padded_columns);
/// Leaves a row's peak and total in scratch memory too, if the row is inside and the condition holds.
void store_row_state(KernelWriter& kernel, const KeyBlocks& tile, const std::string& row, const std::string& peak,
                     const std::string& total, const std::string& condition = "");

/// Adds a kernel of tiles to the program, and the merge where the keys are split. The merge chooses its own size of
/// group, unless it is given one.
void finish_attention(ProgramWriter& program, KernelWriter& kernel, const AttentionTiling& tiling,
                      const ir::Size& groups, std::int64_t group_size,
                      std::optional<std::int64_t> merge_group_size = {});

}  // namespace fusion_cache::codegen
