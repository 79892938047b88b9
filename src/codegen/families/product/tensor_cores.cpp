// Products of f16 or bf16 matrices on NVIDIA's tensor cores, from compute capability 8.0 on. `cp.async` fills a ring of
// slabs in local memory, `ldmatrix` reads fragments from them, and `mma.sync` sums 16 x 8 x 16 at a time in f32.

#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/stage.hpp"
#include "codegen/tile/fragment_store.hpp"
#include "codegen/tile/ring.hpp"

namespace fusion_cache::codegen {
namespace {

using ptx::kWarp;

struct MmaConfig : Tiling {
  static constexpr std::string_view kFamily = "tensor_cores";

  std::int64_t warp_m = 1;  ///< the rows for a warp
  std::int64_t warp_n = 1;  ///< and its columns
  std::int64_t stages = 1;  ///< slabs in the ring

  static void keys(auto& self, const auto& visit) {
    Tiling::keys(self, visit);
    visit("warp_m", self.warp_m);
    visit("warp_n", self.warp_n);
    visit("stages", self.stages);
  }

  [[nodiscard]] std::int64_t warps() const { return tile_m / warp_m * (tile_n / warp_n); }
};

struct Rules {
  const KernelSpec& spec;
  TilingRules tiling{spec};
  bool left_along_depth = left_factor(spec).along_inner;
  bool right_along_depth = right_factor(spec).along_inner;
  std::int64_t products = products_in_section(spec);

  [[nodiscard]] ProductStage stage_of(const MmaConfig& c) const {
    return {Slab::compact(left_along_depth, c.tile_m, c.tile_k),
            Slab::compact(right_along_depth, c.tile_n * products, c.tile_k)};
  }
  /// The epilogue uses the ring's memory again.
  [[nodiscard]] std::int64_t local_bytes(const MmaConfig& c) const {
    return std::max(c.stages * stage_of(c).bytes(), c.warps() * kStagingBytes);
  }

  [[nodiscard]] bool is_legal(const MmaConfig& c) const {
    return c.warps() >= 1 && c.warps() * kWarp <= spec.target.max_group &&
           local_bytes(c) <= spec.target.declarable_local_bytes();
  }
  [[nodiscard]] bool is_sensible(const MmaConfig& c) const {
    return c.warps() <= 8 && c.warp_m * c.warp_n * products <= 4096 && (c.tile_k <= 64 || c.tile_m <= 64) &&
           tiling.is_sensible(c);
  }

  [[nodiscard]] double penalty(const MmaConfig& c) const {
    // Small tiles are bound by their reads of the L2 cache.
    const std::int64_t columns = c.tile_n * products;
    const double rereading = log2_shortfall(2 * c.tile_m * columns / (c.tile_m + columns), 170);
    // Beside sums this fast, a trip through scratch memory is dear.
    const double splitting = c.parts > 1 ? 1.2 : 0;
    // More than the driver reports is for the search to try, since not every driver takes it.
    const double daring = local_bytes(c) > spec.target.local_bytes ? (spec.target.has_wgmma() ? 0.5 : 2) : 0;
    return tiling.penalty(c, c.warps() * kWarp) + splitting + 1.2 * rereading + daring +
           0.3 * log2_distance(c.warp_m * c.warp_n * products, 4096) + 2 * log2_shortfall(c.stages, 3) +
           0.1 * log2_distance(c.tile_k * c.stages, 128);
  }
};

bool suits(const Target& target) { return target.has_mma(); }

std::vector<Config> space(const KernelSpec& spec) {
  if (!ProductStage::suits(spec)) return {};
  return with_best_at(kTensorCorePenalty, enumerate<MmaConfig>({{&Tiling::tile_m, powers_of_two(16, 256)},
                                                                {&Tiling::tile_n, powers_of_two(32, 256)},
                                                                {&Tiling::tile_k, {32, 64, 128}},
                                                                {&MmaConfig::warp_m, {16, 32, 64}},
                                                                {&MmaConfig::warp_n, {32, 64}},
                                                                {&MmaConfig::stages, {2, 3, 4, 5}},
                                                                {&Tiling::parts, {1, 2, 3, 4, 8, 16}}},
                                                               Rules{spec}));
}

class MmaProduct {
 public:
  MmaProduct(ProgramWriter& program, const MmaConfig& config)
      : program_(program),
        config_(config),
        rules_{program.spec()},
        kernel_(program, "product"),
        emitter_(kernel_, program.spec().nest),
        memory_(kernel_, rules_.local_bytes(config), false),
        stage_(rules_.stage_of(config)),
        ring_(kernel_, memory_, config.stages, stage_.bytes()),
        item_(kernel_.let_word("item", "get_local_id(0)")),
        warp_(kernel_.let_word("warp", "{} / {}", item_, kWarp)),
        tile_(kernel_, config, kernel_.let_index("group", "get_group_id(0)")),
        sums_(Fragments::declare(
            kernel_, "block",
            {.lane = kernel_.let_word("lane", "{} % {}", item_, kWarp),
             .top = kernel_.let_word("warp_top", "{} / {} * {}", warp_, config.tile_n / config.warp_n, config.warp_m),
             .left =
                 kernel_.let_word("warp_left", "{} % {} * {}", warp_, config.tile_n / config.warp_n, config.warp_n)},
            config.warp_m / kFragment, config.warp_n * rules_.products)),
        a_(Words::declare(kernel_, "left_words", 2, sums_.bands)),
        b_(Words::declare(kernel_, "right_words", 2, sums_.columns / kFragment)) {}

