#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::stream {

/// Turns the sizes of one run into named dimensions. Two are the same dimension only where an operation needs them to
/// be, so that sizes that happen to be equal do not make another fusion.
class Dimensions {
 public:
  /// A new dimension of this size; 0 and 1 stay constants.
  ir::Size fresh(std::int64_t value);
  ir::Shape fresh(const ir::Shape& constants);

  /// The shape of the node's result, for operands of these shapes. The node's own shape has the run's sizes.
  ir::Shape result(const ir::Node& node, const std::vector<ir::Shape>& operands);

  /// Ends the analysis with at most `most` dimensions, and gives the size of each.
  std::vector<std::int64_t> settle(std::size_t most);
  /// In terms of the settled dimensions.
  [[nodiscard]] ir::Size settled(const ir::Size& size) const { return resolved(size).substitute(numbers_); }

 private:
  [[nodiscard]] ir::Size resolved(ir::Size size) const;
  [[nodiscard]] std::int64_t value(const ir::Size& size) const { return size.evaluate(values_); }
  void equate(const ir::Size& first, const ir::Size& second);
  ir::Shape broadcast(ir::Shape a, ir::Shape b);
  void equate_products(ir::Size product, std::span<const ir::Size> factors);
  ir::Shape reshape(const ir::Shape& from, const ir::Shape& constants);
  ir::Shape product(const ir::Shape& a, const ir::Shape& b);
  ir::Shape convolution(const ir::Node& node, const ir::Shape& x, ir::Shape weights);

  std::vector<std::int64_t> values_;
  ir::Shape bindings_;  // for each symbol: itself, or what it has turned out to be
  ir::Shape numbers_;
};

}  // namespace fusion_cache::stream
