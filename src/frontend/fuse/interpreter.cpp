#include "frontend/fuse/interpreter.hpp"

#include <cmath>
#include <numbers>
#include <set>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;

constexpr std::size_t kMaxSteps = 1'000'000;
constexpr int kMaxDepth = 600;

}  // namespace

Interpreter::Interpreter(FuseProgram& program, const std::string& fusion_name, ir::Composer::Views views)
    : program_(program), composer_(fusion_name, views) {
  globals_["inf"] = {composer_.literal(Scalar(HUGE_VAL))};
  globals_["nan"] = {composer_.literal(Scalar(std::nan("")))};
  globals_["pi"] = {composer_.literal(Scalar(std::numbers::pi))};
  for (const auto& [target, value] : program.module.constants) assign(target, evaluate(value, {}), globals_);
}

std::int64_t Interpreter::integer(const Expression& expression, std::string_view what) {
  return program_.source.locating(expression.span, [&] { return evaluate(expression, {}).integer(composer_, what); });
}

ir::Shape Interpreter::sizes(const Expression& expression, const std::vector<std::string>& dimensions,
                             std::string_view what) {
  Scope scope;
  for (std::size_t i = 0; i < dimensions.size(); ++i) scope[dimensions[i]] = {composer_.literal(ir::Size::symbol(i))};
  return program_.source.locating(expression.span, [&] {
    return mapped(evaluate(expression, scope).items(),
                  [&](const FuseValue& item) { return item.size(composer_, what); });
  });
}

void Interpreter::declare_dimensions(const Expression& size) {
  if (size.kind == Kind::Name && !globals_.contains(size.text)) {
    globals_[size.text] = {composer_.literal(composer_.dimension(size.text))};
  }
  for (const Expression& part : size.parts) declare_dimensions(part);
}

FuseValue Interpreter::declare(const Parameter& parameter) {
  const Expression& type = *parameter.type;
  const bool is_tensor = type.kind == Kind::Subscript;
  const Expression& element = is_tensor ? type.parts[0] : type;
  const std::optional<DType> dtype = ir::parse_dtype(element.text);
  if (element.kind != Kind::Name || !dtype) {
    program_.source.refuse_at(
        element.span,
        "expected a type: bool, i8 to i64, u8 to u64, f16, bf16, f32 or f64, with sizes in brackets for a tensor");
  }
  std::optional<Scalar> default_value;
  if (parameter.default_value) {
    if (is_tensor) refuse("a tensor cannot have a default");
    default_value = composer_.as_constant(evaluate(*parameter.default_value, {}).operand("a default"));
    if (!default_value) refuse("a default must be a number");
  }
  if (!is_tensor) return {composer_.scalar(parameter.name, *dtype, default_value)};

  ir::Shape shape;
  for (const Expression& size : std::span(type.parts).subspan(1)) {
    declare_dimensions(size);
    for (const FuseValue& item : evaluate(size, {}).items()) shape.push_back(item.size(composer_, "a size"));
  }
  return {composer_.tensor(parameter.name, *dtype, shape)};
}

ir::NamedDescriptor Interpreter::compose(const Function& function, std::vector<ir::Condition>* assumed) {
  Scope scope;
  for (const Parameter& parameter : function.parameters) {
    scope[parameter.name] = program_.source.locating(parameter.span, [&] { return declare(parameter); });
  }
  const std::vector<FuseValue> values = run(function, scope).items();
  const Expression& result = function.result;
  return program_.source.locating(result.span, [&] {
    const std::span<const Expression> written =
        result.kind == Kind::List ? std::span(result.parts) : std::span(&result, 1);
    std::vector<std::pair<std::string, ir::Operand>> outputs;
    std::set<std::string> taken;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bool is_named =
          written.size() == values.size() && written[i].kind == Kind::Name && taken.insert(written[i].text).second;
      outputs.emplace_back(is_named ? written[i].text : fmt::format("out{}", i), values[i].operand("an output"));
    }
    return composer_.finish(outputs, assumed);
  });
}

