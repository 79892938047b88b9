#include "plan/projections.hpp"

#include "base/collections.hpp"

namespace fusion_cache::plan {

std::vector<Projection> find_projections(const ir::Descriptor& fusion,
                                         const std::vector<std::vector<ir::NodeId>>& users,
                                         const std::vector<bool>& is_constant, ir::NodeId first) {
  using ir::NodeId;
  using ir::Op;
  const auto is_own_matrix = [&](NodeId id) {
    if (fusion.nodes[id].op == Op::Transpose && users[id].size() == 1) id = fusion.nodes[id].operands[0];
    return is_constant[id] && users[id].size() == 1 && fusion.nodes[id].op == Op::Tensor &&
           fusion.nodes[id].shape.size() == 2;
  };
  const NodeId left = fusion.nodes[first].operands[0];
  std::vector<Projection> found;
  for (const NodeId id : users[left]) {
    const ir::Node& product = fusion.nodes[id];
    if (product.op != Op::MatMul || product.operands[0] != left || !is_own_matrix(product.operands[1])) continue;
    Projection& projection = found.emplace_back(Projection{id, product.operands[1]});
    if (users[id].size() != 1 || contains(fusion.outputs, id)) continue;
    const ir::Node& sum = fusion.nodes[users[id][0]];
    projection.bias = sum.operands[0] == id ? sum.operands.back() : sum.operands[0];
    const ir::Node& bias = fusion.nodes[projection.bias];
    if (sum.op == Op::Add && is_constant[projection.bias] && bias.op == Op::Tensor &&
        bias.shape == ir::Shape{product.shape.back()})
      projection.sum = users[id][0];
  }
  if (found.size() != 3 || found[0].product != first) found.clear();
  return found;
}

}  // namespace fusion_cache::plan
