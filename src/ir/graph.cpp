#include "ir/graph.hpp"

#include <cmath>
#include <limits>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::ir {
namespace {

/// Symbols that stand alone in a parameter's shape come first, in the order of the parameters.
std::vector<std::uint32_t> symbol_order(const std::vector<Node>& nodes) {
  std::vector<std::uint32_t> order;
  for (const Node& node : nodes) {
    for (const Size& size : node.sizes) {
      if (node.op == Op::Tensor && size.as_symbol()) intern(order, *size.as_symbol());
    }
  }
  for (const Node& node : nodes) {
    for (const Size& size : node.sizes) {
      for (const std::uint32_t symbol : size.symbols()) intern(order, symbol);
    }
  }
  if (order.size() > kMaxSymbols) refuse("a fusion can have at most {} named dimensions", kMaxSymbols);
  return order;
}

}  // namespace

NodeId Graph::add(Node node) {
  if (nodes_.size() == kMaxNodes) refuse("a fusion can have at most {} operations", kMaxNodes);
  if (node.is_parameter()) node.integers = {static_cast<std::int64_t>(parameters_.size())};
  node.origin = origin;
  std::vector<Condition> unused;
  infer_type(node, nodes_, symbol_names, unused, &mismatch);
  const auto [entry, is_new] = known_.emplace(Key{node.op, node.type, node.operands, node.integers, node.sizes},
                                              static_cast<NodeId>(nodes_.size()));
  if (node.is_parameter()) parameters_.push_back(entry->second);
  if (is_new) nodes_.push_back(std::move(node));
  return entry->second;
}

NodeId Graph::add(Op op, std::vector<NodeId> operands, std::vector<std::int64_t> integers, Shape sizes) {
  return add({op, DType::I64, std::move(operands), std::move(integers), std::move(sizes)});
}

NodeId Graph::tensor(DType type, Shape shape) { return add({Op::Tensor, type, {}, {}, std::move(shape)}); }
NodeId Graph::scalar(DType type) { return add({Op::Scalar, type}); }

NodeId Graph::constant(Number value, DType type) {
  if (is_float(type)) {
    // The sign of a computed NaN differs between hosts, and must not reach an ID.
    value = Number::of_real(std::isnan(value.real()) ? std::numeric_limits<double>::quiet_NaN()
                                                     : rounded(value.real(), arithmetic_type(type)));
  }
  return add({Op::Constant, type, {}, {value.bits}});
}

NodeId Graph::size_value(const Size& size, DType type) {
  if (!size.is_constant()) return add({Op::SizeValue, type, {}, {}, {size}});
  return constant(convert({size.constant()}, DType::I64, arithmetic_type(type)), type);
}

NodeId Graph::cast(NodeId value, DType type) {
  // A cast to the same narrow float still rounds.
  if (nodes_[value].type == type && !is_narrow_float(type)) return value;
  return add({Op::Cast, type, {value}});
}

NodeId Graph::slice(NodeId value, std::size_t axis, std::optional<Size> start, std::optional<Size> stop,
                    std::int64_t step) {
  if (step == 0) refuse("a slice needs a step other than 0");
  const auto spelt = [&]() -> Node {
    const bool has_start = start && *start != (step > 0 ? 0 : -1);
    return {Op::Slice,
            DType::I64,
            {value},
            {static_cast<std::int64_t>(axis), step, has_start ? 1 : 0, stop ? 1 : 0},
            {has_start ? *start : 0, stop.value_or(0)}};
  };
  const Size extent = nodes_[value].shape[axis];
  if (step > 0 && stop == extent) stop.reset();
  const SliceRange picked = slice_range(spelt(), extent);
  if (picked.first == 0 && picked.count == extent) return value;
  if (extent.is_constant() && picked.first.is_constant() && picked.count.is_constant()) {
    const std::int64_t count = picked.count.constant();
    step = count > 1 ? step : 1;
    start = count > 0 ? picked.first : 0;
    stop = *start + (count - 1) * step + (step > 0 ? 1 : -1);
    if (stop == -1 || stop == extent) stop.reset();
  }
  return add(spelt());
}

NodeId Graph::reshape(NodeId value, const Shape& shape) {
  return nodes_[value].shape == shape ? value : add(Op::Reshape, {value}, {}, shape);
}

Shape Graph::completed(NodeId value, Shape shape) const {
  const std::size_t open = position_of(shape, Size(-1));
  if (open == shape.size()) return shape;
  const Shape& from = nodes_[value].shape;
  const auto rest = element_count(from).unclamped().divided_exactly(element_count(shape) * -1);
  if (!rest || std::ranges::count(shape, Size(-1)) > 1)
    refuse("'reshape' cannot make {} into {}", to_string(from, symbol_names), to_string(shape, symbol_names));
  shape[open] = *rest;
  return shape;
}

NodeId Graph::broadcast_to(NodeId value, const Shape& shape) {
  return nodes_[value].shape == shape ? value : add(Op::BroadcastTo, {value}, {}, shape);
}

std::vector<NodeId> Graph::canonical_order(const std::vector<NodeId>& outputs) const {
  std::vector<NodeId> order = parameters_;
  std::vector<bool> seen(nodes_.size());
  for (const NodeId id : parameters_) seen[id] = true;
  std::vector<std::pair<NodeId, std::size_t>> path;  // a node, and its next operand
  const auto enter = [&](NodeId id) {
    if (!seen[id]) path.emplace_back(id, 0);
    seen[id] = true;
  };
  for (const NodeId output : outputs) {
    if (output >= nodes_.size()) refuse("an output refers to a value that does not exist");
    for (enter(output); !path.empty();) {
      auto& [id, next] = path.back();
      if (next < nodes_[id].operands.size()) {
        enter(nodes_[id].operands[next++]);
      } else {
        order.push_back(id);
        path.pop_back();
      }
    }
  }
  return order;
}

Graph::Finished Graph::finish(const std::vector<NodeId>& outputs) const {
  if (outputs.empty()) refuse("a fusion needs at least one output");
  Descriptor descriptor;
  std::vector<NodeId> renumbered(nodes_.size());
  const auto renumber = [&](NodeId id) { return renumbered[id]; };
  for (const NodeId id : canonical_order(outputs)) {
    renumbered[id] = static_cast<NodeId>(descriptor.nodes.size());
    descriptor.nodes.emplace_back(nodes_[id]).operands = mapped(nodes_[id].operands, renumber);
  }
  descriptor.outputs = mapped(outputs, renumber);
  descriptor.parameter_count = static_cast<std::uint32_t>(parameters_.size());

  std::vector<std::uint32_t> symbols = symbol_order(descriptor.nodes);
  descriptor.symbol_count = static_cast<std::uint32_t>(symbols.size());
  Shape renamed;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    renamed.resize(std::max<std::size_t>(renamed.size(), symbols[i] + 1));
    renamed[symbols[i]] = Size::symbol(i);
  }
  for (Node& node : descriptor.nodes) {
    node.sizes = substitute(node.sizes, renamed);
    infer_type(node, descriptor.nodes, {}, descriptor.conditions);
  }
  return {std::move(descriptor), std::move(symbols)};
}

}  // namespace fusion_cache::ir
