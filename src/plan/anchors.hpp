#pragma once

#include "plan/variant.hpp"

namespace fusion_cache::plan {

/// Every OpenCL device takes 1024 bytes of arguments. The rest is left for sizes and scratch memory.
inline constexpr std::size_t kMaxArgumentBytes = 800;

/// What passing the value to a kernel can take: a pointer, an offset and its strides.
inline std::size_t argument_bytes(const ir::Node& node) {
  return node.op == ir::Op::Scalar ? 8 : 16 + 8 * node.shape.size();
}

inline bool is_always_stored(ir::Op op) {
  return op == ir::Op::Product || op == ir::Op::Attend || op == ir::Op::ArgSort || op == ir::Op::Stored ||
         ir::is_reduction(op);
}

/// An anchor is computed in one kernel, and read from memory by any other. All other values are computed again wherever
/// they are needed. Anchors are the outputs, the reductions and the products, and whatever costs more to repeat than to
/// store.
struct Anchors {
  // For each node of a simplified descriptor.
  std::vector<bool> is_anchor;
  std::vector<bool> is_carried;  ///< from one step of an unrolled loop to the next
};

Anchors choose_anchors(const ir::Descriptor& descriptor, const Variant& variant);

}  // namespace fusion_cache::plan
