// Parameters, literals and arithmetic. The views are in composer_views.cpp.

#include "ir/composer.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/derivatives.hpp"

namespace fusion_cache::ir {
namespace {

constexpr int kMaxLiteralDepth = 1000;
/// Of parameters, and of outputs.
constexpr std::size_t kMaxPorts = 10'000;

std::vector<NodeId> ids_of(const std::vector<Operand>& operands) {
  return mapped(operands, [](Operand operand) { return operand.id; });
}

/// Whether wrapping the operands to a narrower integer type only wraps the result.
bool survives_wrapping(Op op) {
  return !is_elementwise(op) || op == Op::Where || op == Op::Add || op == Op::Subtract || op == Op::Multiply ||
         op == Op::Negative;
}

}  // namespace

void Composer::set_origin(const Origin& origin) {
  graph_.origin = origins_.try_emplace(origin, static_cast<std::uint32_t>(origins_.size() + 1)).first->second;
}

Size Composer::dimension(const std::string& name) {
  if (position_of(graph_.symbol_names, name) == kMaxSymbols)
    refuse("a fusion can have at most {} named dimensions", kMaxSymbols);
  return Size::symbol(intern(graph_.symbol_names, name));
}

/// The name is kept only once the node is accepted, so that a builder outlives a refusal.
Operand Composer::declare(const std::string& name, Node parameter, std::optional<Number> default_value) {
  if (names_.parameters.size() == kMaxPorts) refuse("a fusion can have at most {} parameters", kMaxPorts);
  if (contains(names_.parameters, name)) refuse("there are two parameters named '{}'", name);
  const NodeId id = graph_.add(std::move(parameter));
  names_.parameters.push_back(name);
  names_.defaults.push_back(default_value);
  return {id};
}

Operand Composer::tensor(const std::string& name, DType type, const Shape& shape) {
  return declare(name, {Op::Tensor, type, {}, {}, shape}, std::nullopt);
}

Operand Composer::scalar(const std::string& name, DType type, const std::optional<Scalar>& default_value) {
  const std::optional<Number> number = default_value ? number_from(*default_value, type) : std::nullopt;
  if (default_value && !number) refuse("the default of '{}' is not a value of {}", name, name_of(type));
  return declare(name, {Op::Scalar, type}, number);
}

Operand Composer::literal(const Scalar& value) {
  DType type = number_from(value, DType::I64) ? DType::I64 : DType::U64;
  if (std::holds_alternative<bool>(value.number())) type = DType::Bool;
  if (std::holds_alternative<double>(value.number())) type = DType::F64;
  return {graph_.constant(*number_from(value, type), type), true};
}

Operand Composer::literal(const Size& size) { return {graph_.size_value(size, DType::I64), true}; }

DType Composer::type_of(Operand value) const {
  return value.is_literal && node(value).type == DType::F64 ? DType::F32 : node(value).type;
}

std::optional<Size> Composer::as_size(Operand value) const {
  const Node& source = node(value);
  if (!value.is_literal || source.type != DType::I64) return std::nullopt;
  if (source.op == Op::Constant && source.constant().bits != INT64_MIN) return Size(source.constant().bits);
  return source.op == Op::SizeValue ? std::optional(source.sizes[0]) : std::nullopt;
}

std::optional<Scalar> Composer::as_constant(Operand value) const {
  if (node(value).op != Op::Constant) return std::nullopt;
  return scalar_from(node(value).constant(), node(value).type);
}

NodeId Composer::adopt_constant(const Node& constant, DType type) {
  const auto value = number_from(scalar_from(constant.constant(), constant.type), arithmetic_type(type));
  if (!value) {
    refuse("{} does not fit in {}; convert the tensor with cast", to_string(constant.constant(), constant.type),
           name_of(type));
  }
  return graph_.constant(*value, type);
}

NodeId Composer::adopt_result(NodeId literal, DType type) {
  if (!is_narrow_float(type) || !graph_[literal].is_host_scalar) return graph_.cast(literal, type);
  // A cast to a narrow float would round, whereas an f32 scalar meets one as it is.
  const NodeId one = graph_.constant(Number::of_real(1), type);
  return graph_.add(Op::Multiply, {one, graph_.cast(literal, DType::F32)});
}

NodeId Composer::adopt(NodeId literal, DType type, int depth) {
  Node copy = graph_[literal];
  if (copy.type == type) return literal;
  if (is_float(copy.type) && !is_float(type)) {
    refuse("a float cannot meet {}; convert the tensor with cast(x, f32)", name_of(type));
  }
  if (copy.op == Op::Constant) return adopt_constant(copy, type);
  if (type == DType::Bool) refuse("an integer cannot meet bool; convert the tensor with cast(x, i32)");
  if (copy.op == Op::SizeValue) return graph_.size_value(copy.sizes[0], type);
  if (copy.op == Op::Cast) return adopt_result(copy.operands[0], type);
  if (copy.type == DType::Bool || !(is_float(type) ? operation(copy.op).takes(type) : survives_wrapping(copy.op)))
    return adopt_result(literal, type);

  if (const auto known = adopted_.find({literal, type}); known != adopted_.end()) return known->second;
  if (depth > kMaxLiteralDepth) refuse("an expression of literals is nested more than {} deep", kMaxLiteralDepth);
  for (std::size_t i = copy.op == Op::Where ? 1 : 0; i < copy.operands.size(); ++i) {
    copy.operands[i] = adopt(copy.operands[i], type, depth + 1);
  }
  return adopted_[{literal, type}] = graph_.add(std::move(copy));
}

bool Composer::meet(std::vector<Operand>& operands, std::size_t first, bool needs_floats) {
  const std::span<Operand> values = std::span(operands).subspan(first);
  std::optional<DType> met;
  DType widest = needs_floats ? DType::F64 : DType::Bool;
  for (const Operand value : values) {
    const DType type = node(value).type;
    if (value.is_literal) widest = std::max(widest, type);
    if (!value.is_literal && (!met || is_narrow_float(type))) met = type;
  }
  // Left as they are, the operands make the operation say which type it needs.
  if (met && needs_floats && !is_float(*met)) {
    for (Operand& value : values) value = value.is_literal ? Operand{graph_.constant({0}, *met)} : value;
  }
  for (Operand& value : values) {
    if (value.is_literal) value = {adopt(value.id, met.value_or(widest)), !met};
  }
  return !met;
}

std::optional<Operand> Composer::fold_sizes(Op op, const std::vector<Operand>& operands) {
  const std::optional<Size> a = as_size(operands.front());
  const std::optional<Size> b = as_size(operands.back());
  if (!a || !b || (a->is_constant() && b->is_constant())) return std::nullopt;
  switch (op) {
    case Op::Add: return literal(*a + *b);
    case Op::Subtract: return literal(*a - *b);
    case Op::Multiply: return literal(*a * *b);
    case Op::Negative: return literal(*a * -1);
    case Op::FloorDivide: return literal(floor_divide(*a, *b));
    case Op::Remainder:
      return b->is_constant() && *b != 0 ? std::optional(literal(*a - floor_divide(*a, *b) * *b)) : std::nullopt;
    case Op::Power: return *b == 2 ? std::optional(literal(*a * *a)) : std::nullopt;
    default: return std::nullopt;
  }
}

/// Arithmetic on literals follows Python: integers are exact, and become floats where they cannot be.
std::optional<Operand> Composer::fold(const Operation& row, const std::vector<Operand>& operands) {
  std::array<double, 3> reals{};
  std::array<Wide, 3> wholes{};
  DType widest = DType::Bool;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Node& value = node(operands[i]);
    if (!operands[i].is_literal || value.op != Op::Constant) return std::nullopt;
    reals.at(i) = value.constant().as_double(value.type);
    wholes.at(i) = value.constant().integer(value.type);
    widest = std::max(widest, value.type);
  }
  if (row.op == Op::Where) return Operand{adopt(operands[reals[0] != 0 ? 1 : 2].id, widest), true};
  const bool takes_floats = row.takes(DType::F64);
  const double real = takes_floats ? row.on_floats.compute(reals[0], reals[1], reals[2]) : 0;
  if (is_float(widest) || !row.takes(DType::I64) ||
      (row.op == Op::Power && (reals[1] < 0 || std::abs(real) > 0x1p65))) {
    if (!takes_floats) return std::nullopt;
    return row.gives_bool ? literal(Scalar(real != 0)) : literal(Scalar(real));
  }
  const Wide whole = row.on_integers.compute(wholes[0], wholes[1], wholes[2]);
  if (row.gives_bool || (widest == DType::Bool && row.takes(widest))) return literal(Scalar((whole & 1) != 0));
  if (whole < least_value(DType::I64) || whole > greatest_value(DType::U64) ||
      (std::isfinite(real) && std::abs(real) > 0x1p65)) {
    if (!takes_floats) refuse("the result of '{}' does not fit in 64 bits", row.name);
    return literal(Scalar(real));
  }
  return whole < 0 ? literal(Scalar(static_cast<std::int64_t>(whole)))
                   : literal(Scalar(static_cast<std::uint64_t>(whole)));
}

