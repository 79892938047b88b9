#pragma once

#include <cmath>

#include "ir/operation.hpp"

namespace fusion_cache::reference {

/// A value in double precision, and how far from it a correct device may land by rounding. Each element thus has its
/// own tolerance: none where arithmetic is exact, a few ULP after a function, and a whole step beside a discontinuity.
struct Estimate {
  ir::Number value;
  double error = 0;  ///< infinite where rounding can give any result

  static Estimate exactly(double real) { return {ir::Number::of_real(real)}; }
  static void fields(auto& self, auto& archive) { archive(self.value, self.error); }
};

/// Of the arithmetic on a float type.
constexpr double epsilon(DType type) { return type == DType::F64 ? 0x1p-52 : 0x1p-23; }
/// A device may flush smaller results to zero.
constexpr double least_normal(DType type) { return type == DType::F64 ? 0x1p-1022 : 0x1p-126; }

/// An elementwise operation other than `Cast` and `Where` on operands of `type`.
Estimate apply(ir::Op op, DType type, const Estimate& a, const Estimate& b = {}, const Estimate& c = {});
Estimate cast(const Estimate& value, DType from, DType to);
Estimate select(const Estimate& condition, const Estimate& a, const Estimate& b, DType type);

/// A sum of floats whose error allows for any reasonable order of addition.
class Total {
 public:
  explicit Total(DType type) : type_(type) {}
  void add(double value, double error) {
    sum_ += value;
    magnitude_ += std::abs(value);
    error_ += error;
    ++count_;
  }
  void add(const Estimate& term) { add(term.value.real(), term.error); }
  [[nodiscard]] Estimate result() const;

 private:
  DType type_;
  double sum_ = 0;
  double magnitude_ = 0;
  double error_ = 0;
  double count_ = 0;
};

/// Whether a device's `actual` is a right answer.
bool agrees(ir::Number actual, const Estimate& expected, DType type);

}  // namespace fusion_cache::reference
