// Matrix products for CPUs. A work-item takes a tile of the result. For each slab of the depth, it packs the right
// factor into panels, and runs a block of vector registers down each panel.

#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"
#include "codegen/tile/vector_block.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Variable;

struct PackedConfig {
  static constexpr std::string_view kFamily = "packed";

  std::int64_t vector = 1;   ///< elements in a register
  std::int64_t block_m = 1;  ///< rows in the block
  std::int64_t block_n = 1;  ///< registers in each of its rows
  std::int64_t tile_m = 1;   ///< rows in a tile
  std::int64_t tile_n = 1;   ///< columns in a tile
  std::int64_t tile_k = 1;   ///< the depth of a slab

  /// The columns of a panel.
  [[nodiscard]] std::int64_t panel() const { return block_n * vector; }

  static void keys(auto& self, const auto& visit) {
    visit("vector", self.vector);
    visit("block_m", self.block_m);
    visit("block_n", self.block_n);
    visit("tile_m", self.tile_m);
    visit("tile_n", self.tile_n);
    visit("tile_k", self.tile_k);
  }
};

struct Rules {
  const KernelSpec& spec;
  std::int64_t rows = spec.variant.greatest(spec.domain().rows);
  std::int64_t columns = spec.variant.greatest(spec.domain().columns);
  std::int64_t registers = VectorBlock::registers(spec.target);

  [[nodiscard]] static bool is_legal(const PackedConfig& c) { return c.tile_n % c.panel() == 0; }

  /// Leaves out blocks that spill, and tiles that are mostly padding.
  [[nodiscard]] bool is_sensible(const PackedConfig& c) const {
    if (c.block_m * c.block_n + c.block_n + 1 > registers || (c.block_n > 1 && c.panel() >= columns + c.vector))
      return false;
    if ((c.tile_m > 24 && c.tile_m >= 3 * rows) || (c.tile_n > 16 && c.tile_n >= 2 * std::max(columns, c.panel())))
      return false;
    return c.tile_k <= 128 || c.tile_k < 2 * spec.variant.greatest(spec.domain().depth);
  }

  [[nodiscard]] double penalty(const PackedConfig& c) const {
    const std::int64_t tiles =
        spec.variant.greatest(spec.domain().batches) * divide_up(rows, c.tile_m) * divide_up(columns, c.tile_n);
    const double padding = log2_distance(divide_up(rows, c.block_m) * c.block_m, rows) +
                           log2_distance(divide_up(columns, c.panel()) * c.panel(), columns);
    return log2_shortfall(c.block_m * c.block_n, registers * 3 / 4) + 0.05 * log2_distance(c.block_m, 6) + 3 * padding +
           0.5 * log2_shortfall(c.tile_m, std::min<std::int64_t>(rows, 264)) + 0.2 * log2_distance(c.tile_n, 128) +
           0.1 * log2_distance(c.tile_k, 256) + 0.3 * log2_shortfall(tiles, 16);
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  if (!has_one_product(spec)) return {};
  std::int64_t width = VectorBlock::register_of(spec.target, sum_type(spec)).width;
  while (!spec.can_vectorise(spec.domain().columns, width)) width /= 2;
  return enumerate<PackedConfig>({{&PackedConfig::vector, {width}},
                                  {&PackedConfig::block_m, {4, 6, 8, 12}},
                                  {&PackedConfig::block_n, {1, 2, 3, 4}},
                                  {&PackedConfig::tile_m, {24, 48, 96, 264, 528}},
                                  {&PackedConfig::tile_n, {16, 32, 64, 96, 128, 192, 256}},
                                  {&PackedConfig::tile_k, {128, 256, 512}}},
                                 Rules{spec});
}

/// Where a work-item's tile lies.
struct PackedTile {
  Site batch;
  std::string top;
  std::string left;
  std::string height;
  std::string width;
};

class PackedProduct {
 public:
  PackedProduct(ProgramWriter& program, const PackedConfig& config)
      : spec_(program.spec()),
        domain_(spec_.domain()),
        config_(config),
        kernel_(program, "product"),
        emitter_(kernel_, spec_.nest),
        block_{{sum_type(spec_), config.vector}, config.block_m, config.block_n},
        sums_(kernel_.declare(block_.type, "tile_sums",
                              fmt::format("[{}][{}]", config.tile_m, config.tile_n / config.vector))),
        panels_(emitter_, right_factor(spec_), block_, config.tile_n, config.tile_k),
        lines_(kernel_.declare({block_.type.type}, "lines", fmt::format("[{}][{}]", config.block_m, config.tile_k))) {}

