// Attention for CPUs. A work-item takes a tile of queries. It packs each block of keys and values into panels, as the
// `packed` family does, and a few rows at a time go through both products while their scores stay in the first-level
// cache. For decoding there are too few queries to pay for packing, so keys and values are read where they are.

#include "base/collections.hpp"
#include "codegen/families/attention/attention.hpp"
#include "codegen/families/families.hpp"
#include "codegen/tile/vector_block.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

/// With no more queries than this, packing the keys costs more than it saves.
constexpr std::int64_t kFewQueries = 8;

struct PackedAttentionConfig : AttentionTiling {
  static constexpr std::string_view kFamily = "attention_packed";

  std::int64_t block_m = 1;  ///< rows in the block of registers
  std::int64_t block_n = 1;  ///< registers in each of its rows; 0 to read keys and values where they are

  static void keys(auto& self, const auto& visit) {
    AttentionTiling::keys(self, visit);
    visit("block_m", self.block_m);
    visit("block_n", self.block_n);
  }
};

struct CpuDecodeConfig : AttentionTiling {
  static constexpr std::string_view kFamily = "attention_decode";
};

/// The widest vector that can walk an axis.
Vector vector_along(const KernelSpec& spec, const ir::Size& extent) {
  Vector type = VectorBlock::register_of(spec.target, DType::F32);
  while (!spec.can_vectorise(extent, type.width)) type.width /= 2;
  return type;
}

struct Rules {
  Attention attention;
  Vector key_type = vector_along(attention.spec, attention.spec.domain().keys);
  Vector column_type = vector_along(attention.spec, attention.spec.domain().columns);

  [[nodiscard]] VectorBlock key_block(const PackedAttentionConfig& c) const { return {key_type, c.block_m, c.block_n}; }
  [[nodiscard]] VectorBlock value_block(const PackedAttentionConfig& c) const {
    return {column_type, c.block_m,
            std::clamp<std::int64_t>(divide_up(attention.columns, column_type.width), 1,
                                     std::max<std::int64_t>(c.block_n, 1))};
  }

  [[nodiscard]] bool is_legal(const PackedAttentionConfig& c) const {
    return attention.is_legal(c) && c.tile_m % c.block_m == 0 && c.tile_n % key_block(c).panel() == 0;
  }
  [[nodiscard]] bool is_sensible(const PackedAttentionConfig& c) const {
    return key_block(c).fits(attention.spec.target) && attention.is_sensible(c, 24, 64) && c.parts <= 8;
  }
  [[nodiscard]] double penalty(const PackedAttentionConfig& c) const {
    const std::int64_t panel = value_block(c).panel();
    const std::int64_t wanted = VectorBlock::registers(attention.spec.target) * 3 / 4;
    // A tile's last rows are left out, so only masks make a tall tile wasteful.
    PackedAttentionConfig used = c;
    used.tile_m = attention.scores.masks.empty() ? c.block_m : c.tile_m;
    return attention.penalty(used, 1) + 0.5 * log2_shortfall(attention.tiles_of(c), 16) +
           log2_shortfall(c.block_m * c.block_n, wanted) + 0.05 * log2_distance(c.block_m, 6) +
           1.5 * log2_distance(divide_up(attention.columns, panel) * panel, attention.columns) +
           0.5 * log2_shortfall(c.tile_m, std::min<std::int64_t>(attention.rows, 384)) +
           0.2 * log2_distance(c.tile_n, 256);
  }

  [[nodiscard]] bool is_legal(const CpuDecodeConfig& c) const { return attention.is_legal_with_idle_parts(c); }
  [[nodiscard]] bool is_sensible(const CpuDecodeConfig& c) const {
    return attention.is_sensible(c, 1, 64) && c.parts <= 16;
  }
  [[nodiscard]] double penalty(const CpuDecodeConfig& c) const {
    return attention.penalty(c, 8) + log2_shortfall(c.tile_m, attention.rows) + 0.1 * log2_distance(c.tile_n, 128);
  }
};

