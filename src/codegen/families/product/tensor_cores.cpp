// Products of f16 or bf16 matrices on NVIDIA's tensor cores, from compute capability 8.0 on. `cp.async` fills a ring of
// slabs in local memory, `ldmatrix` reads fragments from them, and `mma.sync` sums 16 x 8 x 16 at a time in f32.

#include "base/collections.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/product/product.hpp"
#include "codegen/isa/ptx.hpp"

namespace fusion_cache::codegen {
namespace {

using ptx::kWarp;

/// The elements in 16 bytes: the unit of copying, and a row of what `ldmatrix` reads.
constexpr std::int64_t kChunk = 8;
constexpr std::int64_t kFragment = 16;
constexpr std::int64_t kSumPadding = 8;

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
};

std::int64_t group_size(const MmaConfig& c) { return c.tile_m / c.warp_m * (c.tile_n / c.warp_n) * kWarp; }
std::int64_t stage_bytes(const MmaConfig& c) { return (c.tile_m + c.tile_n) * c.tile_k * 2; }
std::int64_t sums_per_warp(const MmaConfig& c) { return kFragment * (c.warp_n + kSumPadding); }
std::int64_t local_bytes(const MmaConfig& c) {
  return std::max(c.stages * stage_bytes(c), group_size(c) / kWarp * sums_per_warp(c) * 4);
}
DType factor_type(const KernelSpec& spec) { return spec.nest.values[Factor::both(spec)[0].value].type; }

struct Rules {
  const KernelSpec& spec;
  TilingRules tiling{spec};

  [[nodiscard]] bool is_legal(const MmaConfig& c) const {
    return group_size(c) >= kWarp && group_size(c) <= spec.target.max_group &&
           local_bytes(c) <= spec.target.local_bytes;
  }
  [[nodiscard]] bool is_sensible(const MmaConfig& c) const { return group_size(c) <= 256 && tiling.is_sensible(c); }

  [[nodiscard]] double penalty(const MmaConfig& c) const {
    constexpr double kHeadStart = -6;
    // Small tiles are bound by their reads of the L2 cache.
    const double rereading = log2_shortfall(2 * c.tile_m * c.tile_n / (c.tile_m + c.tile_n), 170);
    // Beside sums this fast, a trip through scratch memory is dear.
    const double splitting = c.parts > 1 ? 1.2 : 0;
    return kHeadStart + tiling.penalty(c, group_size(c)) + splitting + 1.2 * rereading +
           0.3 * log2_distance(c.warp_m * c.warp_n, 4096) + 2 * log2_shortfall(c.stages, 3) +
           0.1 * log2_distance(c.tile_k * c.stages, 128);
  }
};

bool suits(const Target& target) { return target.has_mma(); }

std::vector<Config> space(const KernelSpec& spec) {
  if (!ir::is_narrow_float(factor_type(spec))) return {};
  return enumerate<MmaConfig>({{&Tiling::tile_m, powers_of_two(16, 256)},
                               {&Tiling::tile_n, powers_of_two(32, 256)},
                               {&Tiling::tile_k, {32, 64}},
                               {&MmaConfig::warp_m, {16, 32, 64}},
                               {&MmaConfig::warp_n, {32, 64}},
                               {&MmaConfig::stages, {2, 3, 4, 5}},
                               {&Tiling::parts, {1, 2, 3, 4, 8, 16}}},
                              Rules{spec});
}

ptx::Registers<4> registers_of(const std::string& array) {
  return {array + "[0]", array + "[1]", array + "[2]", array + "[3]"};
}

/// One factor's slabs. A slab's lines run the way that global memory does, and each line's chunks are permuted so that
/// the same chunk of eight lines lies in eight different banks.
class Slabs {
 public:
  Slabs(TiledProduct& product, Factor factor, const MmaConfig& config)
      : product_(product),
        kernel_(product.kernel()),
        factor_(std::move(factor)),
        is_left_(factor_.name == "a"),
        group_(group_size(config)),
        tile_(is_left_ ? config.tile_m : config.tile_n),
        fragments_((is_left_ ? config.warp_m : config.warp_n) / kFragment),
        elements_(tile_ * config.tile_k),
        line_(factor_.along_depth ? config.tile_k : tile_),
        first_byte_(is_left_ ? 0 : config.tile_m * config.tile_k * 2),
        width_(can_copy_chunks() ? kChunk : 1) {
    const std::optional<ir::Size> stride = value().index.stride(plan::Variable::Depth);
    if (width_ == 1 || !stride) return;
    // Working out each address again would take more instructions than the products do.
    leap_ = kernel_.signed_size(*stride * config.tile_k);
    kernel_.line("const global ushort* {}_from[{}];", factor_.name, steps());
    for_each_piece([&] {
      const Site site = product_.factor_site(factor_, outer(), "depth_begin + " + inner(), width_).first;
      kernel_.line("{}_from[step] = &{};", factor_.name,
                   product_.emitter().element(value().argument, value().index, site));
    });
  }

