// Test data from an expression. It is turned into closures first, since a buffer has millions of elements.

#include <functional>
#include <map>
#include <utility>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "frontend/kernel/template.hpp"
#include "frontend/python/expression.hpp"
#include "ir/operation.hpp"

namespace fusion_cache::frontend {
namespace {

/// A number of Python's: an integer, which here wraps at 64 bits, or a float.
struct Datum {
  ir::Number number;
  DType type = DType::I64;

  static Datum of_real(double value) { return {ir::Number::of_real(value), DType::F64}; }
  static Datum of_truth(bool value) { return {{value ? 1 : 0}}; }
  [[nodiscard]] double real() const { return number.as_double(type); }
  [[nodiscard]] bool is_true() const { return real() != 0; }
  [[nodiscard]] Datum truncated() const { return {ir::convert(number, type, DType::I64)}; }
};

/// Of the element's index.
using Closure = std::function<Datum(std::int64_t)>;

Datum computed(const ir::Operation& row, Datum a, Datum b = {}, Datum c = {}) {
  const bool divides = row.op == ir::Op::Divide || row.op == ir::Op::FloorDivide || row.op == ir::Op::Remainder;
  if (divides && !b.is_true()) refuse("division by zero");
  const bool is_whole = a.type == DType::I64 && b.type == DType::I64 && c.type == DType::I64;
  if (is_whole && row.takes(DType::I64) && !(row.op == ir::Op::Power && b.number.bits < 0))
    return {{static_cast<std::int64_t>(row.on_integers.compute(a.number.bits, b.number.bits, c.number.bits))}};
  if (!row.takes(DType::F64)) refuse("'{}' needs integers", row.name);
  const double result = row.on_floats.compute(a.real(), b.real(), c.real());
  return row.gives_bool ? Datum::of_truth(result != 0) : Datum::of_real(result);
}

class GeneratorCompiler {
 public:
  using Kind = Expression::Kind;

  GeneratorCompiler(const SourceText& source, std::vector<std::string> dimensions, std::span<const std::int64_t> sizes,
                    std::uint64_t seed)
      : source_(source), dimensions_(std::move(dimensions)), sizes_(sizes), seeds_(seed) {}

  Closure compile(const Expression& expression) {
    return source_.locating(expression.span, [&] { return compile_here(expression); });
  }

 private:
  static constexpr std::size_t kLongestChain = 1000;

  static const ir::Operation& row_of(const std::string& name, std::size_t arity) {
    const ir::Operation* row = ir::find_operation(name, static_cast<int>(arity));
    if (row == nullptr || std::cmp_not_equal(row->arity, arity) ||
        (row->on_floats.compute == nullptr && row->on_integers.compute == nullptr))
      refuse("a generator has no '{}' of {}", name, counted(arity, "argument"));
    return *row;
  }

  static Closure applied(const std::string& name, std::vector<Closure> operands) {
    const ir::Operation& row = row_of(name, operands.size());
    return [&row, operands = std::move(operands)](std::int64_t i) {
      const auto operand = [&](std::size_t which) { return which < operands.size() ? operands[which](i) : Datum{}; };
      return computed(row, operand(0), operand(1), operand(2));
    };
  }

  Closure compile_here(const Expression& expression) {
    const std::vector<Expression>& parts = expression.parts;
    if (parts.size() > kLongestChain) refuse("a generator can have at most {} terms in a row", kLongestChain / 2);
    switch (expression.kind) {
      case Kind::Number: {
        const bool is_real = std::holds_alternative<double>(expression.number.number());
        const std::optional<ir::Number> value = ir::number_from(expression.number, is_real ? DType::F64 : DType::U64);
        return [datum = Datum{value.value(), is_real ? DType::F64 : DType::I64}](std::int64_t) { return datum; };
      }
      case Kind::Name: return variable(expression.text);
      case Kind::Call:
        return call(expression.text, mapped(parts, [&](const Expression& part) { return compile(part); }));
      case Kind::Unary:
        if (expression.text == "+") return compile(parts[0]);
        if (expression.text != "not") return applied(expression.text, {compile(parts[0])});
        return [operand = compile(parts[0])](std::int64_t i) { return Datum::of_truth(!operand(i).is_true()); };
      case Kind::Conditional:
        return [value = compile(parts[0]), condition = compile(parts[1]), other = compile(parts[2])](std::int64_t i) {
          return condition(i).is_true() ? value(i) : other(i);
        };
      case Kind::Chain: return chain(parts);
      case Kind::Comparison: return comparison(parts);
      default: refuse("this cannot be used in a generator");
    }
  }

