#include "support/tensors.hpp"

#include "api/access.hpp"
#include "base/collections.hpp"
#include "reference/evaluator.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::test {
namespace {

using ir::Op;

const ir::Descriptor& descriptor_of(const Fusion& fusion) {
  return detail::Access::definition(fusion).fusion()->descriptor;
}

Tensor apply(const ir::Node& node, const Sizes& sizes, const Stream& stream, const std::vector<Tensor>& tensors,
             const std::vector<Value>& x) {
  const Sizes numbers = evaluate(node.sizes, sizes);
  const std::vector<Value> shape(numbers.begin(), numbers.end());
  const auto bound = [&](std::size_t which) {
    return node.integers[2 + which] != 0 ? std::optional(shape[which]) : std::nullopt;
  };
  const auto op = static_cast<std::uint16_t>(node.op);
  switch (node.op) {
    case Op::Constant: return stream.full(node.type, {}, ir::scalar_from(node.constant(), node.type));
    case Op::SizeValue: return cast(stream.full(DType::I64, {}, numbers[0]), node.type);
    case Op::Arange: return stream.arange(numbers[0]);
    case Op::Slice: return slice(tensors[0], node.integers[0], bound(0), bound(1), node.integers[1]);
    case Op::Transpose: return transpose(tensors[0], node.integers);
    case Op::Reshape: return reshape(tensors[0], shape);
    case Op::BroadcastTo: return broadcast_to(tensors[0], shape);
    case Op::Concat: return concat(tensors, node.integers[0]);
    case Op::Take: return take(tensors[0], tensors[1], node.integers[0]);
    case Op::Cast: return cast(tensors[0], node.type);
    default: break;
  }
  if (!node.integers.empty()) {
    // No axes at all would mean every axis, so the tensor gets one more to reduce.
    if (node.integers.size() > 1)
      return Tensor(detail::reduce(op, x[0], part_of(node.integers, 1, node.integers.size()), node.keepdims()));
    std::vector<Value> longer = x[0].shape();
    longer.emplace_back(1);
    return reshape(Tensor(detail::reduce(op, reshape(x[0], longer), {-1}, false)), x[0].shape());
  }
  const Value* v = x.data();
  return Tensor(x.size() == 1   ? detail::apply(op, {v})
                : x.size() == 2 ? detail::apply(op, {v, v + 1})
                : x.size() == 3 ? detail::apply(op, {v, v + 1, v + 2})
                                : detail::apply(op, {v, v + 1, v + 2, v + 3}));
}

}  // namespace

std::vector<Tensor> replay(const Fusion& fusion, const Sizes& sizes, const Stream& stream, std::vector<Tensor> values,
                           const std::function<const Stream&(std::vector<Tensor*>)>& after_each) {
  const ir::Descriptor& descriptor = descriptor_of(fusion);
  std::vector<int> uses(descriptor.nodes.size());
  for (const ir::Node& node : descriptor.nodes) {
    for (const ir::NodeId id : node.operands) ++uses[id];
  }
  for (const ir::NodeId id : descriptor.outputs) ++uses[id];
  const Stream* current = &stream;
  for (const ir::Node& node : std::span(descriptor.nodes).subspan(values.size())) {
    {
      const auto tensors = mapped(node.operands, [&](ir::NodeId id) { return values[id]; });
      std::vector<Value> operands(tensors.begin(), tensors.end());
      // The last operand goes as a host number, where it is one and the first has its type.
      const ir::Node* last = operands.size() > 1 ? &descriptor.nodes[node.operands.back()] : nullptr;
      if (last != nullptr && last->op == Op::Constant && last->type == tensors[0].type())
        operands.back() = std::visit([](auto number) { return Value(number); },
                                     ir::scalar_from(last->constant(), last->type).number());
      values.push_back(apply(node, sizes, *current, tensors, operands));
    }
    for (const ir::NodeId id : node.operands) values[id] = --uses[id] > 0 ? values[id] : Tensor();
    std::vector<Tensor*> alive;
    for (std::size_t id = 0; id < values.size(); ++id) {
      if (uses[id] > 0) alive.push_back(&values[id]);
    }
    if (after_each) current = &after_each(alive);
  }
  return mapped(descriptor.outputs, [&](ir::NodeId id) { return values[id]; });
}

std::vector<Tensor> upload(const Fusion& fusion, const Sizes& sizes, const Stream& stream,
                           const std::vector<std::string>& contents) {
  std::vector<Tensor> tensors;
  for (const std::string& bytes : contents) {
    const ir::Node& node = descriptor_of(fusion).nodes[tensors.size()];
    const Sizes shape = evaluate(node.shape, sizes);
    tensors.push_back(
        stream.tensor(node.type, shape, std::as_bytes(std::span(bytes)).first(contains(shape, 0) ? 0 : bytes.size())));
  }
  return tensors;
}

std::vector<std::string> random_contents(const Fusion& fusion, const Sizes& sizes, double low) {
  const ir::Descriptor& descriptor = descriptor_of(fusion);
  std::uint64_t seed = 0;
  return mapped(std::span(descriptor.nodes).first(descriptor.parameter_count), [&](const ir::Node& node) {
    return verify::random_pattern(node.type, element_count(node.shape).evaluate(sizes), seed++, {low, 2, 5});
  });
}

std::vector<std::vector<reference::Estimate>> reference_outputs(const Fusion& fusion, const Sizes& sizes,
                                                                const std::vector<std::string>& contents) {
  return reference::Evaluator(descriptor_of(fusion), sizes, {contents.begin(), contents.end()}).all_outputs();
}

}  // namespace fusion_cache::test
