// The language's functions on images, with PyTorch's and NumPy's arguments. The `.fuse` reader and the C++ interface
// both call these, so they give the same IDs.

#pragma once

#include "ir/windows.hpp"

namespace fusion_cache::ir {

/// A list has one item for all spatial axes, or one for each. An empty one takes the default.
struct WindowArguments {
  std::vector<std::int64_t> size = {};
  std::vector<std::int64_t> stride = {};  ///< by default 1 for a convolution, and the size for a pool
  std::vector<std::int64_t> dilation = {};
  Shape before = {};
  Shape after = {};
  std::vector<std::int64_t> output_padding = {};
  bool is_same = false;  ///< pads so that a stride of 1 keeps the sizes

  [[nodiscard]] Slidings slidings(std::size_t axes) const;
};

Term convolution(const Term& x, const Term& weights, const std::optional<Term>& bias, WindowArguments window,
                 std::int64_t groups, bool is_transposed);

/// Adds a value for each channel.
Term with_bias(const Term& image, const Term& bias);

/// `numpy.pad`, with one amount for all axes or one for each. The mode is "constant", "edge", "reflect", "symmetric" or
/// "wrap".
Term pad(Term x, const Shape& before, const Shape& after, std::string_view mode, const Term& fill);

/// `torch.nn.functional.interpolate`, with either sizes or scales.
Term interpolate(const Term& x, const Shape& sizes, const std::vector<double>& scales, std::string_view mode,
                 bool aligns_corners);

/// The operation that `scatter` joins with: none for "", or that of "sum", "prod", "amin" or "amax".
std::optional<Op> scatter_join(std::string_view reduce);

/// PyTorch lets the indices be smaller than the tensor on the other axes. This gives the part that they cover.
Term covered_by(Term x, const Term& indices, std::size_t axis);
/// `torch.scatter` and `torch.scatter_reduce`.
Term scatter_elements(const Term& x, std::size_t axis, Term indices, Term updates, std::optional<Op> join);

}  // namespace fusion_cache::ir
