#include "frontend/python/value.hpp"

#include <cmath>
#include <numeric>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "ir/operation.hpp"

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;
using Value = PythonValue;
using ir::Size;

constexpr std::size_t kMaxSteps = 2'000'000;
constexpr std::size_t kMaxItems = 65'535;

template <class T>
bool is(const Value& value) {
  return std::holds_alternative<T>(value.content);
}
Value truth(bool value) { return {Size(value ? 1 : 0)}; }

Value whole(double real) {
  if (!(std::abs(real) < 0x1p63)) refuse("{} does not fit in 64 bits", real);
  return {Size(static_cast<std::int64_t>(real))};
}

bool equal(const Value& a, const Value& b) {
  if (is<Value::List>(a) || is<Value::List>(b)) refuse("lists cannot be compared");
  if (is<std::string>(a) || is<std::string>(b)) return a.text() == b.text();
  return a.real() == b.real();
}

bool compare(const std::string& symbol, const Value& a, const Value& b) {
  if (symbol.ends_with("in"))
    return std::ranges::any_of(b.items(), [&](const Value& item) { return equal(a, item); }) == (symbol == "in");
  if (symbol == "==" || symbol == "!=") return equal(a, b) == (symbol == "==");
  return ir::find_operation(symbol)->on_floats.compute(a.real(), b.real(), 0) != 0;
}

Value repeated(const std::vector<Value>& items, const Value& times) {
  std::vector<Value> all;
  for (auto left = whole(times.real()).size().constant(); left > 0 && !items.empty() && all.size() <= kMaxItems; --left)
    append(all, items);
  return Value::list(std::move(all));
}

Value calculate(const std::string& symbol, const Value& a, const Value& b) {
  if (symbol == "+" && is<Value::List>(a)) {
    std::vector<Value> items = a.items();
    append(items, b.items());
    return Value::list(std::move(items));
  }
  if (symbol == "*" && is<Value::List>(a) != is<Value::List>(b))
    return is<Value::List>(a) ? repeated(a.items(), b) : repeated(b.items(), a);
  const bool divides = symbol == "/" || symbol == "//" || symbol == "%";
  if (divides && (is<Size>(b) ? b.size() == 0 : b.real() == 0)) refuse("division by zero");
  if (is<Size>(a) && is<Size>(b)) {
    const Size& x = std::get<Size>(a.content);
    const Size& y = std::get<Size>(b.content);
    if (symbol == "+") return {x + y};
    if (symbol == "-") return {x - y};
    if (symbol == "*") return {x * y};
    if (symbol == "/" && !(x.is_constant() && y.is_constant())) return {Value::Ratio{x, y}};
    if (symbol == "//") return {floor_divide(x, y)};
    if (symbol == "%") return {x - floor_divide(x, y) * y};
  }
  const ir::Operation* row = ir::find_operation(symbol, 2);
  if (row->category != ir::Category::Elementwise) refuse("'{}' cannot be used here", symbol);
  if (!row->takes(DType::F64)) {
    const auto integer = [](const Value& value) { return whole(value.real()).size().constant(); };
    return whole(static_cast<double>(row->on_integers.compute(integer(a), integer(b), 0)));
  }
  const double result = row->on_floats.compute(a.real(), b.real(), 0);
  return symbol == "**" && is<Size>(a) && is<Size>(b) && b.real() >= 0 ? whole(result) : Value{result};
}

Value range(const std::vector<Value>& arguments) {
  auto bounds = mapped(arguments, [](const Value& value) { return whole(value.real()).size(); });
  if (bounds.size() == 1) bounds.insert(bounds.begin(), 0);
  bounds.resize(3, 1);
  if (bounds[2] == 0) refuse("range needs a step other than 0");
  std::vector<Value> items;
  for (Size at = bounds[0]; (bounds[2] > 0 ? at < bounds[1] : at > bounds[1]) && items.size() <= kMaxItems;
       at = at + bounds[2])
    items.push_back({at});
  return Value::list(std::move(items));
}

Value of_items(const std::string& name, std::vector<Value> items) {
  const auto is_true = std::mem_fn(&Value::is_true);
  if (name == "len") return {Size(std::ssize(items))};
  if (name == "all") return truth(std::ranges::all_of(items, is_true));
  if (name == "any") return truth(std::ranges::any_of(items, is_true));
  if (name == "sum") {
    return std::accumulate(items.begin(), items.end(), truth(false),
                           [](const Value& total, const Value& item) { return calculate("+", total, item); });
  }
  if (name == "set" || name == "sorted") {
    std::ranges::stable_sort(items, {}, [](const Value& item) {
      return is<std::string>(item) ? std::pair(0.0, item.text()) : std::pair(item.real(), std::string());
    });
  }
  if (name == "set") items.erase(std::unique(items.begin(), items.end(), equal), items.end());
  return Value::list(std::move(items));
}

