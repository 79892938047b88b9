// Attention with a few queries and a long row of keys, for any GPU. The keys are split among many groups. Keys and
// values are each read once, straight into registers: a work-item scores one key of a block, and then teams add up the
// values.

#include <bit>
#include "base/collections.hpp"
#include "codegen/families/attention/attention.hpp"
#include "codegen/families/families.hpp"
#include "codegen/isa/ptx.hpp"
#include "codegen/tile/online_softmax.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

constexpr std::int64_t kWidestRead = 8;
constexpr std::int64_t kMostQueries = 16;
constexpr std::string_view kGreater = "fmax({}, {})";
constexpr std::string_view kSum = "{} + {}";

/// A group has a work-item for each key of a block.
struct DecodeConfig : AttentionTiling {
  static constexpr std::string_view kFamily = "attention_decode";
};

struct Rules {
  Attention attention;
  /// The elements in one read of a key, and of a value.
  std::int64_t key_run = attention.keys.along_inner ? attention.keys.run(attention.spec, kWidestRead) : 1;
  std::int64_t value_run = attention.values.along_inner ? 1 : attention.values.run(attention.spec, kWidestRead);
  /// The work-items that read one value together.
  std::int64_t team =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(divide_up(attention.columns, value_run))));

  [[nodiscard]] bool is_legal(const DecodeConfig& c) const {
    const Target& target = attention.spec.target;
    const std::int64_t floats = c.tile_m * (attention.depth + key_run + 2 * c.tile_n) + c.tile_n * value_run;
    return attention.is_legal_with_idle_parts(c) && team <= c.tile_n && c.tile_n <= target.max_group &&
           4 * floats + 16 < target.local_bytes;
  }
  [[nodiscard]] bool is_sensible(const DecodeConfig& c) const {
    return attention.is_sensible(c, 1, std::max<std::int64_t>(team, 32));
  }
  [[nodiscard]] double penalty(const DecodeConfig& c) const {
    return attention.penalty(c, attention.spec.target.compute_units * 768 / c.tile_n) +
           0.2 * log2_distance(c.tile_n, 128) +
           2.5 * log2_shortfall(c.tile_m, std::min<std::int64_t>(attention.rows, 8));
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  const Rules rules{Attention(spec)};
  if (rules.attention.rows > kMostQueries) return {};
  // Beside tensor cores, it stays within the search's reach.
  const double rank = spec.target.has_mma() && rules.attention.suits_tensor_cores() ? kTensorCorePenalty + 1 : -1;
  return with_best_at(rank, enumerate<DecodeConfig>({{&AttentionTiling::tile_m, powers_of_two(1, 8)},
                                                     {&AttentionTiling::tile_n, powers_of_two(32, 256)},
                                                     {&AttentionTiling::parts, key_parts()}},
                                                    rules));
}

double run_penalty(const KernelSpec& spec, const Config& config, std::int64_t group_size) {
  const auto typed = config.as<DecodeConfig>();
  if (typed.tile_n != group_size) return HUGE_VAL;
  const Attention attention(spec);
  const std::int64_t blocks = divide_up(attention.key_count, typed.tile_n * typed.parts);
  const std::int64_t waves = divide_up(attention.tiles_of(typed) * group_size, spec.target.compute_units * 512);
  return log2_distance(blocks * waves + (typed.parts > 1 ? 1 : 0), 1) + 0.3 * log2_distance(typed.tile_m, 1) +
         0.05 * log2_distance(typed.parts, 1);
}

class DecodingAttention {
 public:
  DecodingAttention(ProgramWriter& program, const DecodeConfig& config)
      : program_(program),
        domain_(program.spec().domain()),
        config_(config),
        rules_{Attention(program.spec())},
        attention_(rules_.attention),
        key_type_{DType::F32, rules_.key_run},
        value_type_{DType::F32, rules_.value_run},
        kernel_(program, "attention"),
        emitter_(kernel_, program.spec().nest),
        item_(kernel_.let_index("item", "get_local_id(0)")),
        column_(kernel_.let_index("own_column", "{} % {} * {}", item_, rules_.team, rules_.value_run)),
        tile_(emitter_, attention_.scores, config, kernel_.let_index("group", "get_group_id(0)")),
        sums_(per_row(value_type_, "tile_sums")),
        peaks_(per_row({DType::F32}, "peaks")),
        totals_(per_row({DType::F32}, "totals")) {}

