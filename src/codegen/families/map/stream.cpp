// Elementwise kernels that walk their output in order.
//
//   vector  elements in one load
//   rows    1 to walk row by row, which keeps division out of the inner loop; 0 to walk all elements as one row
//   group   work-items in a group (GPU)
//   unroll  vectors for each work-item (GPU)
//   once    1 to read large inputs past the cache (NVIDIA)
//   tasks   the most work-items (CPU)

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Index;
using plan::Variable;

struct Walk {
  Size rows;
  Size columns;
  plan::Nest nest;
};

Walk walk_of(const KernelSpec& spec, std::size_t first_inner_axis, bool dense) {
  const std::span<const Size> shape = spec.descriptor.output(0).shape;
  const Size rows = element_count(shape.first(first_inner_axis));
  const Size columns = element_count(shape.subspan(first_inner_axis));
  const Index element = Index::variable(Variable::Row, rows) * columns + Index::variable(Variable::Column, columns);
  return {rows, columns, *plan::lower(spec.descriptor, dense, element)};
}

/// The indices that need a division as the column changes.
std::size_t count_irregular(const plan::Nest& nest, const std::function<bool(const Index&)>& is_irregular) {
  const auto indices = mapped(nest.values, [](const plan::Value& value) { return &value.index; });
  return static_cast<std::size_t>(
      std::ranges::count_if(indices, [&](const Index* index) { return is_irregular(*index); }) +
      std::ranges::count_if(nest.stores, is_irregular, &plan::Store::address));
}

/// Where the longest rows start that have as few divisions as the innermost axis alone.
std::size_t first_inner_axis(const KernelSpec& spec) {
  const ir::Shape& shape = spec.descriptor.output(0).shape;
  const auto divisions = [&](std::size_t axis) {
    return count_irregular(walk_of(spec, axis, spec.variant.dense).nest,
                           [](const Index& index) { return !index.stride(Variable::Column); });
  };
  std::size_t axis = shape.size();
  while (axis > 0 && shape[--axis] == 1) continue;
  for (const std::size_t fewest = divisions(axis); axis > 0 && divisions(axis - 1) <= fewest;) --axis;
  return axis;
}

Walk walk_of(const KernelSpec& spec, bool by_rows) {
  return walk_of(spec, by_rows ? first_inner_axis(spec) : 0, spec.variant.dense);
}

/// The loads and stores that would go lane by lane.
double gathers(const KernelSpec& spec, const Walk& walk, std::int64_t width) {
  LaneAnalysis lanes(walk.nest, spec.variant);
  const bool is_aligned = !spec.target.is_cpu || spec.divides(width, walk.columns);
  const Site site = Site().with_lanes(Variable::Column, width, "column", is_aligned);
  return static_cast<double>(
      count_irregular(walk.nest, [&](const Index& index) { return !lanes.of(index, site).step; }));
}

std::vector<Config> space(const KernelSpec& spec) {
  const std::array<Walk, 2> walks{walk_of(spec, false), walk_of(spec, true)};
  const Choices strategies = walks[1].rows == 1 ? Choices{0} : Choices{0, 1};
  const std::int64_t elements = spec.variant.greatest(spec.domain().rows);
  const std::int64_t natural = spec.natural_width();
  if (spec.target.is_cpu) {
    return enumerate(
        "stream", {{"rows", strategies}, {"vector", {1, 4, 8, 16}}, {"tasks", {16, 256}}},
        [&](const Config& c) -> std::optional<double> {
          const Walk& walk = walks.at(static_cast<std::size_t>(c["rows"]));
          if (!spec.can_vectorise(walk.columns, c["vector"]) || (c["tasks"] == 16 && cpu_tasks(elements, 256) <= 16))
            return std::nullopt;
          return log2_distance(c["vector"], natural) + 1.5 * std::min(1.0, gathers(spec, walk, c["vector"])) +
                 (c["rows"] == 1 ? 0 : 0.2) + (c["tasks"] == 16 ? 0.1 : 0);
        });
  }
  const std::int64_t busy = spec.target.compute_units * 1024;
  const Choices groups = powers_of_two(std::min<std::int64_t>(64, spec.target.max_group),
                                       std::min<std::int64_t>(1024, spec.target.max_group));
  return enumerate("stream",
                   {{"rows", strategies},
                    {"vector", powers_of_two(1, 16)},
                    {"unroll", powers_of_two(1, 8)},
                    {"group", groups},
                    {"once", spec.once_choices()}},
                   [&](const Config& c) -> std::optional<double> {
                     const Walk& walk = walks.at(static_cast<std::size_t>(c["rows"]));
                     const std::int64_t each = c["vector"] * c["unroll"];
                     const std::int64_t row = spec.variant.greatest(walk.columns);
                     if (each > 32 || (each > 1 && each * c["group"] >= 2 * std::max(row, groups[0] * natural)))
                       return std::nullopt;
                     if (c["rows"] == 1 && (!spec.divides(c["vector"], walk.columns) || row * 2 <= c["group"]))
                       return std::nullopt;
                     // A small kernel is bound by latency, and each work-item should have little to do.
                     const std::int64_t share = std::clamp<std::int64_t>(elements / busy, 1, natural);
                     return log2_distance(c["vector"], spec.variant.dense ? share : 1) +
                            0.5 * log2_distance(each, share) + 0.2 * log2_distance(c["group"], 256) +
                            0.3 * static_cast<double>(c["rows"]) + 0.1 * static_cast<double>(c["once"]);
                   });
}

