#pragma once

// Sums as tensor cores hold them, and the two ways to multiply into them.

#include "codegen/isa/ptx.hpp"
#include "codegen/tile/slab.hpp"

namespace fusion_cache::codegen {

/// A warp's sums, in bands of 16 rows. For each 8 columns, a lane has a pair of neighbours in the upper half of a band,
/// and a pair in the lower half. Four lanes share a row.
struct Fragments {
  /// Where the warp's bands lie in the tile.
  struct Place {
    std::string lane;
    std::string top;
    std::string left;
    std::int64_t band_step = kFragment;
  };

  Place place;
  std::int64_t bands;
  std::int64_t columns;
  std::string name;

  static Fragments declare(KernelWriter& kernel, std::string_view stem, Place place, std::int64_t bands,
                           std::int64_t columns);

  /// The sum of the `eighth`'s pair in a half of a band: `which` is 0 or 1.
  [[nodiscard]] std::string at(std::int64_t band, const std::string& eighth, std::int64_t half,
                               std::int64_t which) const;
  /// Where that pair is in the tile.
  [[nodiscard]] std::string row(std::int64_t band, std::int64_t half) const;
  [[nodiscard]] std::string column(const std::string& eighth) const;
  /// Writes `body` for each sum of the lane.
  void for_each(KernelWriter& kernel, const std::function<void(const std::string& sum)>& body) const;
  void clear(KernelWriter& kernel) const;
};

/// A slab that is being read, from `outer` on.
struct SlabView {
  Slab slab;
  std::string address;
  std::string outer = "0";
};

/// A left factor in registers, as `name[band][step of 16 in the depth][4]`.
struct Words {
  std::string name;
  std::int64_t bands;
  std::int64_t steps;

  static Words declare(KernelWriter& kernel, std::string_view stem, std::int64_t bands, std::int64_t steps);
  [[nodiscard]] ptx::Registers<4> at(const std::string& band, const std::string& step) const;
  /// Rounds sums to `type`, so that their columns become the depth.
  void pack(KernelWriter& kernel, const Fragments& sums, DType type) const;
};

/// Products by single warps, with `ldmatrix` and `mma.sync`.
namespace warp_product {

/// Reads 16 of the outer axis by 16 of the depth: a fragment of a left factor, or two of a right one.
void read(KernelWriter& kernel, const SlabView& view, bool is_left, const std::string& lane, const std::string& outer,
          const std::string& depth, const ptx::Registers<4>& registers);
/// Adds the product of what was read to a band's 16 columns from `sixteenth * 16` on.
void multiply(KernelWriter& kernel, DType type, const Fragments& sums, std::int64_t band, const std::string& sixteenth,
              const ptx::Registers<4>& left, const ptx::Registers<4>& right);

}  // namespace warp_product

/// Products by Hopper's warp groups, which run while the work-items go on. Bands lie 64 rows apart.
namespace group_product {

/// Starts the product over the whole depth of the slabs, as one commit group.
void start(KernelWriter& kernel, DType type, const Fragments& sums, const SlabView& left, const SlabView& right,
           bool adds);
void start(KernelWriter& kernel, DType type, const Fragments& sums, const Words& left, const SlabView& right);
/// Waits for all but the latest products, after which the sums of those may be used, and their words replaced.
void await(KernelWriter& kernel, std::int64_t still_in_flight, const Fragments* sums = nullptr,
           const Words* words = nullptr);

}  // namespace group_product

}  // namespace fusion_cache::codegen
