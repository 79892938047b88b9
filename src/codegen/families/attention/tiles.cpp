// Attention for any GPU, in f32 arithmetic. For each block of keys, a group makes two products as the `tiles` family
// does, and the weights pass from the first to the second through local memory.

#include <bit>
#include "codegen/families/attention/attention.hpp"
#include "codegen/families/families.hpp"
#include "codegen/tile/register_block.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

struct TilesAttentionConfig : AttentionTiling {
  static constexpr std::string_view kFamily = "attention_tiles";

  std::int64_t tile_k = 1;   ///< the depth of a slab, in either product
  std::int64_t block_m = 1;  ///< the queries for a work-item
  std::int64_t block_n = 1;  ///< and its keys of a block

  static void keys(auto& self, const auto& visit) {
    AttentionTiling::keys(self, visit);
    visit("tile_k", self.tile_k);
    visit("block_m", self.block_m);
    visit("block_n", self.block_n);
  }

  [[nodiscard]] std::int64_t items_down() const { return tile_m / block_m; }
  [[nodiscard]] std::int64_t items_across() const { return tile_n / block_n; }
  [[nodiscard]] std::int64_t group_size() const { return items_down() * items_across(); }
};

struct Rules {
  Attention attention;

  [[nodiscard]] std::int64_t padded_columns(const TilesAttentionConfig& c) const {
    return std::max(static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(attention.columns))),
                    kRun * c.items_across());
  }
  /// Of each work-item.
  [[nodiscard]] std::int64_t sums(const TilesAttentionConfig& c) const {
    return c.block_m * (c.block_n + padded_columns(c) / c.items_across());
  }

  [[nodiscard]] bool is_legal(const TilesAttentionConfig& c) const {
    const auto slab = [](std::int64_t outer, std::int64_t inner) {
      return padded_slab_bytes(outer, inner, DType::F32);
    };
    const std::int64_t bytes =
        2 * (slab(c.tile_m, c.tile_k) + slab(c.tile_n, c.tile_k) + slab(padded_columns(c), c.tile_k)) +
        slab(c.tile_m, c.tile_n) + c.tile_m * c.items_across() * 4 + 16;
    const Target& target = attention.spec.target;
    return attention.is_legal(c) && c.group_size() >= 32 && c.group_size() <= target.max_group &&
           bytes < target.local_bytes;
  }

  [[nodiscard]] bool is_sensible(const TilesAttentionConfig& c) const {
    return sums(c) <= 160 && c.group_size() <= 256 && attention.is_sensible(c, 16, 32);
  }

  [[nodiscard]] double penalty(const TilesAttentionConfig& c) const {
    const std::int64_t wanted = attention.spec.target.compute_units * std::max<std::int64_t>(256 / c.group_size(), 1);
    return attention.penalty(c, wanted) + 0.6 * log2_distance(sums(c), 64) + 0.3 * log2_distance(c.group_size(), 128) +
           0.5 * log2_shortfall(c.tile_m, std::min<std::int64_t>(attention.rows, 64)) +
           0.2 * log2_distance(c.tile_n, 64) + 0.3 * log2_distance(c.tile_k, 16) +
           log2_distance(padded_columns(c), attention.columns);
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  return with_best_at(0, enumerate<TilesAttentionConfig>({{&AttentionTiling::tile_m, powers_of_two(16, 128)},
                                                          {&AttentionTiling::tile_n, powers_of_two(32, 128)},
                                                          {&AttentionTiling::parts, key_parts()},
                                                          {&TilesAttentionConfig::tile_k, {4, 8, 16, 32}},
                                                          {&TilesAttentionConfig::block_m, {4, 8}},
                                                          {&TilesAttentionConfig::block_n, {4, 8}}},
                                                         Rules{Attention(spec)}));
}

class TiledAttention {
 public:
  TiledAttention(ProgramWriter& program, const TilesAttentionConfig& config)
      : program_(program),
        domain_(program.spec().domain()),
        config_(config),
        rules_{Attention(program.spec())},
        scores_(rules_.attention.scores),
        columns_(rules_.padded_columns(config)),
        kernel_(program, "attention"),
        emitter_(kernel_, program.spec().nest),
        items_(kernel_, config.items_down(), config.items_across()),
        tile_(emitter_, scores_, config, kernel_.let_index("group", "get_group_id(0)")),
        queries_(emitter_, "query", rules_.attention.queries, items_, config.tile_m, config.tile_k),
        keys_(emitter_, "key", rules_.attention.keys, items_, config.tile_n, config.tile_k),
        values_(emitter_, "value", rules_.attention.values, items_, columns_, config.tile_k),
        weights_(declare_slabs(kernel_, "weights", DType::F32, 1, config.tile_m, config.tile_n)),
        sums_(kernel_, "tile_sums", DType::F32, items_, config.block_m, columns_ / config.items_across()),
        peaks_(per_row("peaks")),
        totals_(per_row("totals")) {}

