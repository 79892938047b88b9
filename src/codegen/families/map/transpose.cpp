// Elementwise kernels that read some inputs across the output's order, in square tiles. A GPU turns each tile around in
// local memory; a CPU leaves that to its cache.

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::Index;
using plan::ValueId;
using plan::Variable;

constexpr std::int64_t kShortestSide = 16;
/// Over the family `stream`.
constexpr double kHeadStart = -2;

struct CpuConfig {
  static constexpr std::string_view kFamily = "transpose";

  std::int64_t tile = 1;    ///< elements along each side
  std::int64_t vector = 1;  ///< elements in one store

  static void keys(auto& self, const auto& visit) {
    visit("tile", self.tile);
    visit("vector", self.vector);
  }
};

struct GpuConfig {
  static constexpr std::string_view kFamily = "transpose";

  std::int64_t tile = 1;   ///< elements along each side
  std::int64_t group = 1;  ///< work-items in a group

  static void keys(auto& self, const auto& visit) {
    visit("tile", self.tile);
    visit("group", self.group);
  }
};

/// The output as `batches` matrices, whose rows are the axis along which the `crossed` loads are contiguous.
struct Matrices {
  Size batches;
  Size rows;
  Size columns;
  Index element;
  std::vector<std::size_t> crossed = {};  // tensors
};

/// The axes from `first` to `end` are the rows, and those from `inner` on are the columns.
Matrices matrices_of(std::span<const Size> shape, std::size_t first, std::size_t end, std::size_t inner) {
  const Size between = element_count(shape.subspan(end, inner - end));
  Matrices m{element_count(shape.first(first)) * between,
             element_count(shape.subspan(first, end - first)),
             element_count(shape.subspan(inner)),
             {}};
  const Index batch = Index::variable(Variable::Batch, m.batches);
  m.element =
      ((batch / between * m.rows + Index::variable(Variable::Row, m.rows)) * between + batch % between) * m.columns +
      Index::variable(Variable::Column, m.columns);
  return m;
}

std::optional<Matrices> find_matrices(const KernelSpec& spec) {
  const auto is_crossed = [](const plan::Value& value, Variable along) {
    return value.kind == plan::Value::Kind::Load && value.operands.empty() && (value.variables & only(along)) != 0 &&
           !is_consecutive(value.index, along);
  };
  if (std::ranges::none_of(spec.dense_nest.values,
                           [&](const plan::Value& value) { return is_crossed(value, Variable::Row); }))
    return std::nullopt;
  const ir::Shape& shape = spec.descriptor.output(0).shape;
  std::optional<Matrices> best;
  const auto area = [&](const Matrices& m) { return spec.variant.greatest(m.rows * m.columns); };
  for (std::size_t first = 0; first < shape.size(); ++first) {
    for (std::size_t end = first + 1; end < shape.size(); ++end) {
      for (std::size_t inner = end; inner < shape.size(); ++inner) {
        Matrices m = matrices_of(shape, first, end, inner);
        if (std::min(spec.variant.greatest(m.rows), spec.variant.greatest(m.columns)) < kShortestSide) continue;
        const plan::Nest nest = *plan::lower(spec.descriptor, {}, m.element);
        for (const plan::Value& value : nest.values) {
          if (is_crossed(value, Variable::Column) && value.index.stride(Variable::Row) == 1 &&
              value.index.stride(Variable::Column))
            intern(m.crossed, value.argument);
        }
        if (!m.crossed.empty() && (!best || area(m) > area(*best))) best = m;
      }
    }
  }
  return best;
}

/// At most a few, since each takes a tile of local memory.
std::vector<ValueId> staged_loads(const plan::Nest& nest, const Matrices& matrices) {
  constexpr std::size_t kMostStaged = 4;
  std::vector<ValueId> loads = nest.all(plan::Value::Kind::Load);
  std::erase_if(loads, [&](ValueId id) {
    return !contains(matrices.crossed, nest.values[id].argument) || !nest.values[id].operands.empty();
  });
  loads.resize(std::min(loads.size(), kMostStaged));
  return loads;
}

