#pragma once

#include "frontend/fuse/value.hpp"

namespace fusion_cache::frontend {

/// Whose rules count where NumPy's and PyTorch's differ.
enum class Library : std::uint8_t { Unnamed, NumPy, Torch };

/// What the built-in functions work in, for one fusion.
struct Context {
  ir::Composer composer;
  Library library = Library::Unnamed;
  /// Of a trace, which has an example of each size: whether `difference` compares with 0 as the operation asks. A trace
  /// has NumPy's types throughout, where a file leaves a value of literals without a type.
  std::function<bool(const ir::Size& difference, const ir::Operation& comparison)> decide = {};
  /// Whether an `f32` would lose digits that Python keeps, of a `float` that is passed at launch.
  bool needs_wide_floats = false;
  bool has_detached = false;
  std::size_t steps = 0;  ///< bounds the work that loops and helpers can cause

  [[nodiscard]] bool is_trace() const { return static_cast<bool>(decide); }
  void spend(std::size_t more_steps);

  FuseValue number(const Scalar& value) { return {composer.literal(value)}; }
  /// As an operand. A list is stacked. Refuses any other value, calling it `what`.
  ir::Operand tensor(const FuseValue& value, std::string_view what);
  /// In a trace, a number gets the type that NumPy would give it.
  ir::Operand settled(ir::Operand value);
  /// Integers with axes become `i64`, as in NumPy and PyTorch. Without a type, they would wrap in a narrower one.
  ir::Operand as_array(ir::Operand value);
  /// Python's truth of a value. Refuses one that only a launch can know.
  bool truth(const FuseValue& value);
};

}  // namespace fusion_cache::frontend