FuseValue Interpreter::run(const Function& function, Scope scope) {
  const auto enter = [&](Span span) {
    const auto [number, line] = program_.source.line_of(span);
    composer_.set_origin({fmt::format("{}:{}", program_.source.name(), number), std::string(trimmed(line).substr(0, 200))});
  };
  for (const auto& [target, value] : function.body) {
    enter(target.span);
    assign(target, evaluate(value, scope), scope);
  }
  enter(function.result.span);
  return evaluate(function.result, scope);
}

void Interpreter::assign(const Expression& target, const FuseValue& value, Scope& scope) {
  if (target.kind == Kind::Name) {
    scope[target.text] = value;
    return;
  }
  const std::vector<FuseValue> items = value.items();
  if (items.size() != target.parts.size()) {
    program_.source.refuse_at(target.span, fmt::format("cannot unpack {} into {}", counted(items.size(), "value"),
                                                       counted(target.parts.size(), "name")));
  }
  for (std::size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], scope);
}

FuseValue Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  return program_.source.locating(expression.span, [&] {
    if (++program_.steps > kMaxSteps) refuse("the file takes more than {} steps to evaluate", kMaxSteps);
    if (++depth_ > kMaxDepth)
      refuse("expressions and helpers nest more than {} deep; a helper cannot call itself", kMaxDepth);
    FuseValue value = evaluate_here(expression, scope);
    --depth_;
    return value;
  });
}

FuseValue Interpreter::evaluate_here(const Expression& expression, const Scope& scope) {
  const std::vector<Expression>& parts = expression.parts;
  switch (expression.kind) {
    case Kind::Name: return look_up(expression.text, scope);
    case Kind::Number: return {composer_.literal(expression.number)};
    case Kind::None: return {};
    case Kind::Unary: return apply_operator(expression, {evaluate(parts[0], scope)});
    case Kind::List:
      return FuseValue::list(mapped(parts, [&](const Expression& item) { return evaluate(item, scope); }));
    case Kind::Call: return call(expression, scope);
    case Kind::Subscript: return subscript(expression, scope);
    case Kind::Conditional: refuse("Python's 'if' cannot be used here; write where(condition, a, b)");
    case Kind::Comprehension: refuse("Python's 'for' cannot be used here; write the items out");
    case Kind::String: return {expression.text};
    case Kind::Comparison:
      if (parts.size() > 3) refuse("comparisons cannot be chained; write (a < b) & (b < c)");
      break;
    case Kind::Chain: break;
    default: refuse("this can only be used as an index");
  }
  FuseValue value = evaluate(parts[0], scope);
  for (std::size_t i = 1; i < parts.size(); i += 2)
    value = apply_operator(parts[i], {value, evaluate(parts[i + 1], scope)});
  return value;
}

FuseValue Interpreter::look_up(const std::string& name, const Scope& scope) {
  const std::array<const Scope*, 2> scopes{&scope, &globals_};
  for (const Scope* names : scopes) {
    if (const auto found = names->find(name); found != names->end()) return found->second;
  }
  if (const auto type = ir::parse_dtype(name)) return {*type};
  if (program_.functions.contains(name) || contains(builtin_names(), name)) refuse("'{}' is a function; call it", name);
  std::vector<std::string> known;
  for (const Scope* names : scopes) append(known, mapped(*names, [](const auto& entry) { return entry.first; }));
  refuse("'{}' is not defined{}", name, suggestion(name, known));
}

FuseValue Interpreter::apply_operator(const Expression& symbol, const std::vector<FuseValue>& operands) {
  return program_.source.locating(symbol.span, [&]() -> FuseValue {
    const auto values =
        mapped(operands, [&](const FuseValue& value) { return value.operand("an operand of '" + symbol.text + "'"); });
    if (symbol.text == "+" && values.size() == 1) return {values[0]};
    const ir::Operation* row = ir::find_operation(symbol.text, static_cast<int>(values.size()));
    if (row == nullptr) refuse("Python's '{}' cannot be used here; on bool tensors, use &, | and ~", symbol.text);
    return {composer_.apply(*row, values)};
  });
}