plan::Nest nest_of(const KernelSpec& spec, const Matrices& m) {
  return *plan::lower(spec.descriptor, spec.variant, m.element);
}

Size tile_count(const Matrices& m, std::int64_t tile) {
  return m.batches * ceil_divide(m.rows, tile) * ceil_divide(m.columns, tile);
}

struct CpuRules {
  const KernelSpec& spec;
  Size columns;

  [[nodiscard]] bool is_legal(const CpuConfig& c) const { return spec.can_vectorise(columns, c.vector); }
  [[nodiscard]] static bool is_sensible(const CpuConfig& /*c*/) { return true; }
  [[nodiscard]] double penalty(const CpuConfig& c) const {
    return kHeadStart + 0.3 * log2_distance(c.tile, 64) + log2_distance(c.vector, spec.natural_width());
  }
};

std::vector<Config> cpu_space(const KernelSpec& spec) {
  const std::optional<Matrices> matrices = find_matrices(spec);
  if (!matrices) return {};
  return enumerate<CpuConfig>({{&CpuConfig::tile, {16, 32, 64, 128}}, {&CpuConfig::vector, {4, 8, 16}}},
                              CpuRules{spec, matrices->columns});
}

struct GpuRules {
  const Target& target;
  std::int64_t staged_bytes;  ///< for each element of a tile

  static std::int64_t per_item(const GpuConfig& c) { return c.tile * c.tile / c.group; }

  [[nodiscard]] bool is_legal(const GpuConfig& c) const {
    return per_item(c) >= 1 && c.group <= target.max_group && c.tile * (c.tile + 1) * staged_bytes < target.local_bytes;
  }
  [[nodiscard]] static bool is_sensible(const GpuConfig& c) { return per_item(c) <= 16; }
  [[nodiscard]] static double penalty(const GpuConfig& c) {
    return kHeadStart + 0.5 * log2_distance(per_item(c), 8) + 0.3 * log2_distance(c.tile, 64);
  }
};

std::vector<Config> gpu_space(const KernelSpec& spec) {
  const std::optional<Matrices> matrices = find_matrices(spec);
  if (!matrices) return {};
  const plan::Nest nest = nest_of(spec, *matrices);
  std::int64_t bytes = 0;
  for (const ValueId id : staged_loads(nest, *matrices)) bytes += ir::bytes_of(register_type(nest.values[id].type));
  return enumerate<GpuConfig>({{&GpuConfig::tile, {16, 32, 64}}, {&GpuConfig::group, powers_of_two(64, 1024)}},
                              GpuRules{spec.target, bytes});
}

/// Declares `top` and `left` for the tile numbered `piece`.
Site locate_tile(KernelWriter& kernel, const Matrices& m, std::int64_t tile) {
  const std::string across = kernel.size(ceil_divide(m.columns, tile));
  const std::string down = kernel.size(ceil_divide(m.rows, tile));
  kernel.let_index("left", "piece % {} * {}", across, tile);
  kernel.let_index("top", "piece / {} % {} * {}", across, down, tile);
  return Site().with(Variable::Batch, kernel.let_index("batch", "piece / {} / {}", across, down));
}

void write_cpu_tile(KernelWriter& kernel, Emitter& emitter, const Matrices& m, const CpuConfig& config) {
  const Site batch = locate_tile(kernel, m, config.tile);
  const auto rows =
      kernel.block("for (long row = top; row < min(top + {}, (long){}); ++row)", config.tile, kernel.size(m.rows));
  const auto columns = kernel.block("for (long column = left; column < min(left + {}, (long){}); column += {})",
                                    config.tile, kernel.size(m.columns), config.vector);
  const auto [site, first_lane] =
      overlapped(kernel, batch.with(Variable::Row, "row"), Variable::Column, config.vector, "column", m.columns);
  emitter.store(emitter.nest().stores, site, first_lane);
}