  [[nodiscard]] Closure variable(const std::string& name) const {
    if (name == "i") return [](std::int64_t i) { return Datum{{i}}; };
    const std::size_t position = position_of(dimensions_, name);
    if (position == dimensions_.size())
      refuse("'{}' is neither i nor a dimension{}", name, suggestion(name, dimensions_));
    return [size = sizes_[position]](std::int64_t) { return Datum{{size}}; };
  }

  Closure call(const std::string& name, std::vector<Closure> arguments) {
    if (name == "random" && arguments.empty()) {
      return [seed = seeds_.bits()](std::int64_t i) {
        return Datum::of_real(Random(seed + static_cast<std::uint64_t>(i)).uniform(0, 1));
      };
    }
    if (name == "float" && arguments.size() == 1)
      return [operand = arguments[0]](std::int64_t i) { return Datum::of_real(operand(i).real()); };
    const std::map<std::string, std::string> others{
        {"min", "minimum"}, {"max", "maximum"}, {"pow", "**"}, {"int", "trunc"}};
    Closure result = applied(others.contains(name) ? others.at(name) : name, std::move(arguments));
    if (name != "int" && name != "floor" && name != "ceil" && name != "round") return result;
    return [result = std::move(result)](std::int64_t i) { return result(i).truncated(); };
  }

  static Closure joined(const std::string& symbol, Closure left, Closure right) {
    if (symbol != "and" && symbol != "or") {
      return [&row = row_of(symbol, 2), left = std::move(left), right = std::move(right)](std::int64_t i) {
        return computed(row, left(i), right(i));
      };
    }
    return [decisive = symbol == "or", left = std::move(left), right = std::move(right)](std::int64_t i) {
      const Datum first = left(i);
      return first.is_true() == decisive ? first : right(i);
    };
  }

  Closure chain(const std::vector<Expression>& parts) {
    Closure value = compile(parts[0]);
    for (std::size_t i = 1; i < parts.size(); i += 2)
      value = joined(parts[i].text, std::move(value), compile(parts[i + 1]));
    return value;
  }

  /// Each operand is computed once.
  Closure comparison(const std::vector<Expression>& parts) {
    std::vector<std::pair<const ir::Operation*, Closure>> rest;
    for (std::size_t i = 1; i < parts.size(); i += 2)
      rest.emplace_back(&row_of(parts[i].text, 2), compile(parts[i + 1]));
    return [first = compile(parts[0]), rest = std::move(rest)](std::int64_t i) {
      Datum left = first(i);
      for (const auto& [row, operand] : rest) {
        const Datum right = operand(i);
        if (!computed(*row, left, right).is_true()) return Datum::of_truth(false);
        left = right;
      }
      return Datum::of_truth(true);
    };
  }

  const SourceText& source_;
  std::vector<std::string> dimensions_;
  std::span<const std::int64_t> sizes_;
  Random seeds_;
};

}  // namespace

std::string generated(const OwnKernel& kernel, const OwnKernel::Argument& argument, const std::string& generator,
                      std::int64_t count, std::span<const std::int64_t> sizes) {
  const SourceText source("the generator of " + argument.name, trimmed(generator));
  const Expression expression = parse_expression(source);
  const Closure element =
      GeneratorCompiler(source, dimensions_of(kernel), sizes, Hash::of(argument.name).low).compile(expression);
  std::string bytes(static_cast<std::size_t>(count) * size_of(argument.type), 0);
  std::int64_t i = 0;
  try {
    for (char* place = bytes.data(); i < count; ++i, place += size_of(argument.type)) {
      const Datum value = element(i);
      ir::store_element(place, argument.type, ir::convert(value.number, value.type, argument.type));
    }
  } catch (const Error& error) {
    source.refuse_at(expression.span, fmt::format("{} at i = {}", error.what(), i));
  }
  return bytes;
}

}  // namespace fusion_cache::frontend
