// Attention in f16 or bf16 with `mma.sync`, from compute capability 8.0 on. A group keeps its queries in local memory,
// and blocks of keys and values pass through a ring. Each warp has its own rows, whose scores never leave its
// registers.

#include "codegen/families/attention/slabs.hpp"
#include "codegen/families/families.hpp"
#include "codegen/tile/fragment_store.hpp"
#include "codegen/tile/ring.hpp"

namespace fusion_cache::codegen {
namespace {

struct MmaAttentionConfig : AttentionTiling {
  static constexpr std::string_view kFamily = "attention_mma";

  std::int64_t warp_m = 1;  ///< the queries for a warp
  std::int64_t stages = 1;  ///< blocks in the ring

  static void keys(auto& self, const auto& visit) {
    AttentionTiling::keys(self, visit);
    visit("warp_m", self.warp_m);
    visit("stages", self.stages);
  }

  [[nodiscard]] std::int64_t warps() const { return tile_m / warp_m; }
};

struct Rules {
  Attention attention;

  /// The epilogue uses the same memory again. The vote of a second sweep needs a word besides.
  [[nodiscard]] std::int64_t local_bytes(const MmaAttentionConfig& c) const {
    const AttentionSlabs slabs(attention, c, false);
    return std::max(slabs.queries.bytes() + c.stages * (slabs.keys.bytes() + slabs.values.bytes()),
                    c.warps() * kStagingBytes);
  }
  [[nodiscard]] std::int64_t all_local_bytes(const MmaAttentionConfig& c) const {
    return local_bytes(c) + (attention.scores.can_hidden_count() ? 16 : 0);
  }
  /// Of each work-item.
  [[nodiscard]] std::int64_t sums(const MmaAttentionConfig& c) const {
    return c.warp_m / kFragment * (attention.columns + c.tile_n) / 2;
  }

  [[nodiscard]] bool is_legal(const MmaAttentionConfig& c) const {
    const Target& target = attention.spec.target;
    return attention.is_legal(c) && c.warps() >= 1 && c.warps() * ptx::kWarp <= target.max_group &&
           all_local_bytes(c) <= target.declarable_local_bytes();
  }
  [[nodiscard]] bool is_sensible(const MmaAttentionConfig& c) const {
    return sums(c) <= 192 && c.warps() <= 8 && attention.is_sensible(c, kFragment, kFragment);
  }

  [[nodiscard]] double penalty(const MmaAttentionConfig& c) const {
    const Target& target = attention.spec.target;
    // More than the driver reports is for the search to try, since not every driver takes it.
    const double daring = all_local_bytes(c) > target.local_bytes ? (target.has_wgmma() ? 0.2 : 2) : 0;
    return attention.penalty(c, target.compute_units * std::max<std::int64_t>(4 / c.warps(), 1)) + daring +
           0.5 * log2_shortfall(c.tile_m, std::min<std::int64_t>(attention.rows, 128)) +
           0.3 * log2_distance(c.tile_n, 64) + 0.2 * log2_distance(c.warps(), 4) + 0.1 * log2_distance(c.stages, 2) +
           0.5 * log2_shortfall(128, sums(c));
  }
};

bool suits(const Target& target) { return target.has_mma(); }

std::vector<Config> space(const KernelSpec& spec) {
  const Rules rules{Attention(spec)};
  if (!rules.attention.suits_tensor_cores()) return {};
  return with_best_at(kTensorCorePenalty,
                      enumerate<MmaAttentionConfig>({{&AttentionTiling::tile_m, powers_of_two(16, 128)},
                                                     {&AttentionTiling::tile_n, powers_of_two(16, 128)},
                                                     {&AttentionTiling::parts, key_parts()},
                                                     {&MmaAttentionConfig::warp_m, {16, 32}},
                                                     {&MmaAttentionConfig::stages, {2, 3}}},
                                                    rules));
}

class MmaAttention {
 public:
  MmaAttention(ProgramWriter& program, const MmaAttentionConfig& config)
      : program_(program),
        config_(config),
        rules_{Attention(program.spec())},
        attention_(rules_.attention),
        slabs_(attention_, config, false),
        kernel_(program, "attention"),
        emitter_(kernel_, program.spec().nest),
        memory_(kernel_, rules_.local_bytes(config), false),
        queries_(memory_.take(slabs_.queries.bytes())),
        ring_(kernel_, memory_, config.stages, slabs_.keys.bytes() + slabs_.values.bytes()),
        copiers_{kernel_.let_word("item", "get_local_id(0)"), config.warps() * ptx::kWarp},
        warp_(kernel_.let_word("warp", "{} / {}", copiers_.item, ptx::kWarp)),
        tile_(emitter_, attention_.scores, config, kernel_.let_index("group", "get_group_id(0)")),
        sums_(Fragments::declare(kernel_, "sums",
                                 {.lane = kernel_.let_word("lane", "{} % {}", copiers_.item, ptx::kWarp),
                                  .top = kernel_.let_word("warp_top", "{} * {}", warp_, config.warp_m),
                                  .left = "0"},
                                 config.warp_m / kFragment, slabs_.values.outer)),
        softmax_(emitter_, attention_.scores, tile_, sums_) {}

