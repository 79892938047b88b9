#include "definition/coverage.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"

namespace fusion_cache::definition {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::size_t kMaxWarmSizes = 20'000;
/// Sizes that empty a tensor share no variant, so each costs a compile.
constexpr std::size_t kMaxEmptying = 64;

/// The run's largest size in each bucket, and its largest of each alignment; with `wants_all`, all its sizes.
Sizes representatives(const SizeRun& run, bool wants_all) {
  Sizes sizes;
  for (std::int64_t top = run.last; top >= run.first && sizes.size() <= kMaxWarmSizes;) {
    const std::int64_t low = std::max(run.first, wants_all ? top : plan::Range::bucket_of(top).low);
    const std::int64_t count = (top - low) / run.step + 1;
    Sizes alignments;
    for (std::int64_t back = 0; back < std::min(count, plan::kWideMultiple); ++back) {
      const std::int64_t size = top - back * run.step;
      const std::int64_t alignment = size % plan::kWideMultiple == 0 ? plan::kWideMultiple
                                     : size % plan::kMultiple == 0   ? plan::kMultiple
                                                                     : 1;
      if (!contains(alignments, alignment)) sizes.push_back(size);
      alignments.push_back(alignment);
    }
    top = top - (count - 1) * run.step - run.step;
  }
  return sizes;
}

/// Nothing where there are too many.
std::optional<std::vector<Sizes>> combinations_of(const Definition& definition, const WarmLine& line, bool wants_all) {
  std::vector<Sizes> combinations(1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    Sizes sizes;
    for (const SizeRun& run : line[i])
      append(sizes, representatives(run, wants_all || definition.is_tuned_for_each_size(i)));
    if (sizes.size() * combinations.size() > kMaxWarmSizes) return std::nullopt;
    std::vector<Sizes> longer;
    for (const Sizes& combination : combinations) {
      for (const std::int64_t size : sizes) longer.emplace_back(combination).push_back(size);
    }
    combinations = std::move(longer);
  }
  return combinations;
}

std::vector<Sizes> emptying_sizes(const Definition& definition, const WarmLine& line) {
  if (!definition.classifier().can_be_emptied()) return {};
  std::vector<Sizes> all = combinations_of(definition, line, true).value_or(std::vector<Sizes>());
  std::erase_if(all, [&](const Sizes& sizes) {
    return !definition.classifier().is_emptied(sizes) || !definition.signature().accepts(sizes);
  });
  return all.size() <= kMaxEmptying ? all : std::vector<Sizes>();
}

}  // namespace

std::vector<Sizes> sizes_covering(const Definition& definition, const WarmLine& line) {
  const ir::Signature& signature = definition.signature();
  for (std::size_t i = 0; i < signature.dimensions.size(); ++i) {
    if (!line.at(i).empty()) continue;
    refuse("{0}: no size is given for dimension {1}; add a line warm({0}, {1}=...) or pass --dim {1}=N", signature.name,
           signature.dimensions[i]);
  }
  std::optional<std::vector<Sizes>> combinations = combinations_of(definition, line, false);
  if (!combinations) refuse("{}: a warm line covers more than {} sets of sizes", signature.name, kMaxWarmSizes);
  append(*combinations, emptying_sizes(definition, line));
  // A range may run into sizes that the fusion cannot take; only a line with no possible size is an error.
  std::map<plan::Variant, Sizes> largest;
  for (const Sizes& sizes : *combinations) {
    if (!signature.accepts(sizes)) continue;
    Sizes& kept = largest[definition.classify(sizes, true)];
    kept = std::max(kept, sizes);
  }
  if (largest.empty()) signature.check(combinations->front());
  return mapped(largest, [](const auto& entry) { return entry.second; });
}

}  // namespace fusion_cache::definition
