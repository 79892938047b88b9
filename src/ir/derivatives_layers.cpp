#include "ir/derivatives_layers.hpp"

#include <cmath>

#include "ir/indexing.hpp"
#include "ir/windows.hpp"

namespace fusion_cache::ir {
namespace {

/// Each element adds up the taps that read it.
Term folded_back(const Term& g, const Shape& shape, std::size_t axis, const Sliding& sliding) {
  const Size count = g.extent(axis);
  if (count == 0) return g.constant(0).stretched(shape);
  const Size before = element_count(part_of(shape, 0, axis));
  const Size after = element_count(part_of(shape, axis + 1, shape.size()));
  const Term tap = g.positions(sliding.size);
  const Term start = g.positions(shape[axis], 2) + tap.size(sliding.before) - tap * tap.size(sliding.dilation);
  const Term window = f("//", start, tap.size(sliding.stride));
  const Term is_read = (0 <= window) & (window < tap.size(count)) & equal(window * tap.size(sliding.stride), start);
  const Term taps = take_along_axis(g.reshaped({before, count, after, sliding.size}),
                                    window.reshaped({1, shape[axis], 1, sliding.size}), 1);
  return over_taps(Op::Sum, where(is_read, taps, 0), 1).reshaped(shape);
}

Term convolution(const Node& node, const Term& x, const Term& w, std::size_t which, const Term& g) {
  Slidings slidings = slidings_of(node, w.shape());
  const std::int64_t groups = node.integers[0];
  if (which == 0) {
    // What the last window leaves unread is padding of the output.
    for (std::size_t axis = 2; Sliding & s : slidings) {
      s.after = (g.extent(axis) - 1) * s.stride + s.span() - s.before - x.extent(axis);
      ++axis;
    }
    return conv_transpose(g, w, slidings, groups);
  }
  const Size pixels = element_count(part_of(g.shape(), 2, g.rank()));
  const Size taps = element_count(part_of(w.shape(), 2, w.rank()));
  const Size each = w.extent(0).divided_exactly(groups).value();
  const Size batch = x.extent(0);
  const Term windows = unfold_image(x, slidings, x.constant(0)).reshaped({batch, groups, w.extent(1), pixels, taps});
  return f("@",
           g.reshaped({batch, groups, each, pixels}).transposed({1, 2, 0, 3}).reshaped({groups, each, batch * pixels}),
           windows.transposed({1, 0, 3, 2, 4}).reshaped({groups, batch * pixels, w.extent(1) * taps}))
      .reshaped(w.shape());
}

Term backwards(Op op, const Term& x, std::size_t axis) {
  return x.sliced(axis, {}, {}, -1).view(op, {static_cast<std::int64_t>(axis)}).sliced(axis, {}, {}, -1);
}

/// Past the first zero nothing flows, and at it flows what would if it were 1.
Term running_product(const Term& x, std::size_t axis, const Term& g) {
  const std::vector along{static_cast<std::int64_t>(axis)};
  const Term zeros = equal(x, 0).view(Op::CumSum, along);
  const Term is_first_zero = equal(x, 0) & equal(zeros, 1);
  const auto later = [&](const Term& factors) {
    return backwards(Op::CumSum, g * factors.view(Op::CumProd, along), axis);
  };
  return where(equal(zeros, 0), later(x) / x, where(is_first_zero, later(where(is_first_zero, 1, x)), 0));
}

/// The two signs are summed apart, as logarithms, so that nothing overflows.
Term running_logsumexp(const Term& x, std::size_t axis, const Term& r, const Term& g) {
  const auto part = [&](const Term& flow) {
    return f("exp", x + backwards(Op::LogCumSumExp, where(0 < flow, f("log", flow) - r, -HUGE_VAL), axis));
  };
  return part(g) - part(-g);
}

Term scattered(const Node& node, const std::vector<Term>& operands, std::size_t which, const Term& r, const Term& g) {
  const Term& x = operands[0];
  const Term& indices = operands[1];
  const Term& updates = operands[2];
  const std::size_t axis = node.axis();
  const auto join = static_cast<Op>(node.integers[1]);
  const Term target = from_start(indices, x.extent(axis));
  const auto at_targets = [&](const Term& y) { return take_along_axis(y, target, axis); };
  const auto flows_if = [&](const Term& counts, const Term& flow) {
    return where((0 <= target) & (target < target.size(x.extent(axis))) & counts, flow, 0);
  };
  const auto count = [&](const auto& is_such) {
    return scatter(is_such(x, r).as(DType::I64), axis, indices, is_such(updates, at_targets(r)).as(DType::I64),
                   Op::Add);
  };
  if (join == Op::Add) return which == 0 ? g : flows_if(equal(target, target), at_targets(g));
  if (node.integers[1] == 0) {
    const Term order = x.positions(indices.extent(axis), x.rank() - axis - 1);
    const Term winner = scatter(order.constant(-1).stretched(x.shape()), axis, indices, order, {});
    return which == 0 ? where(winner < 0, g, 0) : flows_if(equal(at_targets(winner), order), at_targets(g));
  }
  if (join == Op::Multiply) {
    const auto nonzero = [](const Term& y) { return where(equal(y, 0), 1, y); };
    const Term zeros = count([](const Term& y, const Term&) { return equal(y, 0); });
    const Term rest = g * scatter(nonzero(x), axis, indices, nonzero(updates), join);
    return which == 0 ? where(equal(zeros, equal(x, 0).as(DType::I64)), rest / nonzero(x), 0)
                      : flows_if(equal(at_targets(zeros), equal(updates, 0).as(DType::I64)),
                                 at_targets(rest) / nonzero(updates));
  }
  // Ties share the gradient.
  const auto is_extreme = [](const Term& y, const Term& extreme) { return equal(y.rounded(), extreme.rounded()); };
  const Term share = g / count(is_extreme).as(g.type());
  return which == 0 ? where(is_extreme(x, r), share, 0)
                    : flows_if(is_extreme(updates, at_targets(r)), at_targets(share));
}

}  // namespace

bool is_layer(Op op) {
  return op == Op::Unfold || op == Op::TakeAlong || op == Op::Conv || operation(op).category == Category::AlongAxis;
}

Term layer_pull_back(const Node& node, const std::vector<Term>& operands, std::size_t which, const Term& r,
                     const Term& g) {
  const Term& x = operands[0];
  switch (node.op) {
    case Op::Conv: return convolution(node, x, operands[1], which, g);
    case Op::CumSum: return backwards(Op::CumSum, g, node.axis());
    case Op::CumProd: return running_product(x, node.axis(), g);
    case Op::LogCumSumExp: return running_logsumexp(x, node.axis(), r, g);
    case Op::Scatter: return scattered(node, operands, which, r, g);
    case Op::Unfold:
      if (which == 0) return folded_back(g, x.shape(), node.axis(), sliding_of(node));
      return g * unfold(g.constant(0).stretched(x.shape()), node.axis(), sliding_of(node), g.constant(1));
    default: break;
  }
  Shape lines = g.shape();
  const Size extent = lines[node.axis()] = x.extent(node.axis());
  const Term index = folded_into(from_start(operands[1], extent), extent, Border::Edge);
  return scatter(g.constant(0).stretched(lines), node.axis(), index, g, Op::Add);
}

}  // namespace fusion_cache::ir
