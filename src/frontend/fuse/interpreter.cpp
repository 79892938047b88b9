// Statements and expressions. Calls and attributes are in interpreter_calls.cpp.

#include "frontend/fuse/interpreter.hpp"

#include <cmath>
#include <numbers>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/functions.hpp"
#include "frontend/fuse/operators.hpp"

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;

constexpr int kMaxDepth = 600;
constexpr std::size_t kLongestOrigin = 200;

std::optional<double> named_number(std::string_view name) {
  if (name == "inf") return HUGE_VAL;
  if (name == "nan") return std::nan("");
  return name == "pi" ? std::optional(std::numbers::pi) : std::nullopt;
}

}  // namespace

FuseProgram::FuseProgram(const SourceText& text, Module statements) : source(text), module(std::move(statements)) {
  std::set<Library> libraries;
  std::vector<Import> imports = module.star_imports;
  for (const auto& [name, import] : module.imports) imports.push_back(import);
  for (const auto& [path, span] : imports) {
    const std::string package = path.substr(0, path.find('.'));
    if (find_module(package) == nullptr && package != "__future__" && package != "typing")
      source.refuse_at(span,
                       fmt::format("'{}' cannot be imported; there are numpy, torch, scipy.special and math", package));
    libraries.insert(library_of(path));
  }
  std::set<std::string> prefixes = module.prefixes;
  for (const Function& function : module.functions) {
    functions[function.name] = &function;
    prefixes.insert(function.prefixes.begin(), function.prefixes.end());
  }
  for (const std::string& prefix : prefixes) libraries.insert(library_of(path_of(prefix).value_or("")));
  libraries.erase(Library::Unnamed);
  if (libraries.size() == 1) library = *libraries.begin();
}

std::optional<std::string> FuseProgram::path_of(const std::string& name) const {
  const auto imported = module.imports.find(name);
  return imported != module.imports.end() ? imported->second.path : customary_module(name);
}

Interpreter::Interpreter(FuseProgram& program, const std::string& fusion_name, ir::Composer::Views views)
    : program_(program), context_{ir::Composer(fusion_name, views)} {
  context_.steps = program.steps;
  context_.library = program.library;
  for (const char* name : {"inf", "nan", "pi"}) globals_[name] = context_.number(named_number(name).value());
  for (const Statement& constant : program.module.constants) {
    Frame top;
    assign(constant.target, value_of(constant.value, top), top);
    for (auto& [name, value] : top.scope) globals_[name] = std::move(value);
  }
}

void Interpreter::declare_dimensions(const Expression& size) {
  if (size.kind == Kind::Name && !globals_.contains(size.text))
    globals_[size.text] = {context_.composer.literal(context_.composer.dimension(size.text))};
  for (const Expression& part : size.parts) declare_dimensions(part);
}

FuseValue Interpreter::evaluate(const Expression& expression, Scope names) {
  return value_of(expression, Frame{std::move(names)});
}

Interpreter::Returned Interpreter::run(const Function& function, Scope parameters) {
  Frame frame{std::move(parameters), &function};
  return execute(function.body, frame).value();
}

std::optional<Interpreter::Returned> Interpreter::execute(const std::vector<Statement>& block, Frame& frame) {
  const Override depth(depth_, depth_ + (&block == &frame.function->body ? 0 : 1));
  for (const Statement& statement : block) {
    if (!frame.section) {
      const auto [number, line] = program_.source.line_of(statement.span);
      context_.composer.set_origin(
          {fmt::format("{}:{}", program_.source.name(), number), std::string(trimmed(line).substr(0, kLongestOrigin))});
    }
    if (auto returned = locating(frame, statement.span, [&] { return execute(statement, frame); })) return returned;
  }
  return std::nullopt;
}

std::optional<Interpreter::Returned> Interpreter::execute(const Statement& statement, Frame& frame) {
  switch (statement.kind) {
    case Statement::Kind::Return: return Returned{value_of(statement.value, frame), &statement.value};
    case Statement::Kind::If:
      return execute(holds(statement.value, frame) ? statement.body : statement.otherwise, frame);
    case Statement::Kind::Assign: assign(statement.target, value_of(statement.value, frame), frame); break;
    case Statement::Kind::Assert:
      if (!holds(statement.value, frame))
        refuse("{}", statement.target.kind == Kind::String ? statement.target.text : "this assertion fails");
      break;
    case Statement::Kind::For:
      for (const FuseValue& item : iterated(context_, value_of(statement.value, frame))) {
        assign(statement.target, item, frame);
        if (auto returned = execute(statement.body, frame)) return returned;
      }
  }
  return std::nullopt;
}

void Interpreter::assign(const Expression& target, const FuseValue& value, Frame& frame) {
  if (target.kind == Kind::Name) {
    frame.scope[target.text] = value;
    return;
  }
  const std::vector<Expression>& names = target.parts;
  const auto star =
      static_cast<std::size_t>(std::ranges::find(names, Kind::Starred, &Expression::kind) - names.begin());
  const auto* tensor = value.as<ir::Operand>();
  const ir::Shape shape = tensor != nullptr ? context_.composer.node(*tensor).shape : ir::Shape();
  // `(y,) = x` has always named the tensor itself.
  const bool has_rows = names.size() > 1 && !shape.empty() && shape[0].is_constant();
  std::vector<FuseValue> items =
      has_rows ? locating(frame, target.span, [&] { return iterated(context_, value); }) : value.items();
  if (star < names.size() && items.size() + 1 >= names.size()) {
    const std::size_t end = items.size() + 1 + star - names.size();
    std::vector<FuseValue> gathered = part_of(items, 0, star);
    gathered.push_back(FuseValue::list(part_of(items, star, end), List::Kind::List));
    append(gathered, part_of(items, end, items.size()));
    items = std::move(gathered);
  }
  locating(frame, target.span, [&] {
    if (items.size() != names.size())
      refuse("cannot unpack {} into {}", counted(items.size(), "value"), counted(names.size(), "name"));
  });
  for (std::size_t i = 0; i < items.size(); ++i) assign(i == star ? names[i].parts[0] : names[i], items[i], frame);
}