FuseValue Interpreter::subscript(const Expression& expression, const Scope& scope) {
  using Item = ir::Subscript;
  const FuseValue whole = evaluate(expression.parts[0], scope);
  if (whole.is_list() && expression.parts.size() == 2 && expression.parts[1].kind != Kind::Slice &&
      expression.parts[1].kind != Kind::Ellipsis) {
    const std::vector<FuseValue> all = whole.items();
    const std::int64_t which = evaluate(expression.parts[1], scope).integer(composer_, "the index of a list");
    if (which < -std::ssize(all) || which >= std::ssize(all))
      refuse("index {} is outside a list of {}", which, counted(all.size(), "item"));
    return all[static_cast<std::size_t>(which < 0 ? which + std::ssize(all) : which)];
  }
  const ir::Operand tensor = whole.operand("what is indexed");
  std::vector<ir::Term> indices;
  const auto read_item = [&](const Expression& item) -> Item {
    if (item.kind == Kind::Ellipsis) return {Item::Kind::Ellipsis};
    if (item.kind != Kind::Slice) {
      const FuseValue index = evaluate(item, scope);
      if (index.is_none()) return {Item::Kind::NewAxis};
      const auto* given = std::get_if<ir::Operand>(&index.content);
      if (given == nullptr || (given->is_literal && composer_.node(*given).shape.empty()))
        return {Item::Kind::Index, index.size(composer_, "an index")};
      indices.push_back(composer_.term(*given));
      return {Item::Kind::Tensor};
    }
    const auto parts = mapped(item.parts, [&](const Expression& part) { return evaluate(part, scope); });
    const auto bound = [&](const FuseValue& value) {
      return value.is_none() ? std::nullopt : std::optional(value.size(composer_, "a slice's bound"));
    };
    return {Item::Kind::Range, bound(parts[0]), bound(parts[1]),
            parts[2].is_none() ? 1 : parts[2].integer(composer_, "a slice's step")};
  };
  const auto items = mapped(std::span(expression.parts).subspan(1), [&](const Expression& item) {
    return program_.source.locating(item.span, [&] { return read_item(item); });
  });
  return {indices.empty() ? composer_.subscript(tensor, items) : composer_.gather(tensor, items, indices)};
}

FuseValue Interpreter::call(const Expression& expression, const Scope& scope) {
  const std::string& name = expression.text;
  Arguments arguments;
  for (const Expression& part : expression.parts) {
    if (part.kind == Kind::Keyword) {
      arguments.keywords.emplace_back(part.text, evaluate(part.parts[0], scope));
    } else {
      if (!arguments.keywords.empty())
        program_.source.refuse_at(part.span, "an argument without a name cannot follow a named one");
      arguments.positional.push_back(evaluate(part, scope));
    }
  }

  const auto defined = program_.functions.find(name);
  // A fusion may bear the name of the built-in function that it wraps.
  if (defined == program_.functions.end() || !defined->second->is_helper()) {
    if (const auto result = call_builtin(composer_, name, arguments)) return *result;
  }
  if (defined == program_.functions.end()) {
    if (ir::parse_dtype(name)) refuse("'{0}' is a type; convert with cast(x, {0})", name);
    std::vector<std::string> known = builtin_names();
    append(known, mapped(program_.functions, [](const auto& entry) { return entry.first; }));
    program_.source.refuse_at({expression.span.begin, expression.span.begin + name.size()},
                              fmt::format("there is no function '{}'{}", name, suggestion(name, known)));
  }

  const Function& function = *defined->second;
  const auto given = arguments.match(name, mapped(function.parameters, [](const Parameter& p) { return p.name; }));
  Scope locals;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& parameter = function.parameters[i];
    if (!given[i] && !parameter.default_value) refuse("argument '{}' of {} is missing", parameter.name, name);
    locals[parameter.name] = given[i] ? *given[i] : evaluate(*parameter.default_value, {});
  }
  return run(function, std::move(locals));
}

}  // namespace fusion_cache::frontend
