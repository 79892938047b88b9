// Elementwise kernels that walk their output in order.

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Index;
using plan::Variable;

struct CpuConfig {
  static constexpr std::string_view kFamily = "stream";

  bool by_rows = false;     ///< keeps division out of the inner loop; otherwise all elements are one row
  std::int64_t vector = 1;  ///< elements in one load
  std::int64_t tasks = 1;   ///< the most work-items
  bool once = false;        ///< large outputs are stored past the caches

  static void keys(auto& self, const auto& visit) {
    visit("rows", self.by_rows);
    visit("vector", self.vector);
    visit("tasks", self.tasks);
    visit("once", self.once, kLeftOutIfZero);
  }
};

struct GpuConfig {
  static constexpr std::string_view kFamily = "stream";

  bool by_rows = false;     ///< keeps division out of the inner loop; otherwise all elements are one row
  std::int64_t vector = 1;  ///< elements in one load
  std::int64_t unroll = 1;  ///< vectors for each work-item
  std::int64_t group = 1;   ///< work-items in a group
  bool once = false;        ///< large inputs are read past the cache

  static void keys(auto& self, const auto& visit) {
    visit("rows", self.by_rows);
    visit("vector", self.vector);
    visit("unroll", self.unroll);
    visit("group", self.group);
    visit("once", self.once);
  }
};

struct Walk {
  Size rows;
  Size columns;
  plan::Nest nest;
};

Walk walk_of(const KernelSpec& spec, std::size_t first_inner_axis) {
  const std::span<const Size> shape = spec.descriptor.output(0).shape;
  const Size rows = element_count(shape.first(first_inner_axis));
  const Size columns = element_count(shape.subspan(first_inner_axis));
  const Index element = Index::variable(Variable::Row, rows) * columns + Index::variable(Variable::Column, columns);
  return {rows, columns, *plan::lower(spec.descriptor, spec.variant, element)};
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
    return count_irregular(walk_of(spec, axis).nest,
                           [](const Index& index) { return !index.stride(Variable::Column); });
  };
  std::size_t axis = shape.size();
  while (axis > 0 && shape[--axis] == 1) continue;
  for (const std::size_t fewest = divisions(axis); axis > 0 && divisions(axis - 1) <= fewest;) --axis;
  return axis;
}

Walk walk_of(const KernelSpec& spec, bool by_rows) { return walk_of(spec, by_rows ? first_inner_axis(spec) : 0); }

/// The loads and stores that would go lane by lane.
double gathers(const KernelSpec& spec, const Walk& walk, std::int64_t width) {
  LaneAnalysis lanes(walk.nest, spec.variant);
  const Site site = Site().with_lanes(Variable::Column, width, "column", spec.divides(width, walk.columns));
  return static_cast<double>(
      count_irregular(walk.nest, [&](const Index& index) { return !lanes.of(index, site).step; }));
}

/// The two ways to walk a kernel's output.
struct Walks {
  explicit Walks(const KernelSpec& spec) : flat(walk_of(spec, false)), in_rows(walk_of(spec, true)) {}

  [[nodiscard]] const Walk& chosen(bool by_rows) const { return by_rows ? in_rows : flat; }
  [[nodiscard]] Choices choices() const { return in_rows.rows == 1 ? Choices{0} : Choices{0, 1}; }

  Walk flat;
  Walk in_rows;
};

struct CpuRules {
  const KernelSpec& spec;
  Walks walks{spec};
  std::int64_t elements = spec.variant.greatest(spec.domain().rows);
  std::int64_t natural = spec.natural_width();

  [[nodiscard]] bool is_legal(const CpuConfig& c) const {
    return spec.can_vectorise(walks.chosen(c.by_rows).columns, c.vector);
  }
  [[nodiscard]] bool is_sensible(const CpuConfig& c) const {
    return (c.tasks != 16 || cpu_tasks(elements, 256) > 16) && (!c.once || (c.vector > 1 && c.tasks != 16));
  }
  [[nodiscard]] double penalty(const CpuConfig& c) const {
    return log2_distance(c.vector, natural) + 1.5 * std::min(1.0, gathers(spec, walks.chosen(c.by_rows), c.vector)) +
           (c.by_rows ? 0 : 0.2) + (c.tasks == 16 ? 0.1 : 0) + (c.once ? 0.05 : 0);
  }
};