void write_for_cpu(KernelWriter& kernel, const Walk& walk, const Config& config) {
  const KernelSpec& spec = kernel.spec();
  const std::int64_t width = config["vector"];
  const std::int64_t tasks = cpu_tasks(spec.variant.greatest(spec.domain().rows), config["tasks"]);
  Emitter emitter(kernel, walk.nest);
  kernel.line("// Each work-item takes an equal share of the vectors of all rows.");
  kernel.let_index("vectors", "{}", kernel.size(ceil_divide(walk.columns, width)));
  kernel.let_index("task", "get_group_id(0)");
  kernel.let_index("begin", "{} * vectors * task / {}", kernel.size(walk.rows), tasks);
  kernel.let_index("end", "{} * vectors * (task + 1) / {}", kernel.size(walk.rows), tasks);
  {
    const auto rows = kernel.block("for (long row = begin / vectors; row * vectors < end; ++row)");
    const Site row = Site().with(Variable::Row, "row");
    emitter.hoist(values_of(walk.nest.stores), row);
    kernel.let_index("stop", "min(end - row * vectors, vectors) * {}", width);
    const auto columns =
        kernel.block("for (long column = max(begin - row * vectors, 0L) * {0}; column < stop; column += {0})", width);
    const auto [site, first_lane] = overlapped(kernel, row, Variable::Column, width, "column", walk.columns);
    emitter.store(walk.nest.stores, site, first_lane);
  }
  kernel.finish(tasks, 1);
}

void write_for_gpu(KernelWriter& kernel, const Walk& walk, const Config& config) {
  const KernelSpec& spec = kernel.spec();
  const std::int64_t width = config["vector"];
  const std::int64_t stride = width * config["group"];
  const std::int64_t span = stride * config["unroll"];
  const Size segments = ceil_divide(walk.columns, span);
  const std::string columns = kernel.size(walk.columns);
  Emitter emitter(kernel, walk.nest);

  std::string segment = kernel.let_index("group", "get_group_id(0)");
  Site row;
  if (walk.rows != 1) {
    row = row.with(Variable::Row, kernel.let_index("row", "group / {}", kernel.size(segments)));
    segment = kernel.let_index("segment", "group - row * {}", kernel.size(segments));
  }
  kernel.let_index("first", "{} * {} + ({})get_local_id(0) * {}", segment, span, kernel.index_type(), width);
  const bool is_whole = walk.columns.divided_exactly(span) || spec.divides(span, walk.columns);
  {
    const auto inside =
        kernel.only_if({is_whole ? "" : fmt::format("first + {} <= {}", span - stride + width, columns)});
    std::vector<Site> sites;
    for (std::int64_t offset = 0; offset < span; offset += stride) {
      sites.push_back(row.with_lanes(Variable::Column, width,
                                     offset == 0 ? "first" : kernel.let_index("column", "first + {}", offset), true));
    }
    emitter.load_ahead(values_of(walk.nest.stores), sites);
    for (const Site& site : sites) emitter.store(walk.nest.stores, site);
  }
  if (const std::int64_t step = spec.divides(width, walk.columns) ? width : 1;
      !is_whole && (span > stride || step < width)) {
    const auto tail = kernel.block("else");
    kernel.line("#pragma unroll 1");
    const auto loop = kernel.block("for (int done = 0; done < {}; done += {})", width * config["unroll"], step);
    const std::string column = kernel.let_index("column", "first + done / {0} * {1} + done % {0}", width, stride);
    kernel.line("if ({} >= {}) break;", column, columns);
    emitter.store(walk.nest.stores, row.with_lanes(Variable::Column, step, column, true));
  }
  kernel.finish(walk.rows * segments, config["group"]);
}

void write(ProgramWriter& program, const Config& config) {
  KernelWriter kernel(program, "map");
  (program.spec().target.is_cpu ? write_for_cpu : write_for_gpu)(kernel, walk_of(program.spec(), config["rows"] == 1),
                                                                 config);
}

}  // namespace

Family map_stream_family() { return {plan::Domain::Kind::Map, "stream", space, write}; }

}  // namespace fusion_cache::codegen
