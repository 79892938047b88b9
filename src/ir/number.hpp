#pragma once

// Element types and single values of them, as the host sees them.

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fusion_cache/types.hpp"

namespace fusion_cache::ir {

/// Holds every value of every integer type.
__extension__ using Wide = __int128;

constexpr bool is_known(DType type) { return type >= DType::Bool && type <= DType::F64; }
constexpr bool is_float(DType type) { return type >= DType::F16; }
constexpr bool is_narrow_float(DType type) { return type == DType::F16 || type == DType::BF16; }
constexpr bool is_signed(DType type) { return type >= DType::I8 && type <= DType::I64; }
constexpr bool is_unsigned(DType type) { return type >= DType::U8 && type <= DType::U64; }
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }
/// The type in which arithmetic on `type` runs.
constexpr DType arithmetic_type(DType type) { return is_narrow_float(type) ? DType::F32 : type; }
inline std::int64_t bytes_of(DType type) { return static_cast<std::int64_t>(size_of(type)); }

std::optional<DType> parse_dtype(std::string_view name);
Wide least_value(DType integer_type);
Wide greatest_value(DType integer_type);

/// One value, whose type is kept beside it: a float as the bits of a double, anything else in two's complement.
struct Number {
  std::int64_t bits = 0;

  static Number of_real(double value) { return {std::bit_cast<std::int64_t>(value)}; }
  /// Wraps `value` into the type's range.
  static Number of_integer(Wide value, DType type);
  [[nodiscard]] double real() const { return std::bit_cast<double>(bits); }
  [[nodiscard]] Wide integer(DType type) const {
    return type == DType::U64 ? static_cast<Wide>(static_cast<std::uint64_t>(bits)) : bits;
  }
  [[nodiscard]] double as_double(DType type) const {
    return is_float(type) ? real() : static_cast<double>(integer(type));
  }

  bool operator==(const Number&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.bits); }
};

/// The nearest value of a float type, ties to even.
double rounded(double value, DType type);

/// The language's `cast`: floats round, integers wrap, and a float becomes an integer by truncating and saturating.
Number convert(Number value, DType from, DType to);

/// A host number as a value of `type`; nothing where it is fractional or out of range for an integer type.
std::optional<Number> number_from(const Scalar& scalar, DType type);
Scalar scalar_from(Number value, DType type);

Number load_element(const void* address, DType type);
void store_element(void* address, DType type, Number value);

/// The bytes of one element.
std::string element_bytes(DType type, Number value);

/// The shortest literal that reads back as the same value.
std::string to_string(Number value, DType type);

}  // namespace fusion_cache::ir