std::vector<Config> packed_space(const KernelSpec& spec) {
  return with_best_at(0, enumerate<PackedAttentionConfig>({{&AttentionTiling::tile_m, {24, 48, 96, 192, 384}},
                                                           {&AttentionTiling::tile_n, {64, 128, 256}},
                                                           {&AttentionTiling::parts, key_parts()},
                                                           {&PackedAttentionConfig::block_m, {4, 6, 8, 12}},
                                                           {&PackedAttentionConfig::block_n, {1, 2, 4}}},
                                                          Rules{Attention(spec)}));
}

std::vector<Config> decode_space(const KernelSpec& spec) {
  const Rules rules{Attention(spec)};
  if (rules.attention.rows > kFewQueries) return {};
  return with_best_at(-1, enumerate<CpuDecodeConfig>({{&AttentionTiling::tile_m, powers_of_two(1, kFewQueries)},
                                                      {&AttentionTiling::tile_n, {64, 128, 256}},
                                                      {&AttentionTiling::parts, key_parts()}},
                                                     rules));
}

/// A vector's lanes joined into one, where `pattern` joins `$0` and `$1`.
std::string across_lanes(KernelWriter& kernel, Vector type, std::string vector, std::string_view pattern) {
  while (type.width > 1) {
    type.width /= 2;
    const std::string joined = kernel.functions().expand(pattern, type, {vector + ".lo", vector + ".hi"});
    vector = kernel.let(type, "v", joined);
  }
  return vector;
}

/// The scores of a block of keys lie in vectors. Where those do not divide the keys, the last one steps back to end
/// with them. The lanes that it repeats are then dropped, as a weight of 0 would turn an infinite value into NaN.
class CpuAttention {
 public:
  CpuAttention(ProgramWriter& program, const PackedAttentionConfig& config)
      : program_(program),
        spec_(program.spec()),
        domain_(spec_.domain()),
        config_(config),
        rules_{Attention(spec_)},
        attention_(rules_.attention),
        lanes_(rules_.key_type),
        value_block_(rules_.value_block(config)),
        padded_columns_(divide_up(attention_.columns, value_block_.panel()) * value_block_.panel()),
        kernel_(program, "attention"),
        emitter_(kernel_, spec_.nest) {}

  void write() {
    const std::int64_t rows = config_.tile_m;
    kernel_.line("float queries[{0}][{1}], peaks[{0}], totals[{0}];", rows, attention_.depth);
    kernel_.line("{} tile_sums[{}][{}];", value_block_.type.name(), rows, padded_columns_ / value_block_.type.width);
    kernel_.line("{} scores[{}][{}];", lanes_.name(), config_.block_m, config_.tile_n / lanes_.width);
    if (config_.block_n > 0) {
      key_panels_.emplace(emitter_, attention_.keys, rules_.key_block(config_), config_.tile_n, attention_.depth);
      value_panels_.emplace(emitter_, attention_.values, value_block_, padded_columns_, config_.tile_n);
    }
    const std::int64_t tasks = cpu_tasks(spec_.most(domain_.batches * domain_.rows * domain_.keys) * 8,
                                         std::min<std::int64_t>(256, attention_.tiles_of(config_)));
    {
      const auto share = loop_over_share(kernel_, "tile", config_.tiles(domain_), tasks);
      KeyBlocks tile(emitter_, attention_.scores, config_, "tile", KeyBlocks::Order::FromBothEnds);
      height_ =
          kernel_.let_index("height", "min((long){} - {}, {}L)", kernel_.size(domain_.rows), tile.rows.first, rows);
      load_queries(tile);
      tile.sweep([&] { return walk(tile); }, [](const std::string& condition) { return condition; });
      store_rows(tile);
    }
    finish_attention(program_, kernel_, config_, tasks, 1);
  }

 private:
  /// Of the tile, up to a whole block of registers.
  KernelWriter::Block loop_over_rows() {
    return kernel_.rolled("for (long i = 0; i < ({} + {}) / {} * {}; ++i)", height_, config_.block_m - 1,
                          config_.block_m, config_.block_m);
  }

