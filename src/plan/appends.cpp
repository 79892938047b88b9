#include "plan/appends.hpp"

#include <algorithm>

namespace fusion_cache::plan {
namespace {

std::uint32_t tensors_before(const ir::Descriptor& fusion, ir::NodeId end) {
  return static_cast<std::uint32_t>(
      std::ranges::count(std::span(fusion.nodes).first(end), ir::Op::Tensor, &ir::Node::op));
}

}  // namespace

std::vector<Append> find_appends(const ir::Descriptor& fusion) {
  std::vector<Append> appends;
  for (std::uint32_t output = 0; output < fusion.outputs.size(); ++output) {
    const ir::Node& node = fusion.output(output);
    if (node.op != ir::Op::Concat || std::ranges::count(fusion.outputs, fusion.outputs[output]) > 1) continue;
    const ir::Node& first = fusion.operand(node);
    if (first.op == ir::Op::Tensor && !first.shape[node.axis()].is_constant())
      appends.push_back({tensors_before(fusion, node.operands[0]), output, static_cast<std::uint32_t>(node.axis())});
  }
  return appends;
}

std::vector<Append> appends_in_parts(const ir::Descriptor& fusion, const Variant& variant) {
  std::vector<Append> appends = find_appends(fusion);
  const std::uint32_t inputs = tensors_before(fusion, fusion.parameter_count);
  std::erase_if(appends, [&](const Append& one) { return variant.layout_of(inputs + one.output) == Layout::Dense; });
  return appends;
}

}  // namespace fusion_cache::plan
