#pragma once

// The language's operations on images and indices, for a builder's values and a stream's tensors. docs/language.md
// gives their meaning. A convolution or a pool works on as many axes as its input has after the batch and the channels.

#include "fusion_cache/operations.hpp"

namespace fusion_cache {

/// A list has one item for all spatial axes, or one for each. An empty one takes the default.
struct WindowOptions {
  std::vector<std::int64_t> stride = {};  ///< by default 1 for a convolution, and the kernel's size for a pool
  std::vector<std::int64_t> padding = {};
  std::vector<std::int64_t> padding_after = {};  ///< by default the same as `padding`
  std::vector<std::int64_t> dilation = {};
  std::vector<std::int64_t> output_padding = {};  ///< of a transposed convolution
  std::int64_t groups = 1;                        ///< of a convolution
  bool ceil_mode = false;                         ///< of a pool
  bool count_include_pad = true;                  ///< of an average pool
};

/// The amounts before and after an axis.
using PadWidths = std::vector<std::pair<std::int64_t, std::int64_t>>;

namespace detail {

FUSION_CACHE_API Value conv(const Value& x, const Value& weight, const std::optional<Value>& bias,
                            const WindowOptions& options, bool is_transposed);
FUSION_CACHE_API Value pool(const Value& x, const Axes& kernel_size, const WindowOptions& options, bool averages);
FUSION_CACHE_API Value unfold(const Value& x, std::int64_t axis, std::int64_t size, std::int64_t step);
FUSION_CACHE_API Value pad(const Value& x, const PadWidths& widths, std::string_view mode, const Value& fill);
FUSION_CACHE_API Value interpolate(const Value& x, const std::vector<Value>& size, std::string_view mode, bool aligns);
FUSION_CACHE_API Value running_total(std::uint16_t operation, const Value& x, std::int64_t axis);
FUSION_CACHE_API Value argsort(const Value& x, std::int64_t axis, bool descending, const std::optional<Value>& count);
FUSION_CACHE_API Value take_along_axis(const Value& x, const Value& indices, std::int64_t axis);
FUSION_CACHE_API Value gather(const Value& x, const std::vector<Value>& indices, std::int64_t axis);
FUSION_CACHE_API Value put_along_axis(const Value& x, const Value& indices, const Value& values, std::int64_t axis,
                                      std::string_view reduce);
FUSION_CACHE_API Value index_put(const Value& x, const std::vector<Value>& indices, const Value& values, bool adds);

}  // namespace detail

template <std::derived_from<Value> X>
X conv(X x, const Value& weight, const std::optional<Value>& bias = {}, const WindowOptions& options = {}) {
  return X(detail::conv(detail::taken(x), weight, bias, options, false));
}
template <std::derived_from<Value> X>
X conv_transpose(X x, const Value& weight, const std::optional<Value>& bias = {}, const WindowOptions& options = {}) {
  return X(detail::conv(detail::taken(x), weight, bias, options, true));
}
template <std::derived_from<Value> X>
X max_pool(X x, const std::vector<std::int64_t>& kernel_size, const WindowOptions& options = {}) {
  return X(detail::pool(detail::taken(x), kernel_size, options, false));
}
template <std::derived_from<Value> X>
X avg_pool(X x, const std::vector<std::int64_t>& kernel_size, const WindowOptions& options = {}) {
  return X(detail::pool(detail::taken(x), kernel_size, options, true));
}
template <std::derived_from<Value> X>
X unfold(X x, std::int64_t axis, std::int64_t size, std::int64_t step = 1) {
  return X(detail::unfold(detail::taken(x), axis, size, step));
}
template <std::derived_from<Value> X>
X pad(X x, const PadWidths& widths, std::string_view mode = "constant", const Value& constant_value = 0) {
  return X(detail::pad(detail::taken(x), widths, mode, constant_value));
}
template <std::derived_from<Value> X>
X interpolate(X x, const std::vector<Value>& size, std::string_view mode = "nearest", bool align_corners = false) {
  return X(detail::interpolate(detail::taken(x), size, mode, align_corners));
}

template <std::derived_from<Value> X>
X cumsum(X x, std::int64_t axis) {
  return X(detail::running_total(detail::operation("cumsum", 1), detail::taken(x), axis));
}
template <std::derived_from<Value> X>
X cumprod(X x, std::int64_t axis) {
  return X(detail::running_total(detail::operation("cumprod", 1), detail::taken(x), axis));
}
template <std::derived_from<Value> X>
X logcumsumexp(X x, std::int64_t axis) {
  return X(detail::running_total(detail::operation("logcumsumexp", 1), detail::taken(x), axis));
}

template <std::derived_from<Value> X>
X take_along_axis(X x, const Value& indices, std::int64_t axis = -1) {
  return X(detail::take_along_axis(detail::taken(x), indices, axis));
}
/// `x[i, j]` with tensors of indices, for the axes from `axis` on.
template <std::derived_from<Value> X>
X gather_nd(X x, const std::vector<Value>& indices, std::int64_t axis = 0) {
  return X(detail::gather(detail::taken(x), indices, axis));
}
/// `reduce` is "sum", "prod", "amin" or "amax". Without it, the values replace the elements.
template <std::derived_from<Value> X>
X put_along_axis(X x, const Value& indices, const Value& values, std::int64_t axis, std::string_view reduce = {}) {
  return X(detail::put_along_axis(detail::taken(x), indices, values, axis, reduce));
}
template <std::derived_from<Value> X>
X index_put(X x, const std::vector<Value>& indices, const Value& values, bool accumulate = false) {
  return X(detail::index_put(detail::taken(x), indices, values, accumulate));
}

template <std::derived_from<Value> X>
X argsort(X x, std::int64_t axis = -1, bool descending = false) {
  return X(detail::argsort(detail::taken(x), axis, descending, {}));
}
template <std::derived_from<Value> X>
X sort(X x, std::int64_t axis = -1, bool descending = false) {
  const Value order = detail::argsort(x, axis, descending, {});
  return take_along_axis(std::move(x), order, axis);
}
/// The values, and their indices.
template <std::derived_from<Value> X>
std::pair<X, X> topk(X x, const Value& k, std::int64_t axis = -1, bool largest = true) {
  X indices(detail::argsort(x, axis, largest, k));
  X values = take_along_axis(std::move(x), indices, axis);
  return {std::move(values), std::move(indices)};
}

}  // namespace fusion_cache
