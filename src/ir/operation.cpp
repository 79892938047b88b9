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

// A row's meaning, as an expression of x, y and z on the host and as OpenCL C.
#define MEANING(T, host, device)                                                                 \
  Meaning<T> {                                                                                   \
    [](T x, [[maybe_unused]] T y, [[maybe_unused]] T z) { return static_cast<T>(host); }, device \
  }
#define REAL(host, device) MEANING(double, host, device)
#define WHOLE(host, device) MEANING(Wide, host, device)
#define COMPARISON(number, symbol, accepts)                                        \
  {                                                                                \
    Op{number}, #symbol, kEach, 2, accepts, REAL(x symbol y, "$0 " #symbol " $1"), \
        WHOLE(x symbol y, "$0 " #symbol " $1"), 1, true                            \
  }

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

    {Op::Softmax,     "softmax",      Category::RowFunction, 1, kFloats},
    {Op::LogSoftmax,  "log_softmax",  Category::RowFunction, 1, kFloats},
    {Op::LayerNorm,   "layer_norm",   Category::RowFunction, 4, kFloats},
    {Op::RmsNorm,     "rms_norm",     Category::RowFunction, 3, kFloats},

    {Op::MatMul,      "@",            Category::Product, 2, kFloats},
    {Op::Product,     "product",      Category::Product, 2, kFloats, {}, {}, 1, false, true},

    {Op::Cast,        "cast",     kEach, 1, kAnyType},
    {Op::Where,       "where",    kEach, 3, kAnyType},
    {Op::Add,         "+",        kEach, 2, kNumbers, REAL(x + y, "$0 + $1"), WHOLE(x + y, "as_$T(as_$U($0) + as_$U($1))")},
    {Op::Subtract,    "-",        kEach, 2, kNumbers, REAL(x - y, "$0 - $1"), WHOLE(x - y, "as_$T(as_$U($0) - as_$U($1))")},
    {Op::Multiply,    "*",        kEach, 2, kNumbers, REAL(x * y, "$0 * $1"), WHOLE(wrapping_multiply(x, y), "as_$T(as_$U($0) * as_$U($1))")},
    {Op::Divide,      "/",        kEach, 2, kFloats,  REAL(x / y, "$0 / $1"), {}, 8},
    {Op::FloorDivide, "//",       kEach, 2, kNumbers, REAL(floor_quotient(x, y), "@floor_divide($0, $1)"), WHOLE(floor_quotient(x, y), "@floor_divide($0, $1)"), 40},
    {Op::Remainder,   "%",        kEach, 2, kNumbers, REAL(floor_remainder(x, y), "@floor_remainder($0, $1)"), WHOLE(floor_remainder(x, y), "@floor_remainder($0, $1)"), 40},
    {Op::Power,       "**",       kEach, 2, kNumbers, REAL(std::pow(x, y), "@pow($0, $1)"), WHOLE(integer_power(x, y), "@power($0, $1)"), 60},
    {Op::Negative,    "-",        kEach, 1, kNumbers, REAL(-x, "-$0"), WHOLE(-x, "as_$T(-as_$U($0))")},
    {Op::Sqrt,        "sqrt",     kEach, 1, kFloats,  REAL(std::sqrt(x), "sqrt($0)"), {}, 8},
    {Op::Rsqrt,       "rsqrt",    kEach, 1, kFloats,  REAL(1 / std::sqrt(x), "rsqrt($0)"), {}, 8},
    {Op::Exp,         "exp",      kEach, 1, kFloats,  REAL(std::exp(x), "@exp($0)"), {}, 12},
    {Op::Log,         "log",      kEach, 1, kFloats,  REAL(std::log(x), "@log($0)"), {}, 20},
    {Op{114},         "<<",       kEach, 2, kIntegers, {}, WHOLE(wrapping_multiply(x, Wide{1} << shift_count(y)), "@shift_left($0, $1)")},
    {Op{115},         ">>",       kEach, 2, kIntegers, {}, WHOLE(x >> shift_count(y), "@shift_right($0, $1)")},
    {Op{116},         "&",        kEach, 2, kBits,    {}, WHOLE(x & y, "$0 & $1")},
    {Op{117},         "|",        kEach, 2, kBits,    {}, WHOLE(x | y, "$0 | $1")},
    {Op{118},         "^",        kEach, 2, kBits,    {}, WHOLE(x ^ y, "$0 ^ $1")},
    {Op{119},         "~",        kEach, 1, kBits,    {}, WHOLE(~x, "@invert($0)")},
    COMPARISON(120, ==, kAnyType),
    COMPARISON(121, !=, kAnyType),
    COMPARISON(122, <,  kNumbers),
    COMPARISON(123, <=, kNumbers),
    COMPARISON(124, >,  kNumbers),
    COMPARISON(125, >=, kNumbers),
    {Op{126},         "isnan",    kEach, 1, kFloats,  REAL(std::isnan(x), "$0 != $0"), {}, 1, true},
    {Op{127},         "isinf",    kEach, 1, kFloats,  REAL(std::isinf(x), "fabs($0) == ($T)(INFINITY)"), {}, 1, true},
    {Op{128},         "minimum",  kEach, 2, kNumbers, REAL(lesser(x, y), "@minimum($0, $1)"), WHOLE(std::min(x, y), "min($0, $1)")},
    {Op{129},         "maximum",  kEach, 2, kNumbers, REAL(greater(x, y), "@maximum($0, $1)"), WHOLE(std::max(x, y), "max($0, $1)")},
    {Op{130},         "clip",     kEach, 3, kNumbers, REAL(lesser(greater(x, y), z), "@minimum(@maximum($0, $1), $2)"), WHOLE(std::min(std::max(x, y), z), "min(max($0, $1), $2)")},
    {Op{131},         "relu",     kEach, 1, kNumbers, REAL(greater(x, 0), "@maximum($0, ($T)(0))"), WHOLE(std::max(x, Wide{0}), "max($0, ($T)(0))")},
    {Op{132},         "abs",      kEach, 1, kNumbers, REAL(std::abs(x), "fabs($0)"), WHOLE(x < 0 ? -x : x, "@magnitude($0)")},
    {Op{133},         "sign",     kEach, 1, kNumbers, REAL(x == 0 ? 0 : lesser(greater(x * HUGE_VAL, -1), 1), "@signum($0)"), WHOLE(std::clamp(x, Wide{-1}, Wide{1}), "@signum($0)")},
    {Op{134},         "floor",    kEach, 1, kNumbers, REAL(std::floor(x), "floor($0)"), WHOLE(x, "$0")},
    {Op{135},         "ceil",     kEach, 1, kNumbers, REAL(std::ceil(x), "ceil($0)"), WHOLE(x, "$0")},
    {Op{136},         "trunc",    kEach, 1, kNumbers, REAL(std::trunc(x), "trunc($0)"), WHOLE(x, "$0")},
    {Op{137},         "round",    kEach, 1, kNumbers, REAL(std::nearbyint(x), "rint($0)"), WHOLE(x, "$0")},
    {Op{138},         "fmod",     kEach, 2, kNumbers, REAL(std::fmod(x, y), "@fmod($0, $1)"), WHOLE(y == 0 ? 0 : x % y, "$0 % @safe_divisor($1)"), 40},
    {Op{139},         "exp2",     kEach, 1, kFloats,  REAL(std::exp2(x), "exp2($0)"), {}, 12},
    {Op{140},         "expm1",    kEach, 1, kFloats,  REAL(std::expm1(x), "@expm1($0)"), {}, 20},
    {Op{141},         "log2",     kEach, 1, kFloats,  REAL(std::log2(x), "@log2($0)"), {}, 20},
    {Op{142},         "log10",    kEach, 1, kFloats,  REAL(std::log10(x), "@log10($0)"), {}, 20},
    {Op{143},         "log1p",    kEach, 1, kFloats,  REAL(std::log1p(x), "@log1p($0)"), {}, 25},
    {Op{144},         "sin",      kEach, 1, kFloats,  REAL(std::sin(x), "@sin($0)"), {}, 30},
    {Op{145},         "cos",      kEach, 1, kFloats,  REAL(std::cos(x), "@cos($0)"), {}, 30},
    {Op{146},         "tan",      kEach, 1, kFloats,  REAL(std::tan(x), "@tan($0)"), {}, 40},
    {Op{147},         "arcsin",   kEach, 1, kFloats,  REAL(std::asin(x), "asin($0)"), {}, 30},
    {Op{148},         "arccos",   kEach, 1, kFloats,  REAL(std::acos(x), "acos($0)"), {}, 30},
    {Op{149},         "arctan",   kEach, 1, kFloats,  REAL(std::atan(x), "atan($0)"), {}, 30},
    {Op{150},         "arctan2",  kEach, 2, kFloats,  REAL(std::atan2(x, y), "atan2($0, $1)"), {}, 40},
    {Op{151},         "sinh",     kEach, 1, kFloats,  REAL(std::sinh(x), "sinh($0)"), {}, 30},
    {Op{152},         "cosh",     kEach, 1, kFloats,  REAL(std::cosh(x), "cosh($0)"), {}, 30},
    {Op{153},         "tanh",     kEach, 1, kFloats,  REAL(std::tanh(x), "@tanh($0)"), {}, 20},
    {Op{154},         "arcsinh",  kEach, 1, kFloats,  REAL(std::asinh(x), "asinh($0)"), {}, 50},
    {Op{155},         "arccosh",  kEach, 1, kFloats,  REAL(std::acosh(x), "acosh($0)"), {}, 50},
    {Op{156},         "arctanh",  kEach, 1, kFloats,  REAL(std::atanh(x), "atanh($0)"), {}, 50},
    {Op{157},         "erf",      kEach, 1, kFloats,  REAL(std::erf(x), "@erf($0)"), {}, 25},
    {Op{158},         "sigmoid",  kEach, 1, kFloats,  REAL(1 / (1 + std::exp(-x)), "@sigmoid($0)"), {}, 16},
    {Op{159},         "silu",     kEach, 1, kFloats,  REAL(x / (1 + std::exp(-x)), "$0 * @sigmoid($0)"), {}, 16},
    {Op{160},         "softplus", kEach, 1, kFloats,  REAL(greater(x, 0) + std::log1p(std::exp(-std::abs(x))), "@maximum($0, ($T)(0)) + @log1p(@exp(-fabs($0)))"), {}, 40},
    {Op::Gelu,        "gelu",     kEach, 1, kFloats,  REAL(0.5 * x * std::erfc(-x / std::numbers::sqrt2), "@gelu($0)"), {}, 25},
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
