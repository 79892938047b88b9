#pragma once

#include <map>
#include <tuple>

#include "ir/descriptor.hpp"

namespace fusion_cache::ir {

/// A descriptor under construction. Each node is type-checked as it is added, and equal nodes are one. IDs and stored
/// descriptors rest on these rules, and on the canonical form of sizes: simplify in the planner instead, and never grow
/// stricter.
class Graph {
 public:
  struct Finished {
    Descriptor descriptor;
    std::vector<std::uint32_t> symbols;  ///< for each of the descriptor's symbols, its number in the graph
  };

  /// Refuses a node whose operands or attributes do not fit its operation.
  NodeId add(Node node);
  NodeId add(Op op, std::vector<NodeId> operands, std::vector<std::int64_t> integers = {}, Shape sizes = {});
  NodeId tensor(DType type, Shape shape);
  NodeId scalar(DType type);
  /// A float is rounded to its arithmetic type.
  NodeId constant(Number value, DType type);
  NodeId size_value(const Size& size, DType type);
  NodeId cast(NodeId value, DType type);
  /// `value[start:stop:step]` on one axis, in its one spelling.
  NodeId slice(NodeId value, std::size_t axis, std::optional<Size> start, std::optional<Size> stop, std::int64_t step);
  NodeId reshape(NodeId value, const Shape& shape);
  /// The shape, with a size of -1 replaced by what the value's elements leave for it.
  [[nodiscard]] Shape completed(NodeId value, Shape shape) const;
  NodeId broadcast_to(NodeId value, const Shape& shape);

  /// The reference is valid until the next node is added.
  const Node& operator[](NodeId id) const { return nodes_[id]; }

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

  /// The parameters, then what these outputs need, in an order that does not depend on when it was added.
  [[nodiscard]] std::vector<NodeId> canonical_order(const std::vector<NodeId>& outputs) const;
  /// The canonical form of what these outputs need.
  [[nodiscard]] Finished finish(const std::vector<NodeId>& outputs) const;

  /// Names for the symbols in messages.
  std::vector<std::string> symbol_names;
  /// The difference of the last two sizes that had to be equal and were not.
  std::optional<Size> mismatch;
  /// What new nodes get as their `Node::origin`.
  std::uint32_t origin = 0;

 private:
  using Key = std::tuple<Op, DType, std::vector<NodeId>, std::vector<std::int64_t>, Shape>;

  std::vector<Node> nodes_;
  std::vector<NodeId> parameters_;
  std::map<Key, NodeId> known_;
};

}  // namespace fusion_cache::ir
