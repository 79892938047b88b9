#include <cmath>
#include <numbers>
#include <set>

#include "base/fail.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Term;

/// Lines `y` up with `x` from `axis` on, where NumPy would line up their ends.
Term aligned(const Term& y, const Term& x, std::size_t axis) {
  ir::Shape shape = y.shape();
  shape.resize(std::max(shape.size(), x.shape().size() - axis), 1);
  return y.reshaped(shape);
}

/// Before opset 7, an attribute says how to broadcast it.
Term second(const Call& c) {
  return c.attribute("axis") != nullptr ? aligned(c[1], c[0], axis_in(c[0].shape().size(), c.integer("axis"))) : c[1];
}

using Renaming = std::pair<std::string_view, std::string_view>;

/// The operators that are one of ours by another name.
constexpr auto kRenamed = std::to_array<Renaming>({{"Abs", "abs"},        {"Acos", "arccos"},
                                                   {"Acosh", "arccosh"},  {"Add", "+"},
                                                   {"And", "&"},          {"Asin", "arcsin"},
                                                   {"Asinh", "arcsinh"},  {"Atan", "arctan"},
                                                   {"Atanh", "arctanh"},  {"BitwiseAnd", "&"},
                                                   {"BitwiseNot", "~"},   {"BitwiseOr", "|"},
                                                   {"BitwiseXor", "^"},   {"Ceil", "ceil"},
                                                   {"Cos", "cos"},        {"Cosh", "cosh"},
                                                   {"Equal", "=="},       {"Erf", "erf"},
                                                   {"Exp", "exp"},        {"Floor", "floor"},
                                                   {"Greater", ">"},      {"GreaterOrEqual", ">="},
                                                   {"IsNaN", "isnan"},    {"Less", "<"},
                                                   {"LessOrEqual", "<="}, {"Log", "log"},
                                                   {"Log1p", "log1p"},    {"Mul", "*"},
                                                   {"Neg", "-"},          {"Not", "~"},
                                                   {"Or", "|"},           {"Relu", "relu"},
                                                   {"Round", "round"},    {"Sigmoid", "sigmoid"},
                                                   {"Sign", "sign"},      {"Sin", "sin"},
                                                   {"Sinh", "sinh"},      {"Softplus", "softplus"},
                                                   {"Sqrt", "sqrt"},      {"Sub", "-"},
                                                   {"Tan", "tan"},        {"Tanh", "tanh"},
                                                   {"Xor", "^"}});

Terms renamed(const Call& c) {
  const std::string_view name = std::ranges::find(kRenamed, c.op(), &Renaming::first)->second;
  const bool is_unary = c.op() == "Neg" || ir::find_operation(name, 2) == nullptr;
  return {is_unary ? f(name, c[0]) : f(name, c[0], second(c))};
}

Term across_inputs(const Call& c, std::string_view name) {
  Term total = c[0];
  for (std::size_t i = 1; i < c.input_count(); ++i) total = f(name, total, c[i]);
  return total;
}

/// Integers round towards zero.
Term divide(const Term& x, const Term& y) { return ir::is_float(x.type()) ? x / y : f("//", x - f("fmod", x, y), y); }

/// Whether f32 is certain to hold each of these integers.
bool fits_f32(const ir::Graph& graph, ir::NodeId id) {
  std::set<ir::NodeId> left{id};
  while (!left.empty()) {
    const ir::Node& node = graph[left.extract(std::prev(left.end())).value()];
    if (size_of(node.type) < 4 || node.op == ir::Op::SizeValue || node.op == ir::Op::Arange) continue;
    if (node.op == ir::Op::Constant && std::abs(node.constant().as_double(node.type)) <= 0x1p24) continue;
    if (ir::operation(node.op).category != ir::Category::View) return false;
    left.insert(node.operands.begin(), node.operands.end());
  }
  return true;
}

Term power(const Call& c) {
  const Term x = c[0];
  const Term y = second(c);
  DType type = x.type();
  // The base's type may not hold the exponent.
  if (y.type() != type && ir::is_narrow_float(type)) type = DType::F32;
  if (ir::is_float(y.type()) && (y.type() == DType::F64 || !ir::is_float(type))) type = DType::F64;
  if (ir::is_integer(y.type()) && type == DType::F32 && !fits_f32(c.graph, y.id())) {
    // Rounding makes a large exponent even, and the sign depends on that. This needs no f64.
    const Term odd = f("fmod", y, 2);
    return (f("**", x.as(type), (y - odd).as(type)) * f("**", x.as(type), odd.as(type))).as(x.type());
  }
  if (ir::is_integer(type) && y.type() != type && size_of(y.type()) >= size_of(type) && !fits_f32(c.graph, y.id()))
    type = size_of(type) < 8 ? DType::I64 : type;
  return f("**", x.as(type), y.as(type)).as(x.type());
}

Term clip(const Call& c) {
  c.expect_one_of("min", 1);
  c.expect_one_of("max", 2);
  Term x = c[0];
  if (c.has(1) || c.attribute("min") != nullptr) x = f("maximum", x, c.has(1) ? c[1] : Term(c.real("min", 0)));
  if (c.has(2) || c.attribute("max") != nullptr) x = f("minimum", x, c.has(2) ? c[2] : Term(c.real("max", 0)));
  return x;
}

Term is_infinite(const Call& c) {
  Term found = f("isinf", c[0]);
  if (c.integer("detect_negative", 1) == 0) found = found & (0 < c[0]);
  return c.integer("detect_positive", 1) == 0 ? found & (c[0] < 0) : found;
}

