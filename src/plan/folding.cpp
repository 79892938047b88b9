#include "plan/folding.hpp"

#include <cmath>

#include "base/collections.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

constexpr double kMaxUnrolledPower = 8;

}  // namespace

NodeId FoldingGraph::number(double value, DType type) {
  return constant(convert(ir::Number::of_real(value), DType::F64, type), type);
}

NodeId FoldingGraph::filled(double value, DType type, const ir::Shape& shape) {
  return broadcast_to(number(value, ir::arithmetic_type(type)), shape);
}

NodeId FoldingGraph::call(std::string_view name, const std::vector<NodeId>& operands) {
  return apply(ir::find_operation(name, static_cast<int>(operands.size()))->op, operands);
}

NodeId FoldingGraph::converted(NodeId id, DType type) {
  const Node& node = (*this)[id];
  if (node.type == type) return id;
  if (node.op == Op::Constant) return constant(convert(node.constant(), node.type, type), type);
  return cast(id, type);
}

NodeId FoldingGraph::with_axis(NodeId id, std::size_t from_end) {
  ir::Shape shape = shape_of(id);
  shape.insert(shape.end() - static_cast<std::ptrdiff_t>(from_end), 1);
  return reshape(id, shape);
}

NodeId FoldingGraph::apply(Op op, const std::vector<NodeId>& operands) {
  const auto is_constant = [&](NodeId id) { return (*this)[id].op == Op::Constant; };
  const DType type = type_of(operands.back());
  if (op != Op::Where && std::ranges::all_of(operands, is_constant)) {
    auto values = mapped(operands, [&](NodeId id) { return (*this)[id].constant(); });
    values.resize(3);
    const ir::Operation& row = ir::operation(op);
    return constant(compute(row, type, values[0], values[1], values[2]), row.gives_bool ? DType::Bool : type);
  }
  if ((op == Op::Divide || op == Op::Power) && is_constant(operands[1])) {
    const double right = (*this)[operands[1]].constant().as_double(type);
    int exponent = 0;
    if (op == Op::Divide && std::abs(std::frexp(right, &exponent)) == 0.5 && std::abs(exponent) < 100) {
      return apply(Op::Multiply, {operands[0], number(1 / right, type)});
    }
    if (op == Op::Power && right >= 1 && right <= kMaxUnrolledPower && right == std::floor(right)) {
      return power(operands[0], static_cast<int>(right));
    }
  }
  if (ir::is_float(type) && (*this)[operands[0]].op == Op::Negative) {
    const NodeId negated = (*this)[operands[0]].operands[0];
    if (op == Op::Negative) return negated;
    if (ir::operation(op).name == "abs") return apply(op, {negated});
    // So that both orders are one node.
    if (op == Op::Multiply && operands[1] == negated) return add(op, {negated, operands[0]});
  }
  return add(op, operands);
}

NodeId FoldingGraph::power(NodeId base, int exponent) {
  if (exponent == 1) return base;
  const NodeId root = power(base, exponent / 2);
  const NodeId square = apply(Op::Multiply, {root, root});
  return exponent % 2 == 0 ? square : apply(Op::Multiply, {square, base});
}

}  // namespace fusion_cache::plan