void write_gpu_tile(KernelWriter& kernel, Emitter& emitter, const Matrices& m, const GpuConfig& config) {
  const std::int64_t tile = config.tile;
  const std::vector<ValueId> staged = staged_loads(emitter.nest(), m);
  kernel.let_index("piece", "get_group_id(0)");
  const Site batch = locate_tile(kernel, m, tile);
  kernel.let_index("fast", "get_local_id(0) % {}", tile);
  kernel.let_index("slow", "get_local_id(0) / {}", tile);
  const auto clamped = [&](std::string_view stem, const std::string& position, const Size& extent) {
    return kernel.let_index(stem, "min({}, ({}){})", position, kernel.index_type(), kernel.size(extent - 1));
  };
  std::vector<std::string> lines;
  for (std::int64_t offset = 0; offset < tile; offset += config.group / tile)
    lines.push_back(fmt::format("slow + {}", offset));

  const Site across = batch.with(Variable::Row, clamped("row", "top + fast", m.rows));
  const Site along = batch.with(Variable::Column, clamped("column", "left + fast", m.columns));
  const auto sources = mapped(lines, [&](const std::string& line) {
    return across.with(Variable::Column, clamped("column", "left + " + line, m.columns));
  });
  const auto targets = mapped(lines, [&](const std::string& line) {
    return along.with(Variable::Row, clamped("row", "top + " + line, m.rows));
  });
  // The padding puts the elements of a column in different banks.
  for (const ValueId id : staged)
    kernel.declare_local(
        fmt::format("{} tile{}[{}][{}]", Vector{emitter.nest().values[id].type}.name(), id, tile, tile + 1));
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const ValueId id : staged) kernel.line("tile{}[{}][fast] = {};", id, lines[i], emitter.value(id, sources[i]));
  }
  kernel.barrier();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const ValueId id : staged)
      emitter.define(id, targets[i],
                     kernel.let({emitter.nest().values[id].type}, "v", fmt::format("tile{}[fast][{}]", id, lines[i])));
  }
  emitter.load_ahead(values_of(emitter.nest().stores), targets);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto inside =
        kernel.block("if (top + {} < {} && left + fast < {})", lines[i], kernel.size(m.rows), kernel.size(m.columns));
    emitter.store(emitter.nest().stores, targets[i]);
  }
}

void write_for_cpu(ProgramWriter& program, const CpuConfig& config) {
  const KernelSpec& spec = program.spec();
  const Matrices m = *find_matrices(spec);
  const plan::Nest nest = nest_of(spec, m);
  KernelWriter kernel(program, "map");
  Emitter emitter(kernel, nest);
  const std::int64_t tasks = cpu_tasks(spec.variant.greatest(spec.domain().rows), 256);
  {
    const auto pieces = loop_over_share(kernel, "piece", tile_count(m, config.tile), tasks);
    write_cpu_tile(kernel, emitter, m, config);
  }
  kernel.finish(tasks, 1);
}

void write_for_gpu(ProgramWriter& program, const GpuConfig& config) {
  const Matrices m = *find_matrices(program.spec());
  const plan::Nest nest = nest_of(program.spec(), m);
  KernelWriter kernel(program, "map");
  Emitter emitter(kernel, nest);
  write_gpu_tile(kernel, emitter, m, config);
  kernel.finish(tile_count(m, config.tile), config.group);
}

}  // namespace

Family map_transpose_cpu_family() {
  return {plan::Domain::Kind::Map, CpuConfig::kFamily, serial_groups, cpu_space, write_typed<CpuConfig, write_for_cpu>};
}

Family map_transpose_gpu_family() {
  return {plan::Domain::Kind::Map, GpuConfig::kFamily, parallel_groups, gpu_space,
          write_typed<GpuConfig, write_for_gpu>};
}

}  // namespace fusion_cache::codegen
