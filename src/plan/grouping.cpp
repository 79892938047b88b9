#include "plan/grouping.hpp"

#include <set>

#include <utility>
#include "base/collections.hpp"
#include "plan/nest.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::plan {
namespace {

using ir::NodeId;

// These bound a kernel's compile time, and keep the cost of planning linear in the size of the fusion.
constexpr std::size_t kMaxKernelNodes = 500;
constexpr std::size_t kMaxKernelAnchors = 24;
constexpr std::size_t kNeighboursTried = 3;

/// One multiplication serves all sections, and it reads the right factors in one layout.
bool has_right_factors_alike(const Nest& nest) {
  std::set<std::optional<bool>> layouts;
  for (const Section& section : nest.sections) {
    for (const ValueId id : section.products)
      layouts.insert(nest.runs_along(nest.values[id].operands[1], Variable::Depth, Variable::Column));
  }
  return layouts.size() <= 1;
}

/// The constants that are stored at any size, and what those need. An output is written by every launch.
std::vector<bool> find_prepared(const ir::Descriptor& descriptor, std::size_t weights,
                                const std::vector<NodeId>& appends) {
  std::vector<bool> can_be = find_constants(descriptor, weights);
  for (const NodeId id : appends) can_be[descriptor.nodes[id].operands[1]] = false;
  for (NodeId id = 0; id < can_be.size(); ++id) {
    can_be[id] = can_be[id] && !contains(descriptor.outputs, id) &&
                 std::ranges::all_of(descriptor.nodes[id].operands, [&](NodeId operand) { return can_be[operand]; });
  }
  std::vector<bool> is_prepared(can_be.size());
  for (std::size_t id = can_be.size(); id-- > 0;) {
    if (!can_be[id] || !(is_prepared[id] || is_always_stored(descriptor.nodes[id].op))) continue;
    is_prepared[id] = true;
    for (const NodeId operand : descriptor.nodes[id].operands) is_prepared[operand] = true;
  }
  return is_prepared;
}

}  // namespace

Grouping::Grouping(const ir::Descriptor& descriptor, const Variant& variant, const Fusing& fusing, std::size_t weights,
                   std::vector<NodeId> appends)
    : descriptor_(descriptor),
      shares_factors_(fusing.shared_factors),
      anchors_(choose_anchors(descriptor, variant)),
      appends_(std::move(appends)),
      group_of_(descriptor.nodes.size()) {
  const std::vector<bool> is_prepared = find_prepared(descriptor, weights, appends_);
  for (const bool prepares : {true, false}) {
    for (NodeId id = 0; id < descriptor.nodes.size(); ++id) {
      if (anchors_.is_anchor[id] && is_prepared[id] == prepares) place(id, prepares);
    }
    if (prepares) prepared_ = groups_.size();
  }
}

Grouping::Reach Grouping::reach(const std::vector<NodeId>& members, const std::vector<NodeId>& outputs) const {
  Reach found;
  std::set<NodeId> seen;
  const auto visit = [&](const auto& self, NodeId id) -> void {
    if (!seen.insert(id).second) return;
    if (descriptor_.nodes[id].is_parameter() || (anchors_.is_anchor[id] && !contains(members, id)))
      return found.reads.push_back(id);
    for (const NodeId operand : descriptor_.nodes[id].operands) self(self, operand);
    found.computed.push_back(id);
  };
  for (const NodeId id : outputs) visit(visit, id);
  return found;
}

Extract Grouping::extract(const std::vector<NodeId>& members, const std::vector<NodeId>& outputs) const {
  const Reach found = reach(members, outputs);
  ir::Graph graph;
  std::map<NodeId, NodeId> copies;
  const auto copy_of = [&](NodeId id) { return copies.at(id); };
  for (const NodeId id : found.reads) {
    const ir::Node& node = descriptor_.nodes[id];
    copies[id] = node.op == ir::Op::Scalar ? graph.scalar(node.type) : graph.tensor(node.type, node.shape);
  }
  for (const NodeId id : found.computed) {
    ir::Node node = descriptor_.nodes[id];
    node.operands = mapped(node.operands, copy_of);
    graph.origin = node.origin;
    copies[id] = graph.add(std::move(node));
  }
  return {graph.finish(mapped(outputs, copy_of)), found.reads};
}

