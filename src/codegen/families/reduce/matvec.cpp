// A matrix times a vector, for GPUs. A group works out the vector once, with any norm in front of it, and keeps it in
// local memory. `reduce` would do that for each row, which is most of the work where rows are short.

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/reduce/reduce.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Value;
using plan::ValueId;
using plan::Variable;

/// Within the search's reach, and behind the best of `reduce`. It gains most as a step of a run.
constexpr double kPenalty = 3;
/// The weights that a work-item holds in registers.
constexpr std::int64_t kMostWeights = 64;
/// The elements of the vector that a work-item works out.
constexpr std::int64_t kMostStaged = 16;
constexpr std::int64_t kFewestTeams = 4;
/// A reduction's state has up to three fields of 8 bytes.
constexpr std::int64_t kMostStateBytes = 24;

struct MatvecConfig {
  static constexpr std::string_view kFamily = "matvec";

  std::int64_t vector = 1;      ///< weights in one load
  std::int64_t team_size = 1;   ///< work-items that share a row
  std::int64_t team_count = 1;  ///< rows in a group

  static void keys(auto& self, const auto& visit) {
    visit("vector", self.vector);
    visit("team", self.team_size);
    visit("teams", self.team_count);
  }

  [[nodiscard]] std::int64_t group_size() const { return team_size * team_count; }
};

/// A reduction, parted into what all rows share and what each has to itself.
struct Matvec {
  explicit Matvec(const KernelSpec& kernel) : spec(kernel), columns(spec.most(spec.domain().columns)) {
    const plan::Nest& nest = spec.nest;
    for (const Value& value : nest.values) {
      is_shared.push_back((value.index.variables() & only(Variable::Row)) == 0 &&
                          std::ranges::all_of(value.operands, [&](ValueId id) { return is_shared[id]; }));
    }
    for (const Pass& pass : schedule_passes(spec, true)) {
      Pass& shared = shared_passes.emplace_back();
      for (const Accumulator& one : pass.accumulators)
        (is_shared[one.reduction()] ? shared : own).accumulators.push_back(one);
    }
    for (const ValueId id : nest.needed_for(own.roots(), [&](ValueId v) { return is_shared[v]; })) {
      const Value& value = nest.values[id];
      const bool has_column = (value.variables & only(Variable::Column)) != 0;
      is_chained = is_chained || (!is_shared[id] && value.is_result());
      if (has_column && is_shared[id]) staged.push_back(id);
      if (has_column && !is_shared[id] && value.kind == Value::Kind::Load) weights.push_back(id);
    }
  }

  [[nodiscard]] bool applies() const {
    const plan::Nest& nest = spec.nest;
    const auto is_sum = [&](const Accumulator& one) {
      return nest.values[one.reduction()].op == ir::Op::Sum && one.fields() == std::vector{DType::F32};
    };
    const auto is_along_row = [&](ValueId id) {
      return nest.values[id].operands.empty() && is_consecutive(nest.values[id].index, Variable::Column);
    };
    return !is_chained && !staged.empty() && !weights.empty() && std::ranges::all_of(weights, is_along_row) &&
           std::ranges::all_of(staged, [&](ValueId id) { return register_type(nest.values[id].type) == DType::F32; }) &&
           std::ranges::all_of(own.accumulators, is_sum) && std::ranges::all_of(nest.stores, &plan::Store::per_row);
  }

  [[nodiscard]] std::int64_t steps(const MatvecConfig& c) const { return divide_up(columns, c.team_size * c.vector); }
  [[nodiscard]] std::int64_t held_weights(const MatvecConfig& c) const {
    return steps(c) * c.vector * std::ssize(weights);
  }

