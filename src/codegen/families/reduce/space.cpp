#include "base/collections.hpp"
#include "codegen/families/reduce/reduce.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

constexpr std::int64_t kMostParts = 4096;
/// A longer chain of additions loses too many digits, so longer rows are split.
constexpr std::int64_t kLongestChain = 4096;
constexpr std::int64_t kHeldWordsOnGpu = 96;
constexpr std::int64_t kHeldWordsOnCpu = 65536;

/// What a way of scheduling the passes costs, for each column.
struct Demands {
  Demands(const KernelSpec& spec, bool hold) {
    for (const Pass& pass : schedule_passes(spec, hold)) {
      ++passes;
      std::int64_t words = 0;
      for (const plan::ValueId id : pass.held) words += ir::bytes_of(register_type(spec.nest.values[id].type)) / 4;
      held_words = spec.target.is_cpu ? held_words + words : std::max(held_words, words);
      for (const Accumulator& accumulator : pass.accumulators) {
        for (const DType field : accumulator.fields()) state_bytes += ir::bytes_of(register_type(field));
      }
    }
  }

  std::int64_t passes = 0;
  std::int64_t held_words = 0;
  std::int64_t state_bytes = 0;
};

/// 0 where the large tensors are contiguous along a row, 1 where they are across rows; both where that is not clear.
Choices directions(const plan::Nest& nest) {
  bool along = false;
  bool across = false;
  for (const plan::Value& value : nest.values) {
    if (value.kind != plan::Value::Kind::Load || value.variables != (only(Variable::Row) | only(Variable::Column)))
      continue;
    along = along || is_consecutive(value.index, Variable::Column);
    across = across || is_consecutive(value.index, Variable::Row);
  }
  if (nest.domain.rows == 1 || (along && !across)) return {0};
  return {0, 1};
}

class Judge {
 public:
  explicit Judge(const KernelSpec& spec)
      : spec_(spec),
        rows_(spec.variant.greatest(spec.domain().rows)),
        columns_(spec.variant.greatest(spec.domain().columns)),
        natural_(spec.natural_width()),
        demands_{Demands(spec, false), Demands(spec, true)} {
    for (const plan::Value& value : spec.dense_nest.values) {
      if (value.kind != plan::Value::Kind::Load || value.variables != (only(Variable::Row) | only(Variable::Column)))
        continue;
      lean_ += (is_consecutive(value.index, Variable::Row) ? 1 : 0) -
               (is_consecutive(value.index, Variable::Column) ? 1 : 0);
    }
  }

  std::optional<double> operator()(const Config& config) const {
    const ReduceShape shape(config);
    const Demands& demands = demands_.at(shape.hold ? 1 : 0);
    const std::int64_t steps = divide_up(columns_, shape.stride() * shape.parts);
    if (!is_legal(shape, demands, steps) || !is_sensible(shape, steps)) return std::nullopt;
    double penalty = shape.across == (lean_ > 0) ? 0 : 4;
    if (!shape.hold && demands_[1].held_words > 0) penalty += demands.passes > 1 ? 2 : 0.5;
    const bool only_reads = std::ranges::all_of(spec_.nest.stores, &plan::Store::per_row);
    if ((config["once"] == 1) != (only_reads && demands.passes == 1)) penalty += 0.04;
    return penalty + (spec_.target.is_cpu ? on_cpu(shape, steps) : on_gpu(shape, steps));
  }

 private:
  [[nodiscard]] bool is_legal(const ReduceShape& shape, const Demands& demands, std::int64_t steps) const {
    const Target& target = spec_.target;
    if (steps > kLongestChain && shape.parts < kMostParts) return false;
    if (shape.teams.size * shape.teams.count > target.max_group) return false;
    if (shape.teams.local_states(target) * shape.row_lanes() * demands.state_bytes >= target.local_bytes - 256)
      return false;
    if (shape.hold &&
        (shape.parts > 1 || shape.unroll > 1 || demands.held_words == 0 ||
         steps * shape.vector * demands.held_words > (target.is_cpu ? kHeldWordsOnCpu : kHeldWordsOnGpu))) {
      return false;
    }
    return spec_.can_vectorise(shape.across ? spec_.domain().rows : spec_.domain().columns, shape.vector);
  }

