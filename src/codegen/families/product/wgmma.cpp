// Products of f16 or bf16 matrices on Hopper. Groups stay on their multiprocessors and take tile after tile. In each,
// one warp group copies slabs into a ring, and one or two others multiply them with `wgmma`.

#include <cmath>
#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/stage.hpp"
#include "codegen/isa/hopper.hpp"
#include "codegen/tile/fragment_store.hpp"
#include "codegen/tile/ring.hpp"

namespace fusion_cache::codegen {
namespace {

using ptx::kWgmmaRows;

struct WgmmaConfig : Tiling {
  static constexpr std::string_view kFamily = "wgmma";

  std::int64_t stages = 1;  ///< slabs in the ring

  static void keys(auto& self, const auto& visit) {
    Tiling::keys(self, visit);
    visit("stages", self.stages);
  }

  [[nodiscard]] std::int64_t consumers() const { return tile_m == kWgmmaRows ? 1 : 2; }
  [[nodiscard]] std::int64_t bands() const { return tile_m / kWgmmaRows / consumers(); }
};

struct Rules {
  const KernelSpec& spec;
  TilingRules tiling{spec};
  bool left_along_depth = left_factor(spec).along_inner;
  bool right_along_depth = right_factor(spec).along_inner;
  std::int64_t products = products_in_section(spec);

  /// Rows that the product lacks get no memory. `wgmma` reads what follows in their place, into sums that nothing uses.
  [[nodiscard]] ProductStage stage_of(const WgmmaConfig& c) const {
    const std::int64_t rows =
        left_along_depth ? std::min(c.tile_m, divide_up(tiling.rows, kFragment) * kFragment) : c.tile_m;
    return {{left_along_depth, rows, c.tile_k}, {right_along_depth, c.tile_n * products, c.tile_k}};
  }
  [[nodiscard]] std::int64_t local_bytes(const WgmmaConfig& c) const {
    return LocalMemory::kAlignment + c.stages * (stage_of(c).bytes() + HandoverRing::kBarrierBytes) +
           c.consumers() * 4 * kStagingBytes;
  }
  /// Of each work-item.
  [[nodiscard]] std::int64_t sums(const WgmmaConfig& c) const { return c.bands() * c.tile_n * products / 2; }
  /// The groups that a multiprocessor holds at once.
  [[nodiscard]] std::int64_t resident(const WgmmaConfig& c) const {
    const bool is_small =
        2 * (local_bytes(c) + 1024) <= spec.target.declarable_local_bytes() && c.consumers() == 1 && sums(c) <= 64;
    return is_small ? 2 : 1;
  }

  [[nodiscard]] bool is_legal(const WgmmaConfig& c) const {
    const bool has_whole_panels = right_along_depth || products == 1 || c.tile_n % Slab::kWidestPanel == 0;
    return has_whole_panels && sums(c) <= 128 && local_bytes(c) <= spec.target.declarable_local_bytes();
  }

  [[nodiscard]] bool is_sensible(const WgmmaConfig& c) const {
    WgmmaConfig real = c;
    if (c.tile_m == kWgmmaRows) real.tile_m = kFragment;
    // Deep slabs save handovers, which matter only where the tiles are small.
    const bool is_worth_its_depth =
        c.tile_k == 64 || (c.tile_k <= tiling.depth && c.tile_k * sums(c) * c.consumers() <= 16384);
    const std::int64_t ring = c.stages * stage_of(c).bytes();
    return tiling.is_sensible(real) && is_worth_its_depth && (ring >= 64 << 10 || c.stages == 8);
  }