  void write() {
    kernel_.declare_local(fmt::format("float exchange[{}][{}]", config_.items_across(), config_.tile_m));
    tile_.sweep([&] { return walk(); }, [&](const std::string& condition) { return any_in_group(kernel_, condition); });
    join_items(totals_, "{} + {}", "0");
    if (config_.parts > 1) {
      for_each_row([&](const std::string& i) {
        store_row_state(kernel_, tile_, sums_.row(i), peaks_ + "[" + i + "]", totals_ + "[" + i + "]",
                        items_.across + " == 0");
      });
    } else {
      for_each_row([&](const std::string& i) {
        kernel_.line("{}[{}] = {};", totals_, i, scores_.reciprocal(peaks_ + "[" + i + "]", totals_ + "[" + i + "]"));
      });
      scale_sums(totals_);
    }
    sums_.store(emitter_, epilogue_of(kernel_, tile_, columns_));
    finish_attention(program_, kernel_, config_, config_.tiles(domain_), items_.size());
  }

 private:
  std::string per_row(std::string_view stem) {
    return kernel_.declare({DType::F32}, stem, fmt::format("[{}]", config_.block_m));
  }
  void for_each_row(const std::function<void(const std::string&)>& body) { kernel_.unroll("i", config_.block_m, body); }

  void scale_sums(const std::string& factors) {
    sums_.for_each_run([&](const std::string& i, const std::string&, const std::string& run) {
      kernel_.line("{} *= {}[{}];", run, factors, i);
    });
  }

  /// Gives each work-item the result over all that share its rows.
  void join_items(const std::string& array, std::string_view pattern, const std::string& identity) {
    for_each_row([&](const std::string& i) {
      kernel_.line("exchange[{}][{}] = {}[{}];", items_.across, sums_.row(i), array, i);
    });
    kernel_.barrier();
    for_each_row([&](const std::string& i) {
      const std::string own = fmt::format("{}[{}]", array, i);
      kernel_.line("{} = {};", own, identity);
      kernel_.unroll("j", config_.items_across(), [&](const std::string& j) {
        kernel_.line("{} = {};", own,
                     fmt::format(fmt::runtime(pattern), own, fmt::format("exchange[{}][{}]", j, sums_.row(i))));
      });
    });
  }

  std::string walk() {
    sums_.clear();
    for_each_row([&](const std::string& i) {
      kernel_.line("{0}[{2}] = {3}, {1}[{2}] = 0;", peaks_, totals_, i, Scores::kLowestPeak);
    });
    tile_.for_each([&](const std::string& cursor) {
      RegisterBlock scores(kernel_, "scores", DType::F32, items_, config_.block_m, config_.block_n);
      multiply_keys(scores, tile_.keys(cursor));
      tile_.clear_or_not(cursor, [&](bool is_clear) { score(scores, tile_.keys(cursor), is_clear); });
      weigh(scores);
      add_values(tile_.keys(cursor));
    });
    std::string lowest = kernel_.declare({DType::F32}, "lowest", " = INFINITY");
    for_each_row([&](const std::string& i) { kernel_.line("{0} = fmin({0}, {1}[{2}]);", lowest, peaks_, i); });
    return lowest;
  }

  void multiply_keys(RegisterBlock& scores, const Span& keys) {
    const auto fetch = [&](const std::string& first) {
      const Span depth = Span::on(kernel_, domain_.depth, first, config_.tile_k);
      queries_.fetch({tile_.batch, tile_.rows, depth});
      keys_.fetch({tile_.batch, keys, depth});
    };
    loop_over_slabs(kernel_, {"0", kernel_.size(domain_.depth)}, config_.tile_k, {&queries_, &keys_}, fetch,
                    [&](const std::string&, const std::string& which) {
                      scores.multiply(queries_.slab(which), keys_.slab(which), config_.tile_k);
                    });
  }

