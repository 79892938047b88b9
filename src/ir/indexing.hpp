// Picking, placing and ordering elements. A negative index counts from the end. IDs rest on these formulas.

#pragma once

#include "ir/term.hpp"

namespace fusion_cache::ir {

/// An index that is out of range is clamped, here and in `take_along_axis` and `gather`.
Term take(const Term& x, const Term& indices, std::size_t axis);
/// The indices have the rank of `x`, and on the other axes the two broadcast.
Term take_along_axis(const Term& x, const Term& indices, std::size_t axis);
/// NumPy's `x[:, i, j]`: the indices broadcast together, and their shape takes the place of the axes from `axis` on.
Term gather(const Term& x, const std::vector<Term>& indices, std::size_t axis);

/// `x`, with each update put where its index says along the axis. The indices have the rank of `x`. They and the
/// updates broadcast on the other axes. `join` is `+`, `*`, `minimum` or `maximum`; without one, the last update of an
/// element replaces it. An update whose index is out of range is dropped.
Term scatter(const Term& x, std::size_t axis, const Term& indices, const Term& updates, std::optional<Op> join);
/// The same for NumPy's `x[i, j] = updates`.
Term index_put(const Term& x, const std::vector<Term>& indices, const Term& updates, std::optional<Op> join);

/// The index as `i64` counted from the start. It may be out of range.
Term from_start(const Term& index, const Size& extent);

/// Stable. NaN counts as the greatest value.
Term argsort(const Term& x, std::size_t axis, bool descending);
Term sort(const Term& x, std::size_t axis, bool descending);

struct TopK {
  Term values;
  Term indices;
};

/// In order, with the earlier of two equal elements first. `k` must be at most the length of the axis.
TopK topk(const Term& x, const Size& k, std::size_t axis, bool largest);

}  // namespace fusion_cache::ir