  /// A rough count of the cycles that an H100 takes.
  [[nodiscard]] double cycles(const WgmmaConfig& c) const {
    constexpr double kCacheBytesPerCycle = 50;   // to one multiprocessor
    constexpr double kMemoryBytesPerCycle = 13;  // to each, when all are reading
    constexpr double kLatency = 1600;
    constexpr double kLaunch = 5000;
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const std::int64_t tiles = tiling.tiles_of(c);
    const double bytes = real(stage_of(c).bytes());
    const double columns = real(c.tile_n * products);
    const double sharing = real(std::min(resident(c), divide_up(tiles, tiling.units)));
    const double multiplying = std::max(2 * columns, columns + 80) * real(c.tile_m / kWgmmaRows * c.tile_k / 64) *
                               (c.consumers() == 1 ? 1.15 : 1);
    const double slab =
        std::max({multiplying, bytes / kCacheBytesPerCycle, kLatency / real(c.stages - 1) / sharing * 0.6}) + 30;
    const double tile = slab * real(divide_up(tiling.depth, c.tile_k * c.parts)) +
                        (800 + real(std::min(c.tile_m, tiling.rows)) * columns / 12) / sharing;
    const double working = tile * real(divide_up(tiles, tiling.units));

    const double traffic =
        2 * real(tiling.batches) * real(tiling.depth) * real(tiling.rows + tiling.columns * products);
    // A last wave with few tiles has too few copies in flight to keep the memory busy.
    const std::int64_t waves = divide_up(tiles, tiling.units * resident(c));
    const double in_flight = real(tiles) / real(waves) * real(stage_of(c).right.bytes() * (c.stages - 1));
    const double reading = traffic / std::min(kMemoryBytesPerCycle * real(tiling.units), in_flight / kLatency);
    const double merging = c.parts == 1 ? 0
                                        : kLaunch + 8 * real(tiling.batches * c.parts * products) * real(tiling.rows) *
                                                        real(tiling.columns) / (20 * real(tiling.units));
    return kLaunch + std::pow(std::pow(working, 4) + std::pow(reading, 4), 0.25) + merging;
  }

  [[nodiscard]] double penalty(const WgmmaConfig& c) const {
    // The two bands of a tall tile each read the whole right slab.
    return 5 * std::log2(cycles(c)) + (c.bands() > 1 ? 0.1 : 0) + 0.03 * log2_shortfall(c.stages, 6);
  }
};

bool suits(const Target& target) { return target.has_wgmma(); }

std::vector<Config> space(const KernelSpec& spec) {
  if (!ProductStage::suits(spec)) return {};
  constexpr std::int64_t kFewTerms = 1 << 22;
  const plan::Domain& domain = spec.domain();
  // One warp group is too few to compute factors, and a tiny product is over before the roles have started.
  const bool is_ahead = ProductStage::is_asynchronous(spec) &&
                        spec.most(domain.batches * domain.rows * domain.columns * domain.depth) > kFewTerms;
  return with_best_at(kTensorCorePenalty + (is_ahead ? -1.5 : 1),
                      enumerate<WgmmaConfig>({{&Tiling::tile_m, {64, 128, 256}},
                                              {&Tiling::tile_n, {32, 64, 96, 128, 160, 192, 224, 256}},
                                              {&Tiling::tile_k, {64, 128, 256}},
                                              {&WgmmaConfig::stages, {3, 4, 5, 6, 8}},
                                              {&Tiling::parts, {1, 2, 3, 4, 8, 16}}},
                                             Rules{spec}));
}

class WgmmaProduct {
 public:
  WgmmaProduct(ProgramWriter& program, const WgmmaConfig& config)
      : program_(program),
        spec_(program.spec()),
        config_(config),
        rules_{spec_},
        kernel_(program, "product"),
        emitter_(kernel_, spec_.nest),
        memory_(kernel_, rules_.local_bytes(config), true),
        groups_(kernel_, config.consumers()),
        stage_(rules_.stage_of(config)),
        ring_(kernel_, groups_, memory_.take(config.stages * stage_.bytes()), memory_, config.stages, stage_.bytes()) {}