bool Grouping::shifts_carried(const std::vector<NodeId>& computed) const {
  std::set<NodeId> after_carried;
  for (const NodeId id : computed) {
    const ir::Node& node = descriptor_.nodes[id];
    const bool follows = std::ranges::any_of(node.operands, [&](NodeId from) { return after_carried.contains(from); });
    if (follows && ir::operation(node.op).category == ir::Category::View && node.op != ir::Op::Reshape) return true;
    if (follows || anchors_.is_carried[id]) after_carried.insert(id);
  }
  return false;
}

bool Grouping::try_joining(NodeId anchor, std::size_t group) {
  if (group < prepared_) return false;
  std::vector<NodeId> members = groups_[group].anchors;
  members.push_back(anchor);
  const Reach found = reach(members, members);
  std::size_t bytes = 0;
  for (const NodeId id : found.reads) bytes += argument_bytes(descriptor_.nodes[id]);
  for (const NodeId id : members) bytes += argument_bytes(descriptor_.nodes[id]);
  if (members.size() > kMaxKernelAnchors || found.computed.size() > kMaxKernelNodes || bytes > kMaxArgumentBytes)
    return false;
  const auto is_unfinished = [&](NodeId id) { return contains(appends_, id) && group_of_[id] >= group; };
  if (std::ranges::any_of(found.reads, is_unfinished) || shifts_carried(found.computed)) return false;
  // Lowering is the one judge of what a kernel can be.
  const std::optional<Nest> nest = lower(extract(members, members).kernel.descriptor);
  if (!nest || !has_right_factors_alike(*nest)) return false;
  groups_[group] = {members, found.reads};
  group_of_[anchor] = group;
  return true;
}

std::optional<std::size_t> Grouping::group_of_twin(NodeId anchor) {
  const ir::Node& node = descriptor_.nodes[anchor];
  if (!ir::is_reduction(node.op)) return std::nullopt;
  const auto is_bounded = [&](NodeId id) { return descriptor_.nodes[id].op == ir::Op::BoundedMean; };
  std::vector<NodeId>& earlier = reductions_of_[{node.operands[0], part_of(node.integers, 1, node.integers.size())}];
  const auto twin = std::ranges::find_if(earlier, [&](NodeId id) { return is_bounded(id) || is_bounded(anchor); });
  const auto group = twin == earlier.end() ? std::nullopt : std::optional(group_of_[*twin]);
  earlier.push_back(anchor);
  return group;
}

bool Grouping::try_sharing(NodeId product, std::size_t first) {
  const NodeId left = descriptor_.nodes[product].operands[0];
  if (!shares_factors_ || !ir::is_narrow_float(descriptor_.nodes[left].type)) return false;
  // The kernel that unpacks quantised weights takes one product.
  const std::vector<NodeId> reads = reach({}, {descriptor_.nodes[product].operands[1]}).reads;
  if (std::ranges::any_of(reads, [&](NodeId id) { return size_of(descriptor_.nodes[id].type) == 1; })) return false;
  const NodeId earlier = std::exchange(last_product_of_.emplace(left, product).first->second, product);
  return earlier != product && group_of_[earlier] >= first && try_joining(product, group_of_[earlier]);
}

/// An anchor may join the last group that it depends on, or any later one, without making a cycle.
void Grouping::place(NodeId anchor, bool is_alone) {
  if (contains(appends_, anchor)) {
    group_of_[anchor] = group_of_[descriptor_.nodes[anchor].operands[1]];
    return;
  }
  const std::vector<NodeId> reads = reach({anchor}, {anchor}).reads;
  std::optional<std::size_t> producer;
  for (const NodeId id : reads) {
    if (anchors_.is_anchor[id]) producer = std::max(producer.value_or(0), group_of_[id]);
  }
  const auto is_product = [&](NodeId id) {
    return ir::operation(descriptor_.nodes[id].op).category == ir::Category::Product;
  };
  if (descriptor_.nodes[anchor].op == ir::Op::Product && try_sharing(anchor, producer ? *producer + 1 : 0)) return;
  if (!is_product(anchor)) {
    if (const auto twin = group_of_twin(anchor); twin && twin >= producer && try_joining(anchor, *twin)) return;
    if (producer && try_joining(anchor, *producer)) return;
    const std::size_t first =
        std::max(producer ? *producer + 1 : 0, groups_.size() - std::min(groups_.size(), kNeighboursTried));
    for (std::size_t group = groups_.size(); !is_alone && group-- > first;) {
      if (!is_product(groups_[group].anchors[0]) && try_joining(anchor, group)) return;
    }
  }
  group_of_[anchor] = groups_.size();
  groups_.push_back({{anchor}, reads});
}

}  // namespace fusion_cache::plan
