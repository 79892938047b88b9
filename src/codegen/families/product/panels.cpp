// Matrix products for CPUs whose right factor already lies in panels, as prepared weights do. A block of vector
// registers runs down each panel where it is. The left factor is read in place too, or a few rows of it are packed, as
// windows are.

#include <set>
#include <utility>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"
#include "codegen/tile/vector_block.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Variable;

/// It puts `packed` out of the search.
constexpr double kPenalty = -4;
/// With more, the wait for weights is shared among so many blocks that hints only cost.
constexpr std::int64_t kManyRows = 256;
/// Up to this many rows are one tile, so that each weight is fetched once.
constexpr std::int64_t kOneTileRows = 64;
/// With more blocks of rows, the waste in the last one is too small to be worth code of its own.
constexpr std::int64_t kFewBlocks = 8;
constexpr std::int64_t kLongestRun = 64;
constexpr std::int64_t kCacheLine = 64;
constexpr std::int64_t kStepsAhead = 64;

struct PanelsConfig {
  static constexpr std::string_view kFamily = "panels";

  std::int64_t block_m = 1;  ///< rows in the block
  std::int64_t block_n = 1;  ///< registers in each of its rows
  std::int64_t tile_m = 1;   ///< blocks down a tile
  std::int64_t tile_n = 1;   ///< and across it
  std::int64_t tile_k = 1;   ///< the greatest depth of a slab
  bool packs_left = false;
  bool prefetches = false;

  static void keys(auto& self, const auto& visit) {
    visit("block_m", self.block_m);
    visit("block_n", self.block_n);
    visit("tile_m", self.tile_m);
    visit("tile_n", self.tile_n);
    visit("tile_k", self.tile_k);
    visit("packs_left", self.packs_left);
    visit("prefetches", self.prefetches);
  }
};

Vector register_of(const KernelSpec& spec) { return VectorBlock::register_of(spec.target, sum_type(spec)); }

/// The elements from one step of the depth to the next, where the factor is a tensor of the sums' type.
std::optional<std::int64_t> pitch_of(const KernelSpec& spec, const Matrix& factor) {
  const plan::Value& value = spec.nest.values[factor.value];
  const std::optional<Size> pitch = value.index.stride(Variable::Depth);
  const bool is_plain = value.kind == plan::Value::Kind::Load && value.operands.empty() && value.type == sum_type(spec);
  return is_plain && pitch && pitch->is_constant() ? std::optional(pitch->constant()) : std::nullopt;
}

bool lies_in_panels(const KernelSpec& spec) {
  const std::int64_t lanes = register_of(spec).width;
  const Matrix right = right_factor(spec);
  const Site site = Site().with_lanes(Variable::Column, lanes, "", true);
  const std::int64_t pitch = pitch_of(spec, right).value_or(0);
  return lanes > 1 && spec.divides(lanes, right.outer.extent) && pitch > 0 && pitch <= 2 * lanes &&
         LaneAnalysis(spec.nest, spec.variant).of(spec.nest.values[right.value].index, site).step == 1;
}

struct Rules {
  const KernelSpec& spec;
  TilingRules sizes{spec};
  Vector type = register_of(spec);
  std::int64_t vectors = sizes.columns / type.width;
  bool is_left_plain = pitch_of(spec, left_factor(spec)) == 1;

  /// What is packed at a time: a vector, or several where they divide the depth.
  [[nodiscard]] std::int64_t run() const {
    const std::int64_t most = is_left_plain ? type.width : kLongestRun;
    return std::clamp(spec.variant.alignment(spec.domain().depth), type.width, most);
  }
  /// Slabs are equal, and whole runs deep.
  [[nodiscard]] std::int64_t slab(const PanelsConfig& c) const {
    return divide_up(sizes.depth, divide_up(sizes.depth, c.tile_k) * run()) * run();
  }
  [[nodiscard]] std::int64_t down(const PanelsConfig& c) const { return divide_up(sizes.rows, c.block_m * c.tile_m); }
  [[nodiscard]] std::int64_t across(const PanelsConfig& c) const { return divide_up(vectors, c.block_n * c.tile_n); }

  [[nodiscard]] bool is_legal(const PanelsConfig& c) const { return c.packs_left || is_left_plain; }

