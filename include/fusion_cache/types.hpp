#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>

#include "fusion_cache/error.hpp"

namespace fusion_cache {

/// An element type. The numbers are stored in caches and never change. `F16` and `BF16` are storage types: arithmetic
/// on them runs in `F32`. A `Bool` takes one byte.
enum class DType : std::uint8_t {
  Bool = 1,
  I8 = 2,
  I16 = 3,
  I32 = 4,
  I64 = 5,
  U8 = 6,
  U16 = 7,
  U32 = 8,
  U64 = 9,
  F16 = 10,
  BF16 = 11,
  F32 = 12,
  F64 = 13,
};

/// The type's spelling in a `.fuse` file, such as "f32".
FUSION_CACHE_API std::string_view name_of(DType type);

/// The bytes that one element takes in memory.
FUSION_CACHE_API std::size_t size_of(DType type);

/// The element type of a C++ number.
template <class T>
requires(std::is_arithmetic_v<T> && !std::same_as<T, bool> && sizeof(T) <= 8) constexpr DType dtype_of() {
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::F32 : DType::F64;
  return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::I8 : DType::U8) +
                            std::countr_zero(sizeof(T)));
}

/// The most axes that a tensor can have.
inline constexpr std::size_t kMaxRank = 8;

/// A number on the host: a literal, or the value of a run-time scalar.
class Scalar {
 public:
  using Number = std::variant<bool, std::int64_t, std::uint64_t, double>;

  Scalar() = default;
  template <std::same_as<bool> T>
  Scalar(T value) : number_(value) {}
  template <std::signed_integral T>
  Scalar(T value) : number_(static_cast<std::int64_t>(value)) {}
  template <std::unsigned_integral T>
  requires(!std::same_as<T, bool>) Scalar(T value) : number_(static_cast<std::uint64_t>(value)) {}
  template <std::floating_point T>
  Scalar(T value) : number_(static_cast<double>(value)) {}

  [[nodiscard]] const Number& number() const { return number_; }

 private:
  Number number_;
};

}  // namespace fusion_cache
