#include "codegen/families/reduce/reduce.hpp"

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Size;
using plan::ValueId;
using plan::Variable;

/// Where the parts of a split row leave their states: an array in scratch memory for each field.
class Partials {
 public:
  Partials(const std::vector<Pass>& passes, const ReduceConfig& config, const Size& rows)
      : config_(config), padded_rows_(ceil_divide(rows, config.block_rows()) * config.block_rows()) {
    for (const Pass& pass : passes) {
      for (const Accumulator& accumulator : pass.accumulators) {
        first_array_[accumulator.reduction()] = arrays_;
        arrays_ += std::ssize(accumulator.fields());
      }
    }
  }

  [[nodiscard]] Size bytes() const { return array_bytes() * arrays_; }

  [[nodiscard]] Accumulator::State of(KernelWriter& kernel, const Running& running, const std::string& part) const {
    const std::string element =
        config_.across ? fmt::format("({} * {} + slot) / {}", part, kernel.size(padded_rows_), config_.vector)
                       : fmt::format("slot * {}L + {}", config_.parts, part);
    Accumulator::State fields;
    for (std::int64_t array = first_array_.at(running.accumulator().reduction());
         fields.size() < running.state().size(); ++array) {
      fields.push_back(fmt::format("((global {}*)(scratch + {}))[{}]", running.type(fields.size()).name(),
                                   kernel.signed_size(array_bytes() * array), element));
    }
    return fields;
  }

 private:
  [[nodiscard]] Size array_bytes() const { return padded_rows_ * config_.parts * 8; }

  const ReduceConfig& config_;
  Size padded_rows_;
  std::map<ValueId, std::int64_t> first_array_;
  std::int64_t arrays_ = 0;
};

/// One launch. Unsplit, it makes all passes; split, it merges the earlier passes' parts and makes at most one.
class Stage {
 public:
  Stage(ProgramWriter& program, const ReduceConfig& config, const std::vector<Pass>& passes, const Partials& partials,
        const std::string& name)
      : spec_(program.spec()),
        domain_(spec_.domain()),
        config_(config),
        passes_(passes),
        partials_(partials),
        kernel_(program, name),
        emitter_(kernel_, spec_.nest),
        blocks_(ceil_divide(domain_.rows, config.block_rows())) {}

  void write(std::size_t first_pass, std::size_t end_pass, bool is_last) {
    const std::int64_t parts = first_pass < end_pass ? config_.parts : 1;
    if (!spec_.target.runs_groups_serially()) {
      kernel_.let_index("piece", "get_group_id(0)");
      write_piece(first_pass, end_pass, is_last);
      return kernel_.finish(blocks_ * parts, config_.group_size());
    }
    const Size work = domain_.rows * (first_pass < end_pass ? domain_.columns : config_.parts);
    const std::int64_t tasks =
        cpu_tasks(spec_.variant.greatest(work), std::min<std::int64_t>(256, spec_.variant.greatest(blocks_ * parts)));
    {
      const auto pieces = loop_over_share(kernel_, "piece", blocks_ * parts, tasks);
      write_piece(first_pass, end_pass, is_last);
    }
    kernel_.finish(tasks, 1);
  }

 private:
  /// A column that a work-item visits.
  struct Visit {
    Site site;
    std::string is_inside = {};   // empty where it always is
    std::string first_lane = {};  // of an overlapping vector
  };

  void write_piece(std::size_t first_pass, std::size_t end_pass, bool is_last) {
    locate();
    for (std::size_t pass = 0; pass < first_pass; ++pass) {
      for (const Accumulator& accumulator : passes_[pass].accumulators) merge_parts(accumulator);
    }
    for (std::size_t pass = first_pass; pass < end_pass; ++pass) write_pass(pass);
    std::vector<plan::Store> stores = spec_.nest.stores;
    std::erase_if(stores, [](const plan::Store& store) { return !store.per_row; });
    if (!is_last || stores.empty()) return;
    const auto once = kernel_.only_if({is_first_member(), config_.parts > 1 ? "part == 0" : "", row_.is_inside});
    emitter_.store(stores, row_.site, row_.first_lane);
  }

  [[nodiscard]] std::string is_first_member() const { return config_.team_size > 1 ? "member == 0" : ""; }