  /// Leaves out blocks that spill, and what is only a larger form of the same walk.
  [[nodiscard]] bool is_sensible(const PanelsConfig& c) const {
    const auto is_needed = [](std::int64_t count, std::int64_t least, std::int64_t most) {
      return count == least || count < 2 * most;
    };
    // A trial finds the weights in a cache, and a model does not. So it is no judge of how to read them.
    if (c.prefetches != (sizes.rows <= kManyRows) || (sizes.rows <= kOneTileRows && down(c) > 1)) return false;
    return VectorBlock{type, c.block_m, c.block_n}.fits(spec.target) && c.block_n <= vectors &&
           is_needed(c.block_m, 4, sizes.rows) && is_needed(c.tile_m, 1, divide_up(sizes.rows, c.block_m)) &&
           is_needed(c.tile_n, 1, divide_up(vectors, c.block_n)) && is_needed(c.tile_k, 256, sizes.depth) &&
           c.tile_m * c.tile_n * c.block_m * c.block_n <= 8192;
  }

  [[nodiscard]] double penalty(const PanelsConfig& c) const {
    const std::int64_t tiles = sizes.batches * down(c) * across(c);
    const std::int64_t width = std::min(c.block_n * c.tile_n, vectors);
    const std::int64_t height = std::min(c.block_m * c.tile_m, sizes.rows);
    const double padding = log2_distance(divide_up(sizes.rows, c.block_m) * c.block_m, sizes.rows) +
                           log2_distance(divide_up(vectors, c.block_n) * c.block_n, vectors);
    // A slab of the right factor should stay in the second cache, and the block's rows in the first.
    const double spilling = log2_shortfall(384 << 10, slab(c) * width * spec.target.vector_bytes) +
                            0.3 * log2_shortfall(32 << 10, slab(c) * c.block_m * ir::bytes_of(type.type));
    const double packing = c.packs_left ? 0.1 + 0.25 * log2_shortfall(width, std::min<std::int64_t>(vectors, 16)) : 0;
    return 0.7 * log2_shortfall(c.block_m * c.block_n, VectorBlock::registers(spec.target) * 3 / 4) + 6 * padding +
           0.05 * log2_distance(c.block_m, 6) + spilling + packing + 0.1 * log2_shortfall(width, 8) +
           0.3 * log2_shortfall(height, std::min<std::int64_t>(sizes.rows, 128)) + 0.15 * log2_shortfall(tiles, 16) +
           0.2 * log2_shortfall(tiles, 8) + 2 * log2_distance(divide_up(tiles, 2) * 2, tiles) +
           0.1 * log2_distance(divide_up(sizes.depth, slab(c)), 1);
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  if (!has_one_product(spec) || !lies_in_panels(spec)) return {};
  return with_best_at(kPenalty, enumerate<PanelsConfig>({{&PanelsConfig::block_m, {4, 5, 6, 7, 8, 12, 14}},
                                                         {&PanelsConfig::block_n, {1, 2, 3, 4}},
                                                         {&PanelsConfig::tile_m, powers_of_two(1, 64)},
                                                         {&PanelsConfig::tile_n, powers_of_two(1, 8)},
                                                         {&PanelsConfig::tile_k, {256, 512, 1024, 2048}},
                                                         {&PanelsConfig::packs_left, {0, 1}},
                                                         {&PanelsConfig::prefetches, {0, 1}}},
                                                        Rules{spec}));
}

class PanelsProduct {
 public:
  PanelsProduct(ProgramWriter& program, const PanelsConfig& config)
      : spec_(program.spec()),
        domain_(spec_.domain()),
        config_(config),
        rules_{spec_},
        kernel_(program, "product"),
        emitter_(kernel_, spec_.nest),
        block_{rules_.type, config.block_m, config.block_n},
        slab_(rules_.slab(config)),
        is_one_slab_(slab_ >= rules_.sizes.depth),
        sums_(kernel_.declare(block_.type, "tile_sums",
                              fmt::format("[{}][{}]", block_.rows * (is_one_slab_ ? 1 : config.tile_m),
                                          block_.vectors * config.tile_n))) {}

  void write() {
    // The tiles share the blocks evenly.
    const Size blocks = ceil_divide(domain_.rows, block_.rows);
    const Size panels = ceil_divide(domain_.columns, block_.panel());
    const Size down = ceil_divide(blocks, config_.tile_m);
    const Size across = ceil_divide(panels, config_.tile_n);
    const Size tiles = domain_.batches * down * across;
    const std::int64_t tasks =
        cpu_tasks(spec_.most(domain_.batches * domain_.rows * domain_.columns * domain_.depth) / 4,
                  std::min<std::int64_t>(256, spec_.most(tiles)));
    {
      const auto share = loop_over_share(kernel_, "tile", tiles, tasks);
      const auto share_of = [&](std::string_view stem, const std::string& which, const Size& count,
                                const Size& shares) {
        const auto bound = [&](int next) {
          return kernel_.let_index(stem, "({} + {}) * {} / {}", which, next, kernel_.size(count), kernel_.size(shares));
        };
        return Span{bound(0), bound(1)};
      };
      // Neighbouring tiles read the same weights.
      blocks_ = share_of("block", fmt::format("tile % {}", kernel_.size(down)), blocks, down);
      panels_ =
          share_of("panel", fmt::format("tile / {} % {}", kernel_.size(down), kernel_.size(across)), panels, across);
      batch_ = Site().with(Variable::Batch,
                           kernel_.let_index("batch", "tile / {} / {}", kernel_.size(down), kernel_.size(across)));
      walk_tile();
    }
    kernel_.finish(tasks, 1);
  }

