// Matrix products for any GPU. A group keeps slabs of both factors in local memory, twice, so that it fetches the next
// while it multiplies the last. Each work-item sums a block of the tile in registers.

#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"
#include "codegen/tile/register_block.hpp"

namespace fusion_cache::codegen {
namespace {

struct TilesConfig : Tiling {
  static constexpr std::string_view kFamily = "tiles";

  std::int64_t block_m = 1;  ///< the rows for a work-item, in runs of four
  std::int64_t block_n = 1;  ///< and its columns

  static void keys(auto& self, const auto& visit) {
    Tiling::keys(self, visit);
    visit("block_m", self.block_m);
    visit("block_n", self.block_n);
  }
};

std::int64_t group_size(const TilesConfig& c) { return c.tile_m / c.block_m * (c.tile_n / c.block_n); }

struct Rules {
  const KernelSpec& spec;
  TilingRules tiling{spec};
  std::int64_t bytes = ir::bytes_of(sum_type(spec));

  [[nodiscard]] bool is_legal(const TilesConfig& c) const {
    return group_size(c) >= 32 && group_size(c) <= spec.target.max_group &&
           2 * (padded_slab_bytes(c.tile_m, c.tile_k, sum_type(spec)) +
                padded_slab_bytes(c.tile_n, c.tile_k, sum_type(spec))) <
               spec.target.local_bytes;
  }

  /// Leaves out what would not stay in registers.
  [[nodiscard]] bool is_sensible(const TilesConfig& c) const {
    const std::int64_t group = group_size(c);
    const std::int64_t block = c.block_m * c.block_n;
    const std::int64_t fetched = (c.tile_m + c.tile_n) * c.tile_k / group;
    return group <= 512 && block * bytes <= 512 && fetched <= 32 &&
           group * (block + fetched + 48) * bytes <= 4 * 65536L && tiling.is_sensible(c);
  }

  [[nodiscard]] double penalty(const TilesConfig& c) const {
    // The largest blocks leave room for few groups, whose start and end only a long sum makes up for.
    const bool is_deep = spec.variant.greatest(spec.domain().depth) / c.parts > 1024;
    return tiling.penalty(c, group_size(c)) + 0.4 * log2_distance(c.block_m * c.block_n * bytes, is_deep ? 512 : 256) +
           0.4 * log2_distance(group_size(c), 128) + 0.3 * log2_distance(c.tile_m, c.tile_n) +
           0.1 * log2_distance(c.tile_k, 8) + 0.1 * log2_distance(c.block_m, 16);
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  if (!has_one_product(spec)) return {};
  return enumerate<TilesConfig>({{&Tiling::tile_m, powers_of_two(16, 256)},
                                 {&Tiling::tile_n, powers_of_two(32, 256)},
                                 {&Tiling::tile_k, {8, 16, 32}},
                                 {&TilesConfig::block_m, {4, 8, 16}},
                                 {&TilesConfig::block_n, {4, 8, 16}},
                                 {&Tiling::parts, {1, 2, 3, 4, 6, 8, 16, 32}}},
                                Rules{spec});
}

void write(ProgramWriter& program, const TilesConfig& config) {
  const KernelSpec& spec = program.spec();
  KernelWriter kernel(program, "product");
  Emitter emitter(kernel, spec.nest);
  const ItemGrid items(kernel, config.tile_m / config.block_m, config.tile_n / config.block_n);
  const Tile tile(kernel, config, kernel.let_index("group", "get_group_id(0)"));
  StagedLoader a(emitter, "a", left_factor(spec), items, config.tile_m, config.tile_k);
  StagedLoader b(emitter, "b", right_factor(spec), items, config.tile_n, config.tile_k);
  RegisterBlock sums(kernel, "block", sum_type(spec), items, config.block_m, config.block_n);
  tile.in_its_section([&](std::size_t section, const Span& columns) {
    const auto fetch = [&](const std::string& first) {
      // A part may be empty, and its first slab is fetched all the same.
      const Span depth = config.parts > 1 ? Span{first, tile.depth.end} : tile.slab(first);
      a.fetch({tile.batch, tile.rows, depth});
      b.fetch({tile.batch, columns, depth});
    };
    loop_over_slabs(kernel, tile.depth, config.tile_k, {&a, &b}, fetch,
                    [&](const std::string&, const std::string& which) {
                      sums.multiply(a.slab(which), b.slab(which), config.tile_k);
                    });
    sums.store(emitter, epilogue_of(kernel, section, tile.batch, tile.rows, columns, tile.part));
  });
  finish_tiles(program, kernel, config, config.tiles(spec.nest), items.size());
}

}  // namespace

Family product_tiles_family() {
  return {plan::Domain::Kind::Product, TilesConfig::kFamily, parallel_groups, space, write_typed<TilesConfig, write>};
}

}  // namespace fusion_cache::codegen
