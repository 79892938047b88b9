#include "ir/derivatives.hpp"

#include <numeric>
#include <set>

#include "base/fail.hpp"
#include "ir/derivatives_elementwise.hpp"
#include "ir/derivatives_layers.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::ir {
namespace {

/// Sums over the axes along which `shape` was broadcast.
Term summed_to(Term term, const Shape& shape) {
  const Shape from = term.shape();
  std::vector<std::int64_t> attributes{1};
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const std::size_t back = from.size() - axis;
    if (from[axis] != 1 && (back > shape.size() || shape[shape.size() - back] == 1))
      attributes.push_back(static_cast<std::int64_t>(axis));
  }
  return (attributes.size() > 1 ? term.view(Op::Sum, attributes) : term).reshaped(shape);
}

Term swapped(const Term& matrices) {
  std::vector<std::int64_t> order(matrices.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::iter_swap(order.end() - 1, order.end() - 2);
  return matrices.view(Op::Transpose, order);
}

Shape with_axis(Shape shape, std::size_t from_end) {
  shape.insert(shape.end() - static_cast<std::ptrdiff_t>(from_end), 1);
  return shape;
}

/// One node, seen from the gradient `g_` at its result `r_`.
class PullBack {
 public:
  PullBack(Graph& graph, const Node& node, NodeId result, NodeId dy)
      : graph_(graph),
        node_(node),
        operands_(mapped(node.operands, [&](NodeId id) { return Term(graph, id); })),
        x_(operands_[0]),
        r_(graph, result),
        g_(graph, dy) {}

  /// In any shape that the operand broadcasts to.
  [[nodiscard]] std::optional<Term> to(std::size_t which) const {
    if (is_layer(node_.op)) return layer_pull_back(node_, operands_, which, r_, g_);
    switch (operation(node_.op).category) {
      case Category::View: return view(which);
      case Category::Reduction: return reduction();
      case Category::RowFunction: return operands_.size() == 1 ? softmax() : normalisation(which);
      case Category::Product: return product(which);
      default: return elementwise_pull_back(node_.op, operands_, which, r_, g_);
    }
  }

 private:
  [[nodiscard]] Term positions(const Size& count) const { return {graph_, graph_.add(Op::Arange, {}, {}, {count})}; }

  [[nodiscard]] Term view(std::size_t which) const {
    switch (node_.op) {
      case Op::Slice: return slice();
      case Op::Take: return take();
      case Op::Concat: return concat(which);
      case Op::Reshape: return g_.reshaped(x_.shape());
      case Op::Transpose: return g_.view(Op::Transpose, inverse_of(node_.integers));
      default: return g_;
    }
  }

  /// Each element of the operand looks up the one that was picked from it, if any.
  [[nodiscard]] Term slice() const {
    const Shape shape = x_.shape();
    const std::size_t axis = node_.axis();
    const auto [first, count, step] = slice_range(node_, shape[axis]);
    if (count == 0) return g_.constant(0).stretched(shape);
    const Term all = positions(shape[axis]);
    const Term distance = step > 0 ? all - all.size(first) : all.size(first) - all;
    const Term stride = all.size(std::abs(step));
    const Term index = std::abs(step) == 1 ? distance : f("//", distance, stride);
    Term is_picked = (0 <= index) & (index < all.size(count));
    if (std::abs(step) != 1) is_picked = is_picked & equal(index * stride, distance);
    Shape along(shape.size() - axis, 1);
    along[0] = shape[axis];
    return where(is_picked.reshaped(along), {graph_, graph_.add(Op::Take, {g_.id(), index.id()}, {node_.integers[0]})},
                 0);
  }

  /// Each row of the table sums over the indices that name it. That needs no atomics, and takes rows times indices.
  [[nodiscard]] Term take() const {
    const Shape shape = x_.shape();
    const std::size_t axis = node_.axis();
    const Size count = element_count(operands_[1].shape());
    const Term rows = positions(shape[axis]).reshaped({shape[axis], 1, 1});
    Term given = operands_[1].reshaped({count, 1});
    if (given.type() == DType::U64) given = f("minimum", given, 0x1p62);
    given = given.as(DType::I64);
    const Term index =
        f("clip", where(given < 0, given + rows.size(shape[axis]), given), 0, rows.size(shape[axis] - 1));
    const Term parts = g_.reshaped(
        {element_count(std::span(shape).first(axis)), 1, count, element_count(std::span(shape).subspan(axis + 1))});
    return where(equal(rows, index), parts, 0).view(Op::Sum, {0, 2}).reshaped(shape);
  }

  [[nodiscard]] Term concat(std::size_t which) const {
    Size start = 0;
    for (std::size_t i = 0; i < which; ++i) start = start + operands_[i].shape()[node_.axis()];
    const Shape shape = operands_[which].shape();
    return Term(graph_, graph_.slice(g_.id(), node_.axis(), start, start + shape[node_.axis()], 1)).reshaped(shape);
  }

  [[nodiscard]] Term over_same_axes(Op op, const Term& term) const {
    std::vector<std::int64_t> attributes = node_.integers;
    attributes[0] = 1;
    return term.view(op, attributes);
  }

  /// On a tape, the result is a parameter, and the planner cannot see what it was made from.
  [[nodiscard]] bool is_result_stored() const { return graph_[r_.id()].is_parameter(); }

  [[nodiscard]] Term softmax_of_operand() const {
    std::vector<std::int64_t> attributes = node_.integers;
    attributes[0] = 0;
    return x_.view(Op::Softmax, attributes);
  }

  [[nodiscard]] Term reduction() const {
    const Shape shape = x_.shape();
    Shape kept = shape;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) kept[axis] = node_.reduces(axis) ? 1 : kept[axis];
    const Term g = g_.reshaped(kept);
    const Term count = g.size(element_count(reduced_extents(node_, shape)));
    switch (node_.op) {
      case Op::Sum: return g.stretched(shape);
      case Op::Mean: return (g / count).stretched(shape);
      case Op::Var: return (x_ - over_same_axes(Op::Mean, x_)) * (2 * g / count);
      // Beside a large peak, a stored result has lost the logarithm of the sum.
      case Op::LogSumExp: return g * (is_result_stored() ? softmax_of_operand() : f("exp", x_ - r_.reshaped(kept)));
      case Op::Prod: {
        const Term is_zero = equal(x_, 0);
        const Term zeros = over_same_axes(Op::Sum, is_zero);
        const Term nonzero = where(is_zero, 1, x_);
        return where(equal(zeros, is_zero.as(DType::I64)), g * over_same_axes(Op::Prod, nonzero) / nonzero, 0);
      }
      default: {
        // Ties share the gradient. The extreme is found again, since a stored narrow float has been rounded.
        const Term is_extreme = equal(x_, over_same_axes(node_.op, x_));
        return where(is_extreme, g / over_same_axes(Op::Sum, is_extreme.as(g.type())), 0);
      }
    }
  }

  [[nodiscard]] Term softmax() const {
    if (node_.op == Op::Softmax) return r_ * (g_ - over_same_axes(Op::Sum, g_ * r_));
    // `exp` would magnify the rounding of a stored narrow float.
    const bool is_rounded = is_result_stored() && is_narrow_float(r_.type());
    return g_ - (is_rounded ? softmax_of_operand() : f("exp", r_)) * over_same_axes(Op::Sum, g_);
  }

  [[nodiscard]] Term normalisation(std::size_t which) const {
    const bool is_centred = node_.op == Op::LayerNorm;
    if (is_centred && which == 2) return g_;
    const auto row_mean = [](const Term& term) { return term.view(Op::Mean, {1, std::ssize(term.shape()) - 1}); };
    const Term centred = is_centred ? x_ - row_mean(x_) : x_;
    const Term variance = row_mean(centred * centred);
    const Term scale = f("rsqrt", variance + operands_.back());
    if (which == 1) return g_ * (centred * scale);
    const Term direct = g_ * operands_[1] * scale;
    const Term through_scale = direct * centred * (-0.5 * scale * scale);
    if (which != 0) return through_scale;
    const Term total = summed_to(direct, x_.shape()) +
                       centred * (summed_to(through_scale, variance.shape()) * 2 / x_.size(x_.shape().back()));
    return is_centred ? total - row_mean(total) : total;
  }

  [[nodiscard]] Term product(std::size_t which) const {
    Term a = operands_[0];
    Term b = operands_[1];
    Term g = g_;
    if (b.shape().size() == 1)
      std::tie(b, g) = std::pair(b.reshaped(with_axis(b.shape(), 0)), g.reshaped(with_axis(g.shape(), 0)));
    if (a.shape().size() == 1)
      std::tie(a, g) = std::pair(a.reshaped(with_axis(a.shape(), 1)), g.reshaped(with_axis(g.shape(), 1)));
    if (which == 0) return summed_to(f("@", g, swapped(b)), a.shape()).reshaped(operands_[0].shape());
    // Batches that share one right factor are just more depth.
    if (const Shape left = a.shape(); b.shape().size() == 2) {
      const Size rows = element_count(std::span(left).first(left.size() - 1));
      a = a.reshaped({rows, left.back()});
      g = g.reshaped({rows, b.shape().back()});
    }
    return summed_to(f("@", swapped(a), g), b.shape()).reshaped(operands_[1].shape());
  }

  Graph& graph_;
  Node node_;
  std::vector<Term> operands_;
  Term x_;
  Term r_;
  Term g_;
};

}  // namespace