  [[nodiscard]] bool is_legal(const MatvecConfig& c) const {
    const std::int64_t states = kMostStateBytes * c.group_size() * std::ssize(spec.nest.all(Value::Kind::Reduce));
    return c.group_size() <= spec.target.max_group && held_weights(c) <= kMostWeights &&
           columns <= kMostStaged * c.group_size() && spec.can_vectorise(spec.domain().columns, c.vector) &&
           4 * (columns + c.vector) * std::ssize(staged) + states < spec.target.local_bytes;
  }
  [[nodiscard]] bool is_sensible(const MatvecConfig& c) const {
    return c.group_size() >= 64 && c.group_size() <= 512 && c.team_size * c.vector < 2 * columns &&
           c.team_count <= spec.most(spec.domain().rows);
  }
  [[nodiscard]] double penalty(const MatvecConfig& c) const {
    return log2_distance(c.vector, std::min<std::int64_t>(spec.natural_width(), 8)) +
           0.5 * log2_distance(c.team_size, 32) + 0.2 * log2_distance(c.group_size(), 256);
  }

  const KernelSpec& spec;
  std::int64_t columns;
  std::vector<bool> is_shared;  // of each value
  std::vector<Pass> shared_passes;
  Pass own;
  bool is_chained = false;  // a row's sum needs another of its sums
  std::vector<ValueId> staged;
  std::vector<ValueId> weights;
};

std::vector<Config> space(const KernelSpec& spec) {
  const Matvec matvec(spec);
  if (!matvec.applies()) return {};
  return with_best_at(kPenalty, enumerate<MatvecConfig>({{&MatvecConfig::vector, powers_of_two(1, 8)},
                                                         {&MatvecConfig::team_size, powers_of_two(8, 128)},
                                                         {&MatvecConfig::team_count, powers_of_two(kFewestTeams, 32)}},
                                                        matvec));
}

/// Without `kPenalty`, so a good fit is ahead of `reduce`.
double run_penalty(const KernelSpec& spec, const Config& config, std::int64_t group_size) {
  const auto typed = config.as<MatvecConfig>();
  return typed.group_size() == group_size ? Matvec(spec).penalty(typed) : HUGE_VAL;
}

class MatvecWriter {
 public:
  MatvecWriter(ProgramWriter& program, const MatvecConfig& config)
      : spec_(program.spec()),
        matvec_(spec_),
        config_(config),
        kernel_(program, "matvec"),
        emitter_(kernel_, spec_.nest) {}

  void write() {
    const ir::Size& rows = spec_.domain().rows;
    kernel_.let_index("item", "get_local_id(0)");
    kernel_.let_index("member", "item % {}", config_.team_size);
    kernel_.let_index("team", "item / {}", config_.team_size);
    kernel_.let_index("slot", "get_group_id(0) * {} + team", config_.team_count);
    // Teams past the last row repeat it, since all must reach the barriers.
    row_ = Site().with(Variable::Row,
                       kernel_.let_index("row", "min(slot, ({}){})", kernel_.index_type(), kernel_.size(rows - 1)));
    std::int64_t width = config_.vector;
    while (width > 1 && width / 2 * config_.group_size() >= matvec_.columns) width /= 2;
    const std::vector<Visit> staging = visits("item", config_.group_size(), width);
    const std::vector<Visit> summing = visits("member", config_.team_size, config_.vector);

    load_everything(staging, summing);
    for (const Pass& pass : matvec_.shared_passes) reduce_shared(pass, staging);
    stage(staging);
    sum_row(summing);
    {
      const auto once = kernel_.only_if({"member == 0", "slot < " + kernel_.size(rows)});
      emitter_.store(spec_.nest.stores, row_);
    }
    kernel_.finish(ceil_divide(rows, config_.team_count), config_.group_size());
  }

 private:
  /// Columns that a work-item visits. Past the row's end, it reads the first ones instead.
  struct Visit {
    Site site;
    std::string is_inside;  // empty where it always is
  };

  std::vector<Visit> visits(const std::string& place, std::int64_t places, std::int64_t width) {
    const ir::Size& columns = spec_.domain().columns;
    return tabulated(divide_up(matvec_.columns, places * width), [&](std::int64_t step) {
      std::string column = kernel_.let_index("column", "{} + {} * {}", step * places * width, place, width);
      std::string is_inside;
      if (spec_.variant.least(columns) < (step + 1) * places * width) {
        is_inside = kernel_.let({DType::Bool}, "inside", column + " < " + kernel_.size(columns));
        column = kernel_.let_index("column", "{} ? {} : 0", is_inside, column);
      }
      return Visit{row_.with_lanes(Variable::Column, width, column, true), is_inside};
    });
  }

