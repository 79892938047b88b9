#pragma once

// Finds attention in a fusion, however it is spelt. The planner fuses what is found here, and the reference allows for
// the other roundings that follow from that.

#include "ir/descriptor.hpp"

namespace fusion_cache::ir {

/// `softmax(scores) @ values`, where the scores are elementwise work on a product, and nothing else uses any of these.
struct Attention {
  NodeId result = 0;     ///< the weighting, or its division by the rows' sums
  NodeId weighting = 0;  ///< the product of the weights and the values
  NodeId scores = 0;
  NodeId product = 0;             ///< of the queries and the keys
  std::vector<NodeId> work = {};  ///< what lies between the product and the softmax
  bool is_shifted = true;         ///< false for `exp(scores)` with no peak subtracted, which can overflow
  bool is_guarded = false;        ///< NaN weights are replaced by 0, as exporters do for a row that sees no key
};

std::vector<Attention> find_attention(const Descriptor& fusion);

/// Whether the node only moves the elements of its first operand, and needs no other.
inline bool is_plain_view(const Node& node) {
  return operation(node.op).category == Category::View && node.operands.size() == 1;
}

}  // namespace fusion_cache::ir
