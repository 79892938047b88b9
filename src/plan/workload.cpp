#include "plan/workload.hpp"

#include "base/collections.hpp"

namespace fusion_cache::plan {

Workload Workload::of(const ir::Descriptor& kernel, std::span<const std::int64_t> sizes) {
  const auto counts = mapped(kernel.nodes, [&](const ir::Node& node) {
    double count = 1;
    for (const std::int64_t extent : evaluate(node.shape, sizes)) count *= static_cast<double>(extent);
    return count;
  });
  Workload all;
  Workload products;
  // The elements that the outputs need of each node. So a gather or a slice counts only what it picks.
  std::vector<double> needed(counts.size());
  for (const ir::NodeId id : kernel.outputs) {
    needed[id] = counts[id];
    all.bytes += counts[id] * static_cast<double>(size_of(kernel.nodes[id].type));
  }
  for (std::size_t id = counts.size(); id-- > 0;) {
    const ir::Node& node = kernel.nodes[id];
    const ir::Category category = ir::operation(node.op).category;
    const bool is_one_to_one = category == ir::Category::View || category == ir::Category::Elementwise;
    for (const ir::NodeId operand : node.operands)
      needed[operand] = is_one_to_one ? std::min(counts[operand], needed[operand] + needed[id]) : counts[operand];
    if (node.op == ir::Op::Tensor) all.bytes += needed[id] * static_cast<double>(size_of(node.type));
    if (!ir::is_float(node.type) || node.operands.empty() || category == ir::Category::View || node.op == ir::Op::Cast)
      continue;
    if (category == ir::Category::Product) {
      products.flops += 2 * counts[id] * static_cast<double>(kernel.operand(node).shape.back().evaluate(sizes));
      products.type = kernel.operand(node, 1).type;
    }
    all.flops += is_one_to_one ? needed[id] : counts[node.operands[0]];
    if (node.type == DType::F64) all.type = node.type;
  }
  products.bytes = all.bytes;
  return products.flops > 0 ? products : all;
}

}  // namespace fusion_cache::plan
