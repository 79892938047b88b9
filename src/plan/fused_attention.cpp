#include "plan/fused_attention.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "ir/attention.hpp"

namespace fusion_cache::plan {
namespace {

/// Views and scales are followed this deep.
constexpr int kLongestPath = 16;

/// A value as another one times some scalars.
struct Unscaled {
  ir::NodeId value;
  std::vector<std::pair<ir::Op, ir::NodeId>> scales = {};
};

ir::NodeId with_operand(FoldingGraph& graph, ir::Node node, std::size_t which, ir::NodeId operand) {
  node.operands[which] = operand;
  return graph.add(std::move(node));
}

/// The narrow floats that a value is, but for scales and for widening them.
std::optional<Unscaled> narrow_source(FoldingGraph& graph, ir::NodeId id, int depth = 0) {
  const ir::Node node = graph[id];
  if (ir::is_narrow_float(node.type)) return Unscaled{id};
  if (depth == kLongestPath) return std::nullopt;
  if (node.op == ir::Op::Cast || ir::is_plain_view(node)) {
    if (!ir::is_float(graph.type_of(node.operands[0]))) return std::nullopt;
    std::optional<Unscaled> inner = narrow_source(graph, node.operands[0], depth + 1);
    if (inner && node.op != ir::Op::Cast) inner->value = with_operand(graph, node, 0, inner->value);
    return inner;
  }
  if (node.op != ir::Op::Multiply && node.op != ir::Op::Divide) return std::nullopt;
  const std::size_t side = node.op == ir::Op::Multiply && graph[node.operands[0]].shape.empty() ? 1 : 0;
  if (!graph[node.operands[1 - side]].shape.empty() || node.type != DType::F32) return std::nullopt;
  std::optional<Unscaled> inner = narrow_source(graph, node.operands[side], depth + 1);
  if (inner) inner->scales.emplace_back(node.op, node.operands[1 - side]);
  return inner;
}

using Step = std::function<ir::NodeId(ir::NodeId)>;

/// `last(id)`, with it and the scales before the transposes. A product then stores its rows in their own order.
ir::NodeId before_views(FoldingGraph& graph, ir::NodeId id, const Step& last, int depth = 0) {
  const ir::Node node = graph[id];
  if (depth == kLongestPath) return last(id);
  if (node.op == ir::Op::Reshape || node.op == ir::Op::Transpose)
    return with_operand(graph, node, 0, before_views(graph, node.operands[0], last, depth + 1));
  if ((node.op != ir::Op::Multiply && node.op != ir::Op::Divide) || !graph[node.operands[1]].shape.empty())
    return last(id);
  const Step scaled = [&](ir::NodeId x) { return last(with_operand(graph, node, 0, x)); };
  return before_views(graph, node.operands[0], scaled, depth + 1);
}

/// The scores without their constant scale, and that scale.
std::pair<ir::NodeId, double> without_scale(FoldingGraph& graph, ir::NodeId id, int depth = 0) {
  const ir::Node node = graph[id];
  if (depth == kLongestPath || node.type != DType::F32) return {id, 1};
  if (ir::is_plain_view(node)) {
    const auto [inner, scale] = without_scale(graph, node.operands[0], depth + 1);
    return {with_operand(graph, node, 0, inner), scale};
  }
  if (node.op != ir::Op::Multiply && node.op != ir::Op::Where) return {id, 1};
  const std::size_t last = node.operands.size() - 1;
  const std::size_t fixed = graph[node.operands[last]].op == ir::Op::Constant ? last : last - 1;
  const std::size_t other = fixed == last ? last - 1 : last;
  if (graph[node.operands[fixed]].op != ir::Op::Constant) return {id, 1};
  const double constant = graph[node.operands[fixed]].constant().real();
  const auto [inner, scale] = without_scale(graph, node.operands[other], depth + 1);
  if (node.op == ir::Op::Multiply) {
    const bool is_moderate = constant * scale >= 0x1p-20 && constant * scale <= 0x1p20;
    return is_moderate ? std::pair(inner, constant * scale) : std::pair(id, 1.0);
  }
  // A finite fill must stay finite, since a row of nothing else has a softmax.
  if (std::isfinite(constant) && std::abs(constant / scale) > ir::greatest_finite(DType::F32)) return {id, 1};
  ir::Node masked = node;
  masked.operands[fixed] = graph.number(constant / scale, DType::F32);
  return {with_operand(graph, masked, other, inner), scale};
}

}  // namespace

ir::NodeId add_scores(FoldingGraph& graph, ir::NodeId queries, ir::NodeId keys, DType type) {
  std::optional<Unscaled> a = narrow_source(graph, queries);
  std::optional<Unscaled> b = narrow_source(graph, keys);
  // Widened factors give the same sums as the narrow ones, if both are of one type.
  const DType factors = type == DType::F32 && a && b && graph.type_of(a->value) == graph.type_of(b->value)
                            ? graph.type_of(a->value)
                            : type;
  if (!a || graph.type_of(a->value) != factors) a = Unscaled{graph.converted(queries, factors)};
  if (!b || graph.type_of(b->value) != factors)
    b = Unscaled{before_views(graph, keys, [&](ir::NodeId x) { return graph.converted(x, factors); })};
  ir::NodeId scores = graph.add(ir::Op::Scores, {a->value, b->value});
  append(a->scales, b->scales);
  for (const auto& [op, scale] : a->scales) scores = apply_to_scores(graph, op, {scores, scale});
  return scores;
}

ir::NodeId apply_to_scores(FoldingGraph& graph, ir::Op op, const std::vector<ir::NodeId>& operands) {
  if (op != ir::Op::Divide || !graph[operands[1]].shape.empty()) return graph.apply(op, operands);
  const ir::NodeId inverse = graph.apply(op, {graph.number(1, graph.type_of(operands[1])), operands[1]});
  return graph.apply(ir::Op::Multiply, {operands[0], inverse});
}

ir::NodeId with_scale_last(FoldingGraph& graph, ir::NodeId scores) {
  const auto [inner, scale] = without_scale(graph, scores);
  return scale == 1 ? inner : graph.apply(ir::Op::Multiply, {inner, graph.number(scale, DType::F32)});
}

}  // namespace fusion_cache::plan
