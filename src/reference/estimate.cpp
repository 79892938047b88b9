#include "reference/estimate.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace fusion_cache::reference {
namespace {

using ir::Number;

constexpr double kUnknown = std::numeric_limits<double>::infinity();
/// The most that OpenCL allows for a built-in function.
constexpr double kFunctionUlps = 16;

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kUnknown;
}

/// Overflows where the type does, though a double would not.
Estimate in_range(double value, double error, DType type) {
  constexpr double kGreatest = std::numeric_limits<float>::max();
  if (std::isnan(error)) error = kUnknown;
  if (!std::isfinite(value)) return {Number::of_real(value), std::isinf(error) ? kUnknown : 0};
  if (type == DType::F64 || std::abs(value) + error <= kGreatest) return {Number::of_real(value), error};
  return {Number::of_real(value * kUnknown), std::abs(value) - error > 1.001 * kGreatest ? 0 : kUnknown};
}

/// How far the result moves when operand `which` moves within its error.
double spread(const ir::Operation& row, std::array<double, 3> x, std::size_t which, double error, double result) {
  const double centre = x.at(which);
  if (std::isinf(error) || (row.cost > 1 && error > 0.25 && error > 1e-3 * std::abs(centre))) return kUnknown;
  const bool is_periodic = row.cost >= 30;
  if (is_periodic && error > 0.25) return kUnknown;
  double most = 0;
  // Besides the ends: 0, where poles lie; the other operand, where equality holds; and the nearest integer, where a
  // negative base has a power.
  for (const double probe : {centre - error, centre + error, 0.0, x.at(which == 0 ? 1 : 0), std::round(centre)}) {
    if (!(probe >= centre - error && probe <= centre + error)) continue;
    x.at(which) = probe;
    most = std::max(most, distance(row.on_floats.compute(x[0], x[1], x[2]), result));
  }
  return most;
}

}  // namespace

Estimate apply(ir::Op op, DType type, const Estimate& a, const Estimate& b, const Estimate& c) {
  const ir::Operation& row = ir::operation(op);
  const Number result = ir::compute(row, type, a.value, b.value, c.value);
  const std::array<double, 3> errors{a.error, b.error, c.error};
  if (!ir::is_float(type)) return {result, a.error + b.error + c.error > 0 ? kUnknown : 0};

  const std::array<double, 3> x{a.value.real(), b.value.real(), c.value.real()};
  const double real = result.as_double(row.gives_bool ? DType::Bool : type);
  double error = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (errors.at(i) > 0) error += spread(row, x, i, errors.at(i), real);
  }
  // Moving one operand at a time misses this term, which is all the error where both are 0.
  if (op == ir::Op::Multiply && a.error > 0 && b.error > 0) error += a.error * b.error;
  if (row.gives_bool)
    return {result, std::isinf(error) || (a.error > 0 && distance(x[0], x[1]) <= a.error + b.error) ? 1 : error};
  if (!std::isfinite(real)) return in_range(real, error, type);

  const DType arithmetic = ir::arithmetic_type(type);
  if (row.cost > 1) {
    // GELU's far negative tail is held to an error relative to its operand.
    const double scale = std::abs(op == ir::Op::Gelu ? x[0] : real);
    error += kFunctionUlps * (epsilon(type) * scale + least_normal(type));
    // SiLU is its operand times a sigmoid, which may be flushed to 0.
    if (row.name == "silu" && std::abs(real) < std::abs(x[0]) * least_normal(type)) error += std::abs(real);
  } else if (error > 0 || (ir::rounded(real, arithmetic) != real)) {
    error += epsilon(type) * (std::abs(real) + error) + least_normal(type);
  }
  return in_range(real, error, arithmetic);
}

Estimate cast(const Estimate& value, DType from, DType to) {
  const Number result = ir::convert(value.value, from, to);
  const double real = value.value.as_double(from);
  if (std::isinf(value.error) || (value.error > 0 && !ir::is_float(from) && !ir::is_float(to)))
    return {result, kUnknown};
  if (!ir::is_float(from) && !ir::is_float(to)) return {result};
  // A device may reach a narrow float by way of f32, and so round twice.
  const double error =
      value.error +
      (ir::is_narrow_float(to) && std::isfinite(real) ? distance(ir::rounded(real, DType::F32), real) : 0);
  if (error == 0 || !std::isfinite(real)) return {result, error};
  if (to == DType::Bool) return {result, std::abs(real) <= error ? 1.0 : 0.0};
  const auto moved = [&](double to_here) {
    return distance(ir::convert(Number::of_real(to_here), DType::F64, to).as_double(to), result.as_double(to));
  };
  return {result, std::max(moved(real - error), moved(real + error))};
}

Estimate select(const Estimate& condition, const Estimate& a, const Estimate& b, DType type) {
  Estimate chosen = condition.value.bits != 0 ? a : b;
  if (condition.error > 0) {
    chosen.error = std::max(a.error, b.error) + distance(a.value.as_double(type), b.value.as_double(type));
  }
  return chosen;
}

Estimate Total::result() const {
  // Terms of one sign lose digits in step with the length of a chain of additions, which kernels keep bounded.
  const double rounding = 16 * magnitude_ + std::min(count_, 4096.0) / 4 * std::abs(sum_);
  const double error = std::isfinite(sum_) && count_ > 0 ? epsilon(type_) * rounding + least_normal(type_) : 0;
  return in_range(sum_, error_ + error, ir::arithmetic_type(type_));
}

bool agrees(Number actual, const Estimate& expected, DType type) {
  if (expected.error == 0 && !ir::is_float(type)) return actual == expected.value;
  const double wanted = expected.value.as_double(type);
  // Doubles round here just as they do on the device, perhaps the other way.
  const double own = type == DType::F64 && std::isfinite(wanted) ? epsilon(type) * std::abs(wanted) : 0;
  return distance(actual.as_double(type), wanted) <= expected.error + own;
}

}  // namespace fusion_cache::reference
