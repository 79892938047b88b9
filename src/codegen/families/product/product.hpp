#pragma once

// What the families of matrix products share: the two factors, the order of tiles, splitting the depth, the epilogue.

#include "codegen/emit/emitter.hpp"

namespace fusion_cache::codegen {

/// One side of the product, with whatever is fused into its load.
struct Factor {
  std::string name;  ///< "a" or "b"
  plan::ValueId value;
  plan::Variable outer;  ///< the rows of the left factor, or the columns of the right one
  ir::Size extent;       ///< of that variable
  std::string origin;    ///< the kernel's name for where a tile starts on it
  bool along_depth;      ///< whether memory is contiguous along the depth

  static std::array<Factor, 2> both(const KernelSpec& spec);
  [[nodiscard]] plan::Variable contiguous() const { return along_depth ? plan::Variable::Depth : outer; }
  [[nodiscard]] const ir::Size& contiguous_extent(const plan::Domain& domain) const {
    return along_depth ? domain.depth : extent;
  }
};

/// The type in which the product is summed.
DType sum_type(const KernelSpec& spec);

/// The part of a configuration that says how groups share a product.
struct Tiling {
  std::int64_t tile_m = 1;  ///< the result's rows for a group
  std::int64_t tile_n = 1;  ///< and its columns
  std::int64_t tile_k = 1;  ///< the depth of a slab
  std::int64_t parts = 1;   ///< pieces of the depth that are summed apart

  static void keys(auto& self, const auto& visit) {
    visit("tile_m", self.tile_m);
    visit("tile_n", self.tile_n);
    visit("tile_k", self.tile_k);
    visit("parts", self.parts);
  }
};

/// A GPU kernel in which a group computes a tile of the result, over all of the depth or over one part of it.
class TiledProduct {
 public:
  /// Declares `top`, `left`, `depth_begin` and `depth_end`.
  TiledProduct(ProgramWriter& program, const Tiling& tiling);

  KernelWriter& kernel() { return kernel_; }
  Emitter& emitter() { return emitter_; }

  /// Where a factor is read for `outer` and `depth` in a tile, and the condition under which it counts. Positions
  /// outside the matrices are moved inside.
  std::pair<Site, std::string> factor_site(const Factor& factor, const std::string& outer, const std::string& depth,
                                           std::int64_t width);
  /// Applies the epilogue to `width` sums and stores them, where they are inside the result.
  void store(const std::string& row, const std::string& column, std::int64_t width, const std::string& sums);
  void finish(std::int64_t group_size);

 private:
  ProgramWriter& program_;
  const plan::Domain& domain_;
  Tiling tiling_;
  KernelWriter kernel_;
  Emitter emitter_;
  Site batch_;
};

/// The kernel that adds up the products in scratch memory, and applies the epilogue.
void write_merge_of_parts(ProgramWriter& program, std::int64_t parts);

/// What the rules of the tiled families share.
class TilingRules {
 public:
  explicit TilingRules(const KernelSpec& spec);

  /// Leaves out tiles far larger than the result, and pointless splits of the depth.
  [[nodiscard]] bool is_sensible(const Tiling& tiling) const;
  /// For tiles that are mostly padding, or too few to fill the device.
  [[nodiscard]] double penalty(const Tiling& tiling, std::int64_t group_size) const;

 private:
  [[nodiscard]] std::int64_t groups_of(const Tiling& tiling) const;

  std::int64_t batches_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t depth_;
  std::int64_t units_;
};

/// Stores the kernel's outputs, given the product's `sums` at the site.
void write_epilogue(Emitter& emitter, const Site& site, const std::string& sums, const std::string& first_lane = "");

}  // namespace fusion_cache::codegen
