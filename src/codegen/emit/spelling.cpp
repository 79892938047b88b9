#include "codegen/emit/spelling.hpp"

#include <algorithm>
#include <array>

namespace fusion_cache::codegen {
namespace {

/// The operands `$0`, `$1` and `$2` are scalars or vectors of the type `$T`, and `$U` is the unsigned type of that
/// size.
/// `@name` is a function of function_table.cpp, or else OpenCL's own.
struct Spelling {
  std::string_view name;
  int arity;
  std::string_view on_floats;
  std::string_view on_integers = {};  ///< and on bools
};

// clang-format off
constexpr auto kSpellings = std::to_array<Spelling>({
    {"+",        2, "$0 + $1", "as_$T(as_$U($0) + as_$U($1))"},
    {"-",        2, "$0 - $1", "as_$T(as_$U($0) - as_$U($1))"},
    {"*",        2, "$0 * $1", "as_$T(as_$U($0) * as_$U($1))"},
    {"/",        2, "$0 / $1"},
    {"//",       2, "@floor_divide($0, $1)", "@floor_divide($0, $1)"},
    {"%",        2, "@floor_remainder($0, $1)", "@floor_remainder($0, $1)"},
    {"**",       2, "@pow($0, $1)", "@power($0, $1)"},
    {"-",        1, "-$0", "as_$T(-as_$U($0))"},
    {"sqrt",     1, "sqrt($0)"},
    {"rsqrt",    1, "rsqrt($0)"},
    {"exp",      1, "@exp($0)"},
    {"log",      1, "@log($0)"},
    {"<<",       2, {}, "@shift_left($0, $1)"},
    {">>",       2, {}, "@shift_right($0, $1)"},
    {"&",        2, {}, "$0 & $1"},
    {"|",        2, {}, "$0 | $1"},
    {"^",        2, {}, "$0 ^ $1"},
    {"~",        1, {}, "@invert($0)"},
    {"==",       2, "$0 == $1", "$0 == $1"},
    {"!=",       2, "$0 != $1", "$0 != $1"},
    {"<",        2, "$0 < $1", "$0 < $1"},
    {"<=",       2, "$0 <= $1", "$0 <= $1"},
    {">",        2, "$0 > $1", "$0 > $1"},
    {">=",       2, "$0 >= $1", "$0 >= $1"},
    {"isnan",    1, "$0 != $0"},
    {"isinf",    1, "fabs($0) == ($T)(INFINITY)"},
    {"minimum",  2, "@minimum($0, $1)", "min($0, $1)"},
    {"maximum",  2, "@maximum($0, $1)", "max($0, $1)"},
    {"clip",     3, "@minimum(@maximum($0, $1), $2)", "min(max($0, $1), $2)"},
    {"relu",     1, "@maximum($0, ($T)(0))", "max($0, ($T)(0))"},
    {"abs",      1, "fabs($0)", "@magnitude($0)"},
    {"sign",     1, "@signum($0)", "@signum($0)"},
    {"floor",    1, "floor($0)", "$0"},
    {"ceil",     1, "ceil($0)", "$0"},
    {"trunc",    1, "trunc($0)", "$0"},
    {"round",    1, "rint($0)", "$0"},
    {"fmod",     2, "@fmod($0, $1)", "$0 % @safe_divisor($1)"},
    {"exp2",     1, "exp2($0)"},
    {"expm1",    1, "@expm1($0)"},
    {"log2",     1, "@log2($0)"},
    {"log10",    1, "@log10($0)"},
    {"log1p",    1, "@log1p($0)"},
    {"sin",      1, "@sin($0)"},
    {"cos",      1, "@cos($0)"},
    {"tan",      1, "@tan($0)"},
    {"arcsin",   1, "asin($0)"},
    {"arccos",   1, "acos($0)"},
    {"arctan",   1, "atan($0)"},
    {"arctan2",  2, "atan2($0, $1)"},
    {"sinh",     1, "sinh($0)"},
    {"cosh",     1, "cosh($0)"},
    {"tanh",     1, "@tanh($0)"},
    {"arcsinh",  1, "asinh($0)"},
    {"arccosh",  1, "acosh($0)"},
    {"arctanh",  1, "atanh($0)"},
    {"erf",      1, "@erf($0)"},
    {"sigmoid",  1, "@sigmoid($0)"},
    {"silu",     1, "$0 * @sigmoid($0)"},
    {"softplus", 1, "@maximum($0, ($T)(0)) + @log1p(@exp(-fabs($0)))"},
    {"gelu",     1, "@gelu($0)"},
});
// clang-format on

}  // namespace

std::string_view spelling_of(const ir::Operation& operation, DType type) {
  const auto* row = std::ranges::find_if(kSpellings, [&](const Spelling& spelling) {
    return spelling.name == operation.name && spelling.arity == operation.arity;
  });
  if (row == kSpellings.end()) return {};
  return ir::is_float(type) ? row->on_floats : row->on_integers;
}

}  // namespace fusion_cache::codegen
