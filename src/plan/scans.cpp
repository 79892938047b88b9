#include "plan/scans.hpp"

#include <bit>
#include <cmath>

#include "ir/indexing.hpp"
#include "ir/windows.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

/// Each pass of a scan joins this many totals of the pass before.
constexpr std::int64_t kRadix = 16;
/// Up to this many updates, each element looks at them all. Beyond it they are sorted and searched.
constexpr std::int64_t kFewUpdates = 32;

/// The windows of each pass, which end at the element itself.
std::vector<ir::Sliding> passes_over(std::int64_t length) {
  std::vector<ir::Sliding> passes;
  for (std::int64_t reach = 1; reach < length; reach *= kRadix) {
    const std::int64_t taps = std::min(kRadix, divide_up(length, reach));
    passes.push_back({.size = taps, .dilation = reach, .before = (taps - 1) * reach});
  }
  return passes;
}

Term identity_of(Op reduction, const Term& x) {
  return x.constant(reduction == Op::Sum ? 0 : reduction == Op::Prod ? 1 : reduction == Op::Min ? HUGE_VAL : -HUGE_VAL);
}

/// As [before the axis, the axis, after it]. A side on which the tensor is broadcast throughout stays 1.
Term in_three_axes(const Term& x, Shape whole, std::size_t axis) {
  whole[axis] = x.extent(axis);
  Shape merged;
  for (const auto& [first, last] : {std::pair(std::size_t{0}, axis), {axis, axis + 1}, {axis + 1, whole.size()}}) {
    if (element_count(part_of(x.shape(), first, last)) == 1) std::fill(whole.data() + first, whole.data() + last, 1);
    merged.push_back(element_count(part_of(whole, first, last)));
  }
  return x.stretched(whole).reshaped(merged);
}

/// With the middle axis last, and a new one in its place.
Term set_apart(const Term& x) { return x.transposed({0, 2, 1}).reshaped({x.extent(0), 1, x.extent(2), x.extent(1)}); }

Term with_last_axis(const Term& x) { return x.reshaped({x.extent(0), x.extent(1), x.extent(2), 1}); }

/// A scatter along the middle of three axes.
struct Scatter {
  Term x;
  Term targets;
  Term updates;
  std::optional<Op> join;

  [[nodiscard]] Op reduction() const {
    return join == Op::Add                                 ? Op::Sum
           : join == Op::Multiply                          ? Op::Prod
           : ir::operation(join.value()).name == "minimum" ? Op::Min
                                                           : Op::Max;
  }
  /// Of the last axis, where `counts` holds.
  [[nodiscard]] Term total(const Term& counts, const Term& terms) const {
    return over_taps(reduction(), where(counts, terms, identity_of(reduction(), x)), 1).as(x.type());
  }
  [[nodiscard]] Term joined(const Term& other) const { return f(ir::operation(join.value()).name, x, other); }

  [[nodiscard]] Term by_comparing() const {
    const Term is_hit = equal(set_apart(targets), x.positions(x.extent(1), 2));
    if (join) return joined(total(is_hit, set_apart(updates)));
    const Term last = over_taps(Op::Max, where(is_hit, x.positions(targets.extent(1)), -1), 1);
    return where(0 <= last, take_along_axis(updates, last, 1), x);
  }

  [[nodiscard]] Term by_sorting(std::int64_t most) const {
    const Term order = argsort(targets, 1, false);
    const Term keys = take_along_axis(targets, order, 1).view(Op::Stored, {});
    const Term place = x.positions(x.extent(1), 1);
    // A binary search for the last key that is not past the place. With none, -1 reads a key that is.
    Term last = keys.constant(-1).reshaped({1, 1, 1});
    for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most))); step > 0; step /= 2) {
      const Term probe = last + last.size(step);
      last = where((probe < last.size(keys.extent(1))) & (take_along_axis(keys, probe, 1) <= place), probe, last);
    }
    const Term is_hit = equal(take_along_axis(keys, last, 1), place);
    if (!join) return where(is_hit, take_along_axis(updates, take_along_axis(order, last, 1), 1), x);
    Term totals = take_along_axis(updates, order, 1);
    for (const ir::Sliding& pass : passes_over(most)) {
      totals = total(equal(unfold(keys, 1, pass, keys.constant(0)), with_last_axis(keys)),
                     unfold(totals, 1, pass, identity_of(reduction(), x)));
    }
    return where(is_hit, joined(take_along_axis(totals, last, 1)), x);
  }
};

}  // namespace

Term expand_scan(Op op, const Term& x, std::size_t axis, std::int64_t longest) {
  const Op reduction = op == Op::CumSum ? Op::Sum : op == Op::CumProd ? Op::Prod : Op::LogSumExp;
  Term totals = in_three_axes(x, x.shape(), axis);
  for (const ir::Sliding& pass : passes_over(longest))
    totals = over_taps(reduction, unfold(totals, 1, pass, identity_of(reduction, x)), 1);
  return totals.reshaped(x.shape());
}

Term expand_scatter(const ir::Node& scatter, const Term& x, const Term& indices, const Term& updates,
                    std::int64_t most) {
  const std::size_t axis = scatter.axis();
  if (most == 0) return x;
  Shape each = updates.shape();
  each[axis] = indices.extent(axis);
  const Scatter flat{in_three_axes(x, x.shape(), axis),
                     in_three_axes(from_start(indices, x.extent(axis)), x.shape(), axis),
                     in_three_axes(updates.stretched(each), x.shape(), axis),
                     scatter.integers[1] == 0 ? std::nullopt : std::optional(static_cast<Op>(scatter.integers[1]))};
  return (most <= kFewUpdates ? flat.by_comparing() : flat.by_sorting(most)).reshaped(x.shape());
}

}  // namespace fusion_cache::plan
