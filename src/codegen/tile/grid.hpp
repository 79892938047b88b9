#pragma once

// How groups share the tiles of a product.

#include "codegen/tile/matrix.hpp"

namespace fusion_cache::codegen {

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

  /// Of all batches, sections and parts.
  [[nodiscard]] ir::Size tiles(const plan::Nest& nest) const;
};

/// One piece of a product's work: a tile of the result, over all of the depth or over one part of it.
class Tile {
 public:
  /// Declares where the tile with this number lies.
  Tile(KernelWriter& kernel, const Tiling& tiling, const std::string& number);

  /// Writes `body` for each section, with the tile's columns in it, under the condition that the tile lies there.
  void in_its_section(const std::function<void(std::size_t section, const Span& columns)>& body) const;
  /// The depth of the slab that starts at `first`.
  [[nodiscard]] Span slab(std::string first) const { return {std::move(first), has_whole_slabs_ ? "" : depth.end}; }

  Site batch;
  Span rows;
  Span depth;        ///< always has an end
  std::string part;  ///< empty where the depth is not split

 private:
  KernelWriter& kernel_;
  std::int64_t tile_n_;
  bool has_whole_slabs_;
  std::string left_;  // with each section starting at a whole tile
};

/// How many groups to launch where each takes one piece of work after another, and a multiprocessor holds `each`.
ir::Size resident_groups(const ir::Size& pieces, const Target& target, std::int64_t each = 1);

}  // namespace fusion_cache::codegen