std::optional<NodeId> pull_back(Graph& graph, const Node& node, std::size_t which, NodeId result, NodeId dy) {
  const Term operand(graph, node.operands[which]);
  if (!is_float(operand.type()) || !is_float(graph[result].type)) return std::nullopt;
  const std::optional<Term> flow = PullBack(graph, node, result, dy).to(which);
  return flow ? std::optional(summed_to(*flow, operand.shape()).as(operand.type()).id()) : std::nullopt;
}

std::vector<NodeId> gradients(Graph& graph, NodeId y, NodeId dy, const std::vector<NodeId>& xs) {
  // The order decides how a node's gradients are added up, and so the ID.
  std::vector<NodeId> order = graph.canonical_order({y});
  std::set<NodeId> depends(xs.begin(), xs.end());
  for (const NodeId id : order) {
    if (std::ranges::any_of(graph[id].operands, [&](NodeId operand) { return depends.contains(operand); }))
      depends.insert(id);
  }
  std::ranges::reverse(order);

  std::map<NodeId, NodeId> found{{y, dy}};
  for (const NodeId id : order) {
    if (!found.contains(id)) continue;
    const Node node = graph[id];
    for (std::size_t which = 0; which < node.operands.size(); ++which) {
      if (!depends.contains(node.operands[which])) continue;
      const std::optional<NodeId> flow = pull_back(graph, node, which, id, found.at(id));
      if (!flow) continue;
      const auto [total, is_first] = found.emplace(node.operands[which], *flow);
      if (!is_first) total->second = graph.add(Op::Add, {total->second, *flow});
    }
  }
  return mapped(xs, [&](NodeId x) {
    return found.contains(x) ? found.at(x) : Term(graph, x).constant(0).stretched(Shape(graph[x].shape)).id();
  });
}

}  // namespace fusion_cache::ir
