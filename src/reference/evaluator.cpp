#include "reference/evaluator.hpp"

#include <numeric>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::reference {
namespace {

using ir::Category;
using ir::Node;
using ir::NodeId;
using ir::Op;

constexpr std::size_t kRecentValues = 256;

}  // namespace

std::int64_t product_of(std::span<const std::int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t broadcast_index(std::span<const std::int64_t> from, std::span<const std::int64_t> to, std::int64_t index) {
  std::int64_t result = 0;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const std::int64_t extent = from[from.size() - back];
    if (extent != 1) result += index % extent * stride;
    index /= to[to.size() - back];
    stride *= extent;
  }
  return result;
}

Evaluator::Evaluator(const ir::Descriptor& descriptor, std::vector<std::int64_t> sizes,
                     std::vector<std::string_view> bytes)
    : Evaluator(descriptor, std::move(sizes),
                [&descriptor, bytes = std::move(bytes)](std::size_t which, std::int64_t index) {
                  const DType type = descriptor.nodes[which].type;
                  return ir::load_element(
                      &bytes[which][static_cast<std::size_t>(index) * size_of(type) % bytes[which].size()], type);
                }) {}

Evaluator::Evaluator(const ir::Descriptor& descriptor, std::vector<std::int64_t> sizes, Arguments arguments)
    : descriptor_(descriptor), sizes_(std::move(sizes)), arguments_(std::move(arguments)) {
  std::vector<bool> is_used(descriptor.nodes.size());
  for (const Node& node : descriptor.nodes) {
    State& state = states_.emplace_back();
    state.shape = ir::evaluate(node.shape, sizes_);
    state.count = product_of(state.shape);
    for (const NodeId id : node.operands) {
      states_[id].is_shared = is_used[id];
      is_used[id] = true;
    }
  }
  note_attention();
}

Estimate Evaluator::output(std::size_t which, std::int64_t index) {
  const DType type = descriptor_.output(which).type;
  const Estimate value = at(descriptor_.outputs[which], index);
  return ir::is_narrow_float(type) ? cast(value, type, type) : value;
}

std::vector<std::vector<Estimate>> Evaluator::all_outputs() {
  for (NodeId id = descriptor_.parameter_count; id < states_.size(); ++id)
    states_[id].all = tabulated(states_[id].count, [&](std::int64_t i) { return compute(id, i); });
  return tabulated(descriptor_.outputs.size(), [&](std::size_t which) {
    return tabulated(states_[descriptor_.outputs[which]].count, [&](std::int64_t i) { return output(which, i); });
  });
}

Estimate Evaluator::at(NodeId id, std::int64_t index) {
  State& state = states_[id];
  const Node& node = descriptor_.nodes[id];
  if (!state.all.empty()) return state.all[static_cast<std::size_t>(index)];
  ++work_;
  if (node.operands.empty()) return source(node, index);
  if (!ir::is_elementwise(node.op) && ir::operation(node.op).category != Category::View && node.op != Op::Scores &&
      node.op != Op::Fold) {
    const auto known = state.reduced.find(index);
    return known != state.reduced.end() ? known->second : state.reduced[index] = compute(id, index);
  }
  if (!state.is_shared) return compute(id, index);
  state.recent.resize(kRecentValues, {-1, {}});
  auto& slot = state.recent[scramble(static_cast<std::uint64_t>(index)) % kRecentValues];
  if (slot.first != index) slot = {index, compute(id, index)};
  return slot.second;
}

Estimate Evaluator::broadcast_at(NodeId id, const Extents& shape, std::int64_t index) {
  const Extents& own = states_[id].shape;
  return at(id, own == shape ? index : broadcast_index(own, shape, index));
}

