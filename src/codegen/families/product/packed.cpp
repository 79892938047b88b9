// Matrix products for CPUs. A work-item takes a tile of the result. For each slab of the depth, it packs the right
// factor into panels, and runs a block of vector registers down each panel.

#include "base/collections.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Variable;

/// How many rows of the right factor are on their way while one is packed.
constexpr std::int64_t kRowsAhead = 8;

struct PackedConfig {
  static constexpr std::string_view kFamily = "packed";

  std::int64_t vector = 1;   ///< elements in a register
  std::int64_t block_m = 1;  ///< rows in the block
  std::int64_t block_n = 1;  ///< registers in each of its rows
  std::int64_t tile_m = 1;   ///< rows in a tile
  std::int64_t tile_n = 1;   ///< columns in a tile
  std::int64_t tile_k = 1;   ///< the depth of a slab

  /// The columns of a panel.
  [[nodiscard]] std::int64_t panel() const { return block_n * vector; }

  static void keys(auto& self, const auto& visit) {
    visit("vector", self.vector);
    visit("block_m", self.block_m);
    visit("block_n", self.block_n);
    visit("tile_m", self.tile_m);
    visit("tile_n", self.tile_n);
    visit("tile_k", self.tile_k);
  }
};

struct Rules {
  const KernelSpec& spec;
  std::int64_t rows = spec.variant.greatest(spec.domain().rows);
  std::int64_t columns = spec.variant.greatest(spec.domain().columns);
  std::int64_t registers = spec.target.vector_bytes >= 64 ? 32 : 16;

  [[nodiscard]] static bool is_legal(const PackedConfig& c) { return c.tile_n % c.panel() == 0; }

  /// Leaves out blocks that spill, and tiles that are mostly padding.
  [[nodiscard]] bool is_sensible(const PackedConfig& c) const {
    if (c.block_m * c.block_n + c.block_n + 1 > registers || (c.block_n > 1 && c.panel() >= columns + c.vector))
      return false;
    if ((c.tile_m > 24 && c.tile_m >= 3 * rows) || (c.tile_n > 16 && c.tile_n >= 2 * std::max(columns, c.panel())))
      return false;
    return c.tile_k <= 128 || c.tile_k < 2 * spec.variant.greatest(spec.domain().depth);
  }

  [[nodiscard]] double penalty(const PackedConfig& c) const {
    const std::int64_t tiles =
        spec.variant.greatest(spec.domain().batches) * divide_up(rows, c.tile_m) * divide_up(columns, c.tile_n);
    const double padding = log2_distance(divide_up(rows, c.block_m) * c.block_m, rows) +
                           log2_distance(divide_up(columns, c.panel()) * c.panel(), columns);
    return log2_shortfall(c.block_m * c.block_n, registers * 3 / 4) + 0.05 * log2_distance(c.block_m, 6) + 3 * padding +
           0.5 * log2_shortfall(c.tile_m, std::min<std::int64_t>(rows, 264)) + 0.2 * log2_distance(c.tile_n, 128) +
           0.1 * log2_distance(c.tile_k, 256) + 0.3 * log2_shortfall(tiles, 16);
  }
};

std::vector<Config> space(const KernelSpec& spec) {
  std::int64_t width = std::min<std::int64_t>(16, spec.target.vector_bytes / ir::bytes_of(sum_type(spec)));
  while (!spec.can_vectorise(spec.domain().columns, width)) width /= 2;
  return enumerate<PackedConfig>({{&PackedConfig::vector, {width}},
                                  {&PackedConfig::block_m, {4, 6, 8, 12}},
                                  {&PackedConfig::block_n, {1, 2, 3, 4}},
                                  {&PackedConfig::tile_m, {24, 48, 96, 264, 528}},
                                  {&PackedConfig::tile_n, {16, 32, 64, 96, 128, 192, 256}},
                                  {&PackedConfig::tile_k, {128, 256, 512}}},
                                 Rules{spec});
}

