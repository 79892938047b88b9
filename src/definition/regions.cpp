#include "definition/regions.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "definition/coverage.hpp"
#include "definition/size_search.hpp"
#include "definition/stand_in.hpp"

namespace fusion_cache::definition {
namespace {

using Point = std::vector<std::int64_t>;
using IsWanted = std::function<bool(const Point&)>;

constexpr std::size_t kMaxRegions = 4096;
/// Sizes that no region can hold, such as those that empty a tensor, are small. They are sought among about this many.
constexpr double kSmallPoints = 20'000;

/// Where each dimension's bands start. The planner cuts a fusion otherwise for an empty tensor, and for a product of
/// one row, of a few, or of more than a tile.
std::vector<Point> band_starts(const ir::Descriptor& fusion, const WarmLine& line) {
  const Point of_rows{0, 1, 2, 17, 129};
  const Point of_batches{0, 1, 2};
  std::vector<Point> starts(line.size(), {0, 1});
  const auto refine = [&](const ir::Size& extent, const Point& finer) {
    for (const std::uint32_t symbol : extent.symbols()) {
      if (finer.size() > starts[symbol].size()) starts[symbol] = finer;
    }
  };
  for (const ir::Node& node : fusion.nodes) {
    if (node.op != ir::Op::MatMul || fusion.operand(node).shape.size() < 2) continue;
    const ir::Shape& left = fusion.operand(node).shape;
    // Batches that share the right factor are further rows. The innermost one that varies stands for them all.
    const std::size_t first = fusion.operand(node, 1).shape.size() == 2 ? 0 : left.size() - 2;
    bool is_innermost = true;
    for (std::size_t axis = left.size() - 1; axis-- > first;) {
      refine(left[axis], is_innermost ? of_rows : of_batches);
      is_innermost = is_innermost &&
                     std::ranges::all_of(left[axis].symbols(), [&](std::uint32_t i) { return line[i].is_single(); });
    }
  }
  return starts;
}

/// The buckets that the runs reach from `low` to `high`, as one range.
std::optional<plan::Range> band_of(const std::vector<SizeRun>& runs, std::int64_t low, std::int64_t high,
                                   std::int64_t multiple) {
  std::optional<plan::Range> band;
  for (const SizeRun& run : runs) {
    const std::int64_t first = run.first + divide_up(std::max<std::int64_t>(low - run.first, 0), run.step) * run.step;
    if (first > std::min(run.last, high)) continue;
    const std::int64_t last = first + (std::min(run.last, high) - first) / run.step * run.step;
    if (first % multiple != 0 || (last > first && run.step % multiple != 0)) multiple = 1;
    band = {std::min(plan::Range::bucket_of(first).low, band ? band->low : INT64_MAX),
            std::max(plan::Range::bucket_of(last).high, band ? band->high : 0), multiple};
  }
  return band;
}

std::int64_t middle_of(const plan::Range& range) {
  const double mean = std::sqrt(static_cast<double>(range.low) * static_cast<double>(range.high));
  const std::int64_t top = plan::Range::bucket_of(std::max(range.low, static_cast<std::int64_t>(mean))).high;
  return std::min(range.high, divide_up(top, range.multiple) * range.multiple);
}

/// Gives the dimensions that have formulas their sizes.
Point completed(Point point, const WarmLine& line) {
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i].formula) point[i] = line[i].formula->evaluate(point);
  }
  return point;
}

/// Sizes that `definition` serves and that `replaced`, if there is one, does not.
struct Served {
  const Definition& definition;
  const Definition* replaced = nullptr;

  bool operator()(const Point& point) const {
    return serves(definition, point) && (replaced == nullptr || !serves(*replaced, point));
  }
};

