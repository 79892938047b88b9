// Attention in f16 or bf16 on Hopper. Groups stay on their multiprocessors and take tile after tile. One warp group
// copies queries, keys and values into rings, and each of the others has 64 queries, whose scores never leave its
// registers.

#include "base/collections.hpp"
#include "codegen/families/attention/slabs.hpp"
#include "codegen/families/families.hpp"
#include "codegen/isa/hopper.hpp"
#include "codegen/tile/fragment_store.hpp"
#include "codegen/tile/grid.hpp"
#include "codegen/tile/ring.hpp"

namespace fusion_cache::codegen {
namespace {

/// The named barriers: one for each consumer's turn, and then one for the whole group.
constexpr std::int64_t kFirstTurnBarrier = 1;
constexpr std::int64_t kVoteBarrier = 4;

struct WgmmaAttentionConfig : AttentionTiling {
  static constexpr std::string_view kFamily = "attention_wgmma";

  std::int64_t stages = 1;  ///< blocks in the ring of keys, and in that of values
  bool turns = false;  ///< consumers take turns to start their products, so that one's softmax hides behind another's
  bool pairs = false;  ///< a group takes a late tile and an early one together, to even out a causal mask

  static void keys(auto& self, const auto& visit) {
    AttentionTiling::keys(self, visit);
    visit("stages", self.stages);
    visit("turns", self.turns);
    visit("pairs", self.pairs);
  }

  [[nodiscard]] std::int64_t consumers() const { return tile_m / ptx::kWgmmaRows; }
};

struct Rules {
  Attention attention;
  bool is_asynchronous = AttentionSlabs::is_asynchronous(attention);

  [[nodiscard]] std::int64_t local_bytes(const WgmmaAttentionConfig& c) const {
    const AttentionSlabs slabs(attention, c, true);
    return LocalMemory::kAlignment + slabs.queries.bytes() + c.stages * (slabs.keys.bytes() + slabs.values.bytes()) +
           (1 + 2 * c.stages) * HandoverRing::kBarrierBytes + c.consumers() * 4 * kStagingBytes;
  }

  [[nodiscard]] bool is_legal(const WgmmaAttentionConfig& c) const {
    // The sums, one block's scores, the last block's weights, and what a work-item needs besides.
    const std::int64_t registers = attention.columns / 2 + c.tile_n / 2 + c.tile_n / 4 + 30;
    return attention.is_legal(c) && registers <= WarpGroups::most_registers(c.consumers(), is_asynchronous) &&
           local_bytes(c) <= attention.spec.target.declarable_local_bytes();
  }

  [[nodiscard]] bool is_sensible(const WgmmaAttentionConfig& c) const {
    const bool can_pair = !attention.scores.masks.empty() && attention.rows > c.tile_m && c.parts == 1;
    return attention.is_sensible(c, ptx::kWgmmaRows, 64) && (c.consumers() > 1 || !c.turns) && (can_pair || !c.pairs);
  }

  /// A rough count of the cycles that an H100 takes.
  [[nodiscard]] double cycles(const WgmmaAttentionConfig& c) const {
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const std::int64_t units = attention.spec.target.compute_units;
    const double scores = real(c.tile_m * c.tile_n);
    const double multiplying = scores * real(attention.depth + attention.columns) / 2048;
    const double weighing = scores / 16 + real(c.tile_m * attention.columns) / 128;
    // The more consumers there are, the more of the one hides behind the other.
    const double computing =
        std::max(multiplying, weighing) + std::min(multiplying, weighing) / real(c.consumers()) + 200;
    const double bytes = real(c.tile_n * (attention.depth + attention.columns) * 2);
    const double block = std::max({computing, bytes / 45, 1200 / real(c.stages - 1)});
    const std::int64_t each = c.pairs ? 2 : 1;
    // Without pairs, some group gets the heavier tiles of a causal mask.
    const double rounds = real(each * divide_up(attention.tiles_of(c), each * units)) +
                          (attention.scores.masks.empty() || c.pairs || c.parts > 1 ? 0 : 1);
    const double working = rounds * (attention.blocks_of(c) * block + 2000);
    const double reading =
        real(attention.batches) * real(attention.key_count) * bytes / real(c.tile_n) / real(13 * units);
    return 5000 + std::pow(std::pow(working, 4) + std::pow(reading, 4), 0.25) +
           (c.parts > 1 ? 5000 + 20 * real(c.parts) : 0);
  }