  void write() {
    const std::int64_t rows = config_.tile_m;
    kernel_.declare_local(
        fmt::format("{} queries[{}][{}]", key_type_.name(), rows, divide_up(attention_.depth, key_type_.width)));
    kernel_.declare_local(fmt::format("{} pooled[{}][{}]", pool_type().name(), rows, pools() / pool_type().width));
    kernel_.declare_local(fmt::format("float weights[{}][{}]", config_.tile_n, rows));
    kernel_.declare_local(fmt::format("{} exchange[{}]", value_type_.name(), config_.tile_n));
    load_queries();
    tile_.sweep([&] { return walk(); }, [&](const std::string& condition) { return any_in_group(kernel_, condition); });
    store_rows();
    if (attention_.spec.target.lets_groups_wait()) kernel_.write_hints([&] { prefetch_first_block(); });
    finish_attention(program_, kernel_, config_, config_.tiles(domain_), config_.tile_n, config_.tile_n);
  }

 private:
  std::string per_row(const Vector& type, std::string_view stem) {
    return kernel_.declare(type, stem, fmt::format("[{}]", config_.tile_m));
  }
  void for_each_row(const std::function<void(const std::string&)>& body) { kernel_.unroll("i", config_.tile_m, body); }
  [[nodiscard]] std::int64_t teams() const { return config_.tile_n / rules_.team; }
  [[nodiscard]] std::int64_t padded_columns() const { return rules_.team * rules_.value_run; }

  /// Short loops are unrolled whole, so that their loads are one wait for memory.
  void unroll_next(std::int64_t steps) { kernel_.line("#pragma unroll {}", steps <= 8 ? 8 : 4); }

  /// With shuffles, a warp pools its numbers before they pass through local memory.
  [[nodiscard]] std::int64_t pools() const {
    return config_.tile_n / (attention_.spec.target.has_shuffles() ? ptx::kWarp : 1);
  }
  [[nodiscard]] Vector pool_type() const { return {DType::F32, std::min<std::int64_t>(pools(), 4)}; }

  /// Hands in the work-item's number for a row. `pattern` joins two numbers.
  void pool(const std::string& row, const std::string& number, std::string_view pattern) {
    const std::int64_t members = config_.tile_n / pools();
    const std::string own = kernel_.declare({DType::F32}, "own", " = " + number);
    for (std::int64_t mask = 1; mask < members; mask *= 2) join_lanes(kernel_, own, mask, pattern);
    kernel_.line("if ({0} % {1} == 0) ((local float*)pooled[{2}])[{0} / {1}] = {3};", item_, members, row, own);
  }

  /// After a barrier, the numbers of the whole group, joined.
  std::string pooled(const std::string& row, std::string_view pattern) {
    Vector type = pool_type();
    std::string lanes = kernel_.declare(type, "lanes", fmt::format(" = pooled[{}][0]", row));
    kernel_.line("for (int j = 1; j < {}; ++j) {} = {};", pools() / type.width, lanes,
                 fmt::format(fmt::runtime(pattern), lanes, fmt::format("pooled[{}][j]", row)));
    for (type.width /= 2; type.width > 0; type.width /= 2) {
      const std::string halves = fmt::format(fmt::runtime(pattern), lanes + ".lo", lanes + ".hi");
      lanes = kernel_.let(type, "lanes", halves);
    }
    return lanes;
  }

