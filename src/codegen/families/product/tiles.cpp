// Matrix products for any GPU. A group keeps slabs of both factors in local memory, twice, so that it fetches the next
// while it multiplies the last. Each work-item sums a block of the tile in registers.

#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"

namespace fusion_cache::codegen {
namespace {

constexpr std::int64_t kRun = 4;
/// Spreads a slab's transposing stores over the banks, and keeps runs aligned.
constexpr std::int64_t kPadding = 4;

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
           2 * c.tile_k * (c.tile_m + c.tile_n + 2 * kPadding) * bytes < spec.target.local_bytes;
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
  return enumerate<TilesConfig>({{&Tiling::tile_m, powers_of_two(16, 256)},
                                 {&Tiling::tile_n, powers_of_two(32, 256)},
                                 {&Tiling::tile_k, {8, 16, 32}},
                                 {&TilesConfig::block_m, {4, 8, 16}},
                                 {&TilesConfig::block_n, {4, 8, 16}},
                                 {&Tiling::parts, {1, 2, 3, 4, 6, 8, 16, 32}}},
                                Rules{spec});
}

/// Moves one factor's slab from global memory to registers, and later from there to local memory.
class SlabMover {
 public:
  SlabMover(TiledProduct& product, Factor factor, std::int64_t tile, const TilesConfig& config)
      : product_(product),
        kernel_(product.kernel()),
        factor_(std::move(factor)),
        group_(group_size(config)),
        elements_(tile * config.tile_k),
        line_(factor_.along_depth ? config.tile_k : tile),
        type_{sum_type(kernel_.spec()), kRun} {
    const KernelSpec& spec = kernel_.spec();
    while (type_.width > 1 &&
           (!spec.divides(type_.width, factor_.contiguous_extent(spec.domain())) || elements_ < group_ * type_.width))
      type_.width /= 2;
    if (!spec.variant.dense) type_.width = 1;
    kernel_.declare_local(fmt::format("{} {}_slabs[2][{}][{}]", Vector{type_.type, kRun}.name(), factor_.name,
                                      config.tile_k, (tile + kPadding) / kRun));
    kernel_.line("{} {}_next[{}];", type_.name(), factor_.name, steps());
  }

  void fetch(const std::string& depth) {
    const auto loop = kernel_.unrolled("step", steps());
    locate();
    const auto [site, counts] = product_.factor_site(factor_, "outer", depth + " + inner", type_.width);
    const std::string value = product_.emitter().full_value(factor_.value, site);
    kernel_.line("{}_next[step] = {};", factor_.name,
                 counts.empty() ? value : fmt::format("{} ? {} : {}", counts, value, type_.constant(0)));
  }

  void deposit(const std::string& slab) {
    const auto loop = kernel_.unrolled("step", steps());
    locate();
    const auto once = kernel_.only_if({elements_ < group_ ? fmt::format("item < {}", elements_) : ""});
    const Vector stored{type_.type, factor_.along_depth ? 1 : type_.width};
    for (std::int64_t lane = 0; lane < type_.width; lane += stored.width) {
      const std::string next = factor_.name + "_next[step]";
      kernel_.line("((local {}*){}_slabs[{}][inner + {}])[outer / {}] = {};", stored.name(), factor_.name, slab, lane,
                   stored.width, factor_.along_depth ? type_.lane(next, lane) : next);
    }
  }

 private:
  [[nodiscard]] std::int64_t steps() const { return divide_up(elements_, group_ * type_.width); }

  /// Declares `outer` and `inner`, written so that the steps differ by constants.
  void locate() {
    const std::int64_t per_line = line_ / type_.width;
    const std::string item = elements_ < group_ ? fmt::format("item % {}", elements_) : "item";
    const bool whole_lines = group_ >= per_line;
    const std::string fast =
        whole_lines ? fmt::format("{} % {}", item, per_line) : fmt::format("(item + step * {} % {})", group_, per_line);
    const std::string slow = fmt::format("{} / {} + step * {} / {}", item, per_line, group_, per_line);
    kernel_.line("const {} {} = {} * {};", kernel_.index_type(), factor_.along_depth ? "inner" : "outer", fast,
                 type_.width);
    kernel_.line("const {} {} = {};", kernel_.index_type(), factor_.along_depth ? "outer" : "inner", slow);
  }

