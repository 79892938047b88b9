#include "build/problem.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "codegen/generator.hpp"
#include "opencl/keys.hpp"

namespace fusion_cache::build {
namespace {

bool is_prime(std::int64_t number) {
  for (std::int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

/// A prime number of the range's multiples, near its middle.
std::int64_t awkward_size(const plan::Range& range) {
  for (std::int64_t count = (range.low + range.high) / 2 / range.multiple; count * range.multiple >= range.low;
       --count) {
    if (is_prime(count)) return count * range.multiple;
  }
  return range.high;
}

}  // namespace

store::Judge judge_of(const definition::Definition& definition) {
  using Kind = store::Judge::Kind;
  if (definition.own_kernel() == nullptr) return {Kind::Evaluator};
  if (definition.reference) return {Kind::Callback};
  const definition::OwnKernel& kernel = definition.own_kernel()->description;
  using Argument = definition::OwnKernel::Argument;
  const bool is_given = kernel.reference || std::ranges::any_of(kernel.arguments, &Argument::has_answer);
  Hash terms = kernel.thresholds.empty() ? Hash{} : hash_of(kernel.thresholds);
  if (kernel.has_draws()) terms = hash_of(terms, mapped(kernel.arguments, std::mem_fn(&Argument::draw)));
  return {is_given ? Kind::Given : Kind::Default, terms};
}

store::Provenance provenance_of(const opencl::Device& device, const store::Judge& judge) {
  return {device.driver, device.driver_version, device.architecture, judge};
}

std::unique_ptr<Problem> Problem::make(definition::SharedDefinition definition, plan::Variant variant,
                                       std::vector<std::int64_t> sizes, const opencl::Device& device,
                                       std::string name) {
  const bool is_own = definition->own_kernel() != nullptr;
  store::Tuning identity{.kernel = definition->id(),
                         .variant = std::move(variant),
                         .device = device.model,
                         .space_version = is_own ? 0 : codegen::kSpaceVersion,
                         .name = std::move(name),
                         .sizes = std::move(sizes),
                         .verified = provenance_of(device, judge_of(*definition))};
  std::unique_ptr<Problem> problem = is_own
                                         ? own_problem(std::move(definition), std::move(identity))
                                         : generated_problem(std::move(definition), std::move(identity), device.target);
  problem->former_model_ = device.former_model;
  return problem;
}

std::vector<std::string> Problem::first_configs(std::size_t count) const {
  return tabulated(std::min(count, config_count()), [&](std::size_t position) { return config(position); });
}

std::size_t Problem::most_trials() const {
  constexpr double kNoLimit = 0x1p60;
  const definition::Budget& budget = definition_->budget;
  const double share = budget.share_of_space ? *budget.share_of_space * static_cast<double>(config_count()) : kNoLimit;
  return static_cast<std::size_t>(std::ceil(std::min({budget.trials.value_or(kNoLimit), share, kNoLimit})));
}

std::vector<std::string> Problem::configs_within(std::int64_t group_limit) const {
  // Beyond the first ones, a large space is only sampled.
  constexpr std::size_t kAllOfFirst = 256;
  const std::size_t stride = (config_count() / 2048) | 1U;
  const std::vector<std::int64_t> symbols = shape().symbols();
  const auto fits = [&](const program::Launch& launch) {
    return element_count(launch.local).evaluate(symbols) <= group_limit;
  };
  std::vector<std::string> found;
  for (std::size_t i = 0; i < config_count() && found.size() < kLeadingConfigs; i += i < kAllOfFirst ? 1 : stride) {
    try {
      if (std::ranges::all_of(program(config(i)).schedule.launches, fits)) found.push_back(config(i));
    } catch (const Error&) {
      // Its own trial will say what is wrong with it.
      continue;
    }
  }
  return found;
}

std::optional<store::Tuning> Problem::find_tuning(store::Catalog& catalog) const {
  std::optional<store::Tuning> tuning = catalog.find<store::Tuning>(identity_.address());
  if (tuning || former_model_.empty()) return tuning;
  for (store::Tuning& other : catalog.list<store::Tuning>(identity_.kernel)) {
    if (opencl::without_versions(other.device) != former_model_) continue;
    other.device = identity_.device;
    if (other.address() == identity_.address()) return std::move(other);
  }
  return std::nullopt;
}

std::optional<store::Tuning> Problem::stored_tuning(store::Catalog& catalog) const {
  using Kind = store::Judge::Kind;
  std::optional<store::Tuning> tuning = find_tuning(catalog);
  if (!tuning || !knows(tuning->config)) return std::nullopt;
  // Format 1 names no judge. But only a callback can have found fault with a default that is now its own reference.
  if (tuning->verified.judge.kind == Kind::Unknown && provenance().judge.kind == Kind::Default) {
    const auto trial = catalog.find<store::Trial>(store::Trial{key(), default_config()}.address());
    if (trial && trial->outcome == store::Outcome::Wrong) tuning->verified.judge.kind = Kind::Callback;
  }
  return tuning;
}

bool Problem::covers(const std::vector<std::int64_t>& sizes) const {
  const plan::Variant& variant = identity_.variant;
  // Sizes that empty a tensor are planned apart.
  return variant.holds(sizes) && definition_->signature().accepts(sizes) &&
         (!definition_->classifier().is_emptied(sizes) ||
          definition_->classify(sizes, false).dimensions == variant.ragged().dimensions);
}

void Problem::adopt_stored_sizes(store::Catalog& catalog) {
  if (const auto tuning = find_tuning(catalog); tuning && covers(tuning->sizes)) {
    identity_.sizes = tuning->sizes;
    identity_.name = tuning->name;
    return;
  }
  for (const store::Trial& trial : catalog.list<store::Trial>(key())) {
    if (trial.is_right() && covers(trial.sizes)) identity_.sizes = trial.sizes;
  }
}

std::vector<std::vector<std::int64_t>> Problem::other_sizes() const {
  const std::vector<plan::Range>& ranges = identity_.variant.dimensions;
  const auto least =
      mapped(ranges, [](const plan::Range& range) { return divide_up(range.low, range.multiple) * range.multiple; });
  const auto greatest = mapped(ranges, [](const plan::Range& range) { return range.high; });
  std::vector<std::vector<std::int64_t>> all;
  for (const auto& sizes : {mapped(ranges, awkward_size), least, greatest}) {
    if (sizes != identity_.sizes && covers(sizes)) intern(all, sizes);
  }
  return all;
}

std::vector<std::vector<std::int64_t>> Problem::edge_sizes() const {
  // A number of six bits is repeated through the size, so that any six neighbouring bits take all their values.
  constexpr std::int64_t kCount = 64;
  constexpr std::int64_t kRepeated = 0x41041041;
  const std::vector<plan::Range>& ranges = identity_.variant.dimensions;
  std::vector<std::vector<std::int64_t>> all;
  for (std::int64_t turn = 0; turn < kCount; ++turn) {
    // Odd steps visit every number, and each axis has its own order.
    std::int64_t step = 15;
    const auto sizes = mapped(ranges, [&](const plan::Range& range) {
      const std::int64_t first = divide_up(range.low, range.multiple);
      const std::int64_t count = std::max<std::int64_t>(range.high / range.multiple - first + 1, 1);
      step += 22;
      return (first + (turn + 1) * step % kCount * kRepeated % count) * range.multiple;
    });
    if (covers(sizes)) intern(all, sizes);
  }
  return all;
}

}  // namespace fusion_cache::build
