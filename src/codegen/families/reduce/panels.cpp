// One row times weights that lie in panels, for CPUs. A work-item runs down a whole panel at once, and so reads memory
// in order. `reduce` would take a vector's width of it at a time, at about half the bandwidth.

#include "base/collections.hpp"
#include "codegen/emit/emitter.hpp"
#include "codegen/families/families.hpp"
#include "codegen/families/reduce/reduce.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Variable;

/// It puts `reduce` out of the search. A trial finds the weights in a cache, so it is no judge of how to read them.
constexpr double kPenalty = -5;
/// Trials do judge narrow weights, which take longer to unpack than to read.
constexpr double kNarrowPenalty = -1;
/// A longer chain of additions loses too many digits.
constexpr std::int64_t kLongestChain = 2048;

struct RowPanelsConfig {
  static constexpr std::string_view kFamily = "row_panels";

  std::int64_t vector = 1;  ///< lanes; a panel is one or two vectors wide

  static void keys(auto& self, const auto& visit) { visit("vector", self.vector); }
};

/// The loads with an element for each term.
std::vector<const plan::Value*> weights_of(const plan::Nest& nest) {
  std::vector<const plan::Value*> weights;
  for (const plan::Value& value : nest.values) {
    if (value.kind == plan::Value::Kind::Load && value.variables == (only(Variable::Row) | only(Variable::Column)) &&
        value.operands.empty() && value.index.stride(Variable::Column) && is_consecutive(value.index, Variable::Row))
      weights.push_back(&value);
  }
  return weights;
}

/// 0 where the weights are not in panels.
std::int64_t panel_of(const KernelSpec& spec) {
  const std::vector<const plan::Value*> weights = weights_of(spec.nest);
  const ir::Size pitch = weights.empty() ? 0 : weights[0]->index.stride(Variable::Column).value_or(0);
  const bool is_panel = pitch.is_constant() && pitch.constant() > 0 && spec.domain().rows != pitch &&
                        spec.divides(pitch.constant(), spec.domain().rows) && !weights[0]->index.stride(Variable::Row);
  return is_panel ? pitch.constant() : 0;
}

std::vector<Config> space(const KernelSpec& spec) {
  const std::int64_t panel = panel_of(spec);
  const std::int64_t lanes =
      std::min<std::int64_t>(panel, std::clamp<std::int64_t>(spec.target.vector_bytes / 4, 4, 16));
  if (lanes < 4 || (panel != lanes && panel != 2 * lanes) || (lanes & (lanes - 1)) != 0) return {};
  const std::vector<Pass> passes = schedule_passes(spec, false);
  const auto is_sum = [&](const Accumulator& one) { return spec.nest.values[one.reduction()].op == ir::Op::Sum; };
  if (passes.size() != 1 || !passes[0].stores.empty() || !std::ranges::all_of(passes[0].accumulators, is_sum))
    return {};
  return with_best_at(size_of(weights_of(spec.nest)[0]->type) >= 4 ? kPenalty : kNarrowPenalty,
                      {Config::of(RowPanelsConfig{lanes})});
}

void write(ProgramWriter& program, const RowPanelsConfig& config) {
  const KernelSpec& spec = program.spec();
  const plan::Domain& domain = spec.domain();
  const std::int64_t panel = panel_of(spec);
  const Pass pass = schedule_passes(spec, false).at(0);
  const ir::Size panels = ceil_divide(domain.rows, panel);
  const std::int64_t tasks =
      cpu_tasks(spec.most(domain.rows * domain.columns), std::min<std::int64_t>(256, spec.most(panels)));
  KernelWriter kernel(program, "reduce");
  Emitter emitter(kernel, spec.nest);
  {
    const auto share = loop_over_share(kernel, "panel", panels, tasks);
    const auto sites = tabulated(panel / config.vector, [&](std::int64_t i) {
      const Site site = Site().with_lanes(Variable::Row, config.vector,
                                          kernel.let_index("row", "panel * {} + {}", panel, i * config.vector), true);
      emitter.hoist(pass.roots(), site);
      return site;
    });
    const auto fresh_sums = [&] {
      return tabulated(sites.size() * pass.accumulators.size(), [&](std::size_t i) {
        return Running(kernel, pass.accumulators[i / sites.size()], config.vector);
      });
    };
    std::vector<Running> totals = fresh_sums();
    const std::string columns = kernel.size(domain.columns);
    {
      const auto chains = kernel.block("for (long first = 0; first < {}; first += {})", columns, kLongestChain);
      std::vector<Running> sums = fresh_sums();
      {
        const auto steps = kernel.block("for (long column = first; column < min(first + {}, (long){}); ++column)",
                                        kLongestChain, columns);
        for (const Site& site : sites) {
          for (const plan::Value* weights : weights_of(spec.nest))
            emitter.prefetch(weights->argument, weights->index + prefetch_distance(weights->type),
                             site.with(Variable::Column, "column"));
        }
        for (std::size_t i = 0; i < sums.size(); ++i) {
          const Site site = sites[i % sites.size()].with(Variable::Column, "column");
          sums[i].absorb(emitter.full_value(sums[i].accumulator().input(), site), "", "", false);
        }
      }
      for (std::size_t i = 0; i < sums.size(); ++i) totals[i].merge(sums[i].state());
    }
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i].conclude(emitter, sites[i % sites.size()]);
    for (const Site& site : sites) emitter.store(spec.nest.stores, site);
  }
  kernel.finish(tasks, 1);
}

}  // namespace

Family reduce_panels_family() {
  return {plan::Domain::Kind::Reduce,
          RowPanelsConfig::kFamily,
          serial_groups,
          space,
          write_typed<RowPanelsConfig, write>,
          /*version=*/1};
}

}  // namespace fusion_cache::codegen
