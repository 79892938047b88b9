#include "plan/rows.hpp"

#include "ir/typing.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::Size;

Attributes keeping_axes(Attributes attributes) {
  attributes[0] = 1;
  return attributes;
}

Size reduced_count(const FoldingGraph& graph, NodeId x, const Attributes& attributes) {
  return element_count(ir::reduced_extents({Op::Sum, {}, {}, attributes}, graph[x].shape));
}

NodeId mean(FoldingGraph& graph, NodeId x, const Attributes& attributes) {
  return graph.apply(Op::Divide, {reduce(graph, Op::Sum, x, attributes),
                                  graph.size_value(reduced_count(graph, x, attributes), graph.type_of(x))});
}

NodeId mean_square(FoldingGraph& graph, NodeId x, const Attributes& attributes) {
  return mean(graph, graph.power(x, 2), attributes);
}

NodeId centred(FoldingGraph& graph, NodeId x, const Attributes& kept) {
  return graph.apply(Op::Subtract, {x, reduce(graph, Op::BoundedMean, x, kept)});
}

NodeId below_peak(FoldingGraph& graph, NodeId x, const Attributes& kept) {
  return graph.apply(Op::Subtract, {x, reduce(graph, Op::Peak, x, kept)});
}

NodeId log_total(FoldingGraph& graph, NodeId x, const Attributes& kept) {
  return log_of_exponentials(graph, below_peak(graph, x, kept), kept);
}

NodeId softmax(FoldingGraph& graph, NodeId x, const Attributes& kept) {
  const NodeId weight = graph.apply(Op::Exp, {below_peak(graph, x, kept)});
  const NodeId total = reduce(graph, Op::Sum, weight, kept);
  return graph.apply(Op::Multiply, {weight, graph.apply(Op::Divide, {graph.number(1, graph.type_of(x)), total})});
}

NodeId normalisation(FoldingGraph& graph, Op op, const std::vector<NodeId>& operands) {
  const Attributes last_axis{1, std::ssize(graph[operands[0]].shape) - 1};
  const NodeId x = op == Op::LayerNorm ? centred(graph, operands[0], last_axis) : operands[0];
  const NodeId scale =
      graph.apply(Op::Rsqrt, {graph.apply(Op::Add, {mean_square(graph, x, last_axis), operands.back()})});
  const NodeId scaled = graph.apply(Op::Multiply, {graph.apply(Op::Multiply, {x, scale}), operands[1]});
  return op == Op::LayerNorm ? graph.apply(Op::Add, {scaled, operands[2]}) : scaled;
}

}  // namespace

NodeId reduce(FoldingGraph& graph, Op op, NodeId x, const Attributes& attributes) {
  const Size count = reduced_count(graph, x, attributes);
  const NodeId result = graph.add(op, {x}, attributes);
  if (count != 0 && count != 1) return result;
  const DType type = graph.type_of(result);
  const ir::Shape shape = graph.shape_of(result);
  if (op == Op::BoundedMean) return mean(graph, x, attributes);
  if (count == 0) return graph.filled(op == Op::Prod || op == Op::All ? 1 : op == Op::ExpRest ? -1 : 0, type, shape);
  if (op == Op::ExpRest) x = graph.apply(Op::Subtract, {graph.apply(Op::Exp, {x}), graph.number(1, type)});
  if (op == Op::ArgMin || op == Op::ArgMax) return graph.filled(0, type, shape);
  if (op == Op::Peak) {
    const double greatest = ir::greatest_finite(type);
    x = graph.call("clip", {x, graph.number(-greatest, type), graph.number(greatest, type)});
  }
  return graph.reshape(x, shape);
}

NodeId expand_reduction(FoldingGraph& graph, const Node& node, NodeId x, const ir::Shape& shape) {
  const Attributes& attributes = node.integers;
  const Attributes kept = keeping_axes(attributes);
  Op op = node.op;
  switch (op) {
    case Op::Mean: return mean(graph, x, attributes);
    case Op::Var: return mean_square(graph, centred(graph, x, kept), attributes);
    case Op::LogSumExp:
      return graph.reshape(graph.apply(Op::Add, {log_total(graph, x, kept), reduce(graph, Op::Peak, x, kept)}), shape);
    case Op::ArgMin:
    case Op::ArgMax:
      return reduce(graph, op, graph.type_of(x) == DType::Bool ? graph.converted(x, DType::U8) : x, attributes);
    default: break;
  }
  if (node.type == DType::Bool) op = op == Op::Min || op == Op::All ? Op::All : Op::Any;
  return reduce(graph, op, graph.converted(x, ir::arithmetic_type(node.type)), attributes);
}

NodeId log_of_exponentials(FoldingGraph& graph, NodeId shifted, const Attributes& kept) {
  return graph.call("log1p", {reduce(graph, Op::ExpRest, shifted, kept)});
}

NodeId log_softmax(FoldingGraph& graph, NodeId x, const Attributes& attributes) {
  const Attributes kept = keeping_axes(attributes);
  return graph.apply(Op::Subtract, {below_peak(graph, x, kept), log_total(graph, x, kept)});
}

NodeId expand_row_function(FoldingGraph& graph, const Node& node, const std::vector<NodeId>& operands) {
  switch (node.op) {
    case Op::Softmax: return softmax(graph, operands[0], keeping_axes(node.integers));
    case Op::LogSoftmax: return log_softmax(graph, operands[0], node.integers);
    default: return normalisation(graph, node.op, operands);
  }
}

}  // namespace fusion_cache::plan