  void write() {
    sums_.clear(kernel_);
    sum_tile();
    kernel_.barrier();
    memory_.reuse();
    const std::string staging =
        fmt::format("{} + {} * {}", memory_.take(config_.warps() * kStagingBytes), warp_, kStagingBytes);
    tile_.in_its_section([&](std::size_t section, const Span& columns) {
      store_fragments(emitter_, sums_, epilogue_of(kernel_, section, tile_.batch, tile_.rows, columns, tile_.part),
                      staging);
    });
    finish_tiles(program_, kernel_, config_, config_.tiles(program_.spec().nest), config_.warps() * kWarp);
  }

 private:
  void fill(const std::string& depth) {
    const std::string first = kernel_.let_index("ahead", "{}", depth);
    ring_.fill(tile_.depth.holds(first), [&](const std::string& address) {
      stage_.copy(emitter_, {item_, config_.warps() * kWarp}, tile_, address, first);
    });
  }

  /// Reads one of the two sets of fragments.
  void read(std::int64_t set, std::int64_t depth) {
    const Fragments::Place& place = sums_.place;
    kernel_.unroll("i", a_.steps, [&](const std::string& i) {
      warp_product::read(kernel_, stage_.left_view(ring_.address(), place.top), true, place.lane,
                         fmt::format("{} * {}", i, kFragment), std::to_string(depth), a_.at(std::to_string(set), i));
    });
    const std::int64_t each = config_.warp_n / kFragment;
    kernel_.unroll("j", b_.steps, [&](const std::string& j) {
      warp_product::read(kernel_, stage_.right_view(ring_.address(), place.left), false, place.lane,
                         fmt::format("{0} / {1} * {2} + {0} % {1} * {3}", j, each, config_.tile_n, kFragment),
                         std::to_string(depth), b_.at(std::to_string(set), j));
    });
  }

  void multiply(const std::string& set) {
    const DType type = left_factor(program_.spec()).type(program_.spec());
    for (std::int64_t band = 0; band < sums_.bands; ++band) {
      kernel_.unroll("j", b_.steps, [&](const std::string& j) {
        warp_product::multiply(kernel_, type, sums_, band, j, a_.at(set, std::to_string(band)), b_.at(set, j));
      });
    }
  }

  /// Fragments are read one step ahead of their use, so a stage can be refilled a step before its round ends.
  void sum_tile() {
    kernel_.unroll("stage", config_.stages, [&](const std::string& stage) {
      fill(fmt::format("{} + {} * {}", tile_.depth.first, stage, config_.tile_k));
    });
    ring_.await(config_.stages - 1);
    read(0, 0);
    const auto rounds = kernel_.rolled("for ({} depth = {}; depth < {}; depth += {})", kernel_.index_type(),
                                       tile_.depth.first, tile_.depth.end, config_.tile_k);
    const std::int64_t steps = config_.tile_k / kFragment;
    for (std::int64_t step = 0; step < steps; ++step) {
      if (step + 1 == steps) {
        ring_.await(config_.stages - 2);
        ring_.advance();
      }
      read((step + 1) % 2, (step + 1) % steps * kFragment);
      if (step + 1 == steps) fill(fmt::format("depth + {}", config_.stages * config_.tile_k));
      multiply(std::to_string(step % 2));
    }
  }

  ProgramWriter& program_;
  const MmaConfig& config_;
  Rules rules_;
  KernelWriter kernel_;
  Emitter emitter_;
  LocalMemory memory_;
  ProductStage stage_;
  SharedRing ring_;
  std::string item_;
  std::string warp_;
  Tile tile_;
  Fragments sums_;
  Words a_;  // two sets of fragments each
  Words b_;
};

void write(ProgramWriter& program, const MmaConfig& config) { MmaProduct(program, config).write(); }

}  // namespace

Family product_tensor_cores_family() {
  return {plan::Domain::Kind::Product, MmaConfig::kFamily, suits, space, write_typed<MmaConfig, write>, /*version=*/1};
}

}  // namespace fusion_cache::codegen