 private:
  void walk_tile() {
    const std::string depth = kernel_.size(domain_.depth);
    if (config_.prefetches && rules_.down(config_) == 1 && rules_.sizes.rows > block_.rows) start_fetching_next_tile();
    const auto slabs = kernel_.block("for (long depth = 0; depth < {}; depth += {})", depth, slab_);
    const std::string length = kernel_.let_index("length", "min({} - depth, {}L)", depth, slab_);
    const auto blocks = kernel_.block("for (long down = {}; down < {}; ++down)", blocks_.first, blocks_.end);
    const Span rows = Span::on(kernel_, domain_.rows, kernel_.let_index("top", "down * {}", block_.rows), block_.rows);
    const std::string home =
        is_one_slab_ ? sums_ : fmt::format("({} + (down - {}) * {})", sums_, blocks_.first, block_.rows);
    const std::string left = read_left(rows, length);
    bool is_first = true;
    for (const std::int64_t height : heights()) {
      const std::string test = height == block_.rows ? "" : fmt::format("if (top + {} >= {})", height, rows.end);
      const auto branch = kernel_.block("{}{}", std::exchange(is_first, false) ? "" : "else ", test);
      multiply({block_.type, height, block_.vectors}, left, home, length);
    }
    const auto is_last = kernel_.only_if({is_one_slab_ ? "" : fmt::format("depth + {} >= {}", slab_, depth)});
    store_rows(rows, home);
  }

  /// The block's own, and where blocks are few, a half and a quarter of it for the last one. They are in rising order.
  [[nodiscard]] std::set<std::int64_t> heights() const {
    std::set<std::int64_t> all{block_.rows};
    if (spec_.divides(block_.rows, domain_.rows)) return all;
    const std::int64_t most = std::min(spec_.most(domain_.rows), kFewBlocks * block_.rows);
    for (std::int64_t count = spec_.variant.least(domain_.rows); count <= most; ++count) {
      for (const std::int64_t height : {divide_up(block_.rows, 2), divide_up(block_.rows, 4)}) {
        if ((count - 1) % block_.rows < height) all.insert(height);
      }
    }
    return all;
  }

  void multiply(const VectorBlock& block, const std::string& left, const std::string& home, const std::string& length) {
    const auto panels = kernel_.block("for (long across = {}; across < {}; ++across)", panels_.first, panels_.end);
    const Matrix factor = right_factor(spec_);
    const Span columns =
        Span::on(kernel_, domain_.columns, kernel_.let_index("left", "across * {}", block.panel()), block.panel());
    const std::string right =
        pointers("right", factor, tabulated(block.vectors, [&](std::int64_t j) {
                   return batch_.with(Variable::Column,
                                      columns.nearest(kernel_, std::to_string(j * block.type.width), block.type.width));
                 }));
    const std::int64_t pitch = pitch_of(spec_, factor).value();
    block.multiply(kernel_,
                   {.left = left,
                    .right = fmt::format("vload{}(0, {}[{{2}}] + {{1}} * {})", block.type.width, right, pitch),
                    .home = fmt::format("{}[{{0}}][(across - {}) * {} + {{2}}]", home, panels_.first, block.vectors),
                    .starts_afresh = "depth == 0",
                    .depth = length,
                    .each_step = config_.prefetches ? prefetches(right, pitch) : ""});
  }

  /// An array of where the factor is at each site, at the start of the slab.
  std::string pointers(std::string_view stem, const Matrix& factor, const std::vector<Site>& sites) {
    const plan::Value& value = spec_.nest.values[factor.value];
    const auto places = mapped(sites, [&](const Site& site) {
      return "&" + emitter_.element(value.argument, value.index, site.with(Variable::Depth, "depth"));
    });
    std::string name = kernel_.fresh(stem);
    kernel_.line("const global {}* {}[] = {{{}}};", Vector{value.type}.name(), name, join(places));
    return name;
  }

