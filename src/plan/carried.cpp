#include "plan/carried.hpp"

#include <optional>
#include <utility>

namespace fusion_cache::plan {
namespace {

/// Fewer steps are cheaper to repeat than to launch and store.
constexpr std::size_t kShortestLoop = 4;

struct Link {
  std::size_t level = 0;                // the views and reductions on the longest way to the node
  std::optional<ir::NodeId> nearest{};  // the end of the longest chain that is computed with the node
  // Of a shared node:
  std::size_t length = 0;
  std::optional<ir::NodeId> previous{};
};

}  // namespace

std::vector<ir::NodeId> find_carried(const ir::Descriptor& descriptor, const std::vector<bool>& is_shared,
                                     const std::vector<bool>& is_stored) {
  std::vector<Link> links(descriptor.nodes.size());
  for (ir::NodeId id = 0; id < links.size(); ++id) {
    const ir::Node& node = descriptor.nodes[id];
    Link& link = links[id];
    const bool moves = !ir::is_elementwise(node.op) && node.op != ir::Op::Reshape;
    for (const ir::NodeId operand : node.operands) {
      link.level = std::max(link.level, links[operand].level + (moves ? 1 : 0));
      const std::optional<ir::NodeId> end = links[operand].nearest;
      if (end && (!link.nearest || links[*end].length > links[*link.nearest].length)) link.nearest = end;
    }
    if (is_stored[id] || node.operands.empty()) link.nearest.reset();
    if (is_stored[id] || node.operands.empty() || !is_shared[id]) continue;
    const std::optional<ir::NodeId> last = std::exchange(link.nearest, id);
    link.length = 1;
    if (!last || element_count(descriptor.nodes[*last].shape) != element_count(node.shape)) continue;
    // Of the values between two views, the last one is carried.
    const bool is_next = link.level > links[*last].level;
    link.length = links[*last].length + (is_next ? 1 : 0);
    link.previous = is_next ? last : links[*last].previous;
  }

  std::vector<ir::NodeId> carried;
  std::vector<bool> is_carried(links.size());
  std::vector<bool> is_replaced(links.size());
  for (auto id = static_cast<ir::NodeId>(links.size()); id-- > 0;) {
    const Link& link = links[id];
    const bool ends_loop = link.length >= kShortestLoop && !is_replaced[id];
    for (const ir::NodeId operand : descriptor.nodes[id].operands) {
      if (const auto end = links[operand].nearest; end && link.length > 0) is_replaced[*end] = true;
    }
    if (!is_carried[id] && !ends_loop) continue;
    carried.push_back(id);
    if (link.previous) is_carried[*link.previous] = true;
  }
  return carried;
}

}  // namespace fusion_cache::plan
