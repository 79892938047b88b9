#include "codegen/families/product/product.hpp"

#include "base/collections.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Variable;

constexpr std::int64_t kMergeGroup = 128;

/// The columns of the sections before this one.
Size columns_before(const plan::Nest& nest, std::size_t section) {
  Size count;
  for (std::size_t i = 0; i < section; ++i) count = count + nest.sections[i].columns;
  return count;
}

/// Where a part's sums lie in scratch memory: as `[part][product][batch][row][column of any section]`.
std::string partial(KernelWriter& kernel, const std::string& part, std::size_t section, std::size_t product,
                    const Site& site) {
  const KernelSpec& spec = kernel.spec();
  const plan::Domain& domain = spec.domain();
  const std::int64_t products = products_in_section(spec);
  const std::string layer = products == 1 ? part : fmt::format("({} * {} + {})", part, products, product);
  return fmt::format("(global {}*)scratch + (((long){} * {} + {}) * {} + {}) * {} + {}{}",
                     Vector{sum_type(spec)}.name(), layer, kernel.size(domain.batches), site[Variable::Batch].name,
                     kernel.size(domain.rows), site[Variable::Row].name, kernel.size(domain.columns),
                     site[Variable::Column].name,
                     section > 0 ? " + " + kernel.size(columns_before(spec.nest, section)) : "");
}

}  // namespace

Matrix left_factor(const KernelSpec& spec) {
  const auto find = [](const plan::Nest& nest) { return nest.values[nest.sections[0].products[0]].operands[0]; };
  return Matrix::of(spec, find, {Variable::Row, spec.domain().rows}, {Variable::Depth, spec.domain().depth});
}

Matrix right_factor(const KernelSpec& spec, std::size_t section, std::size_t product) {
  const auto find = [&](const plan::Nest& nest) {
    return nest.values[nest.sections[section].products[product]].operands[1];
  };
  return Matrix::of(spec, find, {Variable::Column, spec.nest.sections[section].columns},
                    {Variable::Depth, spec.domain().depth});
}

DType sum_type(const KernelSpec& spec) { return spec.nest.values[spec.nest.sections[0].products[0]].type; }
std::int64_t products_in_section(const KernelSpec& spec) { return std::ssize(spec.nest.sections[0].products); }
bool has_one_product(const KernelSpec& spec) {
  return spec.nest.sections.size() == 1 && products_in_section(spec) == 1;
}

Epilogue epilogue_of(KernelWriter& kernel, std::size_t section, const Site& batch, const Span& rows,
                     const Span& columns, const std::string& part) {
  const plan::Section& own = kernel.spec().nest.sections[section];
  Epilogue epilogue{batch, rows, columns, own.columns, own.products, own.stores};
  if (part.empty()) return epilogue;
  // Vectors must be aligned in scratch memory too, where the sections lie side by side.
  for (const plan::Section& other : kernel.spec().nest.sections) {
    if (kernel.spec().variant.alignment(other.columns) < kernel.spec().variant.alignment(epilogue.extent))
      epilogue.extent = other.columns;
  }
  epilogue.partial = [&kernel, part, section](std::size_t product, const Site& site) {
    return partial(kernel, part, section, product, site);
  };
  return epilogue;
}

void reserve_parts(ProgramWriter& program, std::int64_t parts) {
  const KernelSpec& spec = program.spec();
  const plan::Domain& domain = spec.domain();
  program.use_scratch(domain.batches * domain.rows * domain.columns * parts * products_in_section(spec) *
                      ir::bytes_of(sum_type(spec)));
}