  /// A key cache is long gone from the device's cache when a model comes round to it again.
  void prefetch_first_block() {
    const KeyBlocks tile(emitter_, attention_.scores, config_, "get_group_id(0)");
    const std::string key = tile.keys(tile.first_block()).nearest(kernel_, "get_local_id(0)");
    const Site site = tile.batch.with(Variable::Key, key);
    for (const auto& [operand, along, length] :
         {std::tuple(&attention_.keys, Variable::Depth, attention_.depth),
          std::tuple(&attention_.values, Variable::Column, attention_.columns)}) {
      const plan::Nest& nest = attention_.spec.nest;
      for (const plan::ValueId id : nest.needed_for({operand->value})) {
        const plan::Value& load = nest.values[id];
        if (load.kind != plan::Value::Kind::Load || !load.operands.empty() || !is_consecutive(load.index, along))
          continue;
        for (std::int64_t first = 0; first < length; first += ptx::kLineBytes / ir::bytes_of(load.type)) {
          const std::string element =
              emitter_.element(load.argument, load.index, site.with(along, std::to_string(first)));
          kernel_.statement(ptx::prefetch_l2("&" + element));
        }
      }
    }
  }

  void load_queries() {
    for_each_row([&](const std::string& i) {
      const auto loop = kernel_.rolled("for ({} k = {}; k < {}; k += {})", kernel_.index_type(), item_,
                                       kernel_.size(domain_.depth), config_.tile_n);
      kernel_.line("((local float*)queries[{}])[k] = {};", i,
                   attention_.queries.read(emitter_, {tile_.batch, tile_.rows, {"0"}}, i, "k", 1));
    });
    kernel_.barrier();
  }

  std::string walk() {
    for_each_row([&](const std::string& i) {
      kernel_.line("{0}[{3}] = 0, {1}[{3}] = {4}, {2}[{3}] = 0;", sums_, peaks_, totals_, i, Scores::kLowestPeak);
    });
    tile_.for_each([&](const std::string& cursor) {
      weigh(score(tile_.keys(cursor)));
      add_values(tile_.keys(cursor));
    });
    std::string lowest = kernel_.declare({DType::F32}, "lowest", " = INFINITY");
    for_each_row([&](const std::string& i) { kernel_.line("{0} = fmin({0}, {1}[{2}]);", lowest, peaks_, i); });
    return lowest;
  }

  /// Gives the array of the scores of the work-item's key.
  std::string score(const Span& keys) {
    std::string own = per_row({DType::F32}, "own_scores");
    for_each_row([&](const std::string& i) { kernel_.line("{}[{}] = 0;", own, i); });
    {
      unroll_next(divide_up(attention_.depth, key_type_.width));
      const auto loop = kernel_.block("for ({} k = 0; k < {}; k += {})", kernel_.index_type(),
                                      kernel_.size(domain_.depth), key_type_.width);
      const std::string key = attention_.keys.read(emitter_, {tile_.batch, keys, {"0"}}, item_, "k", key_type_.width);
      for_each_row([&](const std::string& i) {
        const std::string query = kernel_.let(key_type_, "v", fmt::format("queries[{}][k / {}]", i, key_type_.width));
        const std::string sum = fmt::format("{}[{}]", own, i);
        for (std::int64_t lane = 0; lane < key_type_.width; ++lane) {
          kernel_.multiply_add({DType::F32}, key_type_.lane(query, lane), key_type_.lane(key, lane), sum);
        }
      });
    }
    const Site key = tile_.batch.with(Variable::Key, keys.nearest(kernel_, item_));
    for_each_row([&](const std::string& i) {
      const std::string sum = fmt::format("{}[{}]", own, i);
      kernel_.line("{} = {};", sum,
                   attention_.scores.at(emitter_, key.with(Variable::Row, tile_.rows.nearest(kernel_, i)), sum, false));
      if (!keys.end.empty()) kernel_.line("if (!({})) {} = -INFINITY;", keys.holds(keys.first + " + " + item_), sum);
      pool(i, sum, kGreater);
    });
    kernel_.barrier();
    return own;
  }