  void write() {
    slabs_.copy_queries(emitter_, copiers_, tile_, queries_);
    tile_.sweep([&] { return walk(); }, [&](const std::string& condition) { return any_in_group(kernel_, condition); });
    kernel_.barrier();
    memory_.reuse();
    store_rows(emitter_, tile_, softmax_, sums_,
               fmt::format("{} + {} * {}", memory_.take(config_.warps() * kStagingBytes), warp_, kStagingBytes));
    finish_attention(program_, kernel_, config_, config_.tiles(program_.spec().domain()), copiers_.count);
  }

 private:
  [[nodiscard]] std::string values_in(const std::string& stage) const {
    return fmt::format("{} + {}", stage, slabs_.keys.bytes());
  }

  std::string walk() {
    softmax_.reset();
    ring_.restart();
    const std::string ahead = tile_.start();
    const auto fill = [&] {
      ring_.fill(tile_.is_inside(ahead), [&](const std::string& address) {
        slabs_.copy_keys(emitter_, copiers_, tile_, ahead, address);
        slabs_.copy_values(emitter_, copiers_, tile_, ahead, values_in(address));
        tile_.advance(ahead);
      });
    };
    kernel_.unroll("stage", config_.stages - 1, [&](const std::string&) { fill(); });
    tile_.for_each([&](const std::string& cursor) {
      ring_.await(config_.stages - 2);
      fill();
      attend(cursor);
      ring_.advance();
    });
    return softmax_.lowest_peak();
  }

  /// Adds a step of 16 in the depth to all the fragments' columns.
  void multiply(const Fragments& sums, const Words& left, const std::string& step, const SlabView& right,
                const std::string& depth) {
    kernel_.unroll("j", sums.columns / kFragment, [&](const std::string& j) {
      const ptx::Registers<4> words = Words::declare(kernel_, "right_words", 1, 1).at("0", "0");
      warp_product::read(kernel_, right, false, sums.place.lane, fmt::format("{} * {}", j, kFragment), depth, words);
      for (std::int64_t band = 0; band < sums.bands; ++band)
        warp_product::multiply(kernel_, attention_.type, sums, band, j, left.at(std::to_string(band), step), words);
    });
  }

  void attend(const std::string& cursor) {
    const Fragments scores = Fragments::declare(kernel_, "scores", sums_.place, sums_.bands, config_.tile_n);
    scores.clear(kernel_);
    kernel_.unroll("k", slabs_.queries.inner / kFragment, [&](const std::string& k) {
      const std::string depth = fmt::format("{} * {}", k, kFragment);
      const Words queries = Words::declare(kernel_, "queries", sums_.bands, 1);
      kernel_.unroll("i", sums_.bands, [&](const std::string& band) {
        warp_product::read(kernel_, {slabs_.queries, queries_, sums_.place.top}, true, sums_.place.lane,
                           fmt::format("{} * {}", band, kFragment), depth, queries.at(band, "0"));
      });
      multiply(scores, queries, "0", {slabs_.keys, ring_.address()}, depth);
    });
    softmax_.weigh(scores, cursor);
    softmax_.decay_sums();
    const Words weights = Words::declare(kernel_, "weights", sums_.bands, config_.tile_n / kFragment);
    weights.pack(kernel_, scores, attention_.type);
    kernel_.unroll("k", weights.steps, [&](const std::string& k) {
      multiply(sums_, weights, k, {slabs_.values, values_in(ring_.address())}, fmt::format("{} * {}", k, kFragment));
    });
  }

  ProgramWriter& program_;
  const MmaAttentionConfig& config_;
  Rules rules_;
  const Attention& attention_;
  AttentionSlabs slabs_;
  KernelWriter kernel_;
  Emitter emitter_;
  LocalMemory memory_;
  std::string queries_;
  SharedRing ring_;
  Copiers copiers_;
  std::string warp_;
  KeyBlocks tile_;
  Fragments sums_;
  OnlineSoftmax softmax_;
};

void write(ProgramWriter& program, const MmaAttentionConfig& config) { MmaAttention(program, config).write(); }

}  // namespace

Family attention_mma_family() {
  return {plan::Domain::Kind::Attention,
          MmaAttentionConfig::kFamily,
          suits,
          space,
          write_typed<MmaAttentionConfig, write>,
          /*version=*/1};
}

}  // namespace fusion_cache::codegen