  [[nodiscard]] double penalty(const WgmmaAttentionConfig& c) const {
    return 5 * std::log2(cycles(c)) + (c.turns || c.consumers() == 1 ? 0 : 0.1) + 0.02 * log2_distance(c.stages, 3);
  }
};

bool suits(const Target& target) { return target.has_wgmma(); }

std::vector<Config> space(const KernelSpec& spec) {
  const Rules rules{Attention(spec)};
  if (!rules.attention.suits_tensor_cores()) return {};
  // One warp group is too few to compute the operands, and a short attention is over before the roles have started.
  const bool is_ahead = rules.is_asynchronous && rules.attention.key_count > 64;
  return with_best_at(kTensorCorePenalty + (is_ahead ? -1.5 : 1),
                      enumerate<WgmmaAttentionConfig>({{&AttentionTiling::tile_m, {64, 128, 192}},
                                                       {&AttentionTiling::tile_n, {32, 64, 96, 128}},
                                                       {&AttentionTiling::parts, key_parts()},
                                                       {&WgmmaAttentionConfig::stages, {2, 3, 4}},
                                                       {&WgmmaAttentionConfig::turns, {0, 1}},
                                                       {&WgmmaAttentionConfig::pairs, {0, 1}}},
                                                      rules));
}

class WgmmaAttention {
 public:
  WgmmaAttention(ProgramWriter& program, const WgmmaAttentionConfig& config)
      : program_(program),
        spec_(program.spec()),
        config_(config),
        rules_{Attention(spec_)},
        attention_(rules_.attention),
        slabs_(attention_, config, true),
        kernel_(program, "attention"),
        emitter_(kernel_, spec_.nest),
        memory_(kernel_, rules_.local_bytes(config), true),
        groups_(kernel_, config.consumers()),
        // The slabs come first, since they must stay aligned.
        starts_{memory_.take(slabs_.queries.bytes()), memory_.take(config.stages * slabs_.keys.bytes()),
                memory_.take(config.stages * slabs_.values.bytes())},
        queries_(kernel_, groups_, starts_[0], memory_, 1, slabs_.queries.bytes()),
        keys_(kernel_, groups_, starts_[1], memory_, config.stages, slabs_.keys.bytes()),
        values_(kernel_, groups_, starts_[2], memory_, config.stages, slabs_.values.bytes()) {}

  void write() {
    const auto consume_all = [&] {
      if (config_.turns) {
        const auto last = kernel_.block("if ({} == {})", groups_.consumer(), config_.consumers() - 1);
        pass_turn();
      }
      for_each_tile([&](KeyBlocks& tile) { consume(tile); });
    };
    groups_.run(
        rules_.is_asynchronous, [&] { for_each_tile([&](KeyBlocks& tile) { produce(tile); }); }, consume_all);
    const ir::Size pieces = ceil_divide(config_.tiles(spec_.domain()), config_.pairs ? 2 : 1);
    finish_attention(program_, kernel_, config_, resident_groups(pieces, spec_.target),
                     WarpGroups::group_size(config_.consumers()));
  }

 private:
  void for_each_tile(const std::function<void(KeyBlocks&)>& body) {
    const std::string number = kernel_.fresh("number");
    const auto tiles =
        kernel_.rolled("for ({0} {1} = get_group_id(0){2}; {1} < {3}; {1} += {4})", kernel_.index_type(), number,
                       config_.pairs ? " * 2" : "", kernel_.size(config_.tiles(spec_.domain())),
                       config_.pairs ? number + " % 2 == 0 ? 1 : 2 * get_num_groups(0) - 1" : "get_num_groups(0)");
    KeyBlocks tile(emitter_, attention_.scores, config_, number,
                   config_.pairs ? KeyBlocks::Order::FromBothEnds : KeyBlocks::Order::LastRowsFirst);
    body(tile);
  }

  std::string vote(const std::string& condition) {
    std::string any = kernel_.declare({DType::U32}, "any_has");
    kernel_.statement(ptx::bar_any(any, kVoteBarrier, WarpGroups::group_size(config_.consumers()), condition));
    return any;
  }

  void take_turn() {
    kernel_.statement(
        ptx::bar_sync(fmt::format("{} + {}", kFirstTurnBarrier, groups_.consumer()), 2 * ptx::kWarpGroup));
  }
  void pass_turn() {
    const std::string next =
        fmt::format("{} + ({} + 1) % {}", kFirstTurnBarrier, groups_.consumer(), config_.consumers());
    kernel_.statement(ptx::bar_arrive(next, 2 * ptx::kWarpGroup));
  }

  void produce(KeyBlocks& tile) {
    const Copiers copiers = groups_.copiers();
    const bool is_asynchronous = rules_.is_asynchronous;
    queries_.fill(is_asynchronous,
                  [&](const std::string& address) { slabs_.copy_queries(emitter_, copiers, tile, address); });
    const auto fill_keys = [&](const std::string& cursor) {
      keys_.fill(is_asynchronous,
                 [&](const std::string& address) { slabs_.copy_keys(emitter_, copiers, tile, cursor, address); });
    };
    // The keys run one block ahead of the values, which is the order in which the consumers free their stages.
    const auto walk = [&]() -> std::string {
      const std::string cursor = tile.start();
      fill_keys(cursor);
      {
        const auto blocks = kernel_.rolled("do");
        const std::string behind = kernel_.let({DType::I32}, "behind", cursor);
        tile.advance(cursor);
        {
          const auto more = kernel_.block("if ({})", tile.is_inside(cursor));
          fill_keys(cursor);
        }
        values_.fill(is_asynchronous,
                     [&](const std::string& address) { slabs_.copy_values(emitter_, copiers, tile, behind, address); });
      }
      kernel_.line("while ({});", tile.is_inside(cursor));
      return "INFINITY";
    };
    tile.sweep(walk, [&](const std::string& condition) { return vote(condition); });
  }

