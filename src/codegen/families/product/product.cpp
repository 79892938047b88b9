#include "codegen/families/product/product.hpp"

#include "base/collections.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Variable;

/// Groups that run together walk down this many rows of tiles, so that they share both factors in the cache.
constexpr std::int64_t kBandOfTiles = 8;
constexpr std::int64_t kMergeGroup = 128;

const plan::Value& product_of(const plan::Nest& nest) {
  return nest.values[nest.all(plan::Value::Kind::Product).at(0)];
}

bool is_along_depth(const plan::Nest& nest, std::size_t which) {
  const Variable outer = which == 0 ? Variable::Row : Variable::Column;
  for (const plan::ValueId id : nest.needed_for({product_of(nest).operands[which]})) {
    const plan::Value& value = nest.values[id];
    if (value.kind != plan::Value::Kind::Load || (value.variables & only(outer)) == 0) continue;
    if ((value.variables & only(Variable::Depth)) != 0) return !is_consecutive(value.index, outer);
  }
  return which == 0;
}

/// Where a part's sums lie in scratch memory.
std::string partial(KernelWriter& kernel, const std::string& part, const Site& site) {
  const plan::Domain& domain = kernel.spec().domain();
  const DType type = sum_type(kernel.spec());
  return fmt::format("*(global {}*)((global {}*)scratch + (((long){} * {} + batch) * {} + {}) * {} + {})",
                     Vector{type, site.width}.name(), Vector{type}.name(), part, kernel.size(domain.batches),
                     kernel.size(domain.rows), site[Variable::Row].name, kernel.size(domain.columns),
                     site[Variable::Column].name);
}

}  // namespace

std::array<Factor, 2> Factor::both(const KernelSpec& spec) {
  const std::vector<plan::ValueId>& values = product_of(spec.nest).operands;
  return {Factor{"a", values[0], Variable::Row, spec.domain().rows, "top", is_along_depth(spec.dense_nest, 0)},
          Factor{"b", values[1], Variable::Column, spec.domain().columns, "left", is_along_depth(spec.dense_nest, 1)}};
}

DType sum_type(const KernelSpec& spec) { return product_of(spec.nest).type; }

void write_epilogue(Emitter& emitter, const Site& site, const std::string& sums, const std::string& first_lane) {
  emitter.define(emitter.nest().all(plan::Value::Kind::Product).at(0), site, sums);
  emitter.store(emitter.nest().stores, site, first_lane);
}

TiledProduct::TiledProduct(ProgramWriter& program, const Tiling& tiling)
    : program_(program),
      domain_(program.spec().domain()),
      tiling_(tiling),
      kernel_(program, "product"),
      emitter_(kernel_, program.spec().nest) {
  const std::string down = kernel_.size(ceil_divide(domain_.rows, tiling.tile_m));
  const std::string across = kernel_.size(ceil_divide(domain_.columns, tiling.tile_n));
  const std::string index = kernel_.index_type();
  kernel_.let_index("item", "get_local_id(0)");
  kernel_.let_index("tile", "({})get_group_id(0) % ({} * {})", index, down, across);
  kernel_.let_index("layer", "({})get_group_id(0) / ({} * {})", index, down, across);
  kernel_.let_index("band", "tile / ({0} * {1}) * {0}", kBandOfTiles, across);
  kernel_.let_index("height", "min({} - band, ({}){})", down, index, kBandOfTiles);
  kernel_.let_index("top", "(band + (tile - band * {}) % height) * {}", across, tiling.tile_m);
  kernel_.let_index("left", "(tile - band * {}) / height * {}", across, tiling.tile_n);
  batch_ = Site().with(Variable::Batch, kernel_.let_index("batch", "layer / {}", tiling.parts));
  if (tiling.parts == 1) {
    kernel_.let_index("depth_begin", "0");
    kernel_.let_index("depth_end", "{}", kernel_.size(domain_.depth));
    return;
  }
  const Size length = ceil_divide(domain_.depth, tiling.parts * tiling.tile_k) * tiling.tile_k;
  kernel_.let_index("part", "layer % {}", tiling.parts);
  kernel_.let_index("depth_begin", "part * {}", kernel_.size(length));
  kernel_.let_index("depth_end", "min(depth_begin + {}, ({}){})", kernel_.size(length), index,
                    kernel_.size(domain_.depth));
  program.use_scratch(domain_.batches * domain_.rows * domain_.columns * tiling.parts *
                      ir::bytes_of(sum_type(program.spec())));
}

std::pair<Site, std::string> TiledProduct::factor_site(const Factor& factor, const std::string& outer,
                                                       const std::string& depth, std::int64_t width) {
  const KernelSpec& spec = kernel_.spec();
  std::string position = factor.origin + " + " + outer;
  if (!spec.divides(factor.outer == Variable::Row ? tiling_.tile_m : tiling_.tile_n, factor.extent)) {
    position = fmt::format("min({}, ({}){})", position, kernel_.index_type(),
                           kernel_.size(factor.extent - (factor.along_depth ? 1 : width)));
  }
  position = kernel_.let_index(factor.outer == Variable::Row ? "row" : "column", "{}", position);
  std::string k = kernel_.let_index("k", "{}", depth);
  std::string counts;
  if (tiling_.parts > 1 || !spec.divides(tiling_.tile_k, domain_.depth)) {
    counts = kernel_.let({DType::Bool}, "counts", k + " < depth_end");
    k = kernel_.let_index("k", "{} ? {} : 0", counts, k);
  }
  const Site site = batch_.with(factor.outer, position).with(Variable::Depth, k);
  return {site.with_lanes(factor.contiguous(), width, site[factor.contiguous()].name, true), counts};
}