  TiledProduct& product_;
  KernelWriter& kernel_;
  Factor factor_;
  std::int64_t group_;
  std::int64_t elements_;
  std::int64_t line_;
  Vector type_;
};

/// Declares the work-item's `across` and `down`. A warp covers 8 by 4 blocks, so that its reads of a slab do not
/// conflict.
void place_work_item(KernelWriter& kernel, std::int64_t items_down, std::int64_t items_across) {
  const std::int64_t warp_across = std::min(items_across, 32 / std::min<std::int64_t>(items_down, 4));
  kernel.line("const int across = item % {0} + item / 32 % {1} * {0};", warp_across, items_across / warp_across);
  kernel.line("const int down = item % 32 / {} + item / 32 / {} * {};", warp_across, items_across / warp_across,
              32 / warp_across);
}

void multiply_slabs(KernelWriter& kernel, const TilesConfig& config, const Vector& run) {
  const auto depth = kernel.unrolled("k", config.tile_k);
  for (const auto& [name, item, tile, block] : {std::tuple("a", "down", config.tile_m, config.block_m),
                                                std::tuple("b", "across", config.tile_n, config.block_n)}) {
    kernel.line("{} {}[{}];", run.name(), name, block / kRun);
    const auto runs = kernel.unrolled("i", block / kRun);
    kernel.line("{0}[i] = {0}_slabs[slab][k][{1} + i * {2}];", name, item, tile / block);
  }
  const auto rows = kernel.unrolled("i", config.block_m / kRun);
  const auto columns = kernel.unrolled("j", config.block_n / kRun);
  for (std::int64_t lane = 0; lane < kRun; ++lane) {
    const std::string sum = fmt::format("block[i * {} + {}][j]", kRun, lane);
    kernel.line("{} = {};", sum,
                kernel.functions().expand("@mad($0, b[j], $1)", run, {run.splat(run.lane("a[i]", lane)), sum}));
  }
}

void store_block(TiledProduct& product, const TilesConfig& config, const Vector& run) {
  KernelWriter& kernel = product.kernel();
  const auto rows = kernel.unrolled("i", config.block_m);
  const auto columns = kernel.unrolled("j", config.block_n / kRun);
  const std::string row = fmt::format("(down + i / {0} * {1}) * {0} + i % {0}", kRun, config.tile_m / config.block_m);
  const std::string column = fmt::format("(across + j * {}) * {}", config.tile_n / config.block_n, kRun);
  if (kernel.spec().divides(kRun, kernel.spec().domain().columns))
    return product.store(row, column, kRun, "block[i][j]");
  for (std::int64_t lane = 0; lane < kRun; ++lane)
    product.store(row, fmt::format("{} + {}", column, lane), 1, run.lane("block[i][j]", lane));
}

void write(ProgramWriter& program, const TilesConfig& config) {
  TiledProduct product(program, config);
  KernelWriter& kernel = product.kernel();
  const Vector run{sum_type(program.spec()), kRun};
  const auto [a, b] = Factor::both(program.spec());
  std::array<SlabMover, 2> movers{SlabMover(product, a, config.tile_m, config),
                                  SlabMover(product, b, config.tile_n, config)};
  place_work_item(kernel, config.tile_m / config.block_m, config.tile_n / config.block_n);
  kernel.line("{0} block[{1}][{2}] = {{{{({0})(0)}}}};", run.name(), config.block_m, config.block_n / kRun);

  for (SlabMover& mover : movers) mover.fetch("depth_begin");
  for (SlabMover& mover : movers) mover.deposit("0");
  kernel.barrier();
  kernel.line("int slab = 0;");
  kernel.line("#pragma unroll 1");
  {
    const auto slabs = kernel.block("for ({} depth = depth_begin; depth < depth_end; depth += {}, slab ^= 1)",
                                    kernel.index_type(), config.tile_k);
    kernel.line("// The last round fetches its own slab again, which is cheaper than a branch.");
    kernel.let_index("ahead", "depth + {0} < depth_end ? depth + {0} : depth", config.tile_k);
    for (SlabMover& mover : movers) mover.fetch("ahead");
    multiply_slabs(kernel, config, run);
    for (SlabMover& mover : movers) mover.deposit("slab ^ 1");
    kernel.barrier();
  }
  store_block(product, config, run);
  product.finish(group_size(config));
}

}  // namespace

Family product_tiles_family() {
  return {plan::Domain::Kind::Product, TilesConfig::kFamily, parallel_groups, space, write_typed<TilesConfig, write>};
}

}  // namespace fusion_cache::codegen
