#include "ir/shape.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::ir {

Size element_count(std::span<const Size> shape) {
  Size count = 1;
  for (const Size& size : shape) count = count * size;
  return count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::vector<std::int64_t> evaluate(const Shape& shape, std::span<const std::int64_t> symbols) {
  return mapped(shape, [&](const Size& size) { return size.evaluate(symbols); });
}

Shape substitute(const Shape& shape, std::span<const Size> symbols) {
  return mapped(shape, [&](const Size& size) { return size.substitute(symbols); });
}

Shape unclamped(const Shape& shape) {
  return mapped(shape, [](const Size& size) { return size.unclamped(); });
}

std::vector<std::int64_t> inverse_of(const std::vector<std::int64_t>& order) {
  return tabulated(std::ssize(order),
                   [&](std::int64_t axis) { return static_cast<std::int64_t>(position_of(order, axis)); });
}

std::string to_string(const Shape& shape, std::span<const std::string> symbol_names) {
  return "[" + join(mapped(shape, [&](const Size& size) { return size.unclamped().to_string(symbol_names); })) + "]";
}

std::string to_string(std::span<const std::int64_t> shape) {
  return "[" + join(mapped(shape, [](std::int64_t size) { return std::to_string(size); })) + "]";
}

}  // namespace fusion_cache::ir