  void load_queries(const KeyBlocks& tile) {
    const auto rows = loop_over_rows();
    pack_line(emitter_, attention_.queries, tile.batch.with(Variable::Row, tile.rows.nearest(kernel_, "i")), "0",
              kernel_.size(domain_.depth), vector_along(spec_, domain_.depth).width, "queries[i]");
  }

  std::string walk(KeyBlocks& tile) {
    {
      const auto rows = loop_over_rows();
      kernel_.line("peaks[i] = {}, totals[i] = 0;", Scores::kLowestPeak);
      kernel_.line("for (int j = 0; j < {}; ++j) tile_sums[i][j] = 0;", padded_columns_ / value_block_.type.width);
    }
    tile.for_each([&](const std::string& cursor) {
      first_key_ = kernel_.let_index("first_key", "{}", tile.keys(cursor).first);
      count_ =
          kernel_.let_index("count", "min((long){} - {}, {}L)", kernel_.size(domain_.keys), first_key_, config_.tile_n);
      length_ = kernel_.let_index("length", "({0} + {1} - 1) / {1} * {1}", count_, lanes_.width);
      key_panels_ ? attend_packed(tile, cursor) : attend_in_place(tile, cursor);
    });
    std::string lowest = kernel_.declare({DType::F32}, "lowest", " = INFINITY");
    kernel_.line("for (long i = 0; i < {0}; ++i) {1} = fmin({1}, peaks[i]);", height_, lowest);
    return lowest;
  }

  /// The key whose score is at this place in the block.
  std::string key_at(const std::string& place) {
    if (spec_.divides(lanes_.width, domain_.keys)) return first_key_ + " + " + place;
    return fmt::format("min({0} + {1} / {2} * {2}, (long){3}) + {1} % {2}", first_key_, place, lanes_.width,
                       kernel_.size(domain_.keys - lanes_.width));
  }

  void attend_packed(KeyBlocks& tile, const std::string& cursor) {
    const VectorBlock key_block = rules_.key_block(config_);
    key_panels_->pack(tile.batch, first_key_, length_, kernel_.size(domain_.depth));
    value_panels_->pack(tile.batch, "0", kernel_.size(domain_.columns), count_, first_key_);
    const auto blocks = kernel_.rolled("for (long down = 0; down < {}; down += {})", height_, config_.block_m);
    {
      const auto panels = kernel_.rolled("for (long panel = 0; panel * {} < {}; ++panel)", key_block.panel(), length_);
      key_block.multiply(kernel_, {.left = "queries[down + {0}][{1}]",
                                   .right = key_panels_->panel("panel"),
                                   .home = fmt::format("scores[{{0}}][panel * {} + {{2}}]", key_block.vectors),
                                   .starts_afresh = "true",
                                   .depth = kernel_.size(domain_.depth)});
    }
    weigh(tile, cursor, "down");
    const auto panels = kernel_.rolled("for (long panel = 0; panel * {} < {}; ++panel)", value_block_.panel(),
                                       kernel_.size(domain_.columns));
    value_block_.multiply(kernel_,
                          {.left = "((float*)scores[{0}])[{1}]",
                           .right = value_panels_->panel("panel"),
                           .home = fmt::format("tile_sums[down + {{0}}][panel * {} + {{2}}]", value_block_.vectors),
                           .starts_afresh = "false",
                           .depth = count_});
  }

  void attend_in_place(KeyBlocks& tile, const std::string& cursor) {
    score_in_place(tile);
    weigh(tile, cursor, "0");
    add_values_in_place(tile, "0", 4);
    if (!spec_.divides(4, domain_.keys)) add_values_in_place(tile, count_ + " / 4 * 4", 1);
  }

  /// `count` keys in a row. They share each load of a query or of a sum.
  std::vector<Site> keys_from(const KeyBlocks& tile, const std::string& first, std::int64_t count) {
    return tabulated(count, [&](std::int64_t i) {
      return tile.batch.with(Variable::Key, kernel_.let_index("key", "{} + {}", first, i));
    });
  }

