// Products of a few rows with quantised weights, on NVIDIA's tensor cores. The weights never pass through local memory:
// each lane unpacks a run of one column's depth straight into the registers of `mma.sync`, whose left factor they are.
// A sum does not mind the order of its terms, so the lane takes the same run of a row for the other factor.

#include "base/collections.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/stage.hpp"
#include "codegen/isa/ptx.hpp"
#include "codegen/tile/codes.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::kUnpackedRun;
using plan::Variable;
using ptx::kWarp;

/// What one `mma.sync` covers of the result: its left factor gives the columns.
constexpr std::int64_t kRows = 8;
constexpr std::int64_t kColumns = kFragment;
/// Four lanes share a column.
constexpr std::int64_t kWarpDepth = 4 * kUnpackedRun;
constexpr std::int64_t kWidestVector = 16;

struct UnpackingConfig {
  static constexpr std::string_view kFamily = "unpacking";

  std::int64_t tile_m = kRows;
  std::int64_t tile_n = kColumns;
  std::int64_t warps = 1;   ///< they share the depth
  std::int64_t unroll = 1;  ///< runs whose loads are in flight together
  std::int64_t once = 0;    ///< whether the caches drop the codes first

  static void keys(auto& self, const auto& visit) {
    visit("tile_m", self.tile_m);
    visit("tile_n", self.tile_n);
    visit("warps", self.warps);
    visit("unroll", self.unroll);
    visit("once", self.once);
  }
};

struct Rules {
  const KernelSpec& spec;
  TilingRules sizes{spec};
  bool has_codes = Codes::of(spec, right_factor(spec).value).has_value();

  [[nodiscard]] bool is_legal(const UnpackingConfig& c) const {
    return c.warps * kWarp <= spec.target.max_group && c.warps * c.tile_m * c.tile_n * 4 <= spec.target.local_bytes / 2;
  }
  [[nodiscard]] bool is_sensible(const UnpackingConfig& c) const {
    return (c.once == 0 || has_codes) && (c.tile_m == kRows || c.tile_m < 2 * sizes.rows) &&
           c.tile_n * c.unroll <= 4 * kColumns &&
           (c.warps * c.unroll == 1 || c.warps * c.unroll * kWarpDepth <= sizes.depth);
  }
  [[nodiscard]] double penalty(const UnpackingConfig& c) const {
    const std::int64_t down = divide_up(sizes.rows, c.tile_m);
    const std::int64_t warps = sizes.batches * down * divide_up(sizes.columns, c.tile_n) * c.warps;
    return 2 * log2_distance(down, 1) + 0.5 * log2_distance(warps, 24 * sizes.units) +
           0.2 * log2_distance(c.unroll, 1) + 0.6 * log2_distance(c.tile_n, 2 * c.tile_m) + (c.once == 0 ? 0.1 : 0);
  }
};

bool suits(const Target& target) { return target.has_mma(); }

std::vector<Config> space(const KernelSpec& spec) {
  constexpr std::int64_t kMostRows = 64;
  if (!has_one_product(spec) || !ProductStage::suits(spec)) return {};
  const Matrix left = left_factor(spec);
  const Matrix right = right_factor(spec);
  const bool is_left_plain = spec.nest.values[left.value].kind == plan::Value::Kind::Load && left.along_inner &&
                             SlabLoader::is_asynchronous(spec, left);
  if (!is_left_plain || !right.along_inner || spec.nest.values[right.value].op != ir::Op::Cast ||
      !spec.divides(kUnpackedRun, spec.domain().depth) || spec.most(spec.domain().rows) > kMostRows)
    return {};
  return with_best_at(kTensorCorePenalty - 2,
                      enumerate<UnpackingConfig>({{&UnpackingConfig::tile_m, {8, 16, 32}},
                                                  {&UnpackingConfig::tile_n, {16, 32, 64}},
                                                  {&UnpackingConfig::warps, powers_of_two(1, 16)},
                                                  {&UnpackingConfig::unroll, {1, 2, 4}},
                                                  {&UnpackingConfig::once, {0, 1}}},
                                                 Rules{spec}));
}