  /// Work-items past the last row repeat it, since all must reach the barriers, and store nothing.
  void locate() {
    const Teams teams = config_.teams();
    kernel_.let_index("member", "get_local_id(0) {} {}", teams.interleaved ? '/' : '%',
                      teams.interleaved ? teams.count : teams.size);
    kernel_.let_index("team", "get_local_id(0) {} {}", teams.interleaved ? '%' : '/',
                      teams.interleaved ? teams.count : teams.size);
    std::string block = "piece";
    if (config_.parts > 1) {
      kernel_.let_index("part", "piece / {}", kernel_.size(blocks_));
      block = kernel_.let_index("block", "piece % {}", kernel_.size(blocks_));
    }
    std::string row = kernel_.let_index("slot", "({} * {} + team) * {}", block, teams.count, config_.row_lanes());
    if (spec_.target.has_unaligned_vectors() && config_.across) {
      const auto [site, first_lane] = overlapped(kernel_, {}, Variable::Row, config_.vector, row, domain_.rows);
      row_ = {site, "", first_lane};
      return;
    }
    if (!spec_.divides(config_.block_rows(), domain_.rows)) {
      row_.is_inside = kernel_.let({DType::Bool}, "has_row", "slot < " + kernel_.size(domain_.rows));
      row = kernel_.let_index("row", "has_row ? slot : {}", kernel_.size(domain_.rows - config_.row_lanes()));
    }
    row_.site =
        config_.across ? Site().with_lanes(Variable::Row, config_.vector, row, true) : Site().with(Variable::Row, row);
  }

  void merge_parts(const Accumulator& accumulator) {
    Running running(kernel_, accumulator, config_.row_lanes());
    {
      const auto loop =
          kernel_.block("for (long other = member; other < {}; other += {})", config_.parts, config_.team_size);
      running.merge(partials_.of(kernel_, running, "other"));
    }
    running.merge_team(config_.teams());
    running.conclude(emitter_, row_.site);
  }

  /// Past `end`, a visit reads the `safe` column instead and ignores it. Loads that need no branch can all be in
  /// flight.
  Visit visit(std::string column, const std::string& end, const std::string& safe) {
    Visit result{row_.site};
    if (!end.empty()) {
      result.is_inside = kernel_.let({DType::Bool}, "inside", column + " < " + end);
      column = kernel_.let_index("column", "{} ? {} : {}", result.is_inside, column, safe);
    }
    if (config_.across) return {row_.site.with(Variable::Column, column), result.is_inside};
    const auto [site, first_lane] =
        overlapped(kernel_, row_.site, Variable::Column, config_.vector, column, domain_.columns);
    return {site, result.is_inside, first_lane};
  }

  void write_visits(const Pass& pass, std::vector<Running>& running, const std::vector<Visit>& visits) {
    emitter_.load_ahead(pass.roots(), mapped(visits, [](const Visit& v) { return v.site; }));
    for (const auto& [site, is_inside, first_lane] : visits) {
      const Vector lanes{DType::I32, site.width};
      const std::string condition =
          first_lane.empty() ? is_inside
                             : kernel_.let(lanes, "is_new", fmt::format("{} >= (int){}", lanes.iota(), first_lane));
      for (Running& one : running)
        one.absorb(emitter_.full_value(one.accumulator().input(), site), one.position(site), condition,
                   !first_lane.empty());
      for (const ValueId id : pass.held) kernel_.line("held{}[step] = {};", id, emitter_.value(id, site));
      if (pass.stores.empty()) continue;
      const auto inside = kernel_.only_if({is_inside, row_.is_inside});
      emitter_.store(pass.stores, site, first_lane.empty() ? row_.first_lane : first_lane);
    }
  }

  /// The passes over a held row touch no memory, so a CPU is told what comes next: this row's outputs, and the next
  /// row.
  void prefetch(const Site& site) {
    const Site next = site.with(
        Variable::Row, kernel_.let_index("next_row", "min(slot + 1, (long){})", kernel_.size(domain_.rows - 1)));
    for (const plan::Value& value : spec_.nest.values) {
      if (value.kind == plan::Value::Kind::Load && value.variables == (only(Variable::Row) | only(Variable::Column)) &&
          value.operands.empty())
        emitter_.prefetch(value.argument, value.index, next);
    }
    for (const plan::Store& store : passes_.back().stores) emitter_.prefetch(store.tensor, store.address, site);
  }

