#include "ir/number.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/text.hpp"

static_assert(std::endian::native == std::endian::little, "elements are copied as the low bytes of a word");

namespace fusion_cache {
namespace {

static_assert(std::ranges::all_of(ir::kTypeTraits,
                                  [](const ir::TypeTraits& row) { return &ir::traits_of(row.type) == &row; }));

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double round_to_format(double value, int digits, int least_exponent, double greatest) {
  if (!std::isfinite(value) || value == 0) return value;
  const int unit = std::max(std::ilogb(value), least_exponent) - digits + 1;
  const double result = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::abs(result) > greatest ? std::copysign(kInfinity, value) : result;
}

double from_half(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 31U);
  const auto fraction = static_cast<double>(bits & 1023U);
  double magnitude = fraction * 0x1p-24;
  if (exponent > 0) magnitude = (fraction + 1024) * 0x1p-25 * static_cast<double>(std::uint64_t{1} << exponent);
  if (exponent == 31) magnitude = kInfinity;
  if (exponent == 31 && fraction != 0) magnitude = kNan;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

/// `value` is already rounded to half precision.
std::uint64_t to_half(double value) {
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E00U : 0x7C00U);
  const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
  return sign | static_cast<std::uint64_t>((exponent + 14) * 1024 + std::ldexp(std::abs(value), 10 - exponent));
}

}  // namespace

std::string_view name_of(DType type) { return ir::traits_of(type).name; }
std::size_t size_of(DType type) { return ir::traits_of(type).bytes; }

namespace ir {

std::optional<DType> parse_dtype(std::string_view name) {
  for (const TypeTraits& row : kTypeTraits) {
    if (row.name == name) return row.type;
  }
  return std::nullopt;
}

Wide least_value(DType integer_type) { return is_signed(integer_type) ? -greatest_value(integer_type) - 1 : 0; }

Wide greatest_value(DType integer_type) {
  if (integer_type == DType::Bool) return 1;
  return (Wide{1} << (8 * bytes_of(integer_type) - (is_signed(integer_type) ? 1 : 0))) - 1;
}

Number Number::of_integer(Wide value, DType type) {
  if (type == DType::Bool) return {value != 0 ? 1 : 0};
  const std::size_t spare = 64 - 8 * size_of(type);
  const std::uint64_t top = static_cast<std::uint64_t>(value) << spare;
  return {is_signed(type) ? static_cast<std::int64_t>(top) >> spare : static_cast<std::int64_t>(top >> spare)};
}

double rounded(double value, DType type) {
  switch (type) {
    case DType::F16: return round_to_format(value, 11, -14, traits_of(type).greatest_finite);
    case DType::BF16: return round_to_format(value, 8, -126, traits_of(type).greatest_finite);
    case DType::F32: return static_cast<float>(value);
    default: return value;
  }
}

Number convert(Number value, DType from, DType to) {
  if (!is_float(from) && !is_float(to)) return Number::of_integer(value.integer(from), to);
  const double real = value.as_double(from);
  if (is_float(to)) return Number::of_real(rounded(real, to));
  if (to == DType::Bool) return {real != 0 ? 1 : 0};
  if (std::isnan(real)) return {0};
  const auto whole = static_cast<Wide>(std::clamp(real, -0x1p100, 0x1p100));
  return Number::of_integer(std::clamp(whole, least_value(to), greatest_value(to)), to);
}

std::optional<Number> number_from(const Scalar& scalar, DType type) {
  const double real = std::visit([](auto value) { return static_cast<double>(value); }, scalar.number());
  if (is_float(type)) return Number::of_real(rounded(real, type));
  if (real != std::trunc(real) || std::abs(real) > 0x1p64) return std::nullopt;
  const Wide whole = std::visit([](auto value) { return static_cast<Wide>(value); }, scalar.number());
  if (whole < least_value(type) || whole > greatest_value(type)) return std::nullopt;
  return Number::of_integer(whole, type);
}

Scalar scalar_from(Number value, DType type) {
  if (is_float(type)) return value.real();
  if (type == DType::Bool) return value.bits != 0;
  return type == DType::U64 ? Scalar(static_cast<std::uint64_t>(value.bits)) : Scalar(value.bits);
}

Number load_element(const void* address, DType type) {
  if (type == DType::F32) {
    float value = 0;
    std::memcpy(&value, address, sizeof value);
    return Number::of_real(value);
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  switch (type) {
    case DType::F16: return Number::of_real(from_half(bits));
    case DType::BF16: return Number::of_real(std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16U)));
    case DType::F64: return {static_cast<std::int64_t>(bits)};
    default: return Number::of_integer(bits, type);
  }
}

void store_element(void* address, DType type, Number value) {
  auto bits = static_cast<std::uint64_t>(value.bits);
  if (type == DType::F16) bits = to_half(rounded(value.real(), type));
  if (type == DType::F32 || type == DType::BF16) {
    bits = std::bit_cast<std::uint32_t>(static_cast<float>(rounded(value.real(), type)));
    if (type == DType::BF16) bits >>= 16U;
  }
  std::memcpy(address, &bits, size_of(type));
}

std::string element_bytes(DType type, Number value) {
  std::string bytes(size_of(type), 0);
  store_element(bytes.data(), type, value);
  return bytes;
}

std::string to_string(Number value, DType type) {
  if (type == DType::Bool) return value.bits != 0 ? "True" : "False";
  if (!is_float(type)) return fmt::format("{}", value.integer(type));
  const double real = value.real();
  if (std::isnan(real)) return "nan";
  std::string text = fmt::format("{}", real);
  if (type != DType::F64) {
    // A literal is read as a double and rounded again, which a rare short form does not survive.
    const std::string shorter = fmt::format("{}", static_cast<float>(real));
    if (rounded(parse_number<double>(shorter).value_or(0), DType::F32) == real) text = shorter;
  }
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

}  // namespace ir
}  // namespace fusion_cache