void write_merge_of_parts(ProgramWriter& program, std::int64_t parts) {
  const KernelSpec& spec = program.spec();
  const plan::Domain& domain = spec.domain();
  const std::vector<plan::Section>& sections = spec.nest.sections;
  const bool has_runs =
      std::ranges::all_of(sections, [&](const plan::Section& one) { return spec.divides(4, one.columns); });
  const Vector type{sum_type(spec), has_runs ? 4 : 1};
  const Size elements = domain.batches * domain.rows * domain.columns;
  const std::int64_t group = std::min(kMergeGroup, spec.target.max_group);
  KernelWriter kernel(program, "product_merge");
  Emitter emitter(kernel, spec.nest);
  const std::string element = kernel.let_index("element", "get_global_id(0) * {}", type.width);
  kernel.line("if ({} >= {}) return;", element, kernel.size(elements));
  const std::string column = kernel.let_index("column", "{} % {}", element, kernel.size(domain.columns));
  const std::string line = kernel.let_index("line", "{} / {}", element, kernel.size(domain.columns));
  const Site row = Site()
                       .with(Variable::Batch, kernel.let_index("batch", "{} / {}", line, kernel.size(domain.rows)))
                       .with(Variable::Row, kernel.let_index("row", "{} % {}", line, kernel.size(domain.rows)));
  for (std::size_t section = 0; section < sections.size(); ++section) {
    const std::string start = kernel.size(columns_before(spec.nest, section));
    const auto inside = kernel.only_if(
        {section > 0 ? fmt::format("{} >= {}", column, start) : "",
         section + 1 < sections.size() ? column + " < " + kernel.size(columns_before(spec.nest, section + 1)) : ""});
    const Site site = row.with_lanes(Variable::Column, type.width,
                                     section > 0 ? kernel.let_index("column", "{} - {}", column, start) : column, true);
    const auto sums = tabulated(sections[section].products.size(), [&](std::size_t product) {
      std::string sum = kernel.declare(type, "sum", " = 0");
      kernel.unroll("part", parts, [&](const std::string& part) {
        kernel.line("{} += *(global {}*)({});", sum, type.name(), partial(kernel, part, section, product, site));
      });
      return sum;
    });
    epilogue_of(kernel, section, row).take(emitter, site, sums);
  }
  kernel.finish(ceil_divide(elements, group * type.width), group);
}

void finish_tiles(ProgramWriter& program, KernelWriter& kernel, const Tiling& tiling, const Size& groups,
                  std::int64_t group_size) {
  if (tiling.parts > 1) reserve_parts(program, tiling.parts);
  kernel.finish(groups, group_size);
  if (tiling.parts > 1) write_merge_of_parts(program, tiling.parts);
}

TilingRules::TilingRules(const KernelSpec& spec)
    : batches(spec.most(spec.domain().batches)),
      rows(spec.most(spec.domain().rows)),
      depth(spec.most(spec.domain().depth)),
      units(spec.target.compute_units),
      sections_(mapped(spec.nest.sections, [&](const plan::Section& section) { return spec.most(section.columns); })) {
  for (const std::int64_t count : sections_) columns += count;
}

std::int64_t TilingRules::tiles_across(const Tiling& tiling) const {
  std::int64_t count = 0;
  for (const std::int64_t section : sections_) count += divide_up(section, tiling.tile_n);
  return count;
}

std::int64_t TilingRules::tiles_of(const Tiling& tiling) const {
  return batches * divide_up(rows, tiling.tile_m) * tiles_across(tiling) * tiling.parts;
}

bool TilingRules::is_sensible(const Tiling& tiling) const {
  if (tiling.tile_m >= 2 * std::max<std::int64_t>(rows, 16) || tiling.tile_n >= 2 * std::max<std::int64_t>(columns, 32))
    return false;
  return tiling.parts == 1 || (depth / tiling.parts >= 4 * tiling.tile_k && tiles_of(tiling) <= 12 * units);
}

double TilingRules::penalty(const Tiling& tiling, std::int64_t group_size) const {
  const std::int64_t parts = tiling.parts;
  const std::int64_t groups = tiles_of(tiling);
  const double padding = log2_distance(divide_up(rows, tiling.tile_m) * tiling.tile_m, rows) +
                         log2_distance(tiles_across(tiling) * tiling.tile_n, columns);
  const double last_wave = log2_distance(divide_up(groups, units) * units, groups);
  return 3 * (padding + last_wave) + log2_shortfall(groups * group_size, units * 256) +
         (parts > 1 ? 0.8 + 0.2 * log2_distance(parts, 1) + 0.5 * log2_shortfall(depth / parts, 256) : 0);
}

}  // namespace fusion_cache::codegen
