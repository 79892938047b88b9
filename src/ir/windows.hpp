// Sliding windows, and what is made of them. Images are [batch, channels, spatial axes...]. IDs rest on these formulas.

#pragma once

#include "ir/term.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::ir {

/// One for each spatial axis.
using Slidings = std::vector<Sliding>;

/// The axis counts the windows, and a new last axis counts their taps. `fill` is what a tap in the padding reads.
Term unfold(const Term& x, std::size_t axis, const Sliding& sliding, const Term& fill);
/// The same for each spatial axis in turn.
Term unfold_image(Term x, const Slidings& slidings, const Term& fill);

/// Negative amounts crop.
Term pad(const Term& x, std::size_t axis, const Size& before, const Size& after, const Term& fill);
/// Padding with the tensor's own elements, as NumPy names the ways.
enum class Border : std::uint8_t { Edge, Reflect, Symmetric, Wrap };
Term pad(const Term& x, std::size_t axis, const Size& before, const Size& after, Border border);
/// Where an axis of `extent` elements with this border is read for these `i64` positions.
Term folded_into(const Term& position, const Size& extent, Border border);

/// The weights are [out, in / groups, kernel...]. The slidings' sizes are not read.
Term conv(const Term& x, const Term& weights, const Slidings& slidings, std::int64_t groups);
/// The adjoint of that `conv`, so the weights are [in, out / groups, kernel...] and the padding crops the result. To
/// lengthen the result, as `output_padding` does, lessen `after`.
Term conv_transpose(const Term& x, const Term& weights, const Slidings& slidings, std::int64_t groups);

/// With more padding at the end, for a last window that is cut short but starts before the padding.
Sliding rounded_up(Sliding sliding);
Term max_pool(const Term& x, Slidings slidings, bool rounds_up);
/// What `rounds_up` adds never counts as elements.
Term avg_pool(const Term& x, const Slidings& slidings, bool rounds_up, bool counts_padding);
/// Reduces the last `count` axes, which are the taps.
Term over_taps(Op op, const Term& windows, std::size_t count);

}  // namespace fusion_cache::ir
