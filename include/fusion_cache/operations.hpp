#pragma once

// The operations of the `.fuse` language, on a builder's values. docs/language.md gives their meaning.

#include "fusion_cache/builder.hpp"

namespace fusion_cache {

/// Negative ones count from the end. None at all means every axis.
using Axes = std::vector<std::int64_t>;

namespace detail {
FUSION_CACHE_API Value apply(std::string_view operation, const std::vector<Value>& operands);
FUSION_CACHE_API Value reduce(std::string_view operation, const Value& x, const Axes& axes, bool keepdims);
}  // namespace detail

#define FUSION_CACHE_UNARY(name) \
  inline Value name(const Value& x) { return detail::apply(#name, {x}); }
#define FUSION_CACHE_BINARY(name, operation) \
  inline Value name(const Value& x, const Value& y) { return detail::apply(operation, {x, y}); }
#define FUSION_CACHE_OPERATOR(symbol) FUSION_CACHE_BINARY(operator symbol, #symbol)
#define FUSION_CACHE_REDUCTION(name)                                                \
  inline Value name(const Value& x, const Axes& axes = {}, bool keepdims = false) { \
    return detail::reduce(#name, x, axes, keepdims);                                \
  }

FUSION_CACHE_OPERATOR(+)
FUSION_CACHE_OPERATOR(-)
FUSION_CACHE_OPERATOR(*)
FUSION_CACHE_OPERATOR(/)
FUSION_CACHE_OPERATOR(%)
FUSION_CACHE_OPERATOR(&)
FUSION_CACHE_OPERATOR(|)
FUSION_CACHE_OPERATOR(^)
FUSION_CACHE_OPERATOR(<<)
FUSION_CACHE_OPERATOR(>>)
FUSION_CACHE_OPERATOR(==)
FUSION_CACHE_OPERATOR(!=)
FUSION_CACHE_OPERATOR(<)
FUSION_CACHE_OPERATOR(<=)
FUSION_CACHE_OPERATOR(>)
FUSION_CACHE_OPERATOR(>=)
inline Value operator-(const Value& x) { return detail::apply("-", {x}); }
inline Value operator~(const Value& x) { return detail::apply("~", {x}); }

FUSION_CACHE_BINARY(floor_divide, "//")
FUSION_CACHE_BINARY(pow, "**")
FUSION_CACHE_BINARY(matmul, "@")
FUSION_CACHE_BINARY(minimum, "minimum")
FUSION_CACHE_BINARY(maximum, "maximum")
FUSION_CACHE_BINARY(fmod, "fmod")
FUSION_CACHE_BINARY(arctan2, "arctan2")

FUSION_CACHE_UNARY(abs)
FUSION_CACHE_UNARY(sign)
FUSION_CACHE_UNARY(floor)
FUSION_CACHE_UNARY(ceil)
FUSION_CACHE_UNARY(trunc)
FUSION_CACHE_UNARY(round)
FUSION_CACHE_UNARY(sqrt)
FUSION_CACHE_UNARY(rsqrt)
FUSION_CACHE_UNARY(exp)
FUSION_CACHE_UNARY(exp2)
FUSION_CACHE_UNARY(expm1)
FUSION_CACHE_UNARY(log)
FUSION_CACHE_UNARY(log2)
FUSION_CACHE_UNARY(log10)
FUSION_CACHE_UNARY(log1p)
FUSION_CACHE_UNARY(sin)
FUSION_CACHE_UNARY(cos)
FUSION_CACHE_UNARY(tan)
FUSION_CACHE_UNARY(arcsin)
FUSION_CACHE_UNARY(arccos)
FUSION_CACHE_UNARY(arctan)
FUSION_CACHE_UNARY(sinh)
FUSION_CACHE_UNARY(cosh)
FUSION_CACHE_UNARY(tanh)
FUSION_CACHE_UNARY(arcsinh)
FUSION_CACHE_UNARY(arccosh)
FUSION_CACHE_UNARY(arctanh)
FUSION_CACHE_UNARY(erf)
FUSION_CACHE_UNARY(isnan)
FUSION_CACHE_UNARY(isinf)
FUSION_CACHE_UNARY(relu)
FUSION_CACHE_UNARY(sigmoid)
FUSION_CACHE_UNARY(silu)
FUSION_CACHE_UNARY(softplus)
FUSION_CACHE_UNARY(gelu)

FUSION_CACHE_REDUCTION(sum)
FUSION_CACHE_REDUCTION(prod)
FUSION_CACHE_REDUCTION(mean)
FUSION_CACHE_REDUCTION(var)
FUSION_CACHE_REDUCTION(min)
FUSION_CACHE_REDUCTION(max)
FUSION_CACHE_REDUCTION(any)
FUSION_CACHE_REDUCTION(all)
FUSION_CACHE_REDUCTION(argmin)
FUSION_CACHE_REDUCTION(argmax)
FUSION_CACHE_REDUCTION(logsumexp)

#undef FUSION_CACHE_UNARY
#undef FUSION_CACHE_BINARY
#undef FUSION_CACHE_OPERATOR
#undef FUSION_CACHE_REDUCTION

inline Value where(const Value& condition, const Value& x, const Value& y) {
  return detail::apply("where", {condition, x, y});
}
inline Value clip(const Value& x, const Value& low, const Value& high) { return detail::apply("clip", {x, low, high}); }
inline Value softmax(const Value& x, const Axes& axes = {-1}) { return detail::reduce("softmax", x, axes, false); }
inline Value log_softmax(const Value& x, const Axes& axes = {-1}) {
  return detail::reduce("log_softmax", x, axes, false);
}
inline Value layer_norm(const Value& x, const Value& weight, const Value& bias, const Value& eps = 1e-5) {
  return detail::apply("layer_norm", {x, weight, bias, eps});
}
inline Value rms_norm(const Value& x, const Value& weight, const Value& eps = 1e-6) {
  return detail::apply("rms_norm", {x, weight, eps});
}

FUSION_CACHE_API Value cast(const Value& x, DType type);
/// `x[start:stop:step]` on one axis.
FUSION_CACHE_API Value slice(const Value& x, std::int64_t axis, const std::optional<Value>& start,
                             const std::optional<Value>& stop = {}, std::int64_t step = 1);
/// Without an order, the axes are reversed.
FUSION_CACHE_API Value transpose(const Value& x, const Axes& order = {});
FUSION_CACHE_API Value reshape(const Value& x, const std::vector<Value>& shape);
FUSION_CACHE_API Value broadcast_to(const Value& x, const std::vector<Value>& shape);
FUSION_CACHE_API Value concat(const std::vector<Value>& parts, std::int64_t axis = 0);
FUSION_CACHE_API Value take(const Value& table, const Value& indices, std::int64_t axis);

}  // namespace fusion_cache