void TiledProduct::store(const std::string& row, const std::string& column, std::int64_t width,
                         const std::string& sums) {
  const KernelSpec& spec = kernel_.spec();
  const Site site = batch_.with(Variable::Row, kernel_.let_index("row", "top + {}", row))
                        .with_lanes(Variable::Column, width, kernel_.let_index("column", "left + {}", column), true);
  const auto bound = [&](Variable variable, std::int64_t tile, const Size& extent) {
    return spec.divides(tile, extent) ? "" : site[variable].name + " < " + kernel_.size(extent);
  };
  const auto inside = kernel_.only_if(
      {bound(Variable::Row, tiling_.tile_m, domain_.rows), bound(Variable::Column, tiling_.tile_n, domain_.columns)});
  if (tiling_.parts > 1) return kernel_.line("{} = {};", partial(kernel_, "part", site), sums);
  write_epilogue(emitter_, site, kernel_.let({sum_type(spec), width}, "sums", sums));
}

void write_merge_of_parts(ProgramWriter& program, std::int64_t parts) {
  const KernelSpec& spec = program.spec();
  const plan::Domain& domain = spec.domain();
  const Vector type{sum_type(spec), spec.divides(4, domain.columns) ? 4 : 1};
  const Size elements = domain.batches * domain.rows * domain.columns;
  const std::int64_t group = std::min(kMergeGroup, spec.target.max_group);
  KernelWriter kernel(program, "product_merge");
  Emitter emitter(kernel, spec.nest);
  kernel.let_index("element", "get_global_id(0) * {}", type.width);
  kernel.line("if (element >= {}) return;", kernel.size(elements));
  kernel.let_index("column", "element % {}", kernel.size(domain.columns));
  kernel.let_index("row", "element / {} % {}", kernel.size(domain.columns), kernel.size(domain.rows));
  kernel.let_index("batch", "element / {} / {}", kernel.size(domain.columns), kernel.size(domain.rows));
  const Site site = Site()
                        .with(Variable::Batch, "batch")
                        .with(Variable::Row, "row")
                        .with_lanes(Variable::Column, type.width, "column", true);
  kernel.line("{} sums = 0;", type.name());
  {
    const auto loop = kernel.unrolled("part", parts);
    kernel.line("sums += {};", partial(kernel, "part", site));
  }
  write_epilogue(emitter, site, "sums");
  kernel.finish(ceil_divide(elements, group * type.width), group);
}

void TiledProduct::finish(std::int64_t group_size) {
  const Size tiles = ceil_divide(domain_.rows, tiling_.tile_m) * ceil_divide(domain_.columns, tiling_.tile_n);
  kernel_.finish(domain_.batches * tiles * tiling_.parts, group_size);
  if (tiling_.parts > 1) write_merge_of_parts(program_, tiling_.parts);
}

TilingRules::TilingRules(const KernelSpec& spec)
    : batches_(spec.variant.greatest(spec.domain().batches)),
      rows_(spec.variant.greatest(spec.domain().rows)),
      columns_(spec.variant.greatest(spec.domain().columns)),
      depth_(spec.variant.greatest(spec.domain().depth)),
      units_(spec.target.compute_units) {}

std::int64_t TilingRules::groups_of(const Tiling& tiling) const {
  return batches_ * divide_up(rows_, tiling.tile_m) * divide_up(columns_, tiling.tile_n) * tiling.parts;
}

bool TilingRules::is_sensible(const Tiling& tiling) const {
  if (tiling.tile_m >= 2 * std::max<std::int64_t>(rows_, 16) ||
      tiling.tile_n >= 2 * std::max<std::int64_t>(columns_, 32))
    return false;
  return tiling.parts == 1 || (depth_ / tiling.parts >= 4 * tiling.tile_k && groups_of(tiling) <= 12 * units_);
}

double TilingRules::penalty(const Tiling& tiling, std::int64_t group_size) const {
  const std::int64_t parts = tiling.parts;
  const std::int64_t groups = groups_of(tiling);
  const double padding = log2_distance(divide_up(rows_, tiling.tile_m) * tiling.tile_m, rows_) +
                         log2_distance(divide_up(columns_, tiling.tile_n) * tiling.tile_n, columns_);
  const double last_wave = log2_distance(divide_up(groups, units_) * units_, groups);
  return 3 * (padding + last_wave) + log2_shortfall(groups * group_size, units_ * 256) +
         (parts > 1 ? 0.8 + 0.2 * log2_distance(parts, 1) + 0.5 * log2_shortfall(depth_ / parts, 256) : 0);
}

}  // namespace fusion_cache::codegen
