#include "codegen/families/attention/attention.hpp"

#include <bit>
#include "base/collections.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

plan::ValueId result_of(const plan::Nest& nest) { return nest.all(plan::Value::Kind::Attend).at(0); }

Matrix scores_factor(const KernelSpec& spec, std::size_t which, const Axis& outer) {
  const auto find = [&](const plan::Nest& nest) {
    return nest.values[nest.all(plan::Value::Kind::Product).at(0)].operands[which];
  };
  return Matrix::of(spec, find, outer, {Variable::Depth, spec.domain().depth});
}

/// Scratch memory has a record for each part of each row: its sums, and then four floats that start with its peak and
/// its total.
ir::Size record_length(const plan::Domain& domain) { return domain.columns + 4; }

std::string record(KernelWriter& kernel, const std::string& part, const std::string& batch, const std::string& row) {
  const plan::Domain& domain = kernel.spec().domain();
  return fmt::format("((global float*)scratch + (((long){} * {} + {}) * {} + {}) * {})", part,
                     kernel.size(domain.batches), batch, kernel.size(domain.rows), row,
                     kernel.size(record_length(domain)));
}

/// The kernel that weighs the parts of each row by their peaks, adds them up, and applies the epilogue.
class KeyMerge {
 public:
  KeyMerge(ProgramWriter& program, std::int64_t parts)
      : spec_(program.spec()),
        domain_(spec_.domain()),
        scores_(Scores::of(spec_)),
        parts_(parts),
        kernel_(program, "attention_merge"),
        emitter_(kernel_, spec_.nest) {}

  void write(std::optional<std::int64_t> group_size) {
    const ir::Size elements = domain_.batches * domain_.rows * domain_.columns;
    if (spec_.target.runs_groups_serially()) {
      const std::int64_t tasks = cpu_tasks(spec_.most(elements) * parts_, 64);
      {
        const auto share = loop_over_share(kernel_, "element", elements, tasks);
        const Site site = site_of("element");
        store(site, merge_own(site, "0", 1), "");
      }
      return kernel_.finish(tasks, 1);
    }
    // The merge is bound by latency, so several work-items share an element's parts.
    constexpr std::int64_t kElements = 32;
    const std::int64_t most = group_size.value_or(spec_.target.max_group);
    const auto teams = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(
        std::clamp<std::int64_t>(parts_ / 4, 1, std::clamp<std::int64_t>(most / kElements, 1, 8)))));
    const std::int64_t width = group_size ? most / teams : std::min(teams > 1 ? kElements : 128, most);
    const std::string team = kernel_.let_index("team", "get_local_id(0) / {}", width);
    const std::string place = kernel_.let_index("place", "get_local_id(0) % {}", width);
    const Span span{kernel_.let_index("first", "get_group_id(0) * {}", width), kernel_.size(elements)};
    const Site site = site_of(span.nearest(kernel_, place));
    State state = merge_own(site, team, teams);
    if (teams > 1) {
      kernel_.declare_local(fmt::format("float4 states[{}][{}]", teams, width));
      kernel_.line("states[{}][{}] = (float4)({}, {}, {}, 0);", team, place, state.peak, state.total, state.sum);
      kernel_.barrier();
      state = merge(teams, [&](const std::string& other) {
        const std::string own = fmt::format("states[{}][{}]", other, place);
        return State{own + ".x", own + ".y", own + ".z"};
      });
    }
    store(site, state, fmt::format("{} == 0 && {}", team, span.holds(span.first + " + " + place)));
    kernel_.finish(ceil_divide(elements, width), teams * width);
  }

 private:
  struct State {
    std::string peak;
    std::string total;
    std::string sum;
  };

  Site site_of(const std::string& element) {
    const std::string line = kernel_.let_index("line", "{} / {}", element, kernel_.size(domain_.columns));
    return Site()
        .with(Variable::Batch, kernel_.let_index("batch", "{} / {}", line, kernel_.size(domain_.rows)))
        .with(Variable::Row, kernel_.let_index("row", "{} % {}", line, kernel_.size(domain_.rows)))
        .with(Variable::Column, kernel_.let_index("column", "{} % {}", element, kernel_.size(domain_.columns)));
  }

  State merge(std::int64_t count, const std::function<State(const std::string&)>& state_of) {
    const Vector real{DType::F32};
    State merged{kernel_.declare(real, "peak", fmt::format(" = {}", Scores::kLowestPeak)),
                 kernel_.declare(real, "total", " = 0"), kernel_.declare(real, "sum", " = 0")};
    kernel_.unroll("i", count,
                   [&](const std::string& i) { kernel_.line("{0} = fmax({0}, {1});", merged.peak, state_of(i).peak); });
    kernel_.unroll("i", count, [&](const std::string& i) {
      const State state = state_of(i);
      const std::string weight =
          kernel_.let(real, "weight", scores_.weight(kernel_.functions(), real, state.peak, merged.peak));
      kernel_.line("{} += {} * {};", merged.total, state.total, weight);
      kernel_.line("{} += {} * {};", merged.sum, state.sum, weight);
    });
    return merged;
  }

  /// A team's share of the parts. `teams` divides them.
  State merge_own(const Site& site, const std::string& team, std::int64_t teams) {
    return merge(parts_ / teams, [&](const std::string& i) {
      const std::string own = record(kernel_, fmt::format("({} * {} + {})", team, parts_ / teams, i),
                                     site[Variable::Batch].name, site[Variable::Row].name);
      const std::string columns = kernel_.size(domain_.columns);
      return State{fmt::format("{}[{}]", own, columns), fmt::format("{}[{} + 1]", own, columns),
                   fmt::format("{}[{}]", own, site[Variable::Column].name)};
    });
  }

  void store(const Site& site, const State& state, const std::string& condition) {
    const auto once = kernel_.only_if({condition});
    const Epilogue epilogue{site, {}, {}, domain_.columns, {result_of(spec_.nest)}, spec_.nest.stores};
    epilogue.take(emitter_, site, {fmt::format("{} * ({})", state.sum, scores_.reciprocal(state.peak, state.total))});
  }

  const KernelSpec& spec_;
  const plan::Domain& domain_;
  Scores scores_;
  std::int64_t parts_;
  KernelWriter kernel_;
  Emitter emitter_;
};

}  // namespace