  void write() {
    // A producer needs its registers for the addresses of windows.
    const bool is_plain = std::ranges::count(spec_.descriptor.nodes, ir::Op::Unfold, &ir::Node::op) == 0;
    const bool rebalances = rules_.sums(config_) > 96 && is_plain && ProductStage::is_asynchronous(spec_);
    groups_.run(
        rebalances, [&] { for_each_tile([&](const Tile& tile) { produce(tile); }); },
        [&] { for_each_tile([&](const Tile& tile) { consume(tile); }); });
    finish_tiles(program_, kernel_, config_,
                 resident_groups(config_.tiles(spec_.nest), spec_.target, rules_.resident(config_)),
                 WarpGroups::group_size(config_.consumers()));
  }

 private:
  /// The groups stay, so the producer fills the ring for the next tile while the consumers store this one.
  void for_each_tile(const std::function<void(const Tile&)>& body) {
    const std::string number = kernel_.fresh("number");
    const auto tiles = kernel_.rolled("for ({0} {1} = get_group_id(0); {1} < {2}; {1} += get_num_groups(0))",
                                      kernel_.index_type(), number, kernel_.size(config_.tiles(spec_.nest)));
    body(Tile(kernel_, config_, number));
  }

  KernelWriter::Block loop_over_depth(const Tile& tile) {
    return kernel_.rolled("for ({} depth = {}; depth < {}; depth += {})", kernel_.index_type(), tile.depth.first,
                          tile.depth.end, config_.tile_k);
  }

  void produce(const Tile& tile) {
    const auto slabs = loop_over_depth(tile);
    ring_.fill(ProductStage::is_asynchronous(spec_),
               [&](const std::string& address) { stage_.copy(emitter_, groups_.copiers(), tile, address, "depth"); });
  }

  void consume(const Tile& tile) {
    const std::string top = kernel_.let_word("group_top", "{} * {}", groups_.consumer(), config_.bands() * kWgmmaRows);
    const Fragments sums =
        Fragments::declare(kernel_, "block",
                           {.lane = kernel_.let_word("lane", "{} % {}", groups_.item(), ptx::kWarp),
                            .top = kernel_.let_word("warp_top", "{} + {} % 4 * {}", top, groups_.warp(), kFragment),
                            .left = "0",
                            .band_step = kWgmmaRows},
                           config_.bands(), stage_.right.outer);
    sums.clear(kernel_);
    const std::string last = kernel_.declare({DType::U32}, "last", " = 0");
    {
      const auto slabs = loop_over_depth(tile);
      const std::string stage = ring_.await();
      const std::string address = ring_.address(stage);
      group_product::start(kernel_, left_factor(spec_).type(spec_), sums, stage_.left_view(address, top),
                           stage_.right_view(address), true);
      group_product::await(kernel_, 1);
      {
        const auto not_first = kernel_.block("if (depth > {})", tile.depth.first);
        ring_.release(last);
      }
      kernel_.line("{} = {};", last, stage);
    }
    group_product::await(kernel_, 0, &sums);
    {
      const auto has_slabs = kernel_.only_if({config_.parts > 1 ? tile.depth.holds(tile.depth.first) : ""});
      ring_.release(last);
    }
    const std::string staging = fmt::format("{} + {} * {}", memory_.take(config_.consumers() * 4 * kStagingBytes),
                                            groups_.warp(), kStagingBytes);
    tile.in_its_section([&](std::size_t section, const Span& columns) {
      store_fragments(emitter_, sums, epilogue_of(kernel_, section, tile.batch, tile.rows, columns, tile.part),
                      staging);
    });
  }

  ProgramWriter& program_;
  const KernelSpec& spec_;
  const WgmmaConfig& config_;
  Rules rules_;
  KernelWriter kernel_;
  Emitter emitter_;
  LocalMemory memory_;
  WarpGroups groups_;
  ProductStage stage_;
  HandoverRing ring_;
};

void write(ProgramWriter& program, const WgmmaConfig& config) { WgmmaProduct(program, config).write(); }

}  // namespace

Family product_wgmma_family() {
  return {plan::Domain::Kind::Product,     WgmmaConfig::kFamily, suits, space,
          write_typed<WgmmaConfig, write>, /*version=*/1};
}

}  // namespace fusion_cache::codegen
