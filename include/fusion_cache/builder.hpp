#pragma once

#include <optional>

#include "fusion_cache/fusion.hpp"

namespace fusion_cache {

/// A tensor, scalar or size of a fusion that is being built, or a plain number. Values of different builders cannot
/// meet. As in the `.fuse` language, a number or a dimension takes the type of the operand that it meets.
class FUSION_CACHE_API Value {
 public:
  template <class T>
  requires std::is_arithmetic_v<T> Value(T number) : number_(number) {}

  [[nodiscard]] DType type() const;
  [[nodiscard]] std::vector<Value> shape() const;

 private:
  friend struct detail::Access;
  enum class Kind : std::uint8_t { Number, Literal, Node, Tensor };
  Value(Kind kind, std::shared_ptr<void> owner, std::uint32_t node)
      : owner_(std::move(owner)), node_(node), kind_(kind) {}

  std::shared_ptr<void> owner_;
  std::uint32_t node_ = 0;
  Kind kind_ = Kind::Number;
  Scalar number_;
};

/// Describes a fusion in C++, with the functions of operations.hpp. The same fusion gets the same ID as from a `.fuse`
/// file. A type or shape error is thrown by the call that causes it. Copies are the same builder. One thread at a time
/// may use a builder and its values.
class FUSION_CACHE_API Builder {
 public:
  explicit Builder(std::string name);

  /// A size that is known only at launch. Arithmetic on it gives other sizes.
  Value dimension(const std::string& name);
  Value input(const std::string& name, DType type, const std::vector<Value>& shape);
  /// A number that is passed at launch.
  Value scalar(const std::string& name, DType type, std::optional<Scalar> default_value = {});
  Value arange(const Value& count);
  /// The gradient of `sum(y * dy)` for each of `xs`.
  std::vector<Value> grad(const Value& y, const Value& dy, const std::vector<Value>& xs);

  [[nodiscard]] Fusion finish(const std::vector<std::pair<std::string, Value>>& outputs) const;

 private:
  std::shared_ptr<void> composer_;
};

}  // namespace fusion_cache