  void score_in_place(const KeyBlocks& tile) {
    Vector type = vector_along(spec_, domain_.depth);
    while (!spec_.divides(type.width, domain_.depth)) type.width /= 2;
    const auto rows = static_cast<std::size_t>(config_.tile_m);
    const std::int64_t few = std::min(kFewQueries / config_.tile_m, lanes_.width);
    const auto places = kernel_.rolled("for (long place = 0; place < {}; place += {})", length_, few);
    const std::vector<Site> keys = keys_from(tile, key_at("place"), few);
    const auto dots = tabulated(keys.size() * rows, [&](std::size_t) { return kernel_.declare(type, "dots", " = 0"); });
    {
      const auto depths = kernel_.block("for (long k = 0; k < {}; k += {})", kernel_.size(domain_.depth), type.width);
      const auto parts = mapped(keys, [&](const Site& key) {
        return emitter_.full_value(attention_.keys.value, key.with_lanes(Variable::Depth, type.width, "k", true));
      });
      for (std::size_t i = 0; i < dots.size(); ++i) {
        const std::string query = fmt::format("queries[{}][k]", i / keys.size());
        kernel_.multiply_add(type, type.width == 1 ? query : fmt::format("vload{}(0, &{})", type.width, query),
                             parts[i % keys.size()], dots[i]);
      }
    }
    for (std::size_t i = 0; i < dots.size(); ++i) {
      kernel_.line("((float*)scores[{}])[place + {}] = {};", i / keys.size(), i % keys.size(),
                   across_lanes(kernel_, type, dots[i], "$0 + $1"));
    }
  }

  /// Adds the values of the keys from `start` on, `few` at a time, as long as so many are left.
  void add_values_in_place(const KeyBlocks& tile, const std::string& start, std::int64_t few) {
    const Vector& type = value_block_.type;
    const auto places = kernel_.rolled("for (long place = {0}; place + {1} <= {2}; place += {1})", start, few, count_);
    const std::vector<Site> keys = keys_from(tile, first_key_ + " + place", few);
    const auto vectors = kernel_.block("for (long j = 0; j * {} < {}; ++j)", type.width, kernel_.size(domain_.columns));
    const auto values = mapped(
        keys, [&](const Site& key) { return emitter_.full_value(attention_.values.value, column_site(key).site); });
    for (std::int64_t row = 0; row < config_.tile_m; ++row) {
      const std::string sum = kernel_.declare(type, "sum", fmt::format(" = tile_sums[{}][j]", row));
      for (std::size_t i = 0; i < values.size(); ++i)
        kernel_.multiply_add(type, fmt::format("((float*)scores[{}])[place + {}]", row, i), values[i], sum);
      kernel_.line("tile_sums[{}][j] = {};", row, sum);
    }
  }

  /// Of vector `j` of the columns.
  Overlapped column_site(const Site& site) {
    const std::int64_t width = value_block_.type.width;
    return overlapped(kernel_, site, Variable::Column, width, kernel_.let_index("column", "j * {}", width),
                      domain_.columns);
  }

