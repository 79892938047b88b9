#include "plan/origins.hpp"

#include <map>

#include "base/collections.hpp"

namespace fusion_cache::plan {
namespace {

using KernelSet = std::set<std::size_t>;
using KernelsByOrigin = std::map<std::uint32_t, KernelSet>;

/// For each node, whether its origin says anything. Equal nodes are one, so a constant has that of its first user.
std::vector<bool> find_telling(const ir::Descriptor& descriptor) {
  std::vector<bool> varies;
  std::vector<bool> is_telling;
  for (const ir::Node& node : descriptor.nodes) {
    varies.push_back(node.is_parameter() || node.op == ir::Op::Arange ||
                     std::ranges::any_of(node.operands, [&](ir::NodeId id) { return varies[id]; }));
    is_telling.push_back(node.origin != 0 && varies.back() && !node.operands.empty());
  }
  for (const ir::NodeId id : descriptor.outputs) is_telling[id] = descriptor.nodes[id].origin != 0;
  return is_telling;
}

/// The views and casts around a result end up in the kernels that read it, which do none of its work.
bool only_passes_on(ir::Op op) {
  using enum ir::Op;
  return contains(std::array{Slice, Transpose, Reshape, BroadcastTo, Unfold, Stored, Cast}, op);
}

KernelsByOrigin find_holders(const Partition& cut) {
  KernelsByOrigin working;
  KernelsByOrigin passing;
  KernelsByOrigin copying;  // kernels with nothing but views and casts
  for (std::size_t position = cut.prepared_kernels; position < cut.kernels.size(); ++position) {
    const ir::Descriptor& kernel = cut.kernels[position].descriptor;
    const std::vector<bool> is_telling = find_telling(kernel);
    const bool copies = std::ranges::all_of(
        kernel.nodes, [](const ir::Node& node) { return node.operands.empty() || only_passes_on(node.op); });
    for (ir::NodeId id = 0; id < kernel.nodes.size(); ++id) {
      const ir::Node& node = kernel.nodes[id];
      if (!is_telling[id]) continue;
      (only_passes_on(node.op) ? passing : working)[node.origin].insert(position);
      if (copies) copying[node.origin].insert(position);
    }
  }
  working.merge(passing);
  for (auto& [origin, kernels] : copying) working[origin].merge(kernels);
  return working;
}

/// Projections that were joined are one product, which has only the origin of the first. So have their biases.
void add_joined_projections(const ir::Descriptor& fusion, KernelsByOrigin& holders) {
  std::map<ir::NodeId, std::uint32_t> first_of;  // by left factor
  for (const ir::Node& node : fusion.nodes) {
    if (node.op == ir::Op::MatMul && holders.contains(node.origin)) first_of.emplace(node.operands[0], node.origin);
  }
  for (const ir::Node& node : fusion.nodes) {
    const auto join = [&](const ir::Node& product) {
      if (product.op == ir::Op::MatMul && first_of.contains(product.operands[0]))
        holders.emplace(node.origin, holders.at(first_of.at(product.operands[0])));
    };
    join(node);
    if (node.op != ir::Op::Add) continue;
    for (const ir::NodeId operand : node.operands) join(fusion.nodes[operand]);
  }
}

}  // namespace

std::vector<std::set<std::uint32_t>> trace_origins(const ir::Descriptor& fusion, const Partition& cut) {
  KernelsByOrigin holders = find_holders(cut);
  add_joined_projections(fusion, holders);
  const std::vector<bool> is_telling = find_telling(fusion);
  std::vector<std::set<std::uint32_t>> origins(cut.kernels.size());
  for (const auto& [origin, kernels] : holders) {
    for (const std::size_t kernel : kernels) origins[kernel].insert(origin);
  }
  std::vector<KernelSet> of_users(fusion.nodes.size());
  for (std::size_t id = fusion.nodes.size(); id-- > 0;) {
    const ir::Node& node = fusion.nodes[id];
    if (!is_telling[id]) continue;
    const auto held = holders.find(node.origin);
    const KernelSet& kernels = held != holders.end() ? held->second : of_users[id];
    for (const std::size_t kernel : kernels) origins[kernel].insert(node.origin);
    for (const ir::NodeId operand : node.operands) of_users[operand].insert(kernels.begin(), kernels.end());
  }
  for (std::set<std::uint32_t>& own : origins) own.erase(0);
  return origins;
}

}  // namespace fusion_cache::plan
