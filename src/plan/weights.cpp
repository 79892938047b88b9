#include "plan/weights.hpp"

#include <set>

namespace fusion_cache::plan {
namespace {

using ir::Op;
using ir::Shape;
using ir::Term;
using Arrangement = std::function<Term(const Term&)>;

/// As [batch, panel, depth, column in the panel], where panels of whole vectors divide the columns.
Term stored_in_panels(const Term& matrices, std::int64_t lanes) {
  const Shape shape = matrices.shape();
  const Term exact = matrices.rounded();
  for (const std::int64_t panel : {2 * lanes, lanes}) {
    const std::optional<ir::Size> panels = shape.back().divided_exactly(panel);
    if (!panels) continue;
    const Shape apart{element_count(part_of(shape, 0, shape.size() - 2)), shape[shape.size() - 2], *panels, panel};
    return exact.reshaped(apart).transposed({0, 2, 1, 3}).view(Op::Stored, {}).transposed({0, 2, 1, 3}).reshaped(shape);
  }
  return exact.view(Op::Stored, {});
}

/// The same value, with `arrange` applied to each tensor that has an element for each of the value's.
Term arranged_at_sources(const Term& value, const Arrangement& arrange) {
  ir::Graph& graph = value.graph();
  ir::Node node = graph[value.id()];
  if (node.op == Op::Tensor) return arrange(value);
  const bool moves = node.op == Op::Reshape || node.op == Op::Transpose;
  if (!moves && !ir::is_elementwise(node.op)) return value;
  const ir::Node view = node;
  for (ir::NodeId& id : node.operands) {
    const Term operand(graph, id);
    const auto through_view = [&](const Term& source) {
      const Term arranged = arrange(source.view(view.op, view.integers, view.sizes));
      return view.op == Op::Reshape ? arranged.reshaped(source.shape())
                                    : arranged.transposed(ir::inverse_of(view.integers));
    };
    if (moves || operand.shape() == view.shape)
      id = arranged_at_sources(operand, moves ? Arrangement(through_view) : arrange).id();
  }
  return {graph, graph.add(std::move(node))};
}

}  // namespace

std::vector<bool> find_constants(const ir::Descriptor& descriptor, std::size_t weights) {
  std::vector<bool> is_constant;
  is_constant.reserve(descriptor.nodes.size());
  for (const ir::Node& node : descriptor.nodes) {
    is_constant.push_back(weights > 0 && std::ranges::all_of(node.sizes, &ir::Size::is_constant) &&
                          (!node.is_parameter() || is_constant.size() + weights >= descriptor.parameter_count) &&
                          std::ranges::all_of(node.operands, [&](ir::NodeId id) { return is_constant[id]; }));
  }
  return is_constant;
}

bool is_expanded(const Term& value) {
  const auto bytes = [](const ir::Node& node) { return element_count(node.shape) * ir::bytes_of(node.type); };
  const ir::Graph& graph = value.graph();
  ir::Size spare = bytes(graph[value.id()]) * -2;
  for (std::set<ir::NodeId> left{value.id()}; !left.empty();) {
    const ir::Node& node = graph[left.extract(std::prev(left.end())).value()];
    // Padding does not count.
    if (node.op == Op::Unfold) return is_expanded({value.graph(), node.operands[0]});
    if (node.op == Op::Tensor) spare = spare + bytes(node) * 3;
    left.insert(node.operands.begin(), node.operands.end());
  }
  return !spare.is_not_negative();
}

Term stored_by_columns(const Term& factor) {
  return factor.rounded().transposed({1, 0}).view(Op::Stored, {}).transposed({1, 0});
}

Term packed(const Term& factor, const Weights& weights) {
  const std::int64_t lanes =
      std::min<std::int64_t>(16, weights.vector_bytes / std::max<std::int64_t>(4, ir::bytes_of(factor.type())));
  const auto arrange = [&](const Term& matrices) { return stored_in_panels(matrices, lanes); };
  return is_expanded(factor) ? arranged_at_sources(factor, arrange) : arrange(factor);
}

}  // namespace fusion_cache::plan