Estimate Evaluator::compute(NodeId id, std::int64_t index) {
  const Node& node = descriptor_.nodes[id];
  switch (ir::operation(node.op).category) {
    case Category::Source: return source(node, index);
    case Category::View: return view(id, index);
    case Category::Reduction: return reduction(id, index);
    case Category::Fold: return fold(id, index);
    case Category::RowFunction: return row_function(id, index);
    case Category::AlongAxis: return along_axis(id, index);
    case Category::Product: return product(id, index);
    case Category::Convolution: return convolution(id, index);
    case Category::Elementwise: break;
  }
  std::array<Estimate, 3> x;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    // What a mask hides may be a whole dot product.
    const bool is_unused = node.op == Op::Where && i > 0 && x[0].error == 0 && (x[0].value.bits != 0) != (i == 1);
    if (!is_unused) x.at(i) = broadcast_at(node.operands[i], states_[id].shape, index);
  }
  if (node.op == Op::Where) return select(x[0], x[1], x[2], node.type);
  const DType type = descriptor_.operand(node).type;
  return node.op == Op::Cast ? cast(x[0], type, node.type) : apply(node.op, type, x[0], x[1], x[2]);
}

Estimate Evaluator::source(const Node& node, std::int64_t index) {
  switch (node.op) {
    case Op::Constant: return {node.constant()};
    case Op::Arange: return {{index}};
    case Op::SizeValue: return cast({{node.sizes[0].evaluate(sizes_)}}, DType::I64, ir::arithmetic_type(node.type));
    default: break;
  }
  return {arguments_(static_cast<std::size_t>(node.integers[0]), index)};
}

Estimate Evaluator::view(NodeId id, std::int64_t index) {
  const Node& node = descriptor_.nodes[id];
  const NodeId operand = node.operands[0];
  const Extents& to = states_[id].shape;
  const std::span<const std::int64_t> from = states_[operand].shape;
  if (node.op == Op::Reshape || node.op == Op::Stored) return at(operand, index);
  if (node.op == Op::TakeAlong) return take_along(id, index);
  if (node.op == Op::Unfold) return unfold(id, index);
  if (node.op == Op::BroadcastTo) return broadcast_at(operand, to, index);
  if (node.op == Op::Transpose) {
    std::int64_t moved = 0;
    for (std::size_t axis = to.size(); axis-- > 0; index /= to[axis]) {
      moved += index % to[axis] * product_of(from.subspan(static_cast<std::size_t>(node.integers[axis]) + 1));
    }
    return at(operand, moved);
  }

  // The rest pick positions along one axis.
  const std::size_t axis = node.axis();
  const std::int64_t inner = product_of(from.subspan(axis + 1));
  const std::int64_t picks = node.op == Op::Take ? states_[node.operands[1]].count : to[axis];
  std::int64_t pick = index / inner % picks;
  const auto element = [&](NodeId part, std::int64_t position) {
    return (index / inner / picks * states_[part].shape[axis] + position) * inner + index % inner;
  };
  const auto read = [&](NodeId part, std::int64_t position) { return at(part, element(part, position)); };
  if (node.op == Op::Slice) {
    const ir::SliceRange range = ir::slice_range(node, descriptor_.operand(node).shape[axis]);
    return read(operand, range.first.evaluate(sizes_) + pick * range.step);
  }
  if (node.op == Op::Take) {
    return picked(operand, axis, at(node.operands[1], pick), descriptor_.operand(node, 1).type,
                  std::bind_front(element, operand));
  }
  std::size_t part = 0;
  while (pick >= states_[node.operands[part]].shape[axis]) pick -= states_[node.operands[part++]].shape[axis];
  return read(node.operands[part], pick);
}

Estimate Evaluator::fold(NodeId id, std::int64_t index) {
  const Node& node = descriptor_.nodes[id];
  const auto step = static_cast<Op>(node.integers[0]);
  const std::int64_t count = states_[node.operands[0]].shape.back();
  const auto term = [&](std::int64_t i) { return at(node.operands[0], index * count + i); };
  if (step == Op::Add && ir::is_float(node.type)) {
    Total total(node.type);
    for (std::int64_t i = 0; i < count; ++i) total.add(term(i));
    return total.result();
  }
  Estimate result = term(0);
  for (std::int64_t i = 1; i < count; ++i) result = apply(step, node.type, result, term(i));
  return result;
}

}  // namespace fusion_cache::reference