Value call(const std::string& name, const std::vector<Value>& arguments) {
  static const std::vector<std::string> kOfItems{"all", "any", "len", "list", "set", "sorted", "sum", "tuple"};
  static const std::vector<std::string> kOthers{"abs", "bool", "ceil", "float", "floor", "int", "log2",
                                                "max", "min",  "pow",  "range", "round", "sqrt"};
  if (!contains(kOfItems, name) && !contains(kOthers, name)) {
    std::vector<std::string> known = kOfItems;
    append(known, kOthers);
    refuse("there is no function '{}'{}", name, suggestion(name, known));
  }
  if (arguments.empty()) refuse("{} needs an argument", name);
  const Value& first = arguments[0];
  if (name == "min" || name == "max") {
    const std::vector<Value>& items = arguments.size() == 1 ? first.items() : arguments;
    if (items.empty()) refuse("{} of nothing", name);
    return *std::ranges::min_element(items, {},
                                     [&](const Value& item) { return name == "min" ? item.real() : -item.real(); });
  }
  if (name == "range" && arguments.size() <= 3) return range(arguments);
  if (arguments.size() != (name == "pow" ? 2 : 1)) refuse("{} got {}", name, counted(arguments.size(), "argument"));
  if (name == "pow") return calculate("**", first, arguments[1]);
  if (contains(kOfItems, name)) return of_items(name, first.items());
  if (name == "bool") return truth(first.is_true());
  if (name == "float") return {first.real()};
  if (const auto* ratio = std::get_if<Value::Ratio>(&first.content);
      ratio != nullptr && (name == "ceil" || name == "floor"))
    return {name == "floor" ? floor_divide(ratio->dividend, ratio->divisor)
                            : ceil_divide(ratio->dividend, ratio->divisor)};
  const double result = ir::find_operation(name == "int" ? "trunc" : name)->on_floats.compute(first.real(), 0, 0);
  return name == "sqrt" || name == "log2" || (name == "abs" && !is<Size>(first)) ? Value{result} : whole(result);
}

class Evaluation {
 public:
  explicit Evaluation(const SourceText& source) : source_(source) {}

  Value run(const Expression& expression, const PythonScope& scope) {
    return source_.locating(expression.span, [&] {
      Value value = step(expression, scope);
      steps_ += is<Value::List>(value) && expression.kind != Kind::Name ? value.items().size() : 1;
      if (steps_ > kMaxSteps) refuse("the expression takes more than {} steps", kMaxSteps);
      return value;
    });
  }

 private:
  Value step(const Expression& expression, const PythonScope& scope) {
    const std::vector<Expression>& parts = expression.parts;
    const auto all_parts = [&] { return mapped(parts, [&](const Expression& part) { return run(part, scope); }); };
    switch (expression.kind) {
      case Kind::Number: {
        const std::optional<ir::Number> integer = ir::number_from(expression.number, DType::I64);
        if (integer && !std::holds_alternative<double>(expression.number.number())) return {Size(integer->bits)};
        return {ir::number_from(expression.number, DType::F64)->real()};
      }
      case Kind::String: return {expression.text};
      case Kind::Name: return look_up(expression.text, scope);
      case Kind::List: return Value::list(all_parts());
      case Kind::Call: return call(expression.text, all_parts());
      case Kind::Conditional: return run(parts[run(parts[1], scope).is_true() ? 0 : 2], scope);
      case Kind::Comprehension: return comprehension(expression, scope);
      case Kind::Chain: return chain(parts, scope);
      case Kind::Comparison: return comparison(parts, scope);
      case Kind::Unary:
        if (expression.text == "not") return truth(!run(parts[0], scope).is_true());
        return calculate(expression.text == "+" ? "+" : "-", {Size(expression.text == "~" ? -1 : 0)},
                         run(parts[0], scope));
      case Kind::Subscript: return item(all_parts());
      default: refuse("this cannot be used here");
    }
  }

  static Value look_up(const std::string& name, const PythonScope& scope) {
    if (const auto found = scope.find(name); found != scope.end()) return found->second;
    refuse("'{}' is not defined{}", name,
           suggestion(name, mapped(scope, [](const auto& entry) { return entry.first; })));
  }