  /// A consumer's registers for one tile.
  struct Work {
    KeyBlocks& tile;
    SlabView queries;
    const Fragments& sums;
    Fragments scores;
    Words weights;
    OnlineSoftmax softmax;
  };

  /// Gives the stage of the keys.
  std::string start_scores(const Work& work, bool in_turn) {
    std::string stage = keys_.await();
    if (in_turn) take_turn();
    group_product::start(kernel_, attention_.type, work.scores, work.queries, {slabs_.keys, keys_.address(stage)},
                         false);
    return stage;
  }

  void start_sums(const Work& work, const std::string& stage) {
    group_product::start(kernel_, attention_.type, work.sums, work.weights, {slabs_.values, values_.address(stage)});
  }

  /// While the tensor cores add one block's values to the sums, the work-items weigh the next block's scores.
  void walk(Work& work, const std::function<void()>& after_last_scores) {
    work.softmax.reset();
    const std::string cursor = work.tile.start();
    const std::string first = start_scores(work, false);
    group_product::await(kernel_, 0, &work.scores);
    keys_.release(first);
    work.softmax.weigh(work.scores, cursor);
    work.weights.pack(kernel_, work.scores, attention_.type);
    work.tile.advance(cursor);
    const std::string values = kernel_.declare({DType::U32}, "values", " = " + values_.await());
    {
      const auto blocks = kernel_.rolled("while ({})", work.tile.is_inside(cursor));
      const std::string keys = start_scores(work, config_.turns);
      start_sums(work, values);
      if (config_.turns) pass_turn();
      group_product::await(kernel_, 1, &work.scores);
      keys_.release(keys);
      work.softmax.weigh(work.scores, cursor);
      work.tile.advance(cursor);
      // Its loop also keeps the compiler from moving the next wait up, before the weights.
      const std::string next = values_.await();
      group_product::await(kernel_, 0, &work.sums, &work.weights);
      values_.release(values);
      kernel_.line("{} = {};", values, next);
      work.softmax.decay_sums();
      work.weights.pack(kernel_, work.scores, attention_.type);
    }
    after_last_scores();
    start_sums(work, values);
    group_product::await(kernel_, 0, &work.sums, &work.weights);
    values_.release(values);
  }

  void consume(KeyBlocks& tile) {
    const std::string top = kernel_.let_word("group_top", "{} * {}", groups_.consumer(), ptx::kWgmmaRows);
    const Fragments::Place place{.lane = kernel_.let_word("lane", "{} % {}", groups_.item(), ptx::kWarp),
                                 .top = kernel_.let_word("warp_top", "{} * {}", groups_.warp(), kFragment),
                                 .left = "0"};
    const Fragments sums = Fragments::declare(kernel_, "sums", place, 1, slabs_.values.outer);
    const std::string queries = queries_.await();
    Work work{tile,
              {slabs_.queries, queries_.address(queries), top},
              sums,
              Fragments::declare(kernel_, "scores", place, 1, config_.tile_n),
              Words::declare(kernel_, "weights", 1, config_.tile_n / kFragment),
              OnlineSoftmax(emitter_, attention_.scores, tile, sums)};
    // The sooner the queries are free, the sooner the next tile's arrive.
    const bool may_need_queries_again = attention_.scores.can_hidden_count();
    const auto sweep = [&] {
      walk(work, [&] {
        if (!may_need_queries_again) queries_.release(queries);
      });
      return work.softmax.lowest_peak();
    };
    tile.sweep(sweep, [&](const std::string& condition) { return vote(condition); });
    if (may_need_queries_again) queries_.release(queries);
    store_rows(emitter_, tile, work.softmax, sums,
               fmt::format("{} + {} * {}", memory_.take(config_.consumers() * 4 * kStagingBytes), groups_.warp(),
                           kStagingBytes));
  }

  ProgramWriter& program_;
  const KernelSpec& spec_;
  const WgmmaAttentionConfig& config_;
  Rules rules_;
  const Attention& attention_;
  AttentionSlabs slabs_;
  KernelWriter kernel_;
  Emitter emitter_;
  LocalMemory memory_;
  WarpGroups groups_;
  std::array<std::string, 3> starts_;
  HandoverRing queries_;
  HandoverRing keys_;
  HandoverRing values_;
};

void write(ProgramWriter& program, const WgmmaAttentionConfig& config) { WgmmaAttention(program, config).write(); }

}  // namespace

Family attention_wgmma_family() {
  return {plan::Domain::Kind::Attention,
          WgmmaAttentionConfig::kFamily,
          suits,
          space,
          write_typed<WgmmaAttentionConfig, write>,
          /*version=*/1};
}

}  // namespace fusion_cache::codegen
