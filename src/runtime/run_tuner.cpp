#include "runtime/run_tuner.hpp"

#include "base/collections.hpp"
#include "codegen/generator.hpp"
#include "tune/run_trial.hpp"

namespace fusion_cache::runtime {
namespace {

/// A trial compiles for about this long, so a shorter search goes without.
constexpr double kLeastSecondsForRuns = 5;

bool beats_separate(const store::Tuning& verdict) {
  return verdict.time_ns > 0 && verdict.time_ns < verdict.default_ns;
}

}  // namespace

RunTuner::RunTuner(const opencl::Device& device, store::Catalog& catalog, const tune::Options& options,
                   tune::Totals& totals)
    : device_(device),
      catalog_(catalog),
      options_(options),
      totals_(totals),
      pool_(device, {.lookout = options.lookout, .on_staying_home = options.on_staying_home}),
      worker_(pool_) {}

bool RunTuner::are_right(const Draft& draft, const Run& run, const std::vector<codegen::RunStep>& steps) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const build::Problem& problem = *draft.parts()[run.first + i].typical;
    const std::string config = steps[i].config.text();
    const auto [known, is_new] = checked_.try_emplace({&problem, config}, true);
    if (is_new && config != totals_.built.at(problem.key()).config) {
      build::Pipeline pipeline(device_, catalog_, worker_, {.has_binary = [](const Hash&) { return false; }});
      known->second = pipeline.passes(problem, config);
      totals_.compiles += pipeline.compiles();
    }
    if (!known->second) return false;
  }
  return true;
}

std::optional<store::Tuning> RunTuner::verdict(const Case& wanted, const Draft& draft, const RunFinder& finder,
                                               const Run& run, const std::vector<codegen::RunStep>& steps,
                                               const program::Program& program) {
  const Hash source = hash_of(program.source);
  store::Tuning tuning{
      .kernel = source,
      .variant = {run.ranges},
      .device = device_.model,
      .space_version = codegen::kSpaceVersion,
      .name = fmt::format("{} #{} to #{}", wanted.label(), run.first + 1, run.end),
      .sizes = wanted.sizes,
      .verified = build::provenance_of(device_, {store::Judge::Kind::Evaluator}),
      .config = fmt::format("family=persistent group={}", program.schedule.launches[0].local[0].constant()),
      .source = source};
  const auto [known, is_new] = verdicts_.try_emplace(tuning.address());
  if (!is_new) return known->second;
  const bool searches = options_.budget_seconds >= kLeastSecondsForRuns;
  const std::optional<store::Tuning> stored = catalog_.find<store::Tuning>(tuning.address());
  const bool has_binary = build::has_finished_binary(catalog_, device_, source);
  const bool stands = stored && !options_.retune &&
                      (beats_separate(*stored) ? has_binary : stored->verified.has_compiler_of(tuning.verified));
  if (stands) return known->second = stored;
  if (!searches && !(stored && beats_separate(*stored))) return std::nullopt;

  tune::RunTrial trial{finder.test_case(run), program, generate_separate(run.separate)};
  trial.test.baseline = generate_separate(steps);
  if (!verify::Rig::fits(device_, trial.test) || !are_right(draft, run, steps)) return std::nullopt;
  const tune::RunResult result = try_run(worker_, trial);
  totals_.compiles += 3;
  ++totals_.trials;
  if (!result.verified.is_right())
    catalog_.warn(fmt::format("{} stay separate launches: {}: {}", tuning.name, name_of(result.verified.outcome),
                              result.verified.detail));
  tuning.time_ns = result.time_ns;
  tuning.default_ns = result.separate_ns;
  tuning.noise = result.noise;
  catalog_.write([&](store::Store& store) {
    store.put(tuning);
    if (!result.verified.is_right()) return;
    store.put(store::SourceRecord{program.source});
    for (const opencl::Binary& binary : result.verified.binaries) store.put(store::BinaryRecord{source, binary});
  });
  return known->second = tuning;
}

void RunTuner::add_runs(const Case& wanted, const Draft& draft, store::Plan& plan) {
  if (wanted.definition->fusion() == nullptr) return;
  const RunFinder finder(wanted, draft, plan, totals_.built, device_.target, codegen::run_group_sizes(device_.target));
  for (const Run& run : finder.runs()) {
    std::optional<std::pair<double, store::PlanStep>> best;
    for (const std::vector<codegen::RunStep>& steps : run.candidates) {
      program::Program program = generate_persistent(steps, finder.tensors());
      const std::optional<store::Tuning> found = verdict(wanted, draft, finder, run, steps, program);
      if (!found || !beats_separate(*found) || (best && best->first <= found->time_ns)) continue;
      best = {found->time_ns,
              {found->kernel, found->address().key, found->config, found->source, std::move(program.schedule)}};
    }
    if (best) plan.runs.push_back({run.first, run.end, run.ranges, std::move(best->second)});
  }
}

}  // namespace fusion_cache::runtime
