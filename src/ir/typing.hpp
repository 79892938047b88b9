#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::ir {

/// Fills in the node's type and shape from its operands, which are among `nodes`, and adds to `conditions` what only
/// the sizes at launch can decide. Refuses a node that is malformed or whose operands do not fit. Where that
/// is for two sizes that differ, `mismatch` gets their difference.
void infer_type(Node& node, const std::vector<Node>& nodes, std::span<const std::string> symbol_names,
                std::vector<Condition>& conditions, std::optional<Size>* mismatch = nullptr);

/// The elements that a `Slice` picks are `first + i * step`, for i below `count`.
struct SliceRange {
  Size first;
  Size count;
  std::int64_t step;
};

SliceRange slice_range(const Node& slice, const Size& extent);
/// Of `[start:stop:step]`, where the step is not 0.
SliceRange slice_range(const std::optional<Size>& start, const std::optional<Size>& stop, std::int64_t step,
                       const Size& extent);

/// How a window slides along one axis. Negative padding crops.
struct Sliding {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Size before = 0;
  Size after = 0;

  /// From the first tap to the last.
  [[nodiscard]] Size span() const { return Size(size - 1) * dilation + 1; }
  /// How many windows fit.
  [[nodiscard]] Size count(const Size& extent) const {
    return floor_divide(extent + before + after - span(), stride) + 1;
  }
};

Sliding sliding_of(const Node& unfold);
/// For each spatial axis of a `Conv`, given the shape of its weights.
std::vector<Sliding> slidings_of(const Node& conv, const Shape& weights);

/// The extents of the axes that `reduction` reduces, or of those that it keeps.
Shape reduced_extents(const Node& reduction, const Shape& operand_shape);
Shape kept_extents(const Node& reduction, const Shape& operand_shape);

}  // namespace fusion_cache::ir
