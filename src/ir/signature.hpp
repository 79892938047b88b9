#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::ir {

/// What people call a fusion and its parts. None of it is in the ID.
struct Names {
  std::string fusion;
  std::vector<std::string> parameters = {};
  std::vector<std::string> outputs = {};
  std::vector<std::string> dimensions = {};
  std::vector<std::optional<Number>> defaults = {};  ///< for each parameter; only scalars have one

  /// Plain names for a descriptor that has none.
  static Names generic(const Descriptor& descriptor);
  static void fields(auto& self, auto& archive) {
    archive(self.fusion, self.parameters, self.outputs, self.dimensions, self.defaults);
  }
};

struct TensorType {
  std::string name;
  DType type;
  Shape shape;
};

struct ScalarType {
  std::string name;
  DType type;
  std::optional<Number> default_value;
};

/// What a caller passes to a fusion, and which sizes it accepts.
struct Signature {
  using Shapes = std::span<const std::optional<std::span<const std::int64_t>>>;

  std::string name;
  std::vector<std::string> dimensions;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<ScalarType> scalars;
  std::vector<Condition> conditions;

  static Signature of(const Descriptor& descriptor, const Names& names);

  /// Inputs, then outputs.
  [[nodiscard]] std::size_t tensor_count() const { return inputs.size() + outputs.size(); }
  [[nodiscard]] const TensorType& tensor(std::size_t which) const {
    return which < inputs.size() ? inputs[which] : outputs[which - inputs.size()];
  }

  /// Completes `values`, where -1 marks an unknown dimension, from the shapes of the first tensors; an absent shape
  /// says nothing. Refuses shapes that do not fit, and dimensions that stay unknown.
  void bind(Shapes shapes, std::span<std::int64_t> values) const;
  /// The first half of `bind`: it checks ranks but no sizes, and is false where a dimension stays unknown.
  bool infer(Shapes shapes, std::span<std::int64_t> values) const;
  /// Refuses values that break a condition.
  void check(std::span<const std::int64_t> values) const;
  [[nodiscard]] bool accepts(std::span<const std::int64_t> values) const;
  /// "B=8, T=128".
  [[nodiscard]] std::string describe(std::span<const std::int64_t> values) const;
};

}  // namespace fusion_cache::ir