Operand Composer::apply(const Operation& row, std::vector<Operand> operands) {
  if (std::ssize(operands) != row.arity) refuse("'{}' takes {} operands, not {}", row.name, row.arity, operands.size());
  const bool is_each = row.category == Category::Elementwise;
  if (is_each) {
    if (const auto size = fold_sizes(row.op, operands)) return *size;
    if (const auto constant = fold(row, operands)) return *constant;
  }
  bool is_literal =
      meet(operands, row.op == Op::Where ? 1 : 0,
           row.accepts == kFloats || (row.op == Op::MatMul && std::ranges::all_of(operands, &Operand::is_literal)));
  if (is_literal && (!is_each || row.gives_bool)) {
    for (Operand& operand : operands) operand = {settled(operand)};
    is_literal = false;
  }
  return {graph_.add(row.op, ids_of(operands)), is_literal};
}

Operand Composer::cast(Operand value, DType type) {
  const Node& source = node(value);
  if (value.is_literal && source.op == Op::Constant) {
    return {graph_.constant(convert(source.constant(), source.type, type), type)};
  }
  const bool can_adopt = is_float(type) || (source.op == Op::SizeValue && type != DType::Bool);
  return {graph_.cast(value.is_literal && can_adopt ? adopt(value.id, type) : settled(value), type)};
}