Term tanh_gelu(const Term& x) {
  return 0.5 * x * (1 + f("tanh", std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}
Term gelu(const Call& c) { return c.text("approximate") == "tanh" ? tanh_gelu(c[0]) : f("gelu", c[0]); }
Term swish(const Call& c, double alpha) { return c[0] * f("sigmoid", c[0] * c.real("alpha", alpha)); }

Term shrink(const Call& c) {
  const double limit = c.real("lambd", 0.5);
  const double bias = c.real("bias", 0);
  const Term x = ir::is_float(c[0].type()) ? c[0] : c[0].as(DType::F64);
  return where(x < -limit, x + bias, where(limit < x, x - bias, 0)).as(c[0].type());
}

Term hard_sigmoid(const Term& x, double alpha, double beta) { return f("clip", x * alpha + beta, 0, 1); }
Term elu(const Term& x, double alpha) { return where(0 < x, x, alpha * f("expm1", x)); }

Term selu(const Call& c) {
  // The first defaults had fewer digits.
  const double gamma = c.real("gamma", c.opset < 6 ? 1.0507 : 1.05070102214813232421875);
  return gamma * elu(c[0], c.real("alpha", c.opset < 6 ? 1.6732 : 1.67326319217681884765625));
}

Term shift(const Call& c) {
  if (c.attribute("direction") == nullptr) refuse("it needs the attribute 'direction'");
  return f(c.text("direction") == "LEFT" ? "<<" : ">>", c[0], c[1]);
}

Terms dropout(const Call& c) {
  if (c.integer("is_test", 1) == 0 && c.real("ratio", 0.5) != 0)
    throw Unsupported("its attribute 'is_test' is 0, and only inference is supported");
  if (c.has(2) && c.only_element(2).number.bits != 0)
    throw Unsupported("its input 'training_mode' is true, and only inference is supported");
  const Term all = c.term(c.graph.constant({1}, DType::Bool)).stretched(c[0].shape());
  return {c[0], c.opset < 10 ? all.as(c[0].type()) : all};
}

#define GIVES(term) [](const Call& c) { return Terms{term}; }

}  // namespace

Operators elementwise_operators() {
  Operators operators{
      {"BitShift", GIVES(shift(c))},
      {"Cast", GIVES(c[0].as(element_type(c.integer("to"))))},
      {"CastLike", GIVES(c[0].as(c[1].type()))},
      {"Celu", GIVES(f("relu", c[0]) + f("minimum", c.real("alpha", 1) * f("expm1", c[0] / c.real("alpha", 1)), 0))},
      {"Clip", GIVES(clip(c))},
      {"Div", GIVES(divide(c[0], second(c)))},
      {"Dropout", dropout},
      {"Elu", GIVES(elu(c[0], c.real("alpha", 1)))},
      {"Expm1", GIVES(f("expm1", c[0]))},
      {"GeGLU", GIVES(gelu(c) * c[1])},
      {"Gelu", GIVES(gelu(c))},
      {"HardSigmoid", GIVES(hard_sigmoid(c[0], c.real("alpha", 0.2), c.real("beta", 0.5)))},
      {"HardSwish", GIVES(c[0] * hard_sigmoid(c[0], 1.0 / 6, 0.5))},
      {"Identity", GIVES(c[0])},
      {"IsInf", GIVES(is_infinite(c))},
      {"LeakyRelu", GIVES(where(c[0] < 0, c[0] * c.real("alpha", 0.01), c[0]))},
      {"Max", GIVES(across_inputs(c, "maximum"))},
      {"Mean", GIVES(across_inputs(c, "+") / static_cast<double>(c.input_count()))},
      {"Min", GIVES(across_inputs(c, "minimum"))},
      {"Mish", GIVES(c[0] * f("tanh", f("softplus", c[0])))},
      {"Mod", GIVES(f(c.integer("fmod", 0) == 0 ? "%" : "fmod", c[0], c[1]))},
      {"PRelu",
       GIVES(where(
           c[0] < 0,
           c[0] * (c.opset < 7 && c[1].shape().size() == 1 && !c[0].shape().empty() ? aligned(c[1], c[0], 1) : c[1]),
           c[0]))},
      {"Pow", GIVES(power(c))},
      {"Reciprocal", GIVES(1 / c[0])},
      {"Selu", GIVES(selu(c))},
      {"Shrink", GIVES(shrink(c))},
      {"Softsign", GIVES(c[0] / (1 + f("abs", c[0])))},
      {"Sum", GIVES(across_inputs(c, "+"))},
      {"SwiGLU", GIVES(swish(c, 1) * c[1])},
      {"Swish", GIVES(swish(c, 1))},
      {"ThresholdedRelu", GIVES(where(c.real("alpha", 1) < c[0], c[0], 0))},
      {"Where", GIVES(where(c[0], c[1], c[2]))},
      {"com.microsoft.BiasGelu", GIVES(f("gelu", c[0] + c[1]))},
      {"com.microsoft.FastGelu", GIVES(tanh_gelu(c.has(1) ? c[0] + c[1] : c[0]))},
      {"com.microsoft.Gelu", GIVES(gelu(c))},
      {"com.microsoft.QuickGelu", GIVES(swish(c, 1.702))},
  };
  for (const auto& [name, ours] : kRenamed) operators[std::string(name)] = renamed;
  return operators;
}

}  // namespace fusion_cache::onnx