class PackedProduct {
 public:
  PackedProduct(ProgramWriter& program, const PackedConfig& config)
      : spec_(program.spec()),
        domain_(spec_.domain()),
        config_(config),
        kernel_(program, "product"),
        emitter_(kernel_, spec_.nest),
        factors_(Factor::both(spec_)),
        type_{sum_type(spec_), config.vector},
        panel_(config.panel()) {}

  void write() {
    const Size down = ceil_divide(domain_.rows, config_.tile_m);
    const Size across = ceil_divide(domain_.columns, config_.tile_n);
    const Size tiles = domain_.batches * down * across;
    const std::int64_t tasks =
        cpu_tasks(spec_.variant.greatest(domain_.batches * domain_.rows * domain_.columns * domain_.depth) / 16,
                  std::min<std::int64_t>(256, spec_.variant.greatest(tiles)));
    kernel_.line("{} sums[{}][{}];", type_.name(), config_.tile_m, config_.tile_n / type_.width);
    kernel_.line("{} panels[{}][{}][{}];", type_.name(), config_.tile_n / panel_, config_.tile_k, config_.block_n);
    kernel_.line("{} lines[{}][{}];", Vector{type_.type}.name(), config_.block_m, config_.tile_k);
    {
      const auto share = loop_over_share(kernel_, "tile", tiles, tasks);
      kernel_.let_index("left", "tile % {} * {}", kernel_.size(across), config_.tile_n);
      kernel_.let_index("top", "tile / {} % {} * {}", kernel_.size(across), kernel_.size(down), config_.tile_m);
      batch_ = Site().with(Variable::Batch,
                           kernel_.let_index("batch", "tile / {} / {}", kernel_.size(across), kernel_.size(down)));
      kernel_.let_index("height", "min({} - top, {}L)", kernel_.size(domain_.rows), config_.tile_m);
      kernel_.let_index("width", "min({} - left, {}L)", kernel_.size(domain_.columns), config_.tile_n);
      sum_tile();
      store_tile();
    }
    kernel_.finish(tasks, 1);
  }

 private:
  void sum_tile() {
    const auto slabs =
        kernel_.block("for (long depth = 0; depth < {}; depth += {})", kernel_.size(domain_.depth), config_.tile_k);
    kernel_.let_index("length", "min({} - depth, {}L)", kernel_.size(domain_.depth), config_.tile_k);
    pack_panels();
    const auto blocks = kernel_.block("for (long down = 0; down < height; down += {})", config_.block_m);
    pack_lines();
    const auto panels = kernel_.block("for (long panel = 0; panel * {} < width; ++panel)", panel_);
    multiply_block();
  }

  /// The loop that follows memory is the inner one. Vectors past the last column repeat it.
  void pack_panels() {
    const std::string over_depth = "for (long k = 0; k < length; ++k)";
    const std::string over_vectors =
        fmt::format("for (long j = 0; j < (width + {}) / {} * {}; ++j)", panel_ - 1, panel_, config_.block_n);
    const auto outer = kernel_.block("{}", factors_[1].along_depth ? over_vectors : over_depth);
    const auto inner = kernel_.block("{}", factors_[1].along_depth ? over_depth : over_vectors);
    const std::string column = kernel_.let_index("column", "min(left + j * {}, (long){})", type_.width,
                                                 kernel_.size(domain_.columns - type_.width));
    const Site site =
        batch_.with(Variable::Depth, kernel_.let_index("position", "depth + k"))
            .with_lanes(Variable::Column, type_.width, column, spec_.divides(type_.width, domain_.columns));
    kernel_.line("panels[j / {0}][k][j % {0}] = {1};", config_.block_n, emitter_.full_value(factors_[1].value, site));
    if (!factors_[1].along_depth) prefetch_below(column);
  }