Operand Composer::reduce(Op op, Operand value, const Axes& axes, bool keepdims) {
  std::vector<std::int64_t> integers{keepdims ? 1 : 0};
  for (std::size_t i = 0; i < (axes ? axes->size() : node(value).shape.size()); ++i) {
    integers.push_back(static_cast<std::int64_t>(axes ? axis_of(value, (*axes)[i]) : i));
  }
  std::sort(integers.begin() + 1, integers.end());
  if (const auto twice = std::adjacent_find(integers.begin() + 1, integers.end()); twice != integers.end()) {
    refuse("'{}' got axis {} twice", operation(op).name, *twice);
  }
  const bool needs_floats = value.is_literal && operation(op).accepts == kFloats;
  return {graph_.add(op, {needs_floats ? adopt(value.id, DType::F32) : settled(value)}, integers)};
}

Operand Composer::concat(std::vector<Operand> parts, std::int64_t axis) {
  if (parts.empty()) refuse("'concat' needs at least one tensor");
  const auto along = static_cast<std::int64_t>(axis_of(parts[0], axis));
  const bool is_literal = meet(parts, 0, false);
  return parts.size() == 1 ? parts[0] : Operand{graph_.add(Op::Concat, ids_of(parts), {along}), is_literal};
}

std::vector<Operand> Composer::grad(Operand y, Operand dy, const std::vector<Operand>& xs) {
  const NodeId result = settled(y);
  const DType type = graph_[result].type;
  if (!is_float(type)) refuse("'grad' needs floats, not {}", name_of(type));
  for (const Operand x : xs) {
    if (x.is_literal || !is_float(node(x).type))
      refuse("'grad' needs floats, not {}", x.is_literal ? "a literal" : name_of(node(x).type));
  }
  const NodeId seed = dy.is_literal ? adopt(dy.id, type) : dy.id;
  if (graph_[seed].type != type) refuse("'grad' needs dy of {}, and got {}", name_of(type), name_of(graph_[seed].type));
  const NodeId stretched = graph_.broadcast_to(seed, Shape(graph_[result].shape));
  // A gradient has the shapes of the views that it flows through, even where it does not read their values.
  const std::vector<Condition> assumed = assumed_for({result});
  return mapped(gradients(graph_, result, stretched, ids_of(xs)), [&](NodeId id) {
    for (const Condition& condition : assumed) assumed_.emplace(id, condition);
    return Operand{id};
  });
}

Term Composer::term(Operand value, const std::optional<Term>& partner) {
  const Term given(graph_, value.is_literal && partner ? adopt(value.id, partner->type()) : settled(value));
  return views_ == Views::Spelt ? given.reshaped(measure({given.id()})) : given;
}

Operand Composer::add(Node node, const std::vector<Operand>& operands) {
  node.operands = mapped(operands, [&](Operand operand) { return settled(operand); });
  return {graph_.add(std::move(node))};
}

NamedDescriptor Composer::finish(const std::vector<std::pair<std::string, Operand>>& outputs,
                                 std::vector<Condition>* assumed) {
  if (outputs.size() > kMaxPorts) refuse("a fusion can have at most {} outputs", kMaxPorts);
  Names names = names_;
  std::vector<NodeId> ids;
  for (const auto& [name, value] : outputs) {
    if (contains(names.outputs, name)) refuse("there are two outputs named '{}'", name);
    names.outputs.push_back(name);
    ids.push_back(settled(value));
  }
  auto [descriptor, symbols] = graph_.finish(ids);
  names.dimensions = mapped(symbols, [&](std::uint32_t symbol) { return graph_.symbol_names.at(symbol); });
  if (assumed != nullptr) {
    const Shape renamed = mapped(graph_.symbol_names, [&](const std::string& name) {
      return Size::symbol(position_of(names.dimensions, name));
    });
    for (const auto& [kind, left, right, source] : assumed_for(ids))
      assumed->push_back({kind, left.substitute(renamed), right.substitute(renamed), source});
  }
  std::vector<Origin> origins(origins_.size());
  for (const auto& [origin, number] : origins_) origins[number - 1] = origin;
  return {std::move(descriptor), std::move(names), std::move(origins)};
}

}  // namespace fusion_cache::ir
