#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::ir {

/// Fills in the node's type and shape from its operands, which are among `nodes`, and adds to `conditions` what only
/// the sizes at launch can decide. Refuses a node that is malformed or whose operands do not fit.
void infer_type(Node& node, const std::vector<Node>& nodes, std::span<const std::string> symbol_names,
                std::vector<Condition>& conditions);

/// The elements that a `Slice` picks are `first + i * step`, for i below `count`.
struct SliceRange {
  Size first;
  Size count;
  std::int64_t step;
};

SliceRange slice_range(const Node& slice, const Size& extent);

/// The extents of the axes that `reduction` reduces, or of those that it keeps.
Shape reduced_extents(const Node& reduction, const Shape& operand_shape);
Shape kept_extents(const Node& reduction, const Shape& operand_shape);

}  // namespace fusion_cache::ir