  /// Slabs must be copied in the order of their depths.
  void copy(const std::string& stage, const std::string& depth) {
    const std::string target = fmt::format("{} + {}", stage, byte_of("line", "place"));
    const auto copy_chunk = [&](const std::string& source, const std::string& counts) {
      kernel_.statement(
          ptx::cp_async_16("ring_address + " + target, source, counts.empty() ? "16" : counts + " ? 16 : 0"));
    };
    for_each_piece([&] {
      if (!leap_.empty()) {
        copy_chunk(factor_.name + "_from[step]", fmt::format("{} + {} < depth_end", depth, inner()));
        return kernel_.line("{}_from[step] += {};", factor_.name, leap_);
      }
      const auto [site, counts] = product_.factor_site(factor_, outer(), depth + " + " + inner(), width_);
      Emitter& emitter = product_.emitter();
      if (width_ > 1) return copy_chunk("&" + emitter.element(value().argument, value().index, site), counts);
      const std::string bits = encode_bits(kernel_.functions(), {value().type}, emitter.value(factor_.value, site));
      kernel_.line("*(local ushort*)((local uchar*)ring + {} + place % {} * 2) = {};", target, kChunk,
                   counts.empty() ? bits : counts + " ? " + bits + " : 0");
    });
  }

  /// Reads the warp's fragments for the 16 depths from `depth` on. Four 8 x 8 matrices make a fragment of the left
  /// factor, or two of the right one.
  void read(const std::string& registers, const std::string& stage, std::int64_t depth) {
    const std::string outer_half = is_left_ ? "lane / 8 % 2" : "lane / 16";
    const std::string depth_half = is_left_ ? "lane / 16" : "lane / 8 % 2";
    const auto loop = kernel_.unrolled("i", fragments_);
    const std::string outer = fmt::format("warp_{} + i * {} + {} * 8", factor_.origin, kFragment, outer_half);
    const std::string inner = fmt::format("{} + {} * 8", depth, depth_half);
    kernel_.line("const uint line = {} + lane % 8;", factor_.along_depth ? outer : inner);
    kernel_.line("const uint place = {};", factor_.along_depth ? inner : outer);
    kernel_.statement(
        ptx::ldmatrix_x4(registers_of(factor_.name + registers + "[i]"),
                         fmt::format("ring_address + {} + {}", stage, byte_of("lane % 8", "place", "line")),
                         factor_.along_depth ? ptx::Layout::AsStored : ptx::Layout::Transposed));
  }

 private:
  [[nodiscard]] const plan::Value& value() const { return kernel_.spec().nest.values[factor_.value]; }
  [[nodiscard]] std::string outer() const { return factor_.along_depth ? "line" : "place"; }
  [[nodiscard]] std::string inner() const { return factor_.along_depth ? "place" : "line"; }
  [[nodiscard]] std::int64_t steps() const { return divide_up(elements_ / width_, group_); }

