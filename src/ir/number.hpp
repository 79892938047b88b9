#pragma once

// Element types and single values of them, as the host sees them.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "fusion_cache/types.hpp"

namespace fusion_cache::ir {

/// Holds every value of every integer type.
__extension__ using Wide = __int128;

enum class TypeClass : std::uint8_t { Bool, Signed, Unsigned, Float };

struct TypeTraits {
  DType type;
  std::string_view name;
  std::size_t bytes;
  TypeClass type_class;
  DType arithmetic;            ///< the type in which arithmetic on it runs
  double greatest_finite = 0;  ///< of a float
};

/// A row for each type, at its number less one.
inline constexpr auto kTypeTraits = std::to_array<TypeTraits>({
    {DType::Bool, "bool", 1, TypeClass::Bool, DType::Bool},
    {DType::I8, "i8", 1, TypeClass::Signed, DType::I8},
    {DType::I16, "i16", 2, TypeClass::Signed, DType::I16},
    {DType::I32, "i32", 4, TypeClass::Signed, DType::I32},
    {DType::I64, "i64", 8, TypeClass::Signed, DType::I64},
    {DType::U8, "u8", 1, TypeClass::Unsigned, DType::U8},
    {DType::U16, "u16", 2, TypeClass::Unsigned, DType::U16},
    {DType::U32, "u32", 4, TypeClass::Unsigned, DType::U32},
    {DType::U64, "u64", 8, TypeClass::Unsigned, DType::U64},
    {DType::F16, "f16", 2, TypeClass::Float, DType::F32, 65504},
    {DType::BF16, "bf16", 2, TypeClass::Float, DType::F32, 0x1.FEp127},
    {DType::F32, "f32", 4, TypeClass::Float, DType::F32, std::numeric_limits<float>::max()},
    {DType::F64, "f64", 8, TypeClass::Float, DType::F64, std::numeric_limits<double>::max()},
});

constexpr bool is_known(DType type) { return static_cast<std::size_t>(type) - 1 < kTypeTraits.size(); }
/// The type must be known. The predicates below take any number.
constexpr const TypeTraits& traits_of(DType type) { return kTypeTraits.at(static_cast<std::size_t>(type) - 1); }
constexpr bool is_in(TypeClass type_class, DType type) {
  return is_known(type) && traits_of(type).type_class == type_class;
}

/// The type in which arithmetic on `type` runs.
constexpr DType arithmetic_type(DType type) { return is_known(type) ? traits_of(type).arithmetic : type; }
constexpr bool is_float(DType type) { return is_in(TypeClass::Float, type); }
constexpr bool is_narrow_float(DType type) { return is_float(type) && arithmetic_type(type) != type; }
constexpr bool is_signed(DType type) { return is_in(TypeClass::Signed, type); }
constexpr bool is_unsigned(DType type) { return is_in(TypeClass::Unsigned, type); }
constexpr bool is_integer(DType type) { return is_signed(type) || is_unsigned(type); }
constexpr std::int64_t bytes_of(DType type) { return static_cast<std::int64_t>(traits_of(type).bytes); }
/// The greatest finite value that arithmetic on a float type can give.
constexpr double greatest_finite(DType type) { return traits_of(arithmetic_type(type)).greatest_finite; }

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
