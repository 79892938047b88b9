#pragma once

#include "codegen/families/product/product.hpp"
#include "codegen/tile/fragments.hpp"

namespace fusion_cache::codegen {

/// What one stage of a ring holds for a product on tensor cores: a slab of the left factor, and one in which the right
/// factors of a section lie side by side.
struct ProductStage {
  Slab left;
  Slab right;

  /// Whether the product can run on tensor cores.
  static bool suits(const KernelSpec& spec);
  /// Whether every factor can be copied as it is.
  static bool is_asynchronous(const KernelSpec& spec);

  [[nodiscard]] std::int64_t bytes() const { return left.bytes() + right.bytes(); }
  /// Copies the tile's slabs that start at `depth`.
  void copy(Emitter& emitter, const Copiers& copiers, const Tile& tile, const std::string& address,
            const std::string& depth) const;
  [[nodiscard]] SlabView left_view(const std::string& address, std::string row) const {
    return {left, address, std::move(row)};
  }
  [[nodiscard]] SlabView right_view(const std::string& address, std::string column = "0") const {
    return {right, fmt::format("{} + {}", address, left.bytes()), std::move(column)};
  }
};

}  // namespace fusion_cache::codegen