  /// As `VectorBlock::Operands::left`.
  std::string read_left(const Span& rows, const std::string& length) {
    const auto sites = tabulated(block_.rows, [&](std::int64_t i) {
      return batch_.with(Variable::Row, rows.nearest(kernel_, std::to_string(i)));
    });
    if (!config_.packs_left) return pointers("lines", left_factor(spec_), sites) + "[{0}][{1}]";
    const std::string lines =
        kernel_.declare({block_.type.type}, "lines",
                        fmt::format("[{}][{}] __attribute__((aligned(64)))", block_.rows, slab_ + block_.type.width));
    pack_lines(emitter_, left_factor(spec_), sites, "depth", length, block_.type.width, rules_.run(), lines);
    return lines + "[{0}][{1}]";
  }

  /// Only a tile's first block would wait for memory. So all its blocks share the fetching of the next tile's weights,
  /// which lie after its own.
  void start_fetching_next_tile() {
    const plan::Value& weights = spec_.nest.values[right_factor(spec_).value];
    const std::string column = kernel_.let_index("next", "min({} * {}, (long){})", panels_.end, block_.panel(),
                                                 kernel_.size(domain_.columns - block_.type.width));
    const std::string ahead = kernel_.fresh("ahead");
    kernel_.line("const global char* {} = (const global char*)&{};", ahead,
                 emitter_.element(weights.argument, weights.index,
                                  batch_.with(Variable::Column, column).with(Variable::Depth, "0")));
    const std::int64_t bytes = block_.panel() * ir::bytes_of(block_.type.type);
    const std::int64_t blocks = divide_up(std::max<std::int64_t>(spec_.variant.least(domain_.rows), 1), block_.rows);
    const std::int64_t hints = divide_up(bytes, kCacheLine * blocks);
    const std::string pace =
        kernel_.let_index("pace", "{} / ({} - {})", divide_up(bytes, hints), blocks_.end, blocks_.first);
    for (std::int64_t i = 0; i < hints; ++i)
      next_tile_hints_.push_back(fmt::format("{}({} += {});", prefetch_function(kernel_.functions()), ahead, pace));
  }

  /// Weights come from far away, and the hardware stops reading ahead at the end of each page.
  std::string prefetches(const std::string& right, std::int64_t pitch) {
    std::vector<std::string> hints = next_tile_hints_;
    const std::int64_t each = std::max<std::int64_t>(kCacheLine / spec_.target.vector_bytes, 1);
    for (std::int64_t j = 0; j < block_.vectors; j += each)
      hints.push_back(fmt::format("{}({}[{}] + ({{1}} + {}) * {});", prefetch_function(kernel_.functions()), right, j,
                                  kStepsAhead, pitch));
    return join(hints, "\n");
  }

  void store_rows(const Span& rows, const std::string& home) {
    const auto lines = kernel_.rolled(
        "for (long i = 0; i < {}; ++i)",
        rows.end.empty() ? std::to_string(block_.rows) : fmt::format("min({} - top, {}L)", rows.end, block_.rows));
    const Site row = batch_.with(Variable::Row, kernel_.let_index("row", "top + i"));
    const std::string first = kernel_.let_index("first", "{} * {}", panels_.first, block_.panel());
    const auto vectors =
        kernel_.block("for (long column = {0}; column < min({1} * {2}, (long){3}); column += {4})", first, panels_.end,
                      block_.panel(), kernel_.size(domain_.columns), block_.type.width);
    epilogue_of(kernel_, 0, batch_)
        .take(emitter_, row.with_lanes(Variable::Column, block_.type.width, "column", true),
              {fmt::format("{}[i][(column - {}) / {}]", home, first, block_.type.width)});
  }

  const KernelSpec& spec_;
  const plan::Domain& domain_;
  const PanelsConfig& config_;
  Rules rules_;
  KernelWriter kernel_;
  Emitter emitter_;
  VectorBlock block_;
  std::int64_t slab_;
  bool is_one_slab_;
  std::string sums_;
  // Of the tile at hand.
  Site batch_;
  Span blocks_;
  Span panels_;
  std::vector<std::string> next_tile_hints_;
};

void write(ProgramWriter& program, const PanelsConfig& config) { PanelsProduct(program, config).write(); }

}  // namespace

Family product_panels_family() {
  return {plan::Domain::Kind::Product,      PanelsConfig::kFamily, serial_groups, space,
          write_typed<PanelsConfig, write>, /*version=*/1};
}

}  // namespace fusion_cache::codegen