  void walk_held(std::size_t number, std::vector<Running>& running) {
    const bool is_serial = spec_.target.runs_groups_serially();
    const std::int64_t steps = divide_up(spec_.variant.greatest(domain_.columns), config_.stride());
    const std::string columns = kernel_.size(domain_.columns);
    const Site typical = config_.across ? row_.site
                                        : row_.site.with_lanes(Variable::Column, config_.vector, "",
                                                               spec_.divides(config_.vector, domain_.columns));
    for (const ValueId id : passes_[number].held) {
      kernel_.line("{} held{}[{}];", Vector{spec_.nest.values[id].type, emitter_.lanes().width_of(id, typical)}.name(),
                   id, steps);
    }
    const auto loop = is_serial
                          ? kernel_.block("for (long step = 0; step * {} < {}; ++step)", config_.stride(), columns)
                          : kernel_.unrolled("step", steps);
    const bool is_whole = is_serial || domain_.columns == steps * config_.stride();
    const Visit here =
        visit(kernel_.let_index("column", "step * {} + member * {}", config_.stride(), config_.column_lanes()),
              is_whole ? "" : columns, "0");
    for (std::size_t earlier = 0; earlier < number; ++earlier) {
      for (const ValueId id : passes_[earlier].held) emitter_.define(id, here.site, fmt::format("held{}[step]", id));
    }
    if (spec_.target.has_prefetch() && number == 1 && !config_.across) prefetch(here.site);
    write_visits(passes_[number], running, {here});
  }

  void walk_streaming(const Pass& pass, std::vector<Running>& running) {
    const std::int64_t leap = config_.stride() * config_.unroll;
    std::string begin = fmt::format("member * {}", config_.column_lanes());
    std::string end = kernel_.size(domain_.columns);
    if (config_.parts > 1) {
      const std::string length = kernel_.size(ceil_divide(domain_.columns, config_.parts * leap) * leap);
      begin += " + part * " + length;
      end = kernel_.let_index("end", "min((part + 1) * {}, ({}){})", length, kernel_.index_type(), end);
    }
    if (!spec_.target.runs_groups_serially()) kernel_.line("#pragma unroll 1");
    const auto loop =
        kernel_.block("for ({0} first = {1}; first < {2}; first += {3})", kernel_.index_type(), begin, end, leap);
    const bool is_whole = domain_.columns.divided_exactly(leap).has_value();
    std::vector<Visit> visits{visit("first", "", "")};
    for (std::int64_t offset = config_.stride(); offset < leap; offset += config_.stride()) {
      visits.push_back(visit(kernel_.let_index("column", "first + {}", offset), is_whole ? "" : end, "first"));
    }
    for (const plan::Value& value : spec_.nest.values) {
      if (spec_.target.has_prefetch() && config_.once && value.kind == plan::Value::Kind::Load &&
          value.operands.empty() && spec_.is_streamed(value.argument) && is_consecutive(value.index, Variable::Column))
        emitter_.prefetch(value.argument, value.index + prefetch_distance(value.type), visits[0].site);
    }
    write_visits(pass, running, visits);
  }

  void write_pass(std::size_t number) {
    const Pass& pass = passes_[number];
    kernel_.line("// Pass {} of {}.", number + 1, passes_.size());
    emitter_.hoist(pass.roots(), row_.site);
    std::vector<Running> running =
        mapped(pass.accumulators, [&](const Accumulator& a) { return Running(kernel_, a, config_.vector); });
    config_.hold ? walk_held(number, running) : walk_streaming(pass, running);
    for (Running& one : running) {
      if (!config_.across) one.merge_lanes();
      one.merge_team(config_.teams());
      if (config_.parts == 1) {
        one.conclude(emitter_, row_.site);
        continue;
      }
      const Accumulator::State fields = partials_.of(kernel_, one, "part");
      const auto once = kernel_.only_if({is_first_member()});
      for (std::size_t i = 0; i < fields.size(); ++i) kernel_.line("{} = {};", fields[i], one.state()[i]);
    }
  }

  const KernelSpec& spec_;
  const plan::Domain& domain_;
  const ReduceConfig& config_;
  const std::vector<Pass>& passes_;
  const Partials& partials_;
  KernelWriter kernel_;
  Emitter emitter_;
  Size blocks_;
  Visit row_{};
};

void write(ProgramWriter& program, const ReduceConfig& config) {
  program.use_streaming_loads(config.once && program.spec().target.has_streaming_loads());
  const std::vector<Pass> passes = schedule_passes(program.spec(), config.hold);
  const Partials partials(passes, config, program.spec().domain().rows);
  if (config.parts == 1) return Stage(program, config, passes, partials, "reduce").write(0, passes.size(), true);

  program.use_scratch(partials.bytes());
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    Stage(program, config, passes, partials, fmt::format("reduce_pass{}", pass + 1))
        .write(pass, pass + 1, passes[pass].accumulators.empty());
  }
  if (!passes.back().accumulators.empty())
    Stage(program, config, passes, partials, "reduce_merge").write(passes.size(), passes.size(), true);
}

}  // namespace

Family reduce_family() {
  return {plan::Domain::Kind::Reduce,       ReduceConfig::kFamily, any_target,         reduce_space,
          write_typed<ReduceConfig, write>, /*version=*/0,         /*is_rival=*/false, reduce_run_penalty};
}

}  // namespace fusion_cache::codegen
