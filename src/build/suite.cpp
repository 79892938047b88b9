#include "build/suite.hpp"

#include "base/collections.hpp"
#include "base/system.hpp"

namespace fusion_cache::build {
namespace {

using Kind = Command::Kind;
using store::Outcome;
using verify::Layout;
using verify::Spikes;

// Elements that the evaluator may compute for each output.
constexpr std::int64_t kProbeWork = 30'000;
constexpr std::int64_t kEdgeWork = 20'000;
constexpr std::int64_t kQuickWork = 100'000;
constexpr std::int64_t kFurtherWork = 600'000;
constexpr std::int64_t kMainWork = 3'000'000;
/// Where rows are very long, ranges are chosen on shorter ones.
constexpr std::int64_t kLargestProbedSize = 1024;

/// The sweep over a bucket's sizes ends early for a slow kernel, and sooner for a large one, whose data is slow to
/// make.
constexpr double kSweepSeconds = 10;
constexpr double kLargeSweepSeconds = 0.5;
constexpr std::int64_t kLargeBytes = 4 << 20;

Reply load_into(Runner& runner, const Command& command, const Hash& key) {
  Reply reply = runner.ask(command);
  runner.loaded = reply.is_right() ? key : Hash{};
  return reply;
}

std::string describe(const Problem& problem, const Recipe& recipe) {
  std::string text = problem.definition().signature().describe(recipe.sizes);
  if (text.empty()) text = "other data";
  if (recipe.layout == Layout::Scattered) text += ", strided";
  return recipe.spikes == Spikes::None ? text : text + ", large values at the corners";
}

}  // namespace

Recipe Suite::main_recipe() const {
  const bool is_quick = effort_ == Effort::Quick;
  const Layout strided = is_quick ? Layout::Scattered : Layout::Padded;
  Recipe recipe{.sizes = problem_.identity().sizes,
                .layout = !problem_.is_generated()            ? Layout::Plain
                          : problem_.identity().variant.dense ? Layout::Aligned
                                                              : strided,
                .ranges = ranges_,
                .work = is_quick ? kQuickWork : kMainWork,
                .baseline = stand_in_.empty() ? baseline_ : stand_in_};
  if (recipe.layout == Layout::Scattered && !fits(recipe)) recipe.layout = Layout::Padded;
  return recipe;
}

Layout Suite::hardest_layout() const {
  const Layout layout = main_recipe().layout;
  if (layout == Layout::Aligned) return device_.target.is_cpu ? Layout::Element : Layout::Word;
  return layout == Layout::Padded ? Layout::Scattered : layout;
}

bool Suite::has_other_data() const {
  // Expected values belong to the one set of data that they were made from.
  return problem_.random_inputs() > 0 &&
         (problem_.is_generated() || load_main_.value().test.value().baseline || problem_.definition().reference);
}

std::vector<Recipe> Suite::further_recipes() const {
  Recipe recipe = main_recipe();
  recipe.work = kFurtherWork;
  recipe.layout = hardest_layout();
  std::vector<std::vector<std::int64_t>> all_sizes = problem_.other_sizes();
  if (all_sizes.empty() && has_other_data()) all_sizes.push_back(recipe.sizes);

  std::vector<Recipe> recipes;
  for (const std::vector<std::int64_t>& sizes : all_sizes) {
    recipe.sizes = sizes;
    recipe.seed += has_other_data() ? 1U : 0U;
    recipes.push_back(recipe);
  }
  if (!problem_.reduces() || recipes.empty()) return recipes;
  std::vector<std::vector<std::int64_t>> spiked{problem_.identity().sizes};
  if (!problem_.has_slow_reference()) intern(spiked, all_sizes.front());
  for (const std::vector<std::int64_t>& sizes : spiked) {
    for (const Spikes spikes : {Spikes::HighAtEnd, Spikes::HighAtStart})
      recipes.push_back({sizes, recipe.layout, ranges_, recipe.seed, spikes, kQuickWork});
  }
  return recipes;
}

bool Suite::fits(const Recipe& recipe) const {
  return verify::Rig::fits(device_, verify::TestCase::shaped(problem_.definition().signature(), recipe.sizes,
                                                             recipe.layout, problem_.identity().variant));
}

std::string_view Suite::obstacle() const {
  const definition::Definition& definition = problem_.definition();
  if (!problem_.is_generated() && definition.own_kernel()->description.has_data_callback && !definition.data)
    return "its test data comes from a callback, which only the program that describes it has";
  return fits({problem_.identity().sizes, problem_.identity().variant.dense ? Layout::Aligned : Layout::Padded})
             ? ""
             : "its tensors take more than half of the device's memory";
}

Reply Suite::choose_data(Runner& runner) {
  Recipe probe = main_recipe();
  probe.work = kProbeWork;
  const auto shorter = mapped(probe.sizes, [](std::int64_t size) { return std::min(size, kLargestProbedSize); });
  if (problem_.has_slow_reference() && problem_.definition().signature().accepts(shorter) &&
      !problem_.definition().classifier().is_emptied(shorter))
    probe.sizes = shorter;

  Reply failure;
  bool changes_anything = problem_.is_generated();
  const auto evidence = [&](const std::vector<verify::ValueRange>& ranges) -> double {
    probe.ranges = ranges;
    if (!failure.is_right()) return 0;
    if (problem_.is_generated()) return evidence_of(problem_.test_case(probe));
    const Command command{.kind = Kind::Load, .test = problem_.test_case(probe)};
    Reply reply = load_into(runner, command, {});
    if (!reply.is_right()) failure = reply;
    changes_anything = changes_anything || reply.evidence || !command.test->baseline;
    return reply.evidence.value_or(0);
  };
  const bool mixes = effort_ == Effort::Thorough || !problem_.is_generated();
  verify::ChosenData chosen = verify::choose_data(problem_.random_inputs(), mixes, evidence);
  if (!failure.is_right() && chosen.evidence < verify::kLeastEvidence) return failure;
  if (!changes_anything)
    return {Outcome::Wrong, "the reference changes no output, so nothing can be checked against it"};
  ranges_ = std::move(chosen.ranges);
  is_blind_ = chosen.evidence < verify::kLeastEvidence;
  load_main_ = {.kind = Kind::Load, .test = problem_.test_case(main_recipe())};
  return {};
}

Reply Suite::load(Runner& runner) {
  {
    const std::lock_guard lock(mutex_);
    Reply reply = load_main_ ? Reply{} : choose_data(runner);
    if (reply.group_limit > 0 && baseline_.empty()) {
      const std::vector<std::string> fitting = problem_.configs_within(reply.group_limit);
      stand_in_ = fitting.empty() ? "" : fitting[0];
      if (!fitting.empty()) reply = choose_data(runner);
    }
    if (!reply.is_right()) return reply;
  }
  const Hash key = hash_of(problem_.key(), effort_, baseline_);
  return runner.loaded == key ? Reply{} : load_into(runner, *load_main_, key);
}

Reply Suite::run(Runner& runner, const Recipe& recipe, const Command& check) const {
  if (!fits(recipe)) return {};
  Reply reply = load_into(runner, {.kind = Kind::Load, .test = problem_.test_case(recipe)}, {});
  // Where the reference itself cannot run, the kernel is not meant for these sizes.
  if (reply.outcome == Outcome::LaunchFailed) return {};
  if (reply.is_right()) reply = runner.ask(check);
  if (!reply.is_right()) reply.detail = fmt::format("with {}: {}", describe(problem_, recipe), reply.detail);
  return reply;
}

Reply Suite::sweep_edges(Runner& runner, const Command& whole_check) const {
  const std::vector<std::vector<std::int64_t>> all_sizes = problem_.edge_sizes();
  if (all_sizes.size() < 2 || problem_.has_slow_reference()) return {};
  const bool is_large = problem_.shape().bytes() > kLargeBytes;
  const double seconds = is_large ? kLargeSweepSeconds : kSweepSeconds;
  const Command check = is_large ? Command{Kind::Check, whole_check.slot} : whole_check;
  Recipe recipe = main_recipe();
  recipe.work = kEdgeWork;
  recipe.layout = hardest_layout();
  const Stopwatch clock;
  for (std::size_t i = 0; i < all_sizes.size() && clock.seconds() < seconds; ++i) {
    recipe.sizes = all_sizes[i];
    for (const Spikes spikes :
         problem_.reduces() ? std::vector{Spikes::HighAtEnd, Spikes::HighAtStart} : std::vector{Spikes::None}) {
      recipe.spikes = spikes;
      recipe.seed += has_other_data() ? 1U : 0U;
      if (Reply reply = run(runner, recipe, check); !reply.is_right()) return reply;
    }
  }
  return {};
}

Reply Suite::verify(Runner& runner, std::uint32_t slot, std::optional<std::uint32_t> peer) {
  const Command check{.kind = Kind::CheckWhole, .slot = slot, .peer = peer};
  Reply reply = load(runner);
  if (reply.is_right() && effort_ == Effort::Thorough) {
    reply = runner.ask(check);
    for (const Recipe& recipe : further_recipes()) {
      if (reply.is_right()) reply = run(runner, recipe, check);
    }
    if (reply.is_right()) reply = sweep_edges(runner, check);
    if (reply.is_right()) reply = load(runner);
  }
  return reply.is_right() ? runner.ask({.kind = Kind::Finish, .slot = slot, .verify = true}) : reply;
}

}  // namespace fusion_cache::build