bool Interpreter::holds(const Expression& condition, const Frame& frame) {
  return locating(frame, condition.span, [&] { return context_.truth(value_of(condition, frame)); });
}

FuseValue Interpreter::value_of(const Expression& expression, const Frame& frame) {
  return locating(frame, expression.span, [&] {
    context_.spend(1);
    const Override depth(depth_, depth_ + 1);
    if (depth_ > kMaxDepth)
      refuse("expressions and helpers nest more than {} deep; a helper cannot call itself", kMaxDepth);
    return value_here(expression, frame);
  });
}

std::vector<FuseValue> Interpreter::values_of(std::span<const Expression> items, const Frame& frame) {
  std::vector<FuseValue> values;
  for (const Expression& item : items) {
    if (item.kind == Kind::Starred || item.kind == Kind::Spread) {
      append(values, iterated(context_, value_of(item.parts[0], frame)));
    } else {
      values.push_back(value_of(item, frame));
    }
  }
  return values;
}

FuseValue Interpreter::value_here(const Expression& expression, const Frame& frame) {
  const std::vector<Expression>& parts = expression.parts;
  switch (expression.kind) {
    case Kind::Name: return look_up(expression.text, frame);
    case Kind::Number: return context_.number(expression.number);
    case Kind::String: return {expression.text};
    case Kind::None: return {};
    case Kind::Ellipsis: return {Ellipsis{}};
    case Kind::Unary: return apply_operator(context_, expression.text, {value_of(parts[0], frame)});
    case Kind::List:
      return FuseValue::list(values_of(parts, frame), expression.text == "[" ? List::Kind::List : List::Kind::Tuple);
    case Kind::Slice: return FuseValue::list(values_of(parts, frame), List::Kind::Slice);
    case Kind::Call: return call_in_file(expression, frame);
    case Kind::Method: return call_on(expression, frame);
    case Kind::Attribute: return attribute(receiver(parts[0], frame), expression.text);
    case Kind::Subscript: {
      const FuseValue whole = value_of(parts[0], frame);
      const std::vector<FuseValue> items = values_of(std::span(parts).subspan(1), frame);
      return subscript(context_, whole, expression.text.empty() ? items[0] : FuseValue::list(items));
    }
    case Kind::Conditional: return value_of(parts[holds(parts[1], frame) ? 0 : 2], frame);
    case Kind::Comprehension: return comprehension(expression, frame);
    case Kind::Comparison:
      if (parts.size() > 3) refuse("comparisons cannot be chained; write (a < b) & (b < c)");
      return chain(expression, frame);
    case Kind::Chain: return chain(expression, frame);
    default: refuse("this cannot be used here");
  }
}

FuseValue Interpreter::chain(const Expression& expression, const Frame& frame) {
  const std::vector<Expression>& parts = expression.parts;
  FuseValue value = value_of(parts[0], frame);
  for (std::size_t i = 1; i < parts.size(); i += 2) {
    const Expression& symbol = parts[i];
    if (symbol.text == "and" || symbol.text == "or") {
      if (locating(frame, symbol.span, [&] { return context_.truth(value); }) == (symbol.text == "or")) break;
      value = value_of(parts[i + 1], frame);
      continue;
    }
    const FuseValue right = value_of(parts[i + 1], frame);
    value = locating(frame, symbol.span, [&] { return apply_operator(context_, symbol.text, {value, right}); });
  }
  return value;
}

FuseValue Interpreter::comprehension(const Expression& expression, Frame frame) {
  const std::span<const Expression> parts = expression.parts;
  context_.spend(frame.scope.size());
  std::vector<FuseValue> items;
  for (const FuseValue& each : iterated(context_, value_of(parts[1], frame))) {
    assign(parts.back(), each, frame);
    const auto is_met = [&](const Expression& condition) { return holds(condition, frame); };
    if (std::ranges::all_of(parts.subspan(2, parts.size() - 3), is_met))
      append(items, values_of(parts.first(1), frame));
  }
  return FuseValue::list(std::move(items), List::Kind::List);
}

FuseValue Interpreter::look_up(const std::string& name, const Frame& frame) {
  if (const auto found = frame.scope.find(name); found != frame.scope.end()) return found->second;
  if (const auto found = globals_.find(name); found != globals_.end() && !frame.section) return found->second;
  if (const auto number = named_number(name)) return context_.number(*number);
  if (const auto type = ir::parse_dtype(name)) return {*type};
  if (const std::optional<std::string> path = program_.path_of(name)) {
    const std::size_t dot = path->rfind('.');
    return dot == std::string::npos ? FuseValue{ModuleName{*path}}
                                    : member(path->substr(0, dot), path->substr(dot + 1));
  }
  if (const auto type = type_called(name)) return {*type};
  if (program_.functions.contains(name) || builtin_parameters(name)) refuse("'{}' is a function; call it", name);
  std::vector<std::string> known;
  for (const Scope* names : {&frame.scope, &std::as_const(globals_)})
    append(known, mapped(*names, [](const auto& entry) { return entry.first; }));
  refuse("'{}' is not defined{}", name, suggestion(name, known));
}

}  // namespace fusion_cache::frontend