  void score(RegisterBlock& scores, const Span& keys, bool is_clear) {
    const Span span{keys.first, is_clear ? "" : keys.end};
    const std::int64_t width = kernel_.spec().divides(kRun, domain_.keys) ? kRun : 1;
    scores.for_each_run([&](const std::string& i, const std::string& column, const std::string& run) {
      const Site row = tile_.batch.with(Variable::Row, tile_.rows.nearest(kernel_, scores.row(i)));
      for (std::int64_t lane = 0; lane < kRun; lane += width) {
        const std::string offset = fmt::format("{} + {}", column, lane);
        const std::string own = width == 1 ? Vector{DType::F32, kRun}.lane(run, lane) : run;
        const std::string value = scores_.at(
            emitter_, row.with_lanes(Variable::Key, width, span.nearest(kernel_, offset, width), true), own, is_clear);
        kernel_.line("{} = {};", own, value);
        if (!span.end.empty()) kernel_.line("if (!({})) {} = -INFINITY;", span.holds(span.first + " + " + offset), own);
      }
    });
  }

  /// Leaves the block's weights in local memory, as the left factor of the second product.
  void weigh(RegisterBlock& scores) {
    const Vector real{DType::F32};
    const Vector run_type{DType::F32, kRun};
    const std::string highest = per_row("highest");
    const std::string decays = per_row("decays");
    for_each_row([&](const std::string& i) { kernel_.line("{0}[{2}] = {1}[{2}];", highest, peaks_, i); });
    scores.for_each_run([&](const std::string& i, const std::string&, const std::string& run) {
      kernel_.line("{0}[{1}] = fmax(fmax(fmax({2}.x, {2}.y), fmax({2}.z, {2}.w)), {0}[{1}]);", highest, i, run);
    });
    join_items(highest, "fmax({}, {})", Scores::kLowestPeak);
    for_each_row([&](const std::string& i) {
      kernel_.line("{}[{}] = {};", decays, i,
                   scores_.weight(kernel_.functions(), real, peaks_ + "[" + i + "]", highest + "[" + i + "]"));
      kernel_.line("{0}[{4}] = {1}[{4}], {2}[{4}] *= {3}[{4}];", peaks_, highest, totals_, decays, i);
    });
    scale_sums(decays);
    scores.for_each_run([&](const std::string& i, const std::string& column, const std::string& run) {
      const std::string weights =
          kernel_.let(run_type, "v", scores_.weight(kernel_.functions(), run_type, run, peaks_ + "[" + i + "]"));
      kernel_.line("{0}[{1}] += {2}.x + {2}.y + ({2}.z + {2}.w);", totals_, i, weights);
      for (std::int64_t lane = 0; lane < kRun; ++lane)
        kernel_.line("((local float*){}[0][{} + {}])[{}] = {};", weights_, column, lane, scores.row(i),
                     run_type.lane(weights, lane));
    });
  }

  void add_values(const Span& keys) {
    const auto fetch = [&](const std::string& first) {
      values_.fetch(
          {tile_.batch, Span::on(kernel_, domain_.columns, "0", columns_), {keys.first + " + " + first, keys.end}});
    };
    loop_over_slabs(kernel_, {"0", std::to_string(config_.tile_n)}, config_.tile_k, {&values_}, fetch,
                    [&](const std::string& first, const std::string& which) {
                      sums_.multiply(fmt::format("({}[0] + {})", weights_, first), values_.slab(which), config_.tile_k);
                    });
  }

  ProgramWriter& program_;
  const plan::Domain& domain_;
  const TilesAttentionConfig& config_;
  Rules rules_;
  const Scores& scores_;
  std::int64_t columns_;  // with their padding
  KernelWriter kernel_;
  Emitter emitter_;
  ItemGrid items_;
  KeyBlocks tile_;
  StagedLoader queries_;
  StagedLoader keys_;
  StagedLoader values_;
  std::string weights_;
  RegisterBlock sums_;
  std::string peaks_;
  std::string totals_;  // of the work-item's own keys
};

void write(ProgramWriter& program, const TilesAttentionConfig& config) { TiledAttention(program, config).write(); }

}  // namespace

Family attention_tiles_family() {
  return {plan::Domain::Kind::Attention,
          TilesAttentionConfig::kFamily,
          parallel_groups,
          space,
          write_typed<TilesAttentionConfig, write>,
          /*version=*/1};
}

}  // namespace fusion_cache::codegen
