#pragma once

// The operations of the `.fuse` language, on a builder's values and on a stream's tensors. docs/language.md gives their
// meaning. Any operand but one may be a plain number.

#include "fusion_cache/builder.hpp"

namespace fusion_cache {

class Tensor;

/// Negative ones count from the end. None at all means every axis.
using Axes = std::vector<std::int64_t>;

namespace detail {

template <class... X>
concept Operands = (std::convertible_to<X, Value> && ...) && (std::derived_from<X, Value> || ...);
/// An operation on a tensor gives a tensor.
template <class... X>
using Result = std::conditional_t<(std::same_as<X, Tensor> || ...), Tensor, Value>;

FUSION_CACHE_API std::uint16_t operation(std::string_view name, int arity);
FUSION_CACHE_API Value apply(std::uint16_t operation, std::initializer_list<const Value*> operands);
FUSION_CACHE_API Value reduce(std::uint16_t operation, const Value& x, const Axes& axes, bool keepdims);
FUSION_CACHE_API Value cast(const Value& x, DType type);
FUSION_CACHE_API Value slice(const Value& x, std::int64_t axis, const std::optional<Value>& start,
                             const std::optional<Value>& stop, std::int64_t step);
FUSION_CACHE_API Value transpose(const Value& x, const Axes& order);
FUSION_CACHE_API Value reshape(const Value& x, const std::vector<Value>& shape);
FUSION_CACHE_API Value broadcast_to(const Value& x, const std::vector<Value>& shape);
FUSION_CACHE_API Value concat(const std::vector<Value>& parts, std::int64_t axis);
FUSION_CACHE_API Value take(const Value& table, const Value& indices, std::int64_t axis);

/// Operands are taken by value and moved here. A temporary is then gone when its operation returns, where it would live
/// to the end of the expression, and count as held if that ends in a read.
template <class X>
Value taken(X& operand) {
  return std::move(operand);
}
inline const Value* address(const Value& value) { return &value; }

}  // namespace detail

#define FUSION_CACHE_TAKE(operand) detail::address(detail::taken(operand))
#define FUSION_CACHE_BODY(operation_name, arity, result, ...)                       \
  static const std::uint16_t kOperation = detail::operation(operation_name, arity); \
  return result(detail::apply(kOperation, {__VA_ARGS__}));
#define FUSION_CACHE_UNARY_AS(name, operation_name)               \
  template <std::derived_from<Value> X>                           \
  X name(X x) {                                                   \
    FUSION_CACHE_BODY(operation_name, 1, X, FUSION_CACHE_TAKE(x)) \
  }
#define FUSION_CACHE_UNARY(name) FUSION_CACHE_UNARY_AS(name, #name)
#define FUSION_CACHE_BINARY(name, operation_name)                                       \
  template <class X, class Y, class R = detail::Result<X, Y>>                           \
  requires detail::Operands<X, Y> R name(X x, Y y) {                                    \
    FUSION_CACHE_BODY(operation_name, 2, R, FUSION_CACHE_TAKE(x), FUSION_CACHE_TAKE(y)) \
  }
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is an operator.
#define FUSION_CACHE_OPERATOR(symbol) FUSION_CACHE_BINARY(operator symbol, #symbol)
#define FUSION_CACHE_REDUCTION(name)                                        \
  template <std::derived_from<Value> X>                                     \
  X name(X x, const Axes& axes = {}, bool keepdims = false) {               \
    static const std::uint16_t kOperation = detail::operation(#name, 1);    \
    return X(detail::reduce(kOperation, detail::taken(x), axes, keepdims)); \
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
FUSION_CACHE_UNARY_AS(operator-, "-")
FUSION_CACHE_UNARY_AS(operator~, "~")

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

template <class C, class X, class Y, class R = detail::Result<C, X, Y>>
requires detail::Operands<C, X, Y> R where(C condition, X x, Y y) {
  FUSION_CACHE_BODY("where", 3, R, FUSION_CACHE_TAKE(condition), FUSION_CACHE_TAKE(x), FUSION_CACHE_TAKE(y))
}
template <class X, class L, class H, class R = detail::Result<X, L, H>>
requires detail::Operands<X, L, H> R clip(X x, L low, H high) {
  FUSION_CACHE_BODY("clip", 3, R, FUSION_CACHE_TAKE(x), FUSION_CACHE_TAKE(low), FUSION_CACHE_TAKE(high))
}
template <std::derived_from<Value> X>
X layer_norm(X x, Value weight, Value bias, Value eps = 1e-5) {
  FUSION_CACHE_BODY("layer_norm", 4, X, FUSION_CACHE_TAKE(x), FUSION_CACHE_TAKE(weight), FUSION_CACHE_TAKE(bias),
                    FUSION_CACHE_TAKE(eps))
}
template <std::derived_from<Value> X>
X rms_norm(X x, Value weight, Value eps = 1e-6) {
  FUSION_CACHE_BODY("rms_norm", 3, X, FUSION_CACHE_TAKE(x), FUSION_CACHE_TAKE(weight), FUSION_CACHE_TAKE(eps))
}

#undef FUSION_CACHE_TAKE
#undef FUSION_CACHE_BODY
#undef FUSION_CACHE_UNARY_AS
#undef FUSION_CACHE_UNARY
#undef FUSION_CACHE_BINARY
#undef FUSION_CACHE_OPERATOR
#undef FUSION_CACHE_REDUCTION

template <std::derived_from<Value> X>
X softmax(X x, const Axes& axes = {-1}) {
  return X(detail::reduce(detail::operation("softmax", 1), detail::taken(x), axes, false));
}
template <std::derived_from<Value> X>
X log_softmax(X x, const Axes& axes = {-1}) {
  return X(detail::reduce(detail::operation("log_softmax", 1), detail::taken(x), axes, false));
}
template <std::derived_from<Value> X>
X cast(X x, DType type) {
  return X(detail::cast(detail::taken(x), type));
}
/// `x[start:stop:step]` on one axis.
template <std::derived_from<Value> X>
X slice(X x, std::int64_t axis, const std::optional<Value>& start, const std::optional<Value>& stop = {},
        std::int64_t step = 1) {
  return X(detail::slice(detail::taken(x), axis, start, stop, step));
}
/// Without an order, the axes are reversed.
template <std::derived_from<Value> X>
X transpose(X x, const Axes& order = {}) {
  return X(detail::transpose(detail::taken(x), order));
}
template <std::derived_from<Value> X>
X reshape(X x, const std::vector<Value>& shape) {
  return X(detail::reshape(detail::taken(x), shape));
}
template <std::convertible_to<Value> X>
detail::Result<X> broadcast_to(X x, const std::vector<Value>& shape) {
  return detail::Result<X>(detail::broadcast_to(detail::taken(x), shape));
}
template <std::derived_from<Value> X>
X concat(std::vector<X> parts, std::int64_t axis = 0) {
  return X(detail::concat({std::make_move_iterator(parts.begin()), std::make_move_iterator(parts.end())}, axis));
}
template <std::derived_from<Value> X, std::size_t N>
X concat(X (&&parts)[N], std::int64_t axis = 0) {
  return X(detail::concat({std::make_move_iterator(parts), std::make_move_iterator(parts + N)}, axis));
}
template <std::derived_from<Value> X>
X take(X table, Value indices, std::int64_t axis) {
  return X(detail::take(detail::taken(table), detail::taken(indices), axis));
}

}  // namespace fusion_cache