class UnpackingProduct {
 public:
  UnpackingProduct(ProgramWriter& program, const UnpackingConfig& config)
      : spec_(program.spec()),
        config_(config),
        tiling_{config.tile_m, config.tile_n},
        kernel_(program, "product"),
        emitter_(kernel_, spec_.nest),
        left_(left_factor(spec_)),
        right_(right_factor(spec_)),
        codes_(Codes::of(spec_, right_.value)),
        item_(kernel_.let_word("item", "get_local_id(0)")),
        line_(kernel_.let_word("line", "{} % {} / 4", item_, kWarp)),
        tile_(kernel_, tiling_, kernel_.let_index("group", "get_group_id(0)")),
        sums_(kernel_.declare({DType::F32}, "block",
                              fmt::format("[{}][{}][4] = {{0}}", config.tile_n / kColumns, config.tile_m / kRows))) {}

  void write() {
    tile_.in_its_section([&](std::size_t, const Span& columns) {
      sum_depth(columns);
      store(columns);
    });
    kernel_.finish(tiling_.tiles(spec_.nest), config_.warps * kWarp);
  }

 private:
  using Words = std::vector<std::string>;

  /// Where a lane's run starts, and whether it is inside the depth; empty where it always is.
  struct Run {
    std::string first;
    std::string counts;
  };

  void sum_depth(const Span& columns) {
    const auto eights = [&](const Span& span, Variable variable, std::int64_t length) {
      return tabulated(length / 8, [&](std::int64_t i) {
        return tile_.batch.with(variable, span.nearest(kernel_, fmt::format("{} + {}", line_, 8 * i)));
      });
    };
    const std::vector<Site> rows = eights(tile_.rows, Variable::Row, config_.tile_m);
    const std::vector<Site> weights = eights(columns, Variable::Column, config_.tile_n);
    const std::int64_t round = config_.warps * config_.unroll * kWarpDepth;
    const Span depth = Span::on(kernel_, spec_.domain().depth, "0", round);
    const auto rounds = kernel_.rolled("for ({0} round = 0; round < {1}; ++round)", kernel_.index_type(),
                                       kernel_.size(ceil_divide(spec_.domain().depth, round)));
    const auto runs = tabulated(config_.unroll, [&](std::int64_t i) {
      const std::string first = kernel_.let_index("run", "(((round * {} + {} / {}) * {} + {}) * 4 + {} % 4) * {}",
                                                  config_.warps, item_, kWarp, config_.unroll, i, item_, kUnpackedRun);
      if (depth.end.empty()) return Run{first, ""};
      const std::string counts = kernel_.let({DType::Bool}, "counts", depth.holds(first));
      return Run{kernel_.let_index("run", "min({} / {}, ({}){} - 1) * {}", first, kUnpackedRun, kernel_.index_type(),
                                   kernel_.size(floor_divide(spec_.domain().depth, kUnpackedRun)), kUnpackedRun),
                 counts};
    });
    const auto loaded = mapped(runs, [&](const Run& run) {
      return mapped(weights, [&](const Site& column) { return start_loading(column, run); });
    });
    for (std::size_t r = 0; r < runs.size(); ++r) {
      const auto b = mapped(rows, [&](const Site& row) { return copied(row, runs[r]); });
      for (std::size_t i = 0; i < weights.size(); i += 2) {
        const Words upper = loaded[r][i]();
        multiply(i / 2, masked(runs[r], upper), masked(runs[r], loaded[r][i + 1]()), b);
      }
    }
  }

  /// Writes the loads of a run of weights, and gives what unpacks them.
  std::function<Words()> start_loading(const Site& column, const Run& run) {
    if (codes_) {
      return [this, loaded = codes_->load(emitter_, column.with(Variable::Depth, run.first, kUnpackedRun),
                                          config_.once != 0)] { return codes_.value().unpack(kernel_, loaded); };
    }
    const std::vector<Site> sites = pieces(column, run, kWidestVector);
    emitter_.load_ahead({right_.value}, sites);
    return [this, sites] { return computed(sites); };
  }

  static std::vector<Site> pieces(const Site& line, const Run& run, std::int64_t width) {
    return tabulated(kUnpackedRun / width, [&](std::int64_t i) {
      return line.with_lanes(Variable::Depth, width, fmt::format("({} + {})", run.first, i * width), true);
    });
  }

  static Words masked(const Run& run, const Words& words) {
    return run.counts.empty()
               ? words
               : mapped(words, [&](const std::string& word) { return fmt::format("({} ? {} : 0)", run.counts, word); });
  }

