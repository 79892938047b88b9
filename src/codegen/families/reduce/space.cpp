#include <cmath>
#include <ranges>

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
      held_words = spec.target.runs_groups_serially() ? held_words + words : std::max(held_words, words);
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

bool has_streamed_terms(const plan::Nest& nest) {
  return std::ranges::any_of(nest.values, [](const plan::Value& value) {
    return value.kind == plan::Value::Kind::Load && value.variables == (only(Variable::Row) | only(Variable::Column));
  });
}

/// What holds for any device.
class Rules {
 public:
  Rules(const KernelSpec& spec, std::int64_t most_held_words)
      : spec_(spec),
        rows_(spec.variant.greatest(spec.domain().rows)),
        columns_(spec.variant.greatest(spec.domain().columns)),
        natural_(spec.natural_width()),
        most_held_words_(most_held_words),
        demands_{Demands(spec, false), Demands(spec, true)} {
    for (const plan::Value& value : spec.dense_nest.values) {
      if (value.kind != plan::Value::Kind::Load || value.variables != (only(Variable::Row) | only(Variable::Column)))
        continue;
      lean_ += (is_consecutive(value.index, Variable::Row) ? 1 : 0) -
               (is_consecutive(value.index, Variable::Column) ? 1 : 0);
    }
    for (const plan::Value& value : spec.nest.values) {
      if (!value.is_folded || value.kind != plan::Value::Kind::Load || value.variables == 0) continue;
      ++((value.variables & only(Variable::Column)) != 0 ? folded_loads_ : held_terms_);
    }
    // Neighbouring rows then share what is read for a column.
    if (lean_ == 0 && held_terms_ > 0 && rows_ >= 64 && !has_streamed_terms(spec.nest)) lean_ = 1;
  }

  [[nodiscard]] bool is_legal(const ReduceConfig& config) const {
    const Target& target = spec_.target;
    const Demands& demands = demands_of(config);
    const std::int64_t steps = steps_of(config);
    if ((steps > kLongestChain && config.parts < kMostParts) || config.group_size() > target.max_group) return false;
    if (config.teams().local_states(target) * config.row_lanes() * demands.state_bytes >= target.local_bytes - 256)
      return false;
    if (config.hold && (config.parts > 1 || config.unroll > 1 || demands.held_words == 0 ||
                        steps * config.vector * demands.held_words > most_held_words_)) {
      return false;
    }
    return spec_.can_vectorise(config.across ? spec_.domain().rows : spec_.domain().columns, config.vector);
  }

 protected:
  /// The loads of one work-item in one pass.
  [[nodiscard]] std::int64_t steps_of(const ReduceConfig& config) const {
    return divide_up(columns_, config.stride() * config.parts);
  }

  /// For walking against the order of memory, and for reading it again.
  [[nodiscard]] double traffic_penalty(const ReduceConfig& config) const {
    const std::int64_t passes = demands_of(config).passes;
    double penalty = config.across == (lean_ > 0) ? 0 : 4;
    if (!config.hold && demands_[1].held_words > 0) penalty += passes > 1 ? 2 : 0.5;
    const bool only_reads = std::ranges::all_of(spec_.nest.stores, &plan::Store::per_row);
    if (config.once != (only_reads && passes == 1)) penalty += 0.04;
    return penalty;
  }

  /// For more terms of folds in a work-item than its registers hold.
  [[nodiscard]] double fold_penalty(const ReduceConfig& config) const {
    const std::int64_t in_flight =
        folded_loads_ * config.column_lanes() * (config.hold ? steps_of(config) : config.unroll);
    return 2 * (log2_shortfall(48, in_flight) + log2_shortfall(128, held_terms_ * config.row_lanes()));
  }

  const KernelSpec& spec_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t natural_;

 private:
  [[nodiscard]] const Demands& demands_of(const ReduceConfig& config) const { return demands_.at(config.hold ? 1 : 0); }

  std::int64_t most_held_words_;
  std::array<Demands, 2> demands_;
  std::int64_t folded_loads_ = 0;  // for each column
  std::int64_t held_terms_ = 0;    // the loads of folds that a row makes once
  int lean_ = 0;                   // towards vectors across rows
};

class CpuRules : public Rules {
 public:
  explicit CpuRules(const KernelSpec& spec) : Rules(spec, kHeldWordsOnCpu) {}

  [[nodiscard]] bool is_sensible(const ReduceConfig& config) const {
    return (config.parts == 1 || steps_of(config) >= 16) && !(config.once && (config.hold || config.across));
  }
  [[nodiscard]] double penalty(const ReduceConfig& config) const {
    return traffic_penalty(config) + work_penalty(config, steps_of(config));
  }

 private:
  [[nodiscard]] double work_penalty(const ReduceConfig& config, std::int64_t steps) const {
    const std::int64_t wanted_pieces = cpu_tasks(rows_ * std::min(columns_, INT64_MAX / rows_) / 16, 16);
    // Across rows, each step lands on another page. Few steps keep those pages in the cache for the next vector.
    const double scattering = config.across && rows_ > 64 ? 0.3 * log2_shortfall(64, steps) : 0;
    return log2_distance(config.vector, natural_) +
           log2_shortfall(divide_up(rows_, config.block_rows()) * config.parts, wanted_pieces) + scattering +
           0.1 * log2_distance(config.parts, 1);
  }
};

