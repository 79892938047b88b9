#include "stream/step.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/derivatives.hpp"

namespace fusion_cache::stream {

using ir::Op;

std::int64_t Cell::bytes() const {
  std::int64_t total = ir::bytes_of(type);
  for (const std::int64_t extent : shape.values()) total *= extent;
  return total;
}

Step::Step(std::span<const Operand> given, const Compose& compose, std::int64_t number) : serial(number) {
  ir::Composer composer("step");
  std::size_t position = 0;
  const auto declare = [&](const Operand& operand) {
    if (operand.cell == nullptr) {
      const ir::Operand literal = composer.literal(operand.number);
      return operand.type == DType{} ? literal : composer.cast(literal, operand.type);
    }
    const auto extents = operand.cell->shape.values();
    return composer.tensor(std::to_string(position++), operand.cell->type, {extents.begin(), extents.end()});
  };
  const ir::Descriptor alone = composer.finish({{"y", compose(composer, mapped(given, declare))}}).descriptor;
  node = alone.output(0);
  shape = evaluate(node.shape, {});
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    ir::Node& operand = operands.emplace_back(alone.operand(node, i));
    if (given[i].cell == nullptr && !is_constant(node.op, i, given[i]))
      operand = {Op::Scalar, ir::arithmetic_type(operand.type)};
  }
}

const ir::Descriptor* Step::pull_back(std::size_t which) const {
  const std::lock_guard lock(mutex_);
  if (!pull_backs_.contains(which)) {
    ir::Graph graph;
    ir::Node wired = node;
    wired.operands = mapped(operands, [&](const ir::Node& operand) {
      return operand.op == Op::Tensor ? graph.tensor(operand.type, operand.shape)
                                      : graph.scalar(ir::arithmetic_type(operand.type));
    });
    const ir::NodeId result = graph.tensor(node.type, node.shape);
    const ir::NodeId dy = graph.tensor(node.type, node.shape);
    std::optional<ir::NodeId> flow;
    if (operands.back().op == Op::Constant) {
      flow = graph.add(Op::Multiply, {graph.add(Op::Add, {dy, dy}), wired.operands[0]});
    } else {
      flow = ir::pull_back(graph, wired, which, result, dy);
    }
    pull_backs_[which] = flow ? std::optional(graph.finish({*flow}).descriptor) : std::nullopt;
  }
  return pull_backs_[which] ? &*pull_backs_[which] : nullptr;
}

}  // namespace fusion_cache::stream
