#include "definition/size_search.hpp"

#include <algorithm>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "plan/variant.hpp"

namespace fusion_cache::definition {
namespace {

using ir::Condition;
using ir::Size;

/// Bisection visits fewer than two parts for each set of sizes, so it is complete for cells of half as many.
constexpr std::int64_t kStepsForCell = 8192;
/// Past this many for a line, bounds evidently do not help, and cells get few steps.
constexpr std::int64_t kStepsForLine = 2'000'000;
constexpr std::int64_t kFewSteps = 256;
constexpr std::uint64_t kProbes = 256;
constexpr std::size_t kCornerDimensions = 6;
/// Every mix of alignments, for up to six dimensions.
constexpr std::size_t kMostAlignedCells = 729;

std::int64_t alignment_of(std::int64_t size) {
  return size % plan::kWideMultiple == 0 ? plan::kWideMultiple : size % plan::kMultiple == 0 ? plan::kMultiple : 1;
}

std::int64_t steps_in(const SizeRun& run) { return (run.last - run.first) / run.step; }

/// The size as it is throughout the box: without the clamps that are certain to act, or certain not to.
Size settled(const Size& size, const plan::Variant& box) {
  const auto settled_factor = [&](const Size::Factor& factor) -> Size {
    if (factor.kind == Size::Kind::Symbol) return Size::of(factor);
    Size a = settled(factor.operands[0], box);
    const Size b = settled(factor.operands[1], box);
    if (factor.kind == Size::Kind::NotNegative && box.least(a) >= 0) return a;
    if (factor.kind == Size::Kind::ForwardBound || factor.kind == Size::Kind::BackwardBound) {
      const std::int64_t shift = factor.kind == Size::Kind::BackwardBound ? 1 : 0;
      if (box.least(a) >= 0 && box.least(b - a) >= shift) return a;
      if (box.least(a) >= 0 && box.greatest(b - a) <= shift) return b - shift;
      if (box.greatest(a) < 0 && box.least(a + b) >= -shift) return a + b;
    }
    return Size::apply(factor.kind, a, b);
  };
  Size sum = size.constant();
  for (const Size::Term& term : size.terms()) {
    Size product = term.coefficient;
    for (const Size::Factor& factor : term.factors) product = product * settled_factor(factor);
    sum = sum + product;
  }
  return sum;
}

bool is_certain(const Condition& condition, const plan::Variant& box) {
  const Size margin = settled(condition.right - condition.left, box);
  return box.least(margin) >= 0 && (condition.kind == Condition::Kind::AtMost || box.greatest(margin) <= 0);
}

}  // namespace

std::optional<Strip> Strip::of(SizeRun run, std::int64_t alignment) {
  // Alignments repeat, so a run that has one has it near each end.
  for (std::int64_t tried = 1; alignment_of(run.last) != alignment; ++tried) {
    run.last -= run.step;
    if (tried == plan::kWideMultiple || run.last < run.first) return std::nullopt;
  }
  run.first = run.last - steps_in(run) * run.step;
  while (alignment_of(run.first) != alignment) run.first += run.step;
  return Strip{run, alignment};
}

std::vector<std::int64_t> largest_in(const Cell& cell) {
  return mapped(cell, [](const Strip& strip) { return strip.run.last; });
}

SizeSearch::SizeSearch(Goal goal)
    : goal_(std::move(goal)),
      margins_(mapped(goal_.all_hold, [](const Condition& condition) { return condition.right - condition.left; })),
      symbols_(mapped(margins_, std::mem_fn(&Size::symbols))) {}

bool SizeSearch::meets(const Sizes& sizes) const {
  return std::ranges::all_of(goal_.all_hold, [&](const Condition& condition) { return condition.holds(sizes); }) &&
         goal_.is_wanted(sizes);
}

bool SizeSearch::is_ruled_out(const Cell& cell) const {
  const plan::Variant box{mapped(cell, [](const Strip& strip) {
    return plan::Range{strip.run.first, strip.run.last};
  })};
  for (std::size_t i = 0; i < margins_.size(); ++i) {
    if (box.greatest(margins_[i]) < 0) return true;
    if (goal_.all_hold[i].kind == Condition::Kind::Equal && box.least(margins_[i]) > 0) return true;
  }
  return goal_.one_fails &&
         std::ranges::all_of(*goal_.one_fails, [&](const Condition& condition) { return is_certain(condition, box); });
}

std::optional<SizeSearch::Sizes> SizeSearch::bisect(const Cell& cell, std::int64_t& steps_left) const {
  if (--steps_left < 0) return std::nullopt;
  Sizes top = largest_in(cell);
  std::size_t broken = 0;
  while (broken < margins_.size() && goal_.all_hold[broken].holds(top)) ++broken;
  if (broken == margins_.size() && goal_.is_wanted(top)) return top;

  // Only the dimensions of a broken condition can mend it.
  std::size_t widest = 0;
  std::int64_t width = 0;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (steps_in(cell[i].run) <= width || (broken < margins_.size() && !contains(symbols_[broken], i))) continue;
    widest = i;
    width = steps_in(cell[i].run);
  }
  if (width == 0 || is_ruled_out(cell)) return std::nullopt;
  const auto& [run, alignment] = cell[widest];
  const std::int64_t middle = run.first + width / 2 * run.step;
  for (const SizeRun half : {SizeRun{middle + run.step, run.last, run.step}, SizeRun{run.first, middle, run.step}}) {
    Cell part = cell;
    part[widest] = Strip::of(half, alignment).value();
    if (auto found = bisect(part, steps_left)) return found;
  }
  return std::nullopt;
}

