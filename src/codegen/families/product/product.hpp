#pragma once

// What the families of matrix products share: the factors, the merge of a split depth, and rules of thumb for tiles.

#include "codegen/tile/epilogue.hpp"
#include "codegen/tile/grid.hpp"

namespace fusion_cache::codegen {

Matrix left_factor(const KernelSpec& spec);
Matrix right_factor(const KernelSpec& spec, std::size_t section = 0, std::size_t product = 0);
/// The type in which the product is summed.
DType sum_type(const KernelSpec& spec);
/// How many products meet in each section's epilogue.
std::int64_t products_in_section(const KernelSpec& spec);
/// Only the families for tensor cores take more.
bool has_one_product(const KernelSpec& spec);

/// Where a section's sums go: to its outputs, or to scratch memory if they are those of a `part`.
Epilogue epilogue_of(KernelWriter& kernel, std::size_t section, const Site& batch, const Span& rows = {},
                     const Span& columns = {}, const std::string& part = "");

/// Makes room for the sums of this many parts. It comes before the kernel that stores them is finished.
void reserve_parts(ProgramWriter& program, std::int64_t parts);
/// The kernel that adds up the parts in scratch memory, and applies the epilogue.
void write_merge_of_parts(ProgramWriter& program, std::int64_t parts);
/// Adds a kernel of tiles to the program, and the merge where the depth is split.
void finish_tiles(ProgramWriter& program, KernelWriter& kernel, const Tiling& tiling, const ir::Size& groups,
                  std::int64_t group_size);

/// What the rules of the tiled families share.
class TilingRules {
 public:
  explicit TilingRules(const KernelSpec& spec);

  [[nodiscard]] std::int64_t tiles_of(const Tiling& tiling) const;
  /// Leaves out tiles far larger than the result, and pointless splits of the depth.
  [[nodiscard]] bool is_sensible(const Tiling& tiling) const;
  /// For tiles that are mostly padding, or too few to fill the device.
  [[nodiscard]] double penalty(const Tiling& tiling, std::int64_t group_size) const;

  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns = 0;
  std::int64_t depth;
  std::int64_t units;

 private:
  [[nodiscard]] std::int64_t tiles_across(const Tiling& tiling) const;

  std::vector<std::int64_t> sections_;
};

}  // namespace fusion_cache::codegen
