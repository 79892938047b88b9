#include "plan/repeated_norms.hpp"

#include <map>

#include "base/collections.hpp"

namespace fusion_cache::plan {
namespace {

/// Enough for a layer normalisation with its casts.
constexpr int kLongestFormula = 24;

class NormRepeater {
 public:
  NormRepeater(FoldingGraph& graph, const ir::Size& depth, const ir::Size& columns)
      : graph_(graph), depth_(depth), columns_(columns) {}

  ir::NodeId upright(ir::NodeId id, int distance = 0) {
    if (const std::optional<ir::NodeId> found = repeated(id, distance)) return *found;
    const ir::Shape shape = graph_.shape_of(id);
    return shape.empty() ? id : graph_.reshape(id, {1, element_count(shape), 1});
  }

 private:
  /// Nothing where the value depends on no reduction of the row.
  std::optional<ir::NodeId> repeated(ir::NodeId id, int distance) {
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const ir::Node node = graph_[id];
    const auto is_row = [&](ir::NodeId value) { return element_count(graph_[value].shape) == depth_; };
    if (distance == kLongestFormula) return std::nullopt;
    if ((node.op == ir::Op::Sum || node.op == ir::Op::BoundedMean) && element_count(node.shape) == 1 &&
        is_row(node.operands[0])) {
      const ir::NodeId terms = graph_.broadcast_to(upright(node.operands[0], distance + 1), {1, depth_, columns_});
      return known_[id] = graph_.add(node.op, {terms}, {1, 1});
    }
    if (node.op == ir::Op::Reshape) return known_[id] = repeated(node.operands[0], distance + 1);
    const auto is_in_line = [&](ir::NodeId value) { return is_row(value) || element_count(graph_[value].shape) == 1; };
    if (!ir::is_elementwise(node.op) || !std::ranges::all_of(node.operands, is_in_line) ||
        std::ranges::none_of(node.operands, [&](ir::NodeId from) { return repeated(from, distance + 1).has_value(); }))
      return known_[id] = std::nullopt;
    ir::Node wide = node;
    wide.operands = mapped(node.operands, [&](ir::NodeId from) { return upright(from, distance + 1); });
    return known_[id] = graph_.add(std::move(wide));
  }

  FoldingGraph& graph_;
  const ir::Size& depth_;
  const ir::Size& columns_;
  std::map<ir::NodeId, std::optional<ir::NodeId>> known_;
};

}  // namespace

ir::NodeId with_repeated_norms(FoldingGraph& graph, ir::NodeId row, const ir::Size& columns) {
  const ir::Size depth = graph.shape_of(row).back();
  return NormRepeater(graph, depth, columns).upright(row);
}

}  // namespace fusion_cache::plan