  Words copied(const Site& row, const Run& run) {
    const plan::Value& value = spec_.nest.values[left_.value];
    const Vector chunk{DType::U32, kChunk / 2};
    Words words;
    for (const Site& site : pieces(row, run, kChunk)) {
      const std::string bits =
          kernel_.let(chunk, "bits", "*(const global uint4*)&" + emitter_.element(value.argument, value.index, site));
      append(words, tabulated(chunk.width, [&](std::int64_t i) { return chunk.lane(bits, i); }));
    }
    return masked(run, codes_ ? codes_->reorder(kernel_, words) : words);
  }

  Words computed(const std::vector<Site>& sites) {
    const Vector type{right_.type(spec_), kWidestVector};
    const std::string pack = pack_function(kernel_.functions(), type.type);
    Words words;
    for (const Site& site : sites) {
      const std::string values = emitter_.stored_value({0, right_.value, {}, false}, site);
      append(words, tabulated(type.width / 2, [&](std::int64_t i) {
               return kernel_.let_word("pair", "{}({}, {})", pack, type.lane(values, 2 * i),
                                       type.lane(values, 2 * i + 1));
             }));
    }
    return words;
  }

  [[nodiscard]] std::string sum(std::size_t across, std::size_t down, std::int64_t which) const {
    return fmt::format("{}[{}][{}][{}]", sums_, across, down, which);
  }

  /// `upper` and `lower` are the lane's two columns, which lie eight apart.
  void multiply(std::size_t across, const Words& upper, const Words& lower, const std::vector<Words>& rows) {
    for (std::size_t k = 0; k < upper.size(); k += 2) {
      for (std::size_t down = 0; down < rows.size(); ++down) {
        const auto own = std::bind_front(&UnpackingProduct::sum, this, across, down);
        kernel_.statement(ptx::mma_m16n8k16(left_.type(spec_), {own(0), own(1), own(2), own(3)},
                                            {upper[k], lower[k], upper[k + 1], lower[k + 1]},
                                            {rows[down][k], rows[down][k + 1]}));
      }
    }
  }

  /// The warps' sums meet in local memory.
  void store(const Span& columns) {
    kernel_.declare_local(fmt::format("float parts[{}][{}][{}]", config_.warps, config_.tile_m, config_.tile_n + 4));
    for (std::int64_t i = 0; i < config_.tile_m * config_.tile_n / kWarp; ++i) {
      const std::int64_t down = i / 4 % (config_.tile_m / kRows);
      const std::int64_t across = i / 4 / (config_.tile_m / kRows);
      kernel_.line("parts[{0} / {1}][{0} % 4 * 2 + {2}][{3} + {4}] = {5};", item_, kWarp, down * kRows + i % 2, line_,
                   across * kColumns + i / 2 % 2 * 8,
                   sum(static_cast<std::size_t>(across), static_cast<std::size_t>(down), i % 4));
    }
    kernel_.barrier();
    const auto elements = kernel_.rolled("for (uint at = {}; at < {}; at += {})", item_,
                                         config_.tile_m * config_.tile_n, config_.warps * kWarp);
    const std::string row = fmt::format("at / {}", config_.tile_n);
    const std::string column = fmt::format("at % {}", config_.tile_n);
    const std::string total = kernel_.declare({DType::F32}, "total", " = 0");
    kernel_.unroll("part", config_.warps, [&](const std::string& part) {
      kernel_.line("{} += parts[{}][{}][{}];", total, part, row, column);
    });
    epilogue_of(kernel_, 0, tile_.batch, tile_.rows, columns).take(emitter_, row, column, 1, {total});
  }

  const KernelSpec& spec_;
  const UnpackingConfig& config_;
  Tiling tiling_;
  KernelWriter kernel_;
  Emitter emitter_;
  Matrix left_;
  Matrix right_;
  std::optional<Codes> codes_;
  std::string item_;
  std::string line_;  // the lane's row among eight, and its column
  Tile tile_;
  std::string sums_;
};

void write(ProgramWriter& program, const UnpackingConfig& config) { UnpackingProduct(program, config).write(); }

}  // namespace

Family product_unpacking_family() {
  return {plan::Domain::Kind::Product,
          UnpackingConfig::kFamily,
          suits,
          space,
          write_typed<UnpackingConfig, write>,
          /*version=*/1};
}

}  // namespace fusion_cache::codegen
