#include "ir/derivatives_elementwise.hpp"

#include <array>
#include <numbers>

#include "base/fail.hpp"

namespace fusion_cache::ir {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::sqrt2;

/// The operands `x`, `y` and `z`, the result `r`, and the gradient `g` there.
struct At {
  Term x, y, z, r, g;
};

using Rule = Term (*)(const At&);

struct Derivative {
  std::string_view name;
  int arity;
  std::array<Rule, 3> rules = {};
};

#define D(formula)                                     \
  [](const At& at) -> Term {                           \
    [[maybe_unused]] const auto& [x, y, z, r, g] = at; \
    return formula;                                    \
  }

// At a tie, the first operand takes the gradient.
// clang-format off
constexpr auto kDerivatives = std::to_array<Derivative>({
    {"cast",     1, {D(g)}},
    {"where",    3, {nullptr, D(where(x, g, 0)), D(where(x, 0, g))}},
    {"+",        2, {D(g), D(g)}},
    {"-",        2, {D(g), D(-g)}},
    {"*",        2, {D(g * y), D(g * x)}},
    {"/",        2, {D(g / y), D(-g * r / y)}},
    {"//",       2},
    {"%",        2, {D(g), D(-g * f("//", x, y))}},
    {"fmod",     2, {D(g), D(-g * f("round", (x - r) / y))}},
    {"**",       2, {D(where(equal(y, 0), 0, g * y * f("**", x, y - 1))), D(where(equal(x, 0), 0, g * r * f("log", x)))}},
    {"-",        1, {D(-g)}},
    {"minimum",  2, {D(where(y < x, 0, g)), D(where(y < x, g, 0))}},
    {"maximum",  2, {D(where(x < y, 0, g)), D(where(x < y, g, 0))}},
    {"clip",     3, {D(where((y <= x) & (x <= z), g, 0)), D(where((x < y) & (y <= z), g, 0)), D(where(z < f("maximum", x, y), g, 0))}},
    {"relu",     1, {D(where(0 < r, g, 0))}},
    {"abs",      1, {D(g * f("sign", x))}},
    {"sign",     1},
    {"floor",    1},
    {"ceil",     1},
    {"trunc",    1},
    {"round",    1},
    {"sqrt",     1, {D(0.5 * g / r)}},
    {"rsqrt",    1, {D(-0.5 * g * r / x)}},
    {"exp",      1, {D(g * r)}},
    {"exp2",     1, {D(g * r * ln2)}},
    {"expm1",    1, {D(g * f("exp", x))}},
    {"log",      1, {D(g / x)}},
    {"log2",     1, {D(g / (x * ln2))}},
    {"log10",    1, {D(g / (x * ln10))}},
    {"log1p",    1, {D(g / (1 + x))}},
    {"sin",      1, {D(g * f("cos", x))}},
    {"cos",      1, {D(-g * f("sin", x))}},
    {"tan",      1, {D(g * (1 + r * r))}},
    {"arcsin",   1, {D(g * f("rsqrt", (1 - x) * (1 + x)))}},
    {"arccos",   1, {D(-g * f("rsqrt", (1 - x) * (1 + x)))}},
    {"arctan",   1, {D(g / (1 + x * x))}},
    {"arctan2",  2, {D(g * y / (x * x + y * y)), D(-g * x / (x * x + y * y))}},
    {"sinh",     1, {D(g * f("cosh", x))}},
    {"cosh",     1, {D(g * f("sinh", x))}},
    {"tanh",     1, {D(g * ((1 - r) * (1 + r)))}},
    {"arcsinh",  1, {D(g * f("rsqrt", x * x + 1))}},
    {"arccosh",  1, {D(g * f("rsqrt", (x - 1) * (x + 1)))}},
    {"arctanh",  1, {D(g / ((1 - x) * (1 + x)))}},
    {"erf",      1, {D(g * (2 * inv_sqrtpi) * f("exp", -x * x))}},
    {"sigmoid",  1, {D(g * r * (1 - r))}},
    {"silu",     1, {D(g * f("sigmoid", x) * (1 + x * (1 - f("sigmoid", x))))}},
    {"softplus", 1, {D(g * f("sigmoid", x))}},
    {"gelu",     1, {D(g * (0.5 + 0.5 * f("erf", x * (1 / sqrt2)) + x * (inv_sqrtpi / sqrt2) * f("exp", -0.5 * x * x)))}},
});
// clang-format on

#undef D

}  // namespace

std::optional<Term> elementwise_pull_back(Op op, const std::vector<Term>& operands, std::size_t which,
                                          const Term& result, const Term& dy) {
  const Operation& row = operation(op);
  const auto* found = std::find_if(kDerivatives.begin(), kDerivatives.end(), [&](const Derivative& derivative) {
    return derivative.name == row.name && derivative.arity == row.arity;
  });
  if (found == kDerivatives.end()) refuse("'{}' has no derivative", row.name);
  const Rule rule = found->rules.at(which);
  const auto operand = [&](std::size_t i) { return i < operands.size() ? operands[i] : 0; };
  return rule == nullptr ? std::nullopt : std::optional(rule({operand(0), operand(1), operand(2), result, dy}));
}

}  // namespace fusion_cache::ir
