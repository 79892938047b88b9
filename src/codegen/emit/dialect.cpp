#include "codegen/emit/dialect.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::codegen {
namespace {

/// Bools and narrow floats lie in memory as unsigned integers of their size.
std::string c_type(DType type, std::int64_t width) {
  struct Names {
    std::size_t bytes;
    std::string_view integer;
    std::string_view real = {};
  };
  static constexpr auto kNames =
      std::to_array<Names>({{1, "char"}, {2, "short"}, {4, "int", "float"}, {8, "long", "double"}});
  const Names& names = *std::ranges::find(kNames, size_of(type), &Names::bytes);
  const std::string lanes = width == 1 ? "" : std::to_string(width);
  if (ir::is_float(type) && !ir::is_narrow_float(type)) return fmt::format("{}{}", names.real, lanes);
  return fmt::format("{}{}{}", ir::is_signed(type) ? "" : "u", names.integer, lanes);
}

bool needs_wide_mask(const Vector& vector) { return vector.width > 1 && size_of(vector.type) == 8; }

}  // namespace

DType register_type(DType type) {
  if (size_of(type) >= 4) return type;
  return ir::is_float(type) ? DType::F32 : ir::is_unsigned(type) ? DType::U32 : DType::I32;
}

std::string Vector::name() const { return c_type(register_type(type), width); }
std::string Vector::storage_name() const { return c_type(type, width); }

Vector Vector::integers(bool with_sign) const {
  if (size_of(type) == 8) return of(with_sign ? DType::I64 : DType::U64);
  return of(with_sign ? DType::I32 : DType::U32);
}

std::string Vector::splat(const std::string& scalar) const {
  if (width == 1) return scalar;
  return fmt::format("({})({})", name(), type == DType::Bool ? "-" + grouped(scalar) : scalar);
}

std::string Vector::constant(double value) const {
  return splat(literal(ir::convert(ir::Number::of_real(value), DType::F64, ir::arithmetic_type(type)), type));
}

std::string Vector::iota() const {
  return vector_of(name(), width, [](std::int64_t i) { return std::to_string(i); });
}

std::string Vector::lane(const std::string& vector, std::int64_t which) const {
  return width == 1 ? vector : fmt::format("{}.s{:x}", grouped(vector), which);
}

std::string Vector::truth(const std::string& comparison) const {
  return needs_wide_mask(*this) ? fmt::format("convert_int{}({})", width, comparison) : comparison;
}

std::string Vector::select(const std::string& condition, const std::string& yes, const std::string& no) const {
  return fmt::format("{} ? {} : {}",
                     needs_wide_mask(*this) ? fmt::format("convert_long{}({})", width, condition) : grouped(condition),
                     yes, no);
}

std::string Vector::wrap(const std::string& value) const {
  if (!ir::is_integer(type) || size_of(type) >= 4) return value;
  if (ir::is_unsigned(type)) return fmt::format("{} & {}u", grouped(value), static_cast<int>(ir::greatest_value(type)));
  return fmt::format("as_{0}(as_u{0}({1}) << {2}) >> {2}", name(), value, 32 - 8 * size_of(type));
}

std::string vector_of(const std::string& type, std::int64_t count,
                      const std::function<std::string(std::int64_t)>& part) {
  return fmt::format("({})({})", type, join(tabulated(count, part)));
}

std::string literal(ir::Number value, DType type) {
  const DType held = register_type(type);
  if (ir::is_float(type)) {
    const double real = value.real();
    if (std::isfinite(real))
      return held == DType::F64 ? ir::to_string(value, held) : fmt::format("{:#}f", static_cast<float>(real));
    return fmt::format("{}{}", held == DType::F64 ? "(double)" : "",
                       std::isnan(real) ? "NAN"
                       : real < 0       ? "-INFINITY"
                                        : "INFINITY");
  }
  if (ir::is_signed(held) && value.integer(held) == ir::least_value(held))
    return held == DType::I64 ? "LONG_MIN" : "INT_MIN";
  return ir::to_string(value, held) + (ir::is_unsigned(held) ? "u" : "") + (size_of(held) == 8 ? "L" : "");
}

std::string grouped(const std::string& expression) {
  const bool is_word = expression.find_first_of(" (") == std::string::npos && !expression.starts_with('-');
  return is_word ? expression : "(" + expression + ")";
}

}  // namespace fusion_cache::codegen