  /// Loops over what one work-item copies of a slab, and declares each piece's `line` and its `place` there.
  void for_each_piece(const std::function<void()>& body) {
    const std::int64_t per_line = line_ / width_;
    kernel_.line("#pragma unroll{}", width_ == 1 ? " 8" : "");
    const auto loop = kernel_.block("for (uint step = 0; step < {}; ++step)", steps());
    const auto once =
        kernel_.only_if({elements_ / width_ < group_ ? fmt::format("item < {}", elements_ / width_) : ""});
    kernel_.line("const uint line = (uint)item / {0} + step * {1} / {0};", per_line, group_);
    kernel_.line("const uint place = ((uint)item % {0} + step * {1} % {0}) * {2};", per_line, group_, width_);
    body();
  }

  /// `low_line` agrees with the line in its three lowest bits.
  [[nodiscard]] std::string byte_of(const std::string& low_line, const std::string& place,
                                    const std::string& line = "line") const {
    const std::int64_t chunks = std::min(line_ / kChunk, kChunk);
    return fmt::format("({} + {} * {} + ({} / {} ^ {} / {} % {}) * 16)", first_byte_, line, line_ * 2, place, kChunk,
                       low_line, kChunk / chunks, chunks);
  }

  bool can_copy_chunks() {
    const KernelSpec& spec = kernel_.spec();
    if (value().kind != plan::Value::Kind::Load || !spec.variant.dense ||
        !spec.divides(kChunk, factor_.contiguous_extent(spec.domain())))
      return false;
    const Lanes lanes =
        product_.emitter().lanes().of(value().index, Site().with_lanes(factor_.contiguous(), kChunk, "", true));
    return lanes.step == 1 && lanes.alignment >= kChunk;
  }

