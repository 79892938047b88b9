#include "codegen/tile/grid.hpp"

namespace fusion_cache::codegen {
namespace {

/// Groups that run together walk down this many rows of tiles, so that they share both factors in the cache.
constexpr std::int64_t kBandOfTiles = 8;

ir::Size tiles_across(const plan::Nest& nest, std::int64_t tile_n) {
  ir::Size count;
  for (const plan::Section& section : nest.sections) count = count + ceil_divide(section.columns, tile_n);
  return count;
}

}  // namespace

ir::Size Tiling::tiles(const plan::Nest& nest) const {
  return nest.domain.batches * ceil_divide(nest.domain.rows, tile_m) * tiles_across(nest, tile_n) * parts;
}

Tile::Tile(KernelWriter& kernel, const Tiling& tiling, const std::string& number)
    : kernel_(kernel),
      tile_n_(tiling.tile_n),
      has_whole_slabs_(kernel.spec().divides(tiling.tile_k, kernel.spec().domain().depth)) {
  const plan::Domain& domain = kernel.spec().domain();
  const std::string down = kernel.size(ceil_divide(domain.rows, tiling.tile_m));
  const std::string across = kernel.size(tiles_across(kernel.spec().nest, tiling.tile_n));
  const std::string index = kernel.index_type();
  const bool has_layers = domain.batches * tiling.parts != 1;
  const std::string tile = has_layers ? kernel.let_index("tile", "{} % ({} * {})", number, down, across) : number;
  std::string layer = has_layers ? kernel.let_index("layer", "{} / ({} * {})", number, down, across) : "0";
  const std::string band = kernel.let_index("band", "{0} / ({1} * {2}) * {1}", tile, kBandOfTiles, across);
  const std::string height = kernel.let_index("height", "min({} - {}, ({}){})", down, band, index, kBandOfTiles);
  const std::string in_band = kernel.let_index("in_band", "{} - {} * {}", tile, band, across);
  rows = Span::on(kernel, domain.rows,
                  kernel.let_index("top", "({} + {} % {}) * {}", band, in_band, height, tiling.tile_m), tiling.tile_m);
  left_ = kernel.let_index("left", "{} / {} * {}", in_band, height, tiling.tile_n);
  depth = {"0", kernel.size(domain.depth)};
  if (tiling.parts > 1) {
    const std::string length = kernel.size(ceil_divide(domain.depth, tiling.parts * tiling.tile_k) * tiling.tile_k);
    part = kernel.let_index("part", "{} % {}", layer, tiling.parts);
    layer = kernel.let_index("batch", "{} / {}", layer, tiling.parts);
    depth.first = kernel.let_index("depth_begin", "{} * {}", part, length);
    depth.end = kernel.let_index("depth_end", "min({} + {}, ({}){})", depth.first, length, index, depth.end);
  }
  batch = Site().with(plan::Variable::Batch, layer);
}

void Tile::in_its_section(const std::function<void(std::size_t, const Span&)>& body) const {
  const std::vector<plan::Section>& sections = kernel_.spec().nest.sections;
  ir::Size start;
  for (std::size_t i = 0; i < sections.size(); ++i) {
    const ir::Size end = start + ceil_divide(sections[i].columns, tile_n_) * tile_n_;
    const auto inside = kernel_.only_if({i > 0 ? left_ + " >= " + kernel_.size(start) : "",
                                         i + 1 < sections.size() ? left_ + " < " + kernel_.size(end) : ""});
    const std::string left = i > 0 ? kernel_.let_index("left", "{} - {}", left_, kernel_.size(start)) : left_;
    body(i, Span::on(kernel_, sections[i].columns, left, tile_n_));
    start = end;
  }
}

ir::Size resident_groups(const ir::Size& pieces, const Target& target, std::int64_t each) {
  return pieces - ir::Size::apply(ir::Size::Kind::NotNegative, pieces - target.compute_units * each);
}

}  // namespace fusion_cache::codegen