class GpuRules : public Rules {
 public:
  explicit GpuRules(const KernelSpec& spec) : Rules(spec, kHeldWordsOnGpu) {}

  /// Leaves out what only adds idle work-items.
  [[nodiscard]] bool is_sensible(const ReduceConfig& config) const {
    const std::int64_t steps = steps_of(config);
    const std::int64_t group = config.group_size();
    const std::int64_t other_groups = divide_up(rows_, config.block_rows()) * config.parts / 2;
    if (config.parts > 1 &&
        (steps < 2 || (steps < kLongestChain / 2 && other_groups > 32 * spec_.target.compute_units)))
      return false;
    const std::int64_t least_group = std::min<std::int64_t>(64, spec_.target.max_group);
    if (group < least_group || config.unroll >= 2 * steps || config.unroll * config.vector > 32) return false;
    if (config.team_size > 1 && config.stride() >= 2 * columns_) return false;
    return config.team_count == 1 || group == least_group || config.block_rows() < 2 * rows_;
  }

  [[nodiscard]] double penalty(const ReduceConfig& config) const {
    return traffic_penalty(config) + fold_penalty(config) + work_penalty(config, steps_of(config));
  }

 private:
  [[nodiscard]] double work_penalty(const ReduceConfig& config, std::int64_t steps) const {
    const std::int64_t group = config.group_size();
    const std::int64_t groups = divide_up(rows_, config.block_rows()) * config.parts;
    const std::int64_t width = spec_.suits_vectors() ? std::min<std::int64_t>(natural_, 8) : 1;
    const std::int64_t in_flight = (config.hold ? steps : std::min(config.unroll, steps)) * config.vector;
    const std::int64_t contiguous = config.across ? config.block_rows() : config.stride();
    // A small kernel is bound by latency, and only needs each work-item to have little to do.
    const std::int64_t busy =
        std::min(spec_.target.compute_units * 1024, rows_ * divide_up(columns_, 4 * natural_) / 2);
    return log2_distance(config.vector, width) + 0.5 * log2_distance(in_flight, 4 * natural_) +
           0.2 * log2_distance(group, 256) + log2_shortfall(groups * group, busy) +
           log2_shortfall(groups, std::min(spec_.target.compute_units * 2, busy / 1024)) +
           log2_shortfall(contiguous, std::min(8 * natural_, (config.across ? rows_ : columns_ / 4))) +
           0.1 * log2_shortfall(32, steps) + (config.parts > 1 ? 1.2 + 0.05 * log2_distance(config.parts, 1) : 0) +
           0.05 * log2_shortfall(32, config.team_size);
  }
};

std::vector<Config> cpu_space(const KernelSpec& spec) {
  const auto inputs = std::views::iota(std::size_t{0}, spec.nest.input_count);
  const bool streams = std::ranges::any_of(inputs, [&](std::size_t input) { return spec.is_streamed(input); });
  return enumerate<ReduceConfig>({{&ReduceConfig::across, directions(spec.dense_nest)},
                                  {&ReduceConfig::hold, {0, 1}},
                                  {&ReduceConfig::vector, {1, 4, 8, 16}},
                                  {&ReduceConfig::parts, powers_of_two(1, kMostParts)},
                                  {&ReduceConfig::once, streams ? Choices{0, 1} : Choices{0}}},
                                 CpuRules(spec));
}

std::vector<Config> gpu_space(const KernelSpec& spec) {
  return enumerate<ReduceConfig>({{&ReduceConfig::across, directions(spec.dense_nest)},
                                  {&ReduceConfig::hold, {0, 1}},
                                  {&ReduceConfig::vector, powers_of_two(1, 16)},
                                  {&ReduceConfig::team_size, powers_of_two(1, 1024)},
                                  {&ReduceConfig::team_count, powers_of_two(1, 256)},
                                  {&ReduceConfig::unroll, powers_of_two(1, 8)},
                                  {&ReduceConfig::parts, powers_of_two(1, kMostParts)},
                                  {&ReduceConfig::once, spec.once_choices()}},
                                 GpuRules(spec));
}

}  // namespace

std::vector<Config> reduce_space(const KernelSpec& spec) {
  return spec.target.runs_groups_serially() ? cpu_space(spec) : gpu_space(spec);
}

double reduce_run_penalty(const KernelSpec& spec, const Config& config, std::int64_t group_size) {
  const auto typed = config.as<ReduceConfig>();
  if (typed.group_size() != group_size || typed.once) return HUGE_VAL;
  const std::int64_t steps = divide_up(spec.most(spec.domain().columns), typed.stride() * typed.parts);
  const std::int64_t groups = divide_up(spec.most(spec.domain().rows), typed.block_rows()) * typed.parts;
  // Each round of loads, each wave of groups and each merge is a wait for memory.
  const std::int64_t rounds = typed.hold ? 1 : divide_up(steps, typed.unroll);
  const std::int64_t waves = divide_up(groups * group_size, spec.target.compute_units * 512);
  return 0.4 * config.penalty + log2_distance((rounds + 2) * waves, 1) + 0.2 * log2_distance(steps * typed.vector, 1) +
         (typed.teams().local_states(spec.target) > 0 ? 0.2 : 0) + (typed.parts > 1 ? 2 : 0);
}

}  // namespace fusion_cache::codegen