  TiledProduct& product_;
  KernelWriter& kernel_;
  Factor factor_;
  bool is_left_;
  std::int64_t group_;
  std::int64_t tile_;
  std::int64_t fragments_;
  std::int64_t elements_;
  std::int64_t line_;
  std::int64_t first_byte_;
  std::int64_t width_;
  std::string leap_;  // from one slab to the next, in elements; empty where that varies
};

void multiply_fragments(KernelWriter& kernel, const MmaConfig& config, std::int64_t set) {
  const auto rows = kernel.unrolled("i", config.warp_m / kFragment);
  const auto columns = kernel.unrolled("j", config.warp_n / 8);
  const std::string b = fmt::format("b[{}][j / 2]", set);
  kernel.statement(ptx::mma_m16n8k16(factor_type(kernel.spec()), registers_of("block[i][j]"),
                                     registers_of(fmt::format("a[{}][i]", set)),
                                     {b + "[j % 2 * 2]", b + "[j % 2 * 2 + 1]"}));
}

/// Fragments are read one step ahead of their use, so a slab can be refilled a step before its round ends.
void write_main_loop(TiledProduct& product, const MmaConfig& config) {
  KernelWriter& kernel = product.kernel();
  const auto [a, b] = Factor::both(kernel.spec());
  std::array<Slabs, 2> factors{Slabs(product, a, config), Slabs(product, b, config)};
  const std::int64_t stages = config.stages;
  const auto start_copy = [&](const std::string& stage, const std::string& depth) {
    {
      const auto more = kernel.block("if ({} < depth_end)", depth);
      for (Slabs& slabs : factors) slabs.copy(stage, depth);
    }
    kernel.statement(ptx::cp_async_commit_group());
  };
  const auto await_copy = [&](std::int64_t still_in_flight) {
    kernel.statement(ptx::cp_async_wait_group(still_in_flight));
    kernel.barrier();
  };
  const auto read = [&](std::int64_t set, std::int64_t depth) {
    for (Slabs& slabs : factors) slabs.read(fmt::format("[{}]", set), "reading", depth);
  };

  kernel.line("uint a[2][{}][4], b[2][{}][4];", config.warp_m / kFragment, config.warp_n / kFragment);
  kernel.line("uint reading = 0;");
  {
    const auto first_slabs = kernel.unrolled("stage", stages);
    start_copy(fmt::format("stage * {}", stage_bytes(config)), fmt::format("depth_begin + stage * {}", config.tile_k));
  }
  await_copy(stages - 1);
  read(0, 0);
  kernel.line("#pragma unroll 1");
  const auto rounds =
      kernel.block("for ({} depth = depth_begin; depth < depth_end; depth += {})", kernel.index_type(), config.tile_k);
  const std::int64_t steps = config.tile_k / kFragment;
  for (std::int64_t step = 0; step < steps; ++step) {
    if (step + 1 == steps) {
      await_copy(stages - 2);
      kernel.line("const uint writing = reading;");
      kernel.line("reading = reading == {} ? 0 : reading + {};", (stages - 1) * stage_bytes(config),
                  stage_bytes(config));
    }
    read((step + 1) % 2, (step + 1) % steps * kFragment);
    if (step + 1 == steps) start_copy("writing", fmt::format("depth + {}", stages * config.tile_k));
    multiply_fragments(kernel, config, step % 2);
  }
}

/// A work-item's sums are scattered in pairs, so each band of 16 rows passes through local memory to be stored whole.
void store_sums(TiledProduct& product, const MmaConfig& config) {
  KernelWriter& kernel = product.kernel();
  const KernelSpec& spec = kernel.spec();
  const std::int64_t pitch = config.warp_n + kSumPadding;
  std::int64_t width = spec.variant.dense ? 4 : 1;
  while (!spec.divides(width, spec.domain().columns)) width /= 2;
  kernel.line("local float* band_sums = (local float*)ring + warp * {};", sums_per_warp(config));
  kernel.barrier();
  const auto bands = kernel.unrolled("i", config.warp_m / kFragment);
  {
    const auto columns = kernel.unrolled("j", config.warp_n / 8);
    for (const int half : {0, 1}) {
      kernel.line(
          "*(local float2*)&band_sums[(lane / 4 + {}) * {} + j * 8 + lane % 4 * 2] = (float2)(block[i][j][{}], "
          "block[i][j][{}]);",
          half * 8, pitch, half * 2, half * 2 + 1);
    }
  }
  kernel.statement(ptx::bar_warp_sync());
  {
    kernel.line("#pragma unroll 4");
    const auto vectors =
        kernel.block("for (uint at = lane * {}; at < {}; at += {})", width, kFragment * config.warp_n, kWarp * width);
    const std::string row = fmt::format("at / {}", config.warp_n);
    const std::string column = fmt::format("at % {}", config.warp_n);
    product.store(
        fmt::format("warp_top + i * {} + {}", kFragment, row), "warp_left + " + column, width,
        fmt::format("*(local {}*)&band_sums[{} * {} + {}]", Vector{DType::F32, width}.name(), row, pitch, column));
  }
  kernel.statement(ptx::bar_warp_sync());
}

void write(ProgramWriter& program, const MmaConfig& config) {
  TiledProduct product(program, config);
  KernelWriter& kernel = product.kernel();
  kernel.declare_local(fmt::format("uint4 ring[{}]", local_bytes(config) / 16));
  kernel.line("const uint ring_address = (uint)(size_t)ring;");
  kernel.line("const uint lane = (uint)item % {0}, warp = (uint)item / {0};", kWarp);
  kernel.line("const uint warp_top = warp / {0} * {1}, warp_left = warp % {0} * {2};", config.tile_n / config.warp_n,
              config.warp_m, config.warp_n);
  kernel.line("float block[{}][{}][4] = {{{{{{0}}}}}};", config.warp_m / kFragment, config.warp_n / 8);
  write_main_loop(product, config);
  store_sums(product, config);
  product.finish(group_size(config));
}

}  // namespace

Family product_tensor_cores_family() {
  return {plan::Domain::Kind::Product, MmaConfig::kFamily, suits, space, write_typed<MmaConfig, write>};
}

}  // namespace fusion_cache::codegen
