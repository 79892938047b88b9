#pragma once

#include "ir/graph.hpp"

namespace fusion_cache::plan {

/// A graph whose elementwise operations are folded as they are added: constants, small whole powers, divisions by
/// powers of two, and double negations.
class FoldingGraph : public ir::Graph {
 public:
  [[nodiscard]] DType type_of(ir::NodeId id) const { return (*this)[id].type; }
  [[nodiscard]] ir::Shape shape_of(ir::NodeId id) const { return (*this)[id].shape; }

  ir::NodeId number(double value, DType type);
  ir::NodeId filled(double value, DType type, const ir::Shape& shape);
  /// Unlike `cast`, this leaves a value of that type alone.
  ir::NodeId converted(ir::NodeId id, DType type);
  /// The value in its arithmetic type.
  ir::NodeId wide(ir::NodeId id) { return converted(id, ir::arithmetic_type(type_of(id))); }

  /// The value with a new axis of 1, before its last `from_end` axes.
  ir::NodeId with_axis(ir::NodeId id, std::size_t from_end);

  ir::NodeId apply(ir::Op op, const std::vector<ir::NodeId>& operands);
  /// An elementwise operation by its name in the language.
  ir::NodeId call(std::string_view name, const std::vector<ir::NodeId>& operands);
  ir::NodeId power(ir::NodeId base, int exponent);
};

}  // namespace fusion_cache::plan
