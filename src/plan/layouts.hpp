#pragma once

#include "ir/term.hpp"

namespace fusion_cache::plan {

/// A value whose axes the planner has put in another order, so that it is stored that way.
struct Permuted {
  using Order = std::vector<std::int64_t>;

  ir::Term term;     ///< the value transposed by `order`
  Order order = {};  ///< empty where it is the value itself

  /// [0, 2, 3, 1] for a rank of 4.
  static Order channels_last(std::size_t rank);

  /// The value transposed in this way, after new axes in front where it has fewer. An empty order gives the value.
  [[nodiscard]] ir::Term in(const Order& wanted) const;
};

/// The node on these operands. It keeps the order of a permuted operand wherever its operation works in any.
Permuted apply_permuted(ir::Node node, const std::vector<Permuted>& operands, ir::Graph& graph);

}  // namespace fusion_cache::plan