std::optional<Point> point_in(const plan::Variant& box, const WarmLine& line, const Served& served) {
  const auto is_wanted = [&](const Point& free) {
    const Point point = completed(free, line);
    return box.holds(point) && served(point) && !served.definition.classifier().is_emptied(point);
  };
  if (const Point middle = mapped(box.dimensions, middle_of); is_wanted(middle)) return completed(middle, line);

  // The search moves only the dimensions that have no formula.
  std::vector<SizeRun> runs;
  ir::Shape values;
  std::vector<ir::Condition> conditions = conditions_for_buckets(served.definition);
  for (const auto& [low, high, multiple] : box.dimensions) {
    const ir::Size symbol = ir::Size::symbol(runs.size());
    const bool is_free = line.empty() || !line[runs.size()].formula;
    values.push_back(is_free ? symbol : line[runs.size()].formula.value_or(0));
    runs.push_back(is_free ? SizeRun{divide_up(low, multiple) * multiple, high, multiple} : SizeRun{0, 0});
    conditions.push_back({ir::Condition::Kind::AtMost, low, symbol, ir::Op::Tensor});
    conditions.push_back({ir::Condition::Kind::AtMost, symbol, high, ir::Op::Tensor});
  }
  const auto substituted = [&](const std::vector<ir::Condition>& all) {
    return mapped(all, [&](const ir::Condition& one) {
      return ir::Condition{one.kind, one.left.substitute(values), one.right.substitute(values), one.source};
    });
  };
  SizeSearch search(
      {substituted(conditions),
       served.replaced != nullptr ? std::optional(substituted(served.replaced->signature().conditions)) : std::nullopt,
       is_wanted});
  const std::optional<Point> found = search.find_any(runs);
  return found ? std::optional(completed(*found, line)) : std::nullopt;
}

/// The line with each formula in terms of dimensions that have none.
WarmLine with_formulas_settled(WarmLine line, const ir::Signature& signature) {
  for (std::size_t round = 0; round < line.size(); ++round) {
    const ir::Shape known = tabulated(line.size(), [&](std::size_t i) {
      return line[i].is_single() ? line[i].runs[0].first : line[i].formula.value_or(ir::Size::symbol(i));
    });
    for (std::size_t i = 0; i < line.size(); ++i) {
      std::optional<ir::Size>& formula = line[i].formula;
      if (!formula) continue;
      if (contains(formula->symbols(), i))
        refuse("{}: the size of dimension {} depends on itself", signature.name, signature.dimensions[i]);
      formula = formula->substitute(known);
      if (formula->is_constant() && formula->constant() >= 0) line[i] = DimensionSizes::of(formula->constant());
    }
  }
  return line;
}

/// All that a formula can give in the box, as a run. None where that is only negative sizes.
std::vector<SizeRun> runs_of(const DimensionSizes& sizes, const plan::Variant& box) {
  if (!sizes.formula) return sizes.runs;
  if (box.greatest(*sizes.formula) < 0) return {};
  return {{std::max<std::int64_t>(box.least(*sizes.formula), 0), box.greatest(*sizes.formula)}};
}

std::vector<plan::Variant> boxes_of(const Definition& definition, const WarmLine& line) {
  const std::vector<Point> starts = band_starts(definition.fusion()->descriptor, line);
  std::vector<plan::Variant> boxes{{std::vector<plan::Range>(line.size())}};
  for (const bool has_formula : {false, true}) {
    for (std::size_t i = 0; i < line.size(); ++i) {
      if (line[i].formula.has_value() != has_formula) continue;
      const Point firsts = has_formula ? Point{0, 1} : starts[i];
      std::vector<plan::Variant> finer;
      for (const plan::Variant& box : boxes) {
        for (std::size_t band = 0; band < firsts.size(); ++band) {
          std::optional<plan::Range> range =
              band_of(runs_of(line[i], box), firsts[band], band + 1 < firsts.size() ? firsts[band + 1] - 1 : INT64_MAX,
                      definition.classifier().useful_multiple(i));
          if (range && range->is_exact()) range->multiple = 1;
          if (range) finer.emplace_back(box).dimensions[i] = *range;
        }
      }
      boxes = std::move(finer);
      if (boxes.size() > kMaxRegions)
        refuse("{}: a warm line covers more than {} regions of sizes", definition.signature().name, kMaxRegions);
    }
  }
  return boxes;
}

