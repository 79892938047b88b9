#include "plan/layouts.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Op;
using Order = Permuted::Order;

/// Rewrites the node's attributes for operands in this order, and gives that of its result. Nothing where it cannot.
std::optional<Order> permute(ir::Node& node, Order order, const std::vector<Permuted>& operands) {
  const Order place = ir::inverse_of(order);
  const auto moved = [&](std::int64_t axis) { return place[static_cast<std::size_t>(axis)]; };
  if (ir::is_elementwise(node.op)) return order.size() == node.shape.size() ? std::optional(order) : std::nullopt;
  if (ir::is_reduction(node.op)) {
    const ir::Node original = node;
    std::transform(node.integers.begin() + 1, node.integers.end(), node.integers.begin() + 1, moved);
    // A position counts through the reduced axes in their written order.
    if ((node.op == Op::ArgMin || node.op == Op::ArgMax) &&
        !std::is_sorted(node.integers.begin() + 1, node.integers.end())) {
      node = original;
      return std::nullopt;
    }
    std::sort(node.integers.begin() + 1, node.integers.end());
    if (node.keepdims()) return order;
    std::erase_if(order, [&](std::int64_t axis) { return original.reduces(static_cast<std::size_t>(axis)); });
    return mapped(order, [&](std::int64_t axis) -> std::int64_t {
      return std::ranges::count_if(order, [&](std::int64_t other) { return other < axis; });
    });
  }
  // Padding leaves a last axis of 1, which a reshape drops.
  if (node.op == Op::Reshape && order.back() + 1 == std::ssize(order) &&
      node.shape == part_of(operands[0].in({}).shape(), 0, order.size() - 1)) {
    order.pop_back();
    node.sizes = part_of(operands[0].term.shape(), 0, order.size());
    return order;
  }
  const bool takes_lines = node.op == Op::Take && operands[1].term.rank() == 1 && !operands[0].order.empty();
  if (!takes_lines && node.op != Op::Slice && node.op != Op::Concat && node.op != Op::Unfold) return std::nullopt;
  node.integers[0] = moved(node.integers[0]);
  if (node.op == Op::Unfold) order.push_back(std::ssize(order));
  return order;
}

}  // namespace

Order Permuted::channels_last(std::size_t rank) {
  Order order = tabulated(static_cast<std::int64_t>(rank), std::identity());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

ir::Term Permuted::in(const Order& wanted) const {
  if (wanted == order || term.rank() == 0) return term;
  const ir::Term value = term.transposed(ir::inverse_of(order));
  return wanted.empty() ? value : value.raised_to(wanted.size()).transposed(wanted);
}

Permuted apply_permuted(ir::Node node, const std::vector<Permuted>& operands, ir::Graph& graph) {
  const auto leader = std::ranges::find_if(operands, [](const Permuted& operand) { return !operand.order.empty(); });
  std::optional<Order> order;
  if (leader != operands.end()) {
    if (node.op == Op::Transpose) {
      const Order place = ir::inverse_of(leader->order);
      return {leader->term.transposed(
          mapped(node.integers, [&](std::int64_t axis) { return place[static_cast<std::size_t>(axis)]; }))};
    }
    order = permute(node, leader->order, operands);
  }
  for (std::size_t i = 0; i < operands.size(); ++i)
    node.operands[i] = operands[i].in(order && (node.op != Op::Take || i == 0) ? leader->order : Order()).id();
  const ir::Term result(graph, graph.add(std::move(node)));
  return {result, order && !std::ranges::is_sorted(*order) ? *order : Order()};
}

}  // namespace fusion_cache::plan