  /// A tile takes a short piece of each row, and the hardware does not foresee the leap to the next.
  void prefetch_below(const std::string& column) {
    const std::string later =
        kernel_.let_index("later", "min(depth + k + {}, (long){})", kRowsAhead, kernel_.size(domain_.depth - 1));
    const Site site = batch_.with(Variable::Depth, later).with(Variable::Column, column);
    for (const plan::ValueId id : spec_.nest.needed_for({factors_[1].value})) {
      const plan::Value& value = spec_.nest.values[id];
      if (value.kind == plan::Value::Kind::Load && value.operands.empty() &&
          (value.variables & only(Variable::Depth)) != 0)
        emitter_.prefetch(value.argument, value.index, site);
    }
  }

  void pack_lines() {
    kernel_.line("#pragma unroll 1");
    const auto rows = kernel_.block("for (long i = 0; i < {}; ++i)", config_.block_m);
    const Site row = batch_.with(Variable::Row, kernel_.let_index("row", "top + min(down + i, height - 1)"));
    kernel_.line("long k = 0;");
    for (const std::int64_t width : {type_.width, std::int64_t{1}}) {
      if (width == 1 && type_.width > 1 && spec_.divides(type_.width, domain_.depth)) break;
      kernel_.line("#pragma unroll 1");
      const auto loop = kernel_.block("for (; k + {0} <= length; k += {0})", width);
      const std::string value = emitter_.full_value(
          factors_[0].value, row.with_lanes(Variable::Depth, width, kernel_.let_index("position", "depth + k"), true));
      width == 1 ? kernel_.line("lines[i][k] = {};", value)
                 : kernel_.line("vstore{}({}, 0, &lines[i][k]);", width, value);
    }
  }

  /// Written out in full, so that the block is certain to stay in registers.
  void multiply_block() {
    const auto each_register = [&](const auto& write) {
      for (std::int64_t i = 0; i < config_.block_m; ++i) {
        for (std::int64_t j = 0; j < config_.block_n; ++j) {
          write(i, j, fmt::format("c{}_{}", i, j),
                fmt::format("sums[down + {}][panel * {} + {}]", i, config_.block_n, j));
        }
      }
    };
    using Text = const std::string&;
    each_register([&](std::int64_t, std::int64_t, Text name, Text home) {
      kernel_.line("{} {} = depth == 0 ? {} : {};", type_.name(), name, type_.constant(0), home);
    });
    {
      kernel_.line("#pragma unroll 2");
      const auto loop = kernel_.block("for (long k = 0; k < length; ++k)");
      each_register([&](std::int64_t i, std::int64_t j, Text name, Text) {
        kernel_.line("{} = {};", name,
                     kernel_.functions().expand(fmt::format("@mad(lines[{}][k], panels[panel][k][{}], $0)", i, j),
                                                type_, {name}));
      });
    }
    each_register([&](std::int64_t, std::int64_t, Text name, Text home) { kernel_.line("{} = {};", home, name); });
  }

  void store_tile() {
    const auto rows = kernel_.block("for (long i = 0; i < height; ++i)");
    const Site row = batch_.with(Variable::Row, kernel_.let_index("row", "top + i"));
    const auto vectors = kernel_.block("for (long j = 0; j * {} < width; ++j)", type_.width);
    const auto [site, first_lane] =
        overlapped(kernel_, row, Variable::Column, type_.width,
                   kernel_.let_index("column", "left + j * {}", type_.width), domain_.columns);
    write_epilogue(emitter_, site, "sums[i][j]", first_lane);
  }

  const KernelSpec& spec_;
  const plan::Domain& domain_;
  const PackedConfig& config_;
  KernelWriter kernel_;
  Emitter emitter_;
  std::array<Factor, 2> factors_;
  Vector type_;
  std::int64_t panel_;
  Site batch_;
};

void write(ProgramWriter& program, const PackedConfig& config) { PackedProduct(program, config).write(); }

}  // namespace

Family product_packed_family() {
  return {plan::Domain::Kind::Product, PackedConfig::kFamily, serial_groups, space, write_typed<PackedConfig, write>};
}

}  // namespace fusion_cache::codegen
