#include "stream/dimensions.hpp"

#include "base/collections.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::stream {

using ir::Op;
using ir::Shape;
using ir::Size;

Size Dimensions::fresh(std::int64_t value) {
  if (value <= 1) return value;
  values_.push_back(value);
  return bindings_.emplace_back(Size::symbol(values_.size() - 1));
}

Shape Dimensions::fresh(const Shape& constants) {
  return mapped(constants, [&](const Size& size) { return fresh(size.constant()); });
}

Size Dimensions::resolved(Size size) const {
  for (Size next; (next = size.substitute(bindings_)) != size;) size = next;
  return size;
}

void Dimensions::equate(const Size& first, const Size& second) {
  Size a = resolved(first);
  Size b = resolved(second);
  if (a == b) return;
  // The later of two symbols gives way, which keeps chains of bindings short.
  if (b.as_symbol() > a.as_symbol()) std::swap(a, b);
  if (a.as_symbol() && !contains(b.symbols(), *a.as_symbol())) {
    bindings_[*a.as_symbol()] = b;
    return;
  }
  for (const std::uint32_t symbol : (a - b).symbols()) bindings_[symbol] = values_[symbol];
}

Shape Dimensions::broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (std::size_t i = 0; i < b.size(); ++i) {
    Size& size = a[a.size() - b.size() + i];
    if (value(size) == 1) size = b[i];
    if (value(b[i]) != 1) equate(size, b[i]);
  }
  return a;
}

/// A product that is split again mostly falls into the factors that made it.
void Dimensions::equate_products(Size product, std::span<const Size> factors) {
  Size rest = 1;
  for (const Size& factor : factors) {
    const std::vector<std::uint32_t> symbols = (product = resolved(product)).symbols();
    const auto same = std::ranges::find_if(symbols, [&](std::uint32_t symbol) {
      return values_[symbol] == value(factor) && product.divided_exactly(Size::symbol(symbol));
    });
    if (same == symbols.end()) {
      rest = rest * factor;
      continue;
    }
    product = *product.divided_exactly(Size::symbol(*same));
    equate(factor, Size::symbol(*same));
  }
  equate(product, rest);
}

/// Axes are matched in the shortest runs that hold equally many elements.
Shape Dimensions::reshape(const Shape& from, const Shape& constants) {
  Shape to = fresh(constants);
  if (contains(constants, Size(0))) return to;
  for (std::size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    const std::size_t first = j;
    Size product = from[i++];
    for (std::int64_t count = 1; count != value(product);) {
      if (count < value(product)) {
        count *= value(to[j++]);
      } else {
        product = product * from[i++];
      }
    }
    equate_products(product, std::span(to).subspan(first, j - first));
  }
  return to;
}

Shape Dimensions::product(const Shape& a, const Shape& b) {
  const auto batch = [](const Shape& shape) { return part_of(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2); };
  equate(a.back(), b[batch(b).size()]);
  Shape shape = broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

/// Kernels are made for the weights' own sizes.
Shape Dimensions::convolution(const ir::Node& node, const Shape& x, Shape weights) {
  for (Size& size : weights) {
    equate(size, value(size));
    size = value(size);
  }
  equate(x[1], value(x[1]));
  Shape shape{x[0], weights[0]};
  for (const ir::Sliding& sliding : slidings_of(node, weights)) shape.push_back(sliding.count(x[shape.size()]));
  return shape;
}

Shape Dimensions::result(const ir::Node& node, const std::vector<Shape>& operands) {
  Shape shape = operands.empty() ? Shape() : operands[0];
  switch (node.op) {
    case Op::Arange: return fresh(node.shape);
    case Op::BroadcastTo: return broadcast(fresh(node.shape), shape);
    case Op::Reshape: return reshape(shape, node.shape);
    case Op::MatMul: return product(operands[0], operands[1]);
    case Op::Transpose:
      return mapped(node.integers, [&](std::int64_t axis) { return shape[static_cast<std::size_t>(axis)]; });
    case Op::Slice: shape[node.axis()] = fresh(node.shape[node.axis()].constant()); return shape;
    case Op::Conv: return convolution(node, shape, operands[1]);
    case Op::Unfold:
      shape[node.axis()] = sliding_of(node).count(shape[node.axis()]);
      shape.emplace_back(node.integers[1]);
      return shape;
    case Op::TakeAlong:
    case Op::Scatter: {
      Shape picked = shape;
      picked[node.axis()] = operands[1][node.axis()];
      for (const Shape& operand : std::span(operands).subspan(1)) picked = broadcast(picked, operand);
      return node.op == Op::Scatter ? shape : picked;
    }
    case Op::Take:
      shape.insert(shape.erase(shape.begin() + node.integers[0]), operands[1].begin(), operands[1].end());
      return shape;
    case Op::Concat:
      for (const Shape& part : std::span(operands).subspan(1)) {
        for (std::size_t axis = 0; axis < shape.size(); ++axis)
          axis == node.axis() ? static_cast<void>(shape[axis] = shape[axis] + part[axis])
                              : equate(shape[axis], part[axis]);
      }
      return shape;
    default: break;
  }
  if (!ir::is_reduction(node.op)) {
    for (const Shape& operand : std::span(operands).subspan(1)) shape = broadcast(shape, operand);
    return shape;
  }
  Shape kept;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!node.reduces(axis) || node.keepdims()) kept.push_back(node.reduces(axis) ? 1 : shape[axis]);
  }
  return kept;
}

std::vector<std::int64_t> Dimensions::settle(std::size_t most) {
  std::vector<std::size_t> free;
  for (std::size_t symbol = 0; symbol < values_.size(); ++symbol) {
    if (bindings_[symbol].as_symbol() == symbol) free.push_back(symbol);
  }
  // With too many, equal sizes share a dimension after all, and then the last become constants.
  std::vector<std::int64_t> sizes;
  numbers_.assign(values_.begin(), values_.end());
  for (const std::size_t symbol : free) {
    const std::size_t number = free.size() > most ? position_of(sizes, values_[symbol]) : sizes.size();
    if (number >= most) continue;
    if (number == sizes.size()) sizes.push_back(values_[symbol]);
    numbers_[symbol] = Size::symbol(number);
  }
  return sizes;
}

}  // namespace fusion_cache::stream