  /// Turns the products of the block of rows from `down` on into weights.
  void weigh(KeyBlocks& tile, const std::string& cursor, const std::string& down) {
    Functions& functions = kernel_.functions();
    const std::string over_vectors = fmt::format("for (long j = 0; j * {} < {}; ++j)", lanes_.width, length_);
    const auto rows = kernel_.rolled("for (long i = 0; i < {}; ++i)", config_.block_m);
    const std::string own = kernel_.let_index("own", "{} + i", down);
    const Site row = tile.batch.with(Variable::Row, tile.rows.nearest(kernel_, own));
    const std::string highest = kernel_.declare(lanes_, "highest", fmt::format(" = peaks[{}]", own));
    tile.clear_or_not(cursor, [&](bool is_clear) {
      const auto vectors = kernel_.block("{}", over_vectors);
      const std::string key = kernel_.let_index("key", "{} + j * {}", first_key_, lanes_.width);
      const auto [site, first_lane] = is_clear
                                          ? Overlapped{row.with_lanes(Variable::Key, lanes_.width, key, true), ""}
                                          : overlapped(kernel_, row, Variable::Key, lanes_.width, key, domain_.keys);
      std::string score = attention_.scores.at(emitter_, site, "scores[i][j]", is_clear);
      if (!first_lane.empty())
        score = lanes_.select(fmt::format("{} >= (int){}", lanes_.of(DType::I32).iota(), first_lane), score,
                              lanes_.constant(-HUGE_VAL));
      kernel_.line("scores[i][j] = {};", score);
      kernel_.line("{} = {};", highest, functions.expand("@greater($0, scores[i][j])", lanes_, {highest}));
    });
    const std::string peak = across_lanes(kernel_, lanes_, highest, "@greater($0, $1)");
    const std::string decay = kernel_.let(
        {DType::F32}, "decay", attention_.scores.weight(functions, {DType::F32}, "peaks[" + own + "]", peak));
    const std::string total = kernel_.declare(lanes_, "total", " = 0");
    kernel_.line("{} {} += scores[i][j] = {};", over_vectors, total,
                 attention_.scores.weight(functions, lanes_, "scores[i][j]", peak));
    if (!spec_.divides(lanes_.width, domain_.keys)) {
      kernel_.line("for (long j = {0} / {1} * {1}; j < {0}; ++j) {2}[j] = {2}[j + {3} - {0}];", count_, lanes_.width,
                   "((float*)scores[i])", length_);
    }
    kernel_.line("totals[{0}] = totals[{0}] * {1} + {2};", own, decay, across_lanes(kernel_, lanes_, total, "$0 + $1"));
    kernel_.line("peaks[{}] = {};", own, peak);
    kernel_.line("for (int j = 0; j < {}; ++j) tile_sums[{}][j] *= {};", padded_columns_ / value_block_.type.width, own,
                 decay);
  }

  void store_rows(const KeyBlocks& tile) {
    const auto rows = kernel_.rolled("for (long i = 0; i < {}; ++i)", height_);
    if (config_.parts > 1) store_row_state(kernel_, tile, "i", "peaks[i]", "totals[i]");
    const std::string scale =
        config_.parts > 1
            ? ""
            : " * " + kernel_.let({DType::F32}, "scale", attention_.scores.reciprocal("peaks[i]", "totals[i]"));
    const Site row = tile.batch.with(Variable::Row, kernel_.let_index("row", "{} + i", tile.rows.first));
    const auto vectors =
        kernel_.block("for (long j = 0; j * {} < {}; ++j)", value_block_.type.width, kernel_.size(domain_.columns));
    const auto [site, first_lane] = column_site(row);
    epilogue_of(kernel_, tile, padded_columns_).take(emitter_, site, {"tile_sums[i][j]" + scale}, first_lane);
  }

  ProgramWriter& program_;
  const KernelSpec& spec_;
  const plan::Domain& domain_;
  const PackedAttentionConfig& config_;
  Rules rules_;
  const Attention& attention_;
  Vector lanes_;  // of scores
  VectorBlock value_block_;
  std::int64_t padded_columns_;
  KernelWriter kernel_;
  Emitter emitter_;
  std::optional<Panels> key_panels_;
  std::optional<Panels> value_panels_;
  std::string height_;
  std::string first_key_;
  std::string count_;   // of a block's keys
  std::string length_;  // the same, up to whole vectors
};

void write_packed(ProgramWriter& program, const PackedAttentionConfig& config) {
  CpuAttention(program, config).write();
}

void write_decode(ProgramWriter& program, const CpuDecodeConfig& config) {
  write_packed(program, {config, /*block_m=*/config.tile_m, /*block_n=*/0});
}

}  // namespace

Family attention_packed_family() {
  return {plan::Domain::Kind::Attention,
          PackedAttentionConfig::kFamily,
          serial_groups,
          packed_space,
          write_typed<PackedAttentionConfig, write_packed>,
          /*version=*/1};
}

Family attention_decode_cpu_family() {
  return {plan::Domain::Kind::Attention,
          CpuDecodeConfig::kFamily,
          serial_groups,
          decode_space,
          write_typed<CpuDecodeConfig, write_decode>,
          /*version=*/1};
}

}  // namespace fusion_cache::codegen