  /// Leaves out what only adds idle work-items.
  [[nodiscard]] bool is_sensible(const ReduceShape& shape, std::int64_t steps) const {
    const std::int64_t group = shape.teams.size * shape.teams.count;
    if (shape.parts > 1 && steps < (spec_.target.is_cpu ? 16 : 2)) return false;
    const std::int64_t other_groups = divide_up(rows_, shape.block_rows()) * shape.parts / 2;
    if (shape.parts > 1 && !spec_.target.is_cpu && steps < kLongestChain / 2 &&
        other_groups > 32 * spec_.target.compute_units)
      return false;
    if (spec_.target.is_cpu) return true;
    const std::int64_t least_group = std::min<std::int64_t>(64, spec_.target.max_group);
    if (group < least_group || shape.unroll >= 2 * steps || shape.unroll * shape.vector > 32) return false;
    if (shape.teams.size > 1 && shape.stride() >= 2 * columns_) return false;
    return shape.teams.count == 1 || group == least_group || shape.block_rows() < 2 * rows_;
  }

  [[nodiscard]] double on_cpu(const ReduceShape& shape, std::int64_t steps) const {
    const std::int64_t wanted_pieces = cpu_tasks(rows_ * std::min(columns_, INT64_MAX / rows_) / 16, 16);
    // Across rows, each step lands on another page. Few steps keep those pages in the cache for the next vector.
    const double scattering = shape.across && rows_ > 64 ? 0.3 * log2_shortfall(64, steps) : 0;
    return log2_distance(shape.vector, natural_) +
           log2_shortfall(divide_up(rows_, shape.block_rows()) * shape.parts, wanted_pieces) + scattering +
           0.1 * log2_distance(shape.parts, 1);
  }

  [[nodiscard]] double on_gpu(const ReduceShape& shape, std::int64_t steps) const {
    const std::int64_t group = shape.teams.size * shape.teams.count;
    const std::int64_t groups = divide_up(rows_, shape.block_rows()) * shape.parts;
    const std::int64_t width = spec_.variant.dense ? std::min<std::int64_t>(natural_, 8) : 1;
    const std::int64_t in_flight = (shape.hold ? steps : std::min(shape.unroll, steps)) * shape.vector;
    const std::int64_t contiguous = shape.across ? shape.block_rows() : shape.stride();
    // A small kernel is bound by latency, and only needs each work-item to have little to do.
    const std::int64_t busy =
        std::min(spec_.target.compute_units * 1024, rows_ * divide_up(columns_, 4 * natural_) / 2);
    return log2_distance(shape.vector, width) + 0.5 * log2_distance(in_flight, 4 * natural_) +
           0.2 * log2_distance(group, 256) + log2_shortfall(groups * group, busy) +
           log2_shortfall(groups, std::min(spec_.target.compute_units * 2, busy / 1024)) +
           log2_shortfall(contiguous, std::min(8 * natural_, (shape.across ? rows_ : columns_ / 4))) +
           0.1 * log2_shortfall(32, steps) + (shape.parts > 1 ? 1.2 + 0.05 * log2_distance(shape.parts, 1) : 0) +
           0.05 * log2_shortfall(32, shape.teams.size);
  }

  const KernelSpec& spec_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t natural_;
  std::array<Demands, 2> demands_;
  int lean_ = 0;  // towards vectors across rows
};

}  // namespace

std::vector<Config> reduce_space(const KernelSpec& spec) {
  const bool is_cpu = spec.target.is_cpu;
  const auto on_gpu = [&](std::int64_t most) { return powers_of_two(1, is_cpu ? 1 : most); };
  return enumerate("reduce",
                   {{"across", directions(spec.dense_nest)},
                    {"hold", {0, 1}},
                    {"vector", is_cpu ? Choices{1, 4, 8, 16} : powers_of_two(1, 16)},
                    {"team", on_gpu(1024)},
                    {"teams", on_gpu(256)},
                    {"unroll", on_gpu(8)},
                    {"parts", powers_of_two(1, kMostParts)},
                    {"once", spec.once_choices()}},
                   Judge(spec));
}

}  // namespace fusion_cache::codegen
