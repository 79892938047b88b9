#pragma once

#include "ir/size.hpp"

namespace fusion_cache::ir {

using Shape = std::vector<Size>;

Size element_count(std::span<const Size> shape);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
std::vector<std::int64_t> evaluate(const Shape& shape, std::span<const std::int64_t> symbols);
Shape substitute(const Shape& shape, std::span<const Size> symbols);
/// With `Size::unclamped` of each extent.
Shape unclamped(const Shape& shape);
/// The order of axes that undoes this one.
std::vector<std::int64_t> inverse_of(const std::vector<std::int64_t>& order);
std::string to_string(const Shape& shape, std::span<const std::string> symbol_names = {});
std::string to_string(std::span<const std::int64_t> shape);

}  // namespace fusion_cache::ir