  /// No load crosses a barrier by itself, and each round of them would be a wait for memory.
  void load_everything(const std::vector<Visit>& staging, const std::vector<Visit>& summing) {
    for (ValueId id = 0; const Value& value : spec_.nest.values) {
      if (value.kind == Value::Kind::Load && value.operands.empty()) {
        if ((value.variables & only(Variable::Column)) == 0) {
          emitter_.value(id, row_);
        } else if (matvec_.is_shared[id]) {
          for (const Visit& visit : staging) emitter_.value(id, visit.site);
        }
      }
      ++id;
    }
    emitter_.load_ahead(matvec_.weights, mapped(summing, [](const Visit& visit) { return visit.site; }));
  }

  void conclude(Running& running, const Teams& teams) {
    running.merge_lanes();
    running.merge_team(teams);
    running.conclude(emitter_, row_);
  }

  void reduce_shared(const Pass& pass, const std::vector<Visit>& staging) {
    emitter_.hoist(pass.roots(), row_);
    for (const Accumulator& accumulator : pass.accumulators) {
      Running running(kernel_, accumulator, staging.front().site.width);
      for (const auto& [site, is_inside] : staging)
        running.absorb(emitter_.full_value(accumulator.input(), site), running.position(site), is_inside, false);
      conclude(running, {config_.group_size(), 1, false, "item", "0"});
    }
  }

  void stage(const std::vector<Visit>& staging) {
    emitter_.hoist(matvec_.own.roots(), row_);
    for (const ValueId id : matvec_.staged) {
      kernel_.declare_local(fmt::format("{} staged{}[{}]", Vector{DType::F32, config_.vector}.name(), id,
                                        divide_up(matvec_.columns, config_.vector)));
      for (const auto& [site, is_inside] : staging) {
        const auto inside = kernel_.only_if({is_inside});
        const std::string value = emitter_.full_value(id, site);
        kernel_.line("((local {}*)staged{})[{} / {}] = {};", Vector{DType::F32, site.width}.name(), id,
                     site[Variable::Column].name, site.width, value);
      }
    }
    kernel_.barrier();
  }

  void add_term(Running& sum, const Site& site) {
    const ValueId term = sum.accumulator().input();
    const Value& product = spec_.nest.values[term];
    if (product.kind != Value::Kind::Apply || product.op != ir::Op::Multiply || product.type != DType::F32)
      return sum.absorb(emitter_.full_value(term, site), "", "", false);
    const auto factors = mapped(product.operands, [&](ValueId id) { return emitter_.full_value(id, site); });
    kernel_.multiply_add(sum.type(0), factors.at(0), factors.at(1), sum.state().at(0));
  }

  void sum_row(const std::vector<Visit>& summing) {
    auto sums =
        mapped(matvec_.own.accumulators, [&](const Accumulator& one) { return Running(kernel_, one, config_.vector); });
    for (const auto& [site, is_inside] : summing) {
      const auto inside = kernel_.only_if({is_inside});
      for (const ValueId id : matvec_.staged) {
        const Vector type{DType::F32, config_.vector};
        const std::string lanes =
            kernel_.let(type, "v", fmt::format("staged{}[{} / {}]", id, site[Variable::Column].name, type.width));
        emitter_.define(id, site, emitter_.lanes().width_of(id, site) == type.width ? lanes : type.lane(lanes, 0));
      }
      for (Running& sum : sums) add_term(sum, site);
    }
    for (Running& sum : sums) conclude(sum, {config_.team_size, config_.team_count, false});
  }

  const KernelSpec& spec_;
  Matvec matvec_;
  const MatvecConfig& config_;
  KernelWriter kernel_;
  Emitter emitter_;
  Site row_;
};

void write(ProgramWriter& program, const MatvecConfig& config) { MatvecWriter(program, config).write(); }

}  // namespace

Family reduce_matvec_family() {
  return {plan::Domain::Kind::Reduce,       MatvecConfig::kFamily, parallel_groups,    space,
          write_typed<MatvecConfig, write>, /*version=*/1,         /*is_rival=*/false, run_penalty};
}

}  // namespace fusion_cache::codegen