std::vector<Config> cpu_space(const KernelSpec& spec) {
  const CpuRules rules{spec};
  return enumerate<CpuConfig>({{&CpuConfig::by_rows, rules.walks.choices()},
                               {&CpuConfig::vector, {1, 4, 8, 16}},
                               {&CpuConfig::tasks, {16, 256}},
                               {&CpuConfig::once, spec.may_stream_stores() ? Choices{0, 1} : Choices{0}}},
                              rules);
}

struct GpuRules {
  const KernelSpec& spec;
  Walks walks{spec};
  std::int64_t elements = spec.variant.greatest(spec.domain().rows);
  std::int64_t natural = spec.natural_width();
  std::int64_t least_group = std::min<std::int64_t>(64, spec.target.max_group);

  [[nodiscard]] bool is_legal(const GpuConfig& c) const {
    return c.group <= spec.target.max_group && (!c.by_rows || spec.divides(c.vector, walks.in_rows.columns));
  }

  /// Leaves out groups that are mostly idle.
  [[nodiscard]] bool is_sensible(const GpuConfig& c) const {
    const std::int64_t each = c.vector * c.unroll;
    const std::int64_t row = spec.variant.greatest(walks.chosen(c.by_rows).columns);
    if (each > 32 || (each > 1 && each * c.group >= 2 * std::max(row, least_group * natural))) return false;
    return !c.by_rows || row * 2 > c.group;
  }

  [[nodiscard]] double penalty(const GpuConfig& c) const {
    // A small kernel is bound by latency, and each work-item should have little to do.
    const std::int64_t busy = spec.target.compute_units * 1024;
    const std::int64_t share = std::clamp<std::int64_t>(elements / busy, 1, natural);
    return log2_distance(c.vector, spec.suits_vectors() ? share : 1) + 0.5 * log2_distance(c.vector * c.unroll, share) +
           0.2 * log2_distance(c.group, 256) + (c.by_rows ? 0.3 : 0) + (c.once ? 0.1 : 0);
  }
};

std::vector<Config> gpu_space(const KernelSpec& spec) {
  const GpuRules rules{spec};
  return enumerate<GpuConfig>({{&GpuConfig::by_rows, rules.walks.choices()},
                               {&GpuConfig::vector, powers_of_two(1, 16)},
                               {&GpuConfig::unroll, powers_of_two(1, 8)},
                               {&GpuConfig::group, powers_of_two(rules.least_group, 1024)},
                               {&GpuConfig::once, spec.once_choices()}},
                              rules);
}

double gpu_run_penalty(const KernelSpec& /*spec*/, const Config& config, std::int64_t group_size) {
  const auto typed = config.as<GpuConfig>();
  return typed.group == group_size && !typed.once ? config.penalty : HUGE_VAL;
}

void write_for_cpu(ProgramWriter& program, const CpuConfig& config) {
  program.use_streaming_stores(config.once);
  KernelWriter kernel(program, "map");
  const KernelSpec& spec = kernel.spec();
  const Walk walk = walk_of(spec, config.by_rows);
  const std::int64_t width = config.vector;
  const std::int64_t tasks = cpu_tasks(spec.variant.greatest(spec.domain().rows), config.tasks);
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

void write_for_gpu(ProgramWriter& program, const GpuConfig& config) {
  program.use_streaming_loads(config.once);
  KernelWriter kernel(program, "map");
  const KernelSpec& spec = kernel.spec();
  const Walk walk = walk_of(spec, config.by_rows);
  const std::int64_t width = config.vector;
  const std::int64_t stride = width * config.group;
  const std::int64_t span = stride * config.unroll;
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
    const auto loop = kernel.block("for (int done = 0; done < {}; done += {})", width * config.unroll, step);
    const std::string column = kernel.let_index("column", "first + done / {0} * {1} + done % {0}", width, stride);
    kernel.line("if ({} >= {}) break;", column, columns);
    emitter.store(walk.nest.stores, row.with_lanes(Variable::Column, step, column, true));
  }
  kernel.finish(walk.rows * segments, config.group);
}

}  // namespace

Family map_stream_cpu_family() {
  return {plan::Domain::Kind::Map,
          CpuConfig::kFamily,
          serial_groups,
          cpu_space,
          write_typed<CpuConfig, write_for_cpu>,
          /*version=*/1};
}

Family map_stream_gpu_family() {
  return {
      plan::Domain::Kind::Map, GpuConfig::kFamily, parallel_groups, gpu_space, write_typed<GpuConfig, write_for_gpu>,
      /*version=*/0,           /*is_rival=*/false, gpu_run_penalty};
}

}  // namespace fusion_cache::codegen