  void write() {
    const Size down = ceil_divide(domain_.rows, config_.tile_m);
    const Size across = ceil_divide(domain_.columns, config_.tile_n);
    const Size tiles = domain_.batches * down * across;
    const std::int64_t tasks =
        cpu_tasks(spec_.most(domain_.batches * domain_.rows * domain_.columns * domain_.depth) / 16,
                  std::min<std::int64_t>(256, spec_.most(tiles)));
    {
      const auto share = loop_over_share(kernel_, "tile", tiles, tasks);
      PackedTile tile;
      tile.left = kernel_.let_index("left", "tile % {} * {}", kernel_.size(across), config_.tile_n);
      tile.top =
          kernel_.let_index("top", "tile / {} % {} * {}", kernel_.size(across), kernel_.size(down), config_.tile_m);
      tile.batch = Site().with(Variable::Batch,
                               kernel_.let_index("batch", "tile / {} / {}", kernel_.size(across), kernel_.size(down)));
      tile.height =
          kernel_.let_index("height", "min({} - {}, {}L)", kernel_.size(domain_.rows), tile.top, config_.tile_m);
      tile.width =
          kernel_.let_index("width", "min({} - {}, {}L)", kernel_.size(domain_.columns), tile.left, config_.tile_n);
      sum_tile(tile);
      store_tile(tile);
    }
    kernel_.finish(tasks, 1);
  }

 private:
  void sum_tile(const PackedTile& tile) {
    const auto slabs =
        kernel_.block("for (long depth = 0; depth < {}; depth += {})", kernel_.size(domain_.depth), config_.tile_k);
    const std::string length =
        kernel_.let_index("length", "min({} - depth, {}L)", kernel_.size(domain_.depth), config_.tile_k);
    panels_.pack(tile.batch, tile.left, tile.width, length, "depth");
    const auto blocks = kernel_.block("for (long down = 0; down < {}; down += {})", tile.height, config_.block_m);
    {
      const auto rows = kernel_.rolled("for (long i = 0; i < {}; ++i)", config_.block_m);
      const std::string row = kernel_.let_index("row", "{} + min(down + i, {} - 1)", tile.top, tile.height);
      pack_line(emitter_, left_factor(spec_), tile.batch.with(Variable::Row, row), "depth", length, config_.vector,
                lines_ + "[i]");
    }
    const auto panels = kernel_.block("for (long panel = 0; panel * {} < {}; ++panel)", block_.panel(), tile.width);
    block_.multiply(kernel_, {.left = lines_ + "[{0}][{1}]",
                              .right = panels_.panel("panel"),
                              .home = fmt::format("{}[down + {{0}}][panel * {} + {{2}}]", sums_, config_.block_n),
                              .starts_afresh = "depth == 0",
                              .depth = length});
  }

  void store_tile(const PackedTile& tile) {
    const auto rows = kernel_.block("for (long i = 0; i < {}; ++i)", tile.height);
    const Site row = tile.batch.with(Variable::Row, kernel_.let_index("row", "{} + i", tile.top));
    const auto vectors = kernel_.block("for (long j = 0; j * {} < {}; ++j)", config_.vector, tile.width);
    const auto [site, first_lane] =
        overlapped(kernel_, row, Variable::Column, config_.vector,
                   kernel_.let_index("column", "{} + j * {}", tile.left, config_.vector), domain_.columns);
    epilogue_of(kernel_, 0, tile.batch).take(emitter_, site, {sums_ + "[i][j]"}, first_lane);
  }

  const KernelSpec& spec_;
  const plan::Domain& domain_;
  const PackedConfig& config_;
  KernelWriter kernel_;
  Emitter emitter_;
  VectorBlock block_;
  std::string sums_;
  Panels panels_;
  std::string lines_;
};

void write(ProgramWriter& program, const PackedConfig& config) { PackedProduct(program, config).write(); }

}  // namespace

Family product_packed_family() {
  return {plan::Domain::Kind::Product, PackedConfig::kFamily, serial_groups, space, write_typed<PackedConfig, write>};
}

}  // namespace fusion_cache::codegen
