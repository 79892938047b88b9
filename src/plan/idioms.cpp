#include "plan/idioms.hpp"

#include <set>
#include <utility>

#include "base/collections.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

/// The node whose values another one only moves, converts or negates.
struct Origin {
  NodeId id;
  bool is_negated = false;
};

std::vector<Origin> origins_of(const ir::Descriptor& fusion) {
  std::vector<Origin> origins;
  origins.reserve(fusion.nodes.size());
  for (const Node& node : fusion.nodes) {
    const bool is_view =
        ir::operation(node.op).category == ir::Category::View && node.op != Op::Concat && node.op != Op::Unfold;
    Origin origin{static_cast<NodeId>(origins.size())};
    if (is_view || node.op == Op::Cast || node.op == Op::Negative) origin = origins[node.operands[0]];
    if (node.op == Op::Negative) origin.is_negated = !origin.is_negated;
    origins.push_back(origin);
  }
  return origins;
}

}  // namespace

std::vector<bool> find_centring_means(const ir::Descriptor& fusion) {
  using Rows = std::pair<NodeId, std::vector<std::int64_t>>;  // a value's origin, and the reduced axes
  const std::vector<Origin> origins = origins_of(fusion);
  const auto rows_of = [&](const Node& node) {
    const NodeId x = origins[node.operands[0]].id;
    if (node.op == Op::LayerNorm) return Rows{x, {std::ssize(fusion.operand(node).shape) - 1}};
    return Rows{x, part_of(node.integers, 1, node.integers.size())};
  };

  std::set<Rows> centred;
  for (const Node& node : fusion.nodes) {
    if (node.op == Op::Var || node.op == Op::LayerNorm) centred.insert(rows_of(node));
    if (node.op != Op::Subtract && node.op != Op::Add) continue;
    for (const std::size_t side : {0U, 1U}) {
      const Origin& x = origins[node.operands[side]];
      const Origin& other = origins[node.operands[1 - side]];
      const Node& mean = fusion.nodes[other.id];
      if (mean.op != Op::Mean) continue;
      const Origin& averaged = origins[mean.operands[0]];
      const bool signs_agree = x.is_negated == (other.is_negated != averaged.is_negated);
      if (averaged.id == x.id && signs_agree == (node.op == Op::Subtract)) centred.insert(rows_of(mean));
    }
  }
  return mapped(fusion.nodes, [&](const Node& node) { return node.op == Op::Mean && centred.contains(rows_of(node)); });
}

std::optional<NodeId> aligned_logsumexp(const ir::Descriptor& fusion, NodeId id) {
  while (fusion.nodes[id].op == Op::BroadcastTo) id = fusion.nodes[id].operands[0];
  const ir::Shape& shape = fusion.nodes[id].shape;
  while (fusion.nodes[id].op == Op::Reshape) id = fusion.nodes[id].operands[0];
  const Node& node = fusion.nodes[id];
  if (node.op != Op::LogSumExp) return std::nullopt;
  // Broadcasting lines shapes up from their ends.
  const ir::Shape& rows = fusion.operand(node).shape;
  for (std::size_t back = 1; back <= rows.size(); ++back) {
    const std::size_t axis = rows.size() - back;
    const ir::Size has = back <= shape.size() ? shape[shape.size() - back] : 1;
    if (has != (node.reduces(axis) ? 1 : rows[axis])) return std::nullopt;
  }
  return id;
}

}  // namespace fusion_cache::plan
