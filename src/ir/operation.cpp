#include "ir/operation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/fail.hpp"

namespace fusion_cache::ir {
namespace {

__extension__ using UnsignedWide = unsigned __int128;

Wide wrapping_multiply(Wide x, Wide y) {
  return static_cast<Wide>(static_cast<UnsignedWide>(x) * static_cast<UnsignedWide>(y));
}
Wide floor_remainder(Wide x, Wide y) { return y == 0 ? 0 : (x % y + y) % y; }
Wide floor_quotient(Wide x, Wide y) { return y == 0 ? 0 : (x - floor_remainder(x, y)) / y; }
Wide shift_count(Wide y) { return y < 0 || y > 64 ? 64 : y; }

Wide integer_power(Wide x, Wide y) {
  if (y < 0) return x == 1 || x == -1 ? integer_power(x, y & 1) : 0;
  Wide result = 1;
  for (; y != 0; y >>= 1, x = wrapping_multiply(x, x)) {
    if ((y & 1) != 0) result = wrapping_multiply(result, x);
  }
  return result;
}

double floor_remainder(double x, double y) {
  const double rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(0.0, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

double floor_quotient(double x, double y) {
  if (y == 0) return x / y;
  const double rest = std::fmod(x, y);
  const double quotient = std::nearbyint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, x / y) : quotient;
}

double lesser(double x, double y) { return x < y || std::isnan(x) ? x : y; }
double greater(double x, double y) { return x > y || std::isnan(x) ? x : y; }

// A row's meaning, as an expression of x, y and z.
#define MEANING(T, expression)                                                                 \
  Meaning<T> {                                                                                 \
    [](T x, [[maybe_unused]] T y, [[maybe_unused]] T z) { return static_cast<T>(expression); } \
  }
#define REAL(expression) MEANING(double, expression)
#define WHOLE(expression) MEANING(Wide, expression)
#define COMPARISON(number, symbol, accepts) \
  { Op{number}, #symbol, kEach, 2, accepts, REAL(x symbol y), WHOLE(x symbol y), 1, true }

constexpr Category kEach = Category::Elementwise;

// clang-format off
constexpr auto kOperations = std::to_array<Operation>({
    {Op::Tensor,      "tensor",       Category::Source, 0, kAnyType},
    {Op::Scalar,      "scalar",       Category::Source, 0, kAnyType},
    {Op::Constant,    "constant",     Category::Source, 0, kAnyType},
    {Op::SizeValue,   "size",         Category::Source, 0, kNumbers},
    {Op::Arange,      "arange",       Category::Source, 0, kIntegers},

    {Op::Slice,       "[]",           Category::View, 1, kAnyType},
    {Op::Transpose,   "transpose",    Category::View, 1, kAnyType},
    {Op::Reshape,     "reshape",      Category::View, 1, kAnyType},
    {Op::BroadcastTo, "broadcast_to", Category::View, 1, kAnyType},
    {Op::Concat,      "concat",       Category::View, -1, kAnyType},
    {Op::Take,        "take",         Category::View, 2, kAnyType},
    {Op::TakeAlong,   "take_along_axis", Category::View, 2, kAnyType},
    {Op::Unfold,      "unfold",       Category::View, 2, kAnyType},
    {Op::Stored,      "stored",       Category::View, 1, kAnyType, {}, {}, 1, false, true},

    {Op::Sum,         "sum",          Category::Reduction, 1, kAnyType},
    {Op::Prod,        "prod",         Category::Reduction, 1, kAnyType},
    {Op::Mean,        "mean",         Category::Reduction, 1, kFloats},
    {Op::Var,         "var",          Category::Reduction, 1, kFloats},
    {Op::Min,         "min",          Category::Reduction, 1, kAnyType},
    {Op::Max,         "max",          Category::Reduction, 1, kAnyType},
    {Op::Any,         "any",          Category::Reduction, 1, kAnyType},
    {Op::All,         "all",          Category::Reduction, 1, kAnyType},
    {Op::ArgMin,      "argmin",       Category::Reduction, 1, kAnyType},
    {Op::ArgMax,      "argmax",       Category::Reduction, 1, kAnyType},
    {Op::LogSumExp,   "logsumexp",    Category::Reduction, 1, kFloats},
    {Op::Peak,        "peak",         Category::Reduction, 1, kFloats, {}, {}, 1, false, true},
    {Op::ExpRest,     "exp_rest",     Category::Reduction, 1, kFloats, {}, {}, 1, false, true},
    {Op::BoundedMean, "bounded_mean", Category::Reduction, 1, kFloats, {}, {}, 1, false, true},
    {Op::Fold,        "fold",         Category::Fold,      1, kAnyType, {}, {}, 1, false, true},

    {Op::Softmax,     "softmax",      Category::RowFunction, 1, kFloats},
    {Op::LogSoftmax,  "log_softmax",  Category::RowFunction, 1, kFloats},
    {Op::LayerNorm,   "layer_norm",   Category::RowFunction, 4, kFloats},
    {Op::RmsNorm,     "rms_norm",     Category::RowFunction, 3, kFloats},

    {Op::CumSum,      "cumsum",       Category::AlongAxis, 1, kAnyType},
    {Op::CumProd,     "cumprod",      Category::AlongAxis, 1, kAnyType},
    {Op::LogCumSumExp, "logcumsumexp", Category::AlongAxis, 1, kFloats},
    {Op::ArgSort,     "argsort",      Category::AlongAxis, 1, kAnyType},
    {Op::Scatter,     "put_along_axis", Category::AlongAxis, 3, kAnyType},

    {Op::MatMul,      "@",            Category::Product, 2, kNumbers},
    {Op::Product,     "product",      Category::Product, 2, kNumbers, {}, {}, 1, false, true},
    {Op::Scores,      "scores",       Category::Product, 2, kFloats, {}, {}, 1, false, true},
    {Op::Attend,      "attend",       Category::Product, 2, kFloats, {}, {}, 1, false, true},
    {Op::Conv,        "conv",         Category::Convolution, 2, kNumbers},

    {Op::Cast,        "cast",     kEach, 1, kAnyType},
    {Op::Where,       "where",    kEach, 3, kAnyType},
    {Op::Add,         "+",        kEach, 2, kNumbers, REAL(x + y), WHOLE(x + y)},
    {Op::Subtract,    "-",        kEach, 2, kNumbers, REAL(x - y), WHOLE(x - y)},
    {Op::Multiply,    "*",        kEach, 2, kNumbers, REAL(x * y), WHOLE(wrapping_multiply(x, y))},
    {Op::Divide,      "/",        kEach, 2, kFloats,  REAL(x / y), {}, 8},
    {Op::FloorDivide, "//",       kEach, 2, kNumbers, REAL(floor_quotient(x, y)), WHOLE(floor_quotient(x, y)), 40},
    {Op::Remainder,   "%",        kEach, 2, kNumbers, REAL(floor_remainder(x, y)), WHOLE(floor_remainder(x, y)), 40},
    {Op::Power,       "**",       kEach, 2, kNumbers, REAL(std::pow(x, y)), WHOLE(integer_power(x, y)), 60},
    {Op::Negative,    "-",        kEach, 1, kNumbers, REAL(-x), WHOLE(-x)},
    {Op::Sqrt,        "sqrt",     kEach, 1, kFloats,  REAL(std::sqrt(x)), {}, 8},
    {Op::Rsqrt,       "rsqrt",    kEach, 1, kFloats,  REAL(1 / std::sqrt(x)), {}, 8},
    {Op::Exp,         "exp",      kEach, 1, kFloats,  REAL(std::exp(x)), {}, 12},
    {Op::Log,         "log",      kEach, 1, kFloats,  REAL(std::log(x)), {}, 20},
    {Op{114},         "<<",       kEach, 2, kIntegers, {}, WHOLE(wrapping_multiply(x, Wide{1} << shift_count(y)))},
    {Op{115},         ">>",       kEach, 2, kIntegers, {}, WHOLE(x >> shift_count(y))},
    {Op{116},         "&",        kEach, 2, kBits,    {}, WHOLE(x & y)},
    {Op{117},         "|",        kEach, 2, kBits,    {}, WHOLE(x | y)},
    {Op{118},         "^",        kEach, 2, kBits,    {}, WHOLE(x ^ y)},
    {Op{119},         "~",        kEach, 1, kBits,    {}, WHOLE(~x)},
    COMPARISON(120, ==, kAnyType),
    COMPARISON(121, !=, kAnyType),
    COMPARISON(122, <,  kNumbers),
    COMPARISON(123, <=, kNumbers),
    COMPARISON(124, >,  kNumbers),
    COMPARISON(125, >=, kNumbers),
    {Op{126},         "isnan",    kEach, 1, kFloats,  REAL(std::isnan(x)), {}, 1, true},
    {Op{127},         "isinf",    kEach, 1, kFloats,  REAL(std::isinf(x)), {}, 1, true},
    {Op{128},         "minimum",  kEach, 2, kNumbers, REAL(lesser(x, y)), WHOLE(std::min(x, y))},
    {Op{129},         "maximum",  kEach, 2, kNumbers, REAL(greater(x, y)), WHOLE(std::max(x, y))},
    {Op{130},         "clip",     kEach, 3, kNumbers, REAL(lesser(greater(x, y), z)), WHOLE(std::min(std::max(x, y), z))},
    {Op{131},         "relu",     kEach, 1, kNumbers, REAL(greater(x, 0)), WHOLE(std::max(x, Wide{0}))},
    {Op{132},         "abs",      kEach, 1, kNumbers, REAL(std::abs(x)), WHOLE(x < 0 ? -x : x)},
    {Op{133},         "sign",     kEach, 1, kNumbers, REAL(x == 0 ? 0 : lesser(greater(x * HUGE_VAL, -1), 1)), WHOLE(std::clamp(x, Wide{-1}, Wide{1}))},
    {Op{134},         "floor",    kEach, 1, kNumbers, REAL(std::floor(x)), WHOLE(x)},
    {Op{135},         "ceil",     kEach, 1, kNumbers, REAL(std::ceil(x)), WHOLE(x)},
    {Op{136},         "trunc",    kEach, 1, kNumbers, REAL(std::trunc(x)), WHOLE(x)},
    {Op{137},         "round",    kEach, 1, kNumbers, REAL(std::nearbyint(x)), WHOLE(x)},
    {Op{138},         "fmod",     kEach, 2, kNumbers, REAL(std::fmod(x, y)), WHOLE(y == 0 ? 0 : x % y), 40},
    {Op{139},         "exp2",     kEach, 1, kFloats,  REAL(std::exp2(x)), {}, 12},
    {Op{140},         "expm1",    kEach, 1, kFloats,  REAL(std::expm1(x)), {}, 20},
    {Op{141},         "log2",     kEach, 1, kFloats,  REAL(std::log2(x)), {}, 20},
    {Op{142},         "log10",    kEach, 1, kFloats,  REAL(std::log10(x)), {}, 20},
    {Op{143},         "log1p",    kEach, 1, kFloats,  REAL(std::log1p(x)), {}, 25},
    {Op{144},         "sin",      kEach, 1, kFloats,  REAL(std::sin(x)), {}, 30},
    {Op{145},         "cos",      kEach, 1, kFloats,  REAL(std::cos(x)), {}, 30},
    {Op{146},         "tan",      kEach, 1, kFloats,  REAL(std::tan(x)), {}, 40},
    {Op{147},         "arcsin",   kEach, 1, kFloats,  REAL(std::asin(x)), {}, 30},
    {Op{148},         "arccos",   kEach, 1, kFloats,  REAL(std::acos(x)), {}, 30},
    {Op{149},         "arctan",   kEach, 1, kFloats,  REAL(std::atan(x)), {}, 30},
    {Op{150},         "arctan2",  kEach, 2, kFloats,  REAL(std::atan2(x, y)), {}, 40},
    {Op{151},         "sinh",     kEach, 1, kFloats,  REAL(std::sinh(x)), {}, 30},
    {Op{152},         "cosh",     kEach, 1, kFloats,  REAL(std::cosh(x)), {}, 30},
    {Op{153},         "tanh",     kEach, 1, kFloats,  REAL(std::tanh(x)), {}, 20},
    {Op{154},         "arcsinh",  kEach, 1, kFloats,  REAL(std::asinh(x)), {}, 50},
    {Op{155},         "arccosh",  kEach, 1, kFloats,  REAL(std::acosh(x)), {}, 50},
    {Op{156},         "arctanh",  kEach, 1, kFloats,  REAL(std::atanh(x)), {}, 50},
    {Op{157},         "erf",      kEach, 1, kFloats,  REAL(std::erf(x)), {}, 25},
    {Op{158},         "sigmoid",  kEach, 1, kFloats,  REAL(1 / (1 + std::exp(-x))), {}, 16},
    {Op{159},         "silu",     kEach, 1, kFloats,  REAL(x / (1 + std::exp(-x))), {}, 16},
    {Op{160},         "softplus", kEach, 1, kFloats,  REAL(greater(x, 0) + std::log1p(std::exp(-std::abs(x)))), {}, 40},
    {Op::Gelu,        "gelu",     kEach, 1, kFloats,  REAL(0.5 * x * std::erfc(-x / std::numbers::sqrt2)), {}, 25},
});
// clang-format on

}  // namespace

std::span<const Operation> operations() { return kOperations; }

const Operation& operation(Op op) {
  static const auto kByNumber = [] {
    std::vector<const Operation*> rows(static_cast<std::size_t>(kOperations.back().op) + 1);
    for (const Operation& row : kOperations) rows.at(static_cast<std::size_t>(row.op)) = &row;
    return rows;
  }();
  const auto number = static_cast<std::size_t>(op);
  if (number >= kByNumber.size() || kByNumber[number] == nullptr) refuse("operation number {} is unknown", number);
  return *kByNumber[number];
}

const Operation* find_operation(std::string_view name, std::optional<int> arity) {
  const auto* row = std::find_if(kOperations.begin(), kOperations.end(), [&](const Operation& candidate) {
    return candidate.name == name && candidate.arity == arity.value_or(candidate.arity) && !candidate.internal;
  });
  return row == kOperations.end() ? nullptr : row;
}

Number compute(const Operation& row, DType type, Number a, Number b, Number c) {
  if (is_float(type)) {
    const double result = row.on_floats.compute(a.real(), b.real(), c.real());
    return row.gives_bool ? Number{result != 0 ? 1 : 0} : Number::of_real(result);
  }
  const Wide result = row.on_integers.compute(a.integer(type), b.integer(type), c.integer(type));
  return row.gives_bool || type == DType::Bool ? Number{static_cast<std::int64_t>(result & 1)}
                                               : Number::of_integer(result, type);
}

}  // namespace fusion_cache::ir