Attention::Attention(const KernelSpec& kernel)
    : spec(kernel),
      scores(Scores::of(spec)),
      queries(scores_factor(spec, 0, {Variable::Row, spec.domain().rows})),
      keys(scores_factor(spec, 1, {Variable::Key, spec.domain().keys})),
      values(Matrix::of(spec, [](const plan::Nest& nest) { return nest.values[result_of(nest)].operands[1]; },
                        {Variable::Column, spec.domain().columns}, {Variable::Key, spec.domain().keys})),
      type(values.type(spec)),
      batches(spec.most(spec.domain().batches)),
      rows(spec.most(spec.domain().rows)),
      key_count(spec.most(spec.domain().keys)),
      depth(spec.most(spec.domain().depth)),
      columns(spec.most(spec.domain().columns)) {}

bool Attention::suits_tensor_cores() const {
  return ir::is_narrow_float(type) && queries.type(spec) == type && keys.type(spec) == type;
}

std::int64_t Attention::tiles_of(const AttentionTiling& tiling) const {
  return batches * divide_up(rows, tiling.tile_m) * tiling.parts;
}

bool Attention::is_legal(const AttentionTiling& tiling) const {
  return tiling.parts == 1 || tiling.parts <= divide_up(spec.variant.least(spec.domain().keys), tiling.tile_n);
}

bool Attention::is_legal_with_idle_parts(const AttentionTiling& tiling) const {
  return is_legal(tiling) || (spec.variant.is_region() && tiling.parts <= divide_up(key_count, tiling.tile_n));
}

bool Attention::is_sensible(const AttentionTiling& tiling, std::int64_t least_m, std::int64_t least_n) const {
  if (tiling.tile_m >= 2 * std::max(rows, least_m) || tiling.tile_n >= 2 * std::max(key_count, least_n)) return false;
  // Scratch memory grows with the parts, so a device that is full without them gets none.
  return tiling.parts == 1 || (tiles_of(tiling) <= 16 * spec.target.compute_units &&
                               tiles_of(tiling) / tiling.parts <= 2 * spec.target.compute_units);
}

double Attention::blocks_of(const AttentionTiling& tiling) const {
  const auto all = static_cast<double>(divide_up(key_count, tiling.tile_n * tiling.parts));
  if (scores.masks.empty() || tiling.parts > 1) return all;
  // As under a causal mask: half of them, and those on the diagonal.
  return std::min(all, static_cast<double>(key_count + std::max(tiling.tile_m, tiling.tile_n)) / 2 /
                           static_cast<double>(tiling.tile_n));
}

double Attention::penalty(const AttentionTiling& tiling, std::int64_t wanted) const {
  const double work =
      blocks_of(tiling) * static_cast<double>(tiling.tile_n * tiling.tile_m) * static_cast<double>(tiles_of(tiling));
  return 2 * std::log2(work) + 2 * log2_shortfall(tiles_of(tiling), wanted) +
         (tiling.parts > 1 ? 0.8 + 0.1 * log2_distance(tiling.parts, 1) : 0);
}

Choices key_parts() { return powers_of_two(1, 128); }

Epilogue epilogue_of(KernelWriter& kernel, const KeyBlocks& tile, std::int64_t padded_columns) {
  const plan::Nest& nest = kernel.spec().nest;
  Epilogue epilogue{tile.batch,          tile.rows,         Span::on(kernel, nest.domain.columns, "0", padded_columns),
                    nest.domain.columns, {result_of(nest)}, nest.stores};
  if (tile.part.empty()) return epilogue;
  epilogue.partial = [&kernel, part = tile.part](std::size_t, const Site& site) {
    return record(kernel, part, site[Variable::Batch].name, site[Variable::Row].name) + " + " +
           site[Variable::Column].name;
  };
  return epilogue;
}

void store_row_state(KernelWriter& kernel, const KeyBlocks& tile, const std::string& row, const std::string& peak,
                     const std::string& total, const std::string& condition) {
  const std::string position = kernel.let_index("row", "{} + {}", tile.rows.first, row);
  const auto once = kernel.only_if({tile.rows.holds(position), condition});
  kernel.line("vstore2((float2)({}, {}), 0, {} + {});", peak, total,
              record(kernel, tile.part, tile.batch[Variable::Batch].name, position),
              kernel.size(kernel.spec().domain().columns));
}

void finish_attention(ProgramWriter& program, KernelWriter& kernel, const AttentionTiling& tiling,
                      const ir::Size& groups, std::int64_t group_size, std::optional<std::int64_t> merge_group_size) {
  const plan::Domain& domain = program.spec().domain();
  if (tiling.parts > 1) program.use_scratch(domain.batches * domain.rows * record_length(domain) * tiling.parts * 4);
  kernel.finish(groups, group_size);
  if (tiling.parts > 1) KeyMerge(program, tiling.parts).write(merge_group_size);
}

}  // namespace fusion_cache::codegen