  void weigh(const std::string& own) {
    const Vector real{DType::F32};
    for_each_row([&](const std::string& i) {
      const std::string peak = fmt::format("{}[{}]", peaks_, i);
      const std::string highest = kernel_.let(real, "highest", fmt::format(kGreater, peak, pooled(i, kGreater)));
      const std::string decay =
          kernel_.let(real, "decay", attention_.scores.weight(kernel_.functions(), real, peak, highest));
      const std::string weight = kernel_.let(
          real, "weight", attention_.scores.weight(kernel_.functions(), real, own + "[" + i + "]", highest));
      kernel_.line("{} = {};", peak, highest);
      kernel_.line("{}[{}] *= {};", sums_, i, decay);
      kernel_.line("{0}[{1}] = {0}[{1}] * {2} + {3};", totals_, i, decay, weight);
      kernel_.line("weights[{}][{}] = {};", item_, i, weight);
    });
    kernel_.barrier();
  }

  /// Each team takes every so many of the block's keys.
  void add_values(const Span& keys) {
    unroll_next(rules_.team);
    const auto loop = kernel_.block("for (int step = 0; step < {}; ++step)", rules_.team);
    const std::string key = kernel_.let_index("key", "step * {} + {} / {}", teams(), item_, rules_.team);
    const Window window{tile_.batch, Span::on(kernel_, domain_.columns, "0", padded_columns()), keys};
    const std::string value = attention_.values.read(emitter_, window, column_, key, value_type_.width);
    for_each_row([&](const std::string& i) {
      const std::string sum = fmt::format("{}[{}]", sums_, i);
      const std::string weight = value_type_.splat(fmt::format("weights[{}][{}]", key, i));
      kernel_.multiply_add(value_type_, weight, value, sum);
    });
  }

  /// A work-item adds up what all teams have summed for a column.
  void store_rows() {
    for_each_row([&](const std::string& i) { pool(i, fmt::format("{}[{}]", totals_, i), kSum); });
    const Epilogue epilogue = epilogue_of(kernel_, tile_, padded_columns());
    for (std::int64_t row = 0; row < config_.tile_m; ++row) {
      if (row > 0) kernel_.barrier();
      kernel_.line("exchange[{}] = {}[{}];", item_, sums_, row);
      kernel_.barrier();
      const auto columns = kernel_.rolled("for ({} place = {}; place < {}; place += {})", kernel_.index_type(), item_,
                                          padded_columns(), config_.tile_n);
      const std::string sum = kernel_.declare({DType::F32}, "sum", " = 0");
      kernel_.line("for (int j = 0; j < {}; ++j) {} += ((local float*)exchange)[j * {} + place];", teams(), sum,
                   padded_columns());
      const std::string total = pooled(std::to_string(row), kSum);
      const std::string peak = fmt::format("{}[{}]", peaks_, row);
      if (config_.parts > 1) {
        store_row_state(kernel_, tile_, std::to_string(row), peak, total, "place == 0");
      } else {
        kernel_.line("{} *= {};", sum, attention_.scores.reciprocal(peak, total));
      }
      epilogue.take(emitter_, std::to_string(row), "place", 1, {sum});
    }
  }

  ProgramWriter& program_;
  const plan::Domain& domain_;
  const DecodeConfig& config_;
  Rules rules_;
  const Attention& attention_;
  Vector key_type_;
  Vector value_type_;
  KernelWriter kernel_;
  Emitter emitter_;
  std::string item_;
  std::string column_;
  KeyBlocks tile_;
  std::string sums_;
  std::string peaks_;
  std::string totals_;  // of the work-item's own keys
};

void write(ProgramWriter& program, const DecodeConfig& config) { DecodingAttention(program, config).write(); }

}  // namespace

Family attention_decode_gpu_family() {
  return {plan::Domain::Kind::Attention,    DecodeConfig::kFamily, parallel_groups,    space,
          write_typed<DecodeConfig, write>, /*version=*/1,         /*is_rival=*/false, run_penalty};
}

}  // namespace fusion_cache::codegen