  static Value item(const std::vector<Value>& list_and_index) {
    const std::vector<Value>& items = list_and_index[0].items();
    const std::int64_t index = whole(list_and_index[1].real()).size().constant();
    if (list_and_index.size() > 2 || index < -std::ssize(items) || index >= std::ssize(items))
      refuse("index {} is out of range", index);
    return items[static_cast<std::size_t>(index < 0 ? index + std::ssize(items) : index)];
  }

  Value chain(const std::vector<Expression>& parts, const PythonScope& scope) {
    Value value = run(parts[0], scope);
    for (std::size_t i = 1; i < parts.size(); i += 2) {
      const std::string& symbol = parts[i].text;
      const bool is_logical = symbol == "and" || symbol == "or";
      if (is_logical && value.is_true() == (symbol == "or")) break;
      value = is_logical ? run(parts[i + 1], scope) : calculate(symbol, value, run(parts[i + 1], scope));
    }
    return value;
  }

  Value comparison(const std::vector<Expression>& parts, const PythonScope& scope) {
    Value left = run(parts[0], scope);
    for (std::size_t i = 1; i < parts.size(); i += 2) {
      Value right = run(parts[i + 1], scope);
      if (is<Value::List>(right)) steps_ += right.items().size();
      if (!compare(parts[i].text, left, right)) return truth(false);
      left = std::move(right);
    }
    return truth(true);
  }

  Value comprehension(const Expression& expression, PythonScope scope) {
    const Value sequence = run(expression.parts[1], scope);
    std::vector<Value> items;
    for (const Value& each : sequence.items()) {
      scope[expression.text] = each;
      const auto holds = [&](const Expression& condition) { return run(condition, scope).is_true(); };
      if (!std::ranges::all_of(std::span(expression.parts).subspan(2), holds)) continue;
      const Expression& element = expression.parts[0];
      append(items,
             element.kind == Kind::Spread ? run(element.parts[0], scope).items() : std::vector{run(element, scope)});
    }
    return Value::list(std::move(items));
  }

  const SourceText& source_;
  std::size_t steps_ = 0;
};

void collect_names(const Expression& expression, std::vector<std::string>& names) {
  if (expression.kind == Kind::Name) intern(names, expression.text);
  const bool is_bound_here = expression.kind == Kind::Comprehension && !contains(names, expression.text);
  for (const Expression& part : expression.parts) collect_names(part, names);
  if (is_bound_here) std::erase(names, expression.text);
}

}  // namespace

Value Value::from_text(const std::string& text) {
  if (const auto integer = parse_number<std::int64_t>(text); integer && *integer != INT64_MIN) return {Size(*integer)};
  if (const auto real = parse_number<double>(text)) return {*real};
  return {text};
}

Value Value::list(std::vector<Value> items) {
  if (items.size() > kMaxItems) refuse("a list can have at most {} items", kMaxItems);
  return {std::make_shared<const std::vector<Value>>(std::move(items))};
}

std::string Value::text() const {
  if (is<List>(*this)) refuse("expected a number or a string, not a list");
  if (is<double>(*this) || is<Ratio>(*this)) return ir::to_string(ir::Number::of_real(real()), DType::F64);
  return is<Size>(*this) ? size().to_string() : std::get<std::string>(content);
}

bool Value::is_true() const {
  return is<List>(*this) ? !items().empty() : is<std::string>(*this) ? !text().empty() : real() != 0;
}

double Value::real() const {
  if (is<double>(*this)) return std::get<double>(content);
  if (is<List>(*this) || is<std::string>(*this))
    refuse("expected a number, not a {}", is<List>(*this) ? "list" : "string");
  if (is<Ratio>(*this) || !std::get<Size>(content).is_constant())
    refuse("a named dimension can only be used with + - * // % and ceil(a / b)");
  return static_cast<double>(std::get<Size>(content).constant());
}

Size Value::size() const {
  if (is<Size>(*this)) return std::get<Size>(content);
  if (real() != std::floor(real())) refuse("expected an integer, not {}", real());
  return whole(real()).size();
}

const std::vector<Value>& Value::items() const {
  if (!is<List>(*this)) refuse("expected a list, not {}", text());
  return *std::get<List>(content);
}

Value Formula::evaluate(const PythonScope& scope) const { return Evaluation(source_).run(expression_, scope); }

Size Formula::size(const PythonScope& scope) const {
  return source_.locating(expression_.span, [&] { return evaluate(scope).size(); });
}

std::vector<std::string> Formula::names() const {
  std::vector<std::string> found;
  collect_names(expression_, found);
  return found;
}

}  // namespace fusion_cache::frontend