std::optional<SizeSearch::Sizes> SizeSearch::probe(const Cell& cell) const {
  const std::uint64_t corners = std::uint64_t{1} << std::min(cell.size(), kCornerDimensions);
  Random random(1);
  Sizes sizes(cell.size());
  for (std::uint64_t attempt = 0; attempt < corners + kProbes; ++attempt) {
    for (std::size_t i = 0; i < cell.size(); ++i) {
      SizeRun run = cell[i].run;
      if (attempt >= corners) {
        run.last -= random.between(0, steps_in(run)) * run.step;
      } else if (((attempt >> (i % kCornerDimensions)) & 1U) != 0) {
        run.last = run.first;
      }
      sizes[i] = Strip::of(run, cell[i].alignment).value().run.last;
    }
    if (meets(sizes)) return sizes;
  }
  return std::nullopt;
}

std::optional<SizeSearch::Sizes> SizeSearch::find(const Cell& cell) {
  const std::int64_t allowed = steps_taken_ < kStepsForLine ? kStepsForCell : kFewSteps;
  std::int64_t steps_left = allowed;
  std::optional<Sizes> found = bisect(cell, steps_left);
  steps_taken_ += allowed - steps_left;
  if (!found && steps_left < 0) found = probe(cell);
  return found;
}

std::optional<SizeSearch::Sizes> SizeSearch::find_any(const std::vector<SizeRun>& runs) {
  std::size_t cells_left = kMostAlignedCells;
  Cell cell;
  const auto extend = [&](const auto& self) -> std::optional<Sizes> {
    if (cell.size() == runs.size()) return --cells_left, find(cell);
    for (const std::int64_t alignment : {plan::kWideMultiple, std::int64_t{1}, plan::kMultiple}) {
      const SizeRun& run = runs[cell.size()];
      const std::optional<Strip> strip = run.first <= run.last ? Strip::of(run, alignment) : std::nullopt;
      if (!strip || cells_left == 0) continue;
      cell.push_back(*strip);
      if (std::optional<Sizes> found = self(self)) return found;
      cell.pop_back();
    }
    return std::nullopt;
  };
  return extend(extend);
}

}  // namespace fusion_cache::definition