/// The line's smallest sizes for which `is_wanted` holds; none where they are too many.
std::vector<Point> small_points(const WarmLine& line, const IsWanted& is_wanted) {
  const auto varying = std::ranges::count_if(line, [](const auto& one) { return !one.formula && !one.is_single(); });
  const auto most = static_cast<std::size_t>(std::pow(kSmallPoints, 1 / static_cast<double>(varying)));
  std::vector<Point> points(1);
  for (const DimensionSizes& sizes : line) {
    Point own(sizes.formula ? 1 : 0);
    for (const SizeRun& run : sizes.runs) {
      for (std::int64_t size = run.first; size <= run.last && own.size() < most; size += run.step) own.push_back(size);
    }
    std::vector<Point> longer;
    for (const Point& point : points) {
      for (const std::int64_t size : own) longer.emplace_back(point).push_back(size);
    }
    points = std::move(longer);
  }
  for (Point& point : points) point = completed(point, line);
  std::erase_if(points, [&](const Point& point) { return std::ranges::min(point) < 0 || !is_wanted(point); });
  return points.size() <= kMaxEmptying ? points : std::vector<Point>();
}

/// A model is imported again for each of the few sizes at which its named form does not hold.
std::vector<Sized> fixed_stand_ins(const SharedDefinition& model, const WarmLine& line) {
  std::vector<Sized> launches;
  for (const Point& point : small_points(line, [&](const Point& sizes) { return !serves(*model, sizes); })) {
    try {
      launches.push_back(resolve(model, {}, point));
    } catch (const Error&) {
      // A range may run into sizes at which the model has no meaning.
      continue;
    }
  }
  return launches;
}

bool spans_buckets(const DimensionSizes& sizes) {
  return (sizes.formula && !sizes.formula->is_constant()) || std::ranges::any_of(sizes.runs, [](const SizeRun& run) {
           return plan::Range::bucket_of(run.first) != plan::Range::bucket_of(run.last);
         });
}

/// With each formula's sizes as a run of their own.
WarmLine without_formulas(const WarmLine& line, const ir::Signature& signature) {
  const plan::Variant box{mapped(
      line, [](const DimensionSizes& sizes) { return band_of(sizes.runs, 0, INT64_MAX, 1).value_or(plan::Range{}); })};
  return tabulated(line.size(), [&](std::size_t i) {
    DimensionSizes sizes{runs_of(line[i], box)};
    if (sizes.is_omitted())
      refuse("{}: the size of dimension {} is always negative", signature.name, signature.dimensions[i]);
    return sizes;
  });
}

}  // namespace

std::vector<Region> regions_covering(const SharedDefinition& definition, const WarmLine& written) {
  require_sizes(definition->signature(), written);
  const WarmLine line = with_formulas_settled(written, definition->signature());
  std::vector<Region> regions;
  const auto add_bucket = [&](const Sized& launch) {
    regions.push_back({launch, launch.definition->classify(launch.sizes, true)});
  };
  const auto cover = [&](const SharedDefinition& form, const Definition* replaced) {
    const Served served{*form, replaced};
    const auto empties = [&](const Point& point) { return form->classifier().is_emptied(point) && served(point); };
    for (const Point& point : small_points(line, empties)) add_bucket({form, point});
    for (const plan::Variant& box : boxes_of(*form, line)) {
      if (const std::optional<Point> point = point_in(box, line, served)) regions.push_back({{form, *point}, box});
    }
  };
  if (definition->fusion() == nullptr || std::ranges::none_of(line, spans_buckets)) {
    std::ranges::for_each(launches_covering(definition, without_formulas(line, definition->signature())), add_bucket);
    return regions;
  }
  cover(definition, nullptr);
  if (definition->stand_in && definition->stand_in->general) cover(definition->stand_in->general, definition.get());
  if (regions.empty()) {
    // This refuses the line, unless a stand-in with its sizes compiled in takes it.
    const auto last = [](const DimensionSizes& sizes) { return sizes.runs.back().last; };
    add_bucket(resolve(definition, {}, completed(mapped(without_formulas(line, definition->signature()), last), line)));
  } else if (definition->stand_in && definition->stand_in->fixed) {
    std::ranges::for_each(fixed_stand_ins(definition, line), add_bucket);
  }
  return regions;
}

std::optional<Point> typical_sizes(const Definition& definition, const plan::Variant& variant) {
  return point_in(variant, {}, {definition});
}

}  // namespace fusion_cache::definition
