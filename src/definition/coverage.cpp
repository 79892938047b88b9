#include "definition/coverage.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "definition/size_search.hpp"
#include "definition/stand_in.hpp"

namespace fusion_cache::definition {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::size_t kMaxWarmSizes = 20'000;

/// The run, cut up by bucket and alignment; with `wants_all`, into single sizes. The largest come first.
std::vector<Strip> strips_of(const SizeRun& run, bool wants_all) {
  std::vector<Strip> strips;
  for (std::int64_t top = run.last; top >= run.first && strips.size() <= kMaxWarmSizes;) {
    const std::int64_t low = std::max(run.first, wants_all ? top : plan::Range::bucket_of(top).low);
    const std::int64_t bottom = top - (top - low) / run.step * run.step;
    for (const std::int64_t alignment : {plan::kWideMultiple, plan::kMultiple, std::int64_t{1}}) {
      if (const auto strip = Strip::of({bottom, top, run.step}, alignment)) strips.push_back(*strip);
    }
    top = bottom - run.step;
  }
  std::ranges::sort(strips, std::greater(), [](const Strip& strip) { return strip.run.last; });
  return strips;
}

/// Nothing where there are too many.
std::optional<std::vector<Cell>> cells_of(const Definition& definition, const WarmLine& line, bool wants_all) {
  std::vector<Cell> cells(1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    std::vector<Strip> strips;
    for (const SizeRun& run : line[i].runs)
      append(strips, strips_of(run, wants_all || definition.is_tuned_for_each_size(i)));
    if (strips.size() * cells.size() > kMaxWarmSizes) return std::nullopt;
    std::vector<Cell> longer;
    for (const Cell& cell : cells) {
      for (const Strip& strip : strips) longer.emplace_back(cell).push_back(strip);
    }
    cells = std::move(longer);
  }
  return cells;
}

std::vector<Cell> checked_cells(const Definition& definition, const WarmLine& line) {
  const ir::Signature& signature = definition.signature();
  require_sizes(signature, line);
  std::optional<std::vector<Cell>> cells = cells_of(definition, line, false);
  if (!cells) refuse("{}: a warm line covers more than {} sets of sizes", signature.name, kMaxWarmSizes);
  return std::move(*cells);
}

/// Covers the sizes that `definition` serves and that `replaced`, if there is one, does not.
std::vector<Sizes> cover(const Definition& definition, const Definition* replaced, const WarmLine& line,
                         const std::vector<Cell>& cells) {
  const plan::Classifier& classifier = definition.classifier();
  const auto is_wanted = [&](const Sizes& sizes) {
    return serves(definition, sizes) && (replaced == nullptr || !serves(*replaced, sizes));
  };
  std::vector<Sizes> emptying;
  if (classifier.can_be_emptied())
    emptying = mapped(cells_of(definition, line, true).value_or(std::vector<Cell>()), largest_in);
  std::erase_if(emptying, [&](const Sizes& sizes) { return !classifier.is_emptied(sizes) || !is_wanted(sizes); });
  if (emptying.size() > kMaxEmptying) emptying.clear();

  using Largest = std::map<plan::Variant, Sizes>;
  const auto keep = [&](Largest& largest, const Sizes& sizes) {
    Sizes& kept = largest[definition.classify(sizes, true)];
    kept = std::max(kept, sizes);
  };
  Largest largest;
  for (const Sizes& sizes : emptying) keep(largest, sizes);
  for (const Cell& cell : cells) {
    if (const Sizes top = largest_in(cell); is_wanted(top)) keep(largest, top);
  }

  SizeSearch search({conditions_for_buckets(definition),
                     replaced != nullptr ? std::optional(replaced->signature().conditions) : std::nullopt,
                     [&](const Sizes& sizes) { return is_wanted(sizes) && !classifier.is_emptied(sizes); }});
  Largest searched;
  for (const Cell& cell : cells) {
    const Sizes top = largest_in(cell);
    if (!classifier.is_emptied(top) && largest.contains(definition.classify(top, true))) continue;
    if (const auto found = search.find(cell)) keep(searched, *found);
  }
  largest.merge(searched);
  return mapped(largest, [](const auto& entry) { return entry.second; });
}

}  // namespace

void require_sizes(const ir::Signature& signature, const WarmLine& line) {
  for (std::size_t i = 0; i < signature.dimensions.size(); ++i) {
    if (!line.at(i).is_omitted()) continue;
    refuse("{0}: no size is given for dimension {1}; add a line warm({0}, {1}=...) or pass --dim {1}=N", signature.name,
           signature.dimensions[i]);
  }
}

std::vector<ir::Condition> conditions_for_buckets(const Definition& definition) {
  std::vector<ir::Condition> conditions = definition.signature().conditions;
  if (!definition.classifier().can_be_emptied()) return conditions;
  for (const ir::Node& node : definition.fusion()->descriptor.nodes) {
    for (const ir::Size& extent : node.shape) {
      if (extent.is_constant()) continue;
      const bool is_computed = extent.constant() != 0 || extent.terms().size() > 1 ||
                               std::ranges::any_of(extent.terms()[0].factors, [](const ir::Size::Factor& factor) {
                                 return factor.kind != ir::Size::Kind::Symbol;
                               });
      if (is_computed) intern(conditions, ir::Condition{ir::Condition::Kind::AtMost, 1, extent, node.op});
    }
  }
  return conditions;
}

std::vector<Sizes> sizes_covering(const Definition& definition, const WarmLine& line) {
  const std::vector<Cell> cells = checked_cells(definition, line);
  std::vector<Sizes> found = cover(definition, nullptr, line, cells);
  // A range may run into sizes that the fusion cannot take; only a line with no possible size is an error.
  if (found.empty()) definition.signature().check(largest_in(cells.front()));
  return found;
}

std::vector<Sized> launches_covering(const SharedDefinition& definition, const WarmLine& line) {
  const std::vector<Cell> cells = checked_cells(*definition, line);
  std::vector<Sized> launches;
  for (Sizes& sizes : cover(*definition, nullptr, line, cells)) launches.push_back({definition, std::move(sizes)});
  if (const SharedDefinition general = definition->stand_in ? definition->stand_in->general : nullptr) {
    for (Sizes& sizes : cover(*general, definition.get(), line, cells)) launches.push_back({general, std::move(sizes)});
  }
  // This refuses the line, unless a stand-in with its sizes compiled in takes it.
  if (launches.empty()) launches.push_back(resolve(definition, {}, largest_in(cells.front())));
  return launches;
}

}  // namespace fusion_cache::definition
