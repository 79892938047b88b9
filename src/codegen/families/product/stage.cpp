#include "codegen/families/product/stage.hpp"

namespace fusion_cache::codegen {

bool ProductStage::suits(const KernelSpec& spec) { return ir::is_narrow_float(left_factor(spec).type(spec)); }

bool ProductStage::is_asynchronous(const KernelSpec& spec) {
  for (std::size_t section = 0; section < spec.nest.sections.size(); ++section) {
    for (std::size_t product = 0; product < spec.nest.sections[section].products.size(); ++product) {
      if (!SlabLoader::is_asynchronous(spec, right_factor(spec, section, product))) return false;
    }
  }
  return SlabLoader::is_asynchronous(spec, left_factor(spec));
}

void ProductStage::copy(Emitter& emitter, const Copiers& copiers, const Tile& tile, const std::string& address,
                        const std::string& depth) const {
  const KernelSpec& spec = emitter.kernel().spec();
  // The right factors come first, since they are the weights, which have the longer way.
  const std::int64_t products = products_in_section(spec);
  const std::int64_t tile_n = right.outer / products;
  tile.in_its_section([&](std::size_t section, const Span& columns) {
    for (std::int64_t product = 0; product < products; ++product) {
      SlabLoader(emitter, right_factor(spec, section, static_cast<std::size_t>(product)), right, copiers,
                 product * tile_n, tile_n)
          .copy(right_view(address).address, {tile.batch, columns, tile.slab(depth)});
    }
  });
  SlabLoader(emitter, left_factor(spec), left, copiers).copy(address, {tile.batch, tile.rows, tile.slab(depth)});
}

}  // namespace fusion_cache::codegen
