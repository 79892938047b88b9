#include "ir/windows.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "ir/indexing.hpp"

namespace fusion_cache::ir {
namespace {

void expect_image(const Term& x, std::size_t spatial_axes) {
  if (x.rank() != spatial_axes + 2) {
    refuse("windows over {} axes need a tensor of rank {}, with a batch and channels first, and got {}", spatial_axes,
           spatial_axes + 2, to_string(x.shape(), x.graph().symbol_names));
  }
}

/// Puts `dilation - 1` zeros between the elements of an axis.
Term dilated(const Term& x, std::size_t axis, std::int64_t dilation) {
  Shape apart = x.shape();
  apart.insert(apart.begin() + static_cast<std::ptrdiff_t>(axis) + 1, 1);
  Shape joined = x.shape();
  joined[axis] = joined[axis] * dilation;
  return pad(pad(x.reshaped(apart), axis + 1, 0, dilation - 1, x.constant(0)).reshaped(joined), axis, 0, 1 - dilation,
             x.constant(0));
}

/// Deals the taps of a spatial axis out to `stride` phases, which become the innermost part of the output channels.
Term split_into_phases(const Term& weights, std::size_t axis, std::int64_t stride) {
  Shape shape = weights.shape();
  const Size taps = ceil_divide(shape[axis], stride);
  const Term padded = pad(weights, axis, 0, taps * stride - shape[axis], weights.constant(0));
  const Shape dealt{shape[0], element_count(part_of(shape, 1, axis)), taps, stride,
                    element_count(part_of(shape, axis + 1, shape.size()))};
  shape[0] = shape[0] * stride;
  shape[axis] = taps;
  return padded.reshaped(dealt).transposed({0, 3, 1, 2, 4}).reshaped(shape);
}

}  // namespace

Term unfold(const Term& x, std::size_t axis, const Sliding& sliding, const Term& fill) {
  return {x.graph(), x.graph().add(Op::Unfold, {x.id(), fill.id()},
                                   {static_cast<std::int64_t>(axis), sliding.size, sliding.stride, sliding.dilation},
                                   {sliding.before, sliding.after})};
}

Term unfold_image(Term x, const Slidings& slidings, const Term& fill) {
  expect_image(x, slidings.size());
  for (std::size_t i = 0; i < slidings.size(); ++i) x = unfold(x, i + 2, slidings[i], fill);
  return x;
}

Term pad(const Term& x, std::size_t axis, const Size& before, const Size& after, const Term& fill) {
  if (before == 0 && after == 0) return x;
  const Term padded = unfold(x, axis, {.before = before, .after = after}, fill);
  return padded.reshaped(part_of(padded.shape(), 0, x.rank()));
}

Term folded_into(const Term& position, const Size& extent, Border border) {
  if (border == Border::Edge) return f("clip", position, 0, position.size(extent - 1));
  if (border == Border::Wrap) return f("%", position, position.size(extent));
  // With one element the period is 0, and so is the remainder.
  const Size period = border == Border::Reflect ? extent * 2 - 2 : extent * 2;
  const Term phase = f("%", position, position.size(period));
  return f("minimum", phase, position.size(border == Border::Reflect ? period : period - 1) - phase);
}

Term pad(const Term& x, std::size_t axis, const Size& before, const Size& after, Border border) {
  if (before == 0 && after == 0) return x;
  const Term all = x.positions(x.extent(axis) + before + after);
  return take(x, folded_into(all - all.size(before), x.extent(axis), border), axis);
}

Term conv(const Term& x, const Term& weights, const Slidings& slidings, std::int64_t groups) {
  expect_image(x, slidings.size());
  std::vector<std::int64_t> integers{groups};
  Shape padding;
  for (const Sliding& sliding : slidings) {
    append(integers, {sliding.stride, sliding.dilation});
    append(padding, {sliding.before, sliding.after});
  }
  return {x.graph(), x.graph().add(Op::Conv, {x.id(), weights.id()}, integers, padding)};
}

// Each phase of the stride is an ordinary convolution with its own taps, so no zeros are put between the inputs.
Term conv_transpose(const Term& x, const Term& weights, const Slidings& slidings, std::int64_t groups) {
  expect_image(x, slidings.size());
  Shape shape = weights.shape();
  const std::optional<Size> in =
      shape.size() == x.rank() && groups > 0 ? shape[0].divided_exactly(groups) : std::nullopt;
  if (!in || shape[0] != x.extent(1) || !std::all_of(shape.begin() + 2, shape.end(), std::mem_fn(&Size::is_constant))) {
    refuse(
        "'conv_transpose' with groups={} cannot apply the weights {} to {}: they must be [in, out / groups, ...] "
        "with a kernel of constant size, and the groups must divide in",
        groups, to_string(shape, x.graph().symbol_names), to_string(x.shape(), x.graph().symbol_names));
  }
  const Size out = shape[1] * groups;
  Term w =
      weights.reshaped({groups, *in, shape[1], element_count(std::span(shape).subspan(2))}).transposed({0, 2, 1, 3});
  shape[0] = out;
  shape[1] = *in;
  w = w.reshaped(shape);

  Slidings full;
  for (const Sliding& given : slidings) {
    if (given.stride < 1 || given.dilation < 1) refuse("'conv_transpose' needs strides and dilations of at least 1");
    const std::size_t axis = full.size() + 2;
    if (given.stride > 1 && given.dilation > 1) w = dilated(w, axis, given.dilation);
    if (given.stride > 1) w = split_into_phases(w, axis, given.stride);
    w = w.sliced(axis, {}, {}, -1);
    const std::int64_t dilation = given.stride > 1 ? 1 : given.dilation;
    const Size reach = (w.extent(axis) - 1) * dilation;
    full.push_back({.dilation = dilation, .before = reach, .after = reach});
  }
  const Term phases = conv(x, w, full, groups);

  // From [batch, out, phases..., positions...] to [batch, out, position, phase, ...].
  Shape apart{x.extent(0), out};
  Shape joined = apart;
  std::vector<std::int64_t> order{0, 1};
  for (std::size_t i = 0; i < slidings.size(); ++i) {
    apart.emplace_back(slidings[i].stride);
    joined.push_back(phases.extent(i + 2) * slidings[i].stride);
    append(order, {static_cast<std::int64_t>(2 + slidings.size() + i), static_cast<std::int64_t>(2 + i)});
  }
  append(apart, part_of(phases.shape(), 2, x.rank()));
  Term y = joined == phases.shape() ? phases : phases.reshaped(apart).transposed(order).reshaped(joined);
  for (std::size_t axis = 2; axis < x.rank(); ++axis) {
    const Sliding& given = slidings[axis - 2];
    const Size whole = (x.extent(axis) - 1) * given.stride + (shape[axis] - 1) * given.dilation + 1;
    y = pad(y, axis, given.before * -1, whole - given.after - joined[axis], y.constant(0));
  }
  return y;
}

Sliding rounded_up(Sliding sliding) {
  if (!sliding.after.is_constant()) return sliding;
  const std::int64_t after = sliding.after.constant();
  sliding.after = std::max(after, std::min((sliding.after + sliding.stride).constant(), sliding.span().constant()) - 1);
  return sliding;
}

Term over_taps(Op op, const Term& windows, std::size_t count) {
  std::vector<std::int64_t> attributes{0};
  for (std::size_t axis = windows.rank() - count; axis < windows.rank(); ++axis)
    attributes.push_back(static_cast<std::int64_t>(axis));
  return windows.view(op, attributes);
}

Term max_pool(const Term& x, Slidings slidings, bool rounds_up) {
  if (rounds_up) slidings = mapped(slidings, rounded_up);
  const Term least = x.constant(x.type() == DType::Bool ? 0 : -HUGE_VAL);
  return over_taps(Op::Max, unfold_image(x, slidings, least), slidings.size());
}

Term avg_pool(const Term& x, const Slidings& slidings, bool rounds_up, bool counts_padding) {
  const Slidings used = rounds_up ? mapped(slidings, rounded_up) : slidings;
  const Term windows = unfold_image(x, used, x.constant(0));
  const bool is_padded = std::ranges::any_of(slidings, [](const Sliding& s) { return s.before != 0 || s.after != 0; });
  if (!rounds_up && (counts_padding || !is_padded)) return over_taps(Op::Mean, windows, used.size());

  // On each axis, the taps that count are those from the first at or after `low` to the last before `high`.
  Term count = x.positions(1).constant(1);
  for (std::size_t i = 0; i < used.size(); ++i) {
    const Sliding& sliding = slidings[i];
    const Term start = x.positions(windows.extent(i + 2), used.size() - i - 1) * count.size(sliding.stride);
    const auto taps_before = [&](const Size& bound) {
      const Term reached = f("//", start.size(bound + sliding.dilation - 1) - start, start.size(sliding.dilation));
      return f("clip", reached, 0, start.size(sliding.size));
    };
    const Size end = sliding.before + x.extent(i + 2);
    count =
        count * (counts_padding ? taps_before(end + sliding.after) : taps_before(end) - taps_before(sliding.before));
  }
  const DType wide = arithmetic_type(x.type());
  return (over_taps(Op::Sum, windows.as(wide), used.size()) / count.as(wide)).as(x.type());
}

}  // namespace fusion_cache::ir
