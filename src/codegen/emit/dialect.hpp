#pragma once

// How types, literals and conversions are spelt in OpenCL C.

#include <functional>
#include <string>

#include "ir/number.hpp"

namespace fusion_cache::codegen {

/// The type that holds a value of `type` in registers: at least 32 bits wide. A bool is what a comparison of ints
/// gives: 1 in a scalar, and -1 in a vector.
DType register_type(DType type);

/// `width` lanes of a type.
struct Vector {
  DType type;
  std::int64_t width = 1;

  /// "float4": in registers.
  [[nodiscard]] std::string name() const;
  /// "ushort4": in memory.
  [[nodiscard]] std::string storage_name() const;
  [[nodiscard]] Vector of(DType other) const { return {other, width}; }
  /// The integers as wide as the register type.
  [[nodiscard]] Vector integers(bool with_sign) const;

  /// A scalar expression in every lane.
  [[nodiscard]] std::string splat(const std::string& scalar) const;
  [[nodiscard]] std::string constant(double value) const;
  /// 0, 1, 2, ...
  [[nodiscard]] std::string iota() const;
  [[nodiscard]] std::string lane(const std::string& vector, std::int64_t which) const;
  /// The bool that a comparison of two of these gives.
  [[nodiscard]] std::string truth(const std::string& comparison) const;
  [[nodiscard]] std::string select(const std::string& condition, const std::string& yes, const std::string& no) const;
  /// Brings a register back into the range of a narrow integer type.
  [[nodiscard]] std::string wrap(const std::string& value) const;
};

/// "(float4)(part(0), part(1), ...)". A part is one lane or several.
std::string vector_of(const std::string& type, std::int64_t count,
                      const std::function<std::string(std::int64_t)>& part);

std::string literal(ir::Number value, DType type);

/// In brackets, unless it is one word.
std::string grouped(const std::string& expression);

}  // namespace fusion_cache::codegen
