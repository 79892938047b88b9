#include "frontend/python/expression.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::frontend {
namespace {

using Kind = Expression::Kind;

/// Binary operators from the loosest to the tightest.
constexpr auto kLevels =
    std::to_array<std::array<std::string_view, 8>>({{"or"},
                                                    {"and"},
                                                    {"==", "!=", "<", "<=", ">", ">=", "in", "not in"},
                                                    {"|"},
                                                    {"^"},
                                                    {"&"},
                                                    {"<<", ">>"},
                                                    {"+", "-"},
                                                    {"*", "/", "//", "%", "@"}});
constexpr std::size_t kComparisons = 2;

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"and",      "as",     "assert",  "async", "await", "break",  "class", "continue", "def",  "del",  "elif",
     "else",     "except", "finally", "for",   "from",  "global", "if",    "import",   "in",   "is",   "lambda",
     "nonlocal", "not",    "or",      "pass",  "raise", "return", "try",   "while",    "with", "yield"});

/// An initializer list would copy whole trees.
template <class... Parts>
std::vector<Expression> parts_of(Parts... parts) {
  std::vector<Expression> all;
  (all.push_back(std::move(parts)), ...);
  return all;
}

}  // namespace

bool is_keyword(std::string_view word) { return contains(kKeywords, word); }

/// Counts levels of nesting for as long as it lives.
class ExpressionParser::Nesting {
 public:
  explicit Nesting(ExpressionParser& parser) : parser_(parser), outer_(parser.depth_) {}
  ~Nesting() { parser_.depth_ = outer_; }
  void deepen() {
    if (++parser_.depth_ <= kMaxNesting) return;
    parser_.source_.refuse_at(parser_.peek().span, fmt::format("expressions can nest at most {} deep", kMaxNesting));
  }

 private:
  ExpressionParser& parser_;
  int outer_;
};

const Token& ExpressionParser::advance() {
  const Token& token = peek();
  ++next_;
  return token;
}

bool ExpressionParser::accept(std::string_view text) {
  if (peek_text() != text) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != Token::Kind::Name || is_keyword(peek_text())) unexpected("a name");
  return std::string(source_.at(advance().span));
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const std::string_view found = peek_text();
  if (is_keyword(found)) source_.refuse_at(peek().span, fmt::format("Python's '{}' cannot be used here", found));
  source_.refuse_at(peek().span,
                    fmt::format("expected {}, but found {}", wanted,
                                found.empty() ? "the end of the line" : fmt::format("'{}'", found.substr(0, 40))));
}

Expression ExpressionParser::expression() {
  Expression value = binary(0);
  if (!accept("if")) return value;
  Nesting nesting(*this);
  nesting.deepen();
  const Span start = value.span;
  Expression condition = binary(0);
  expect("else");
  Expression alternative = expression();
  return {Kind::Conditional, since(start), "",
          parts_of(std::move(value), std::move(condition), std::move(alternative))};
}

Expression ExpressionParser::expressions() {
  Expression first = item();
  if (peek_text() != ",") return first;
  const Span start = first.span;
  std::vector<Expression> items = parts_of(std::move(first));
  while (accept(",") && peek().kind != Token::Kind::Newline && peek_text() != "=") items.push_back(item());
  return {Kind::List, since(start), "", std::move(items)};
}

std::optional<Expression> ExpressionParser::binary_operator(std::size_t level) {
  const Span start = peek().span;
  std::string_view text = peek_text();
  const bool is_identity = is_program_ && level == kComparisons && text == "is";
  if (text == "not" && peek_text(1) == "in") text = "not in";
  if (is_identity && peek_text(1) == "not") text = "is not";
  if (text.empty() || !(is_identity || contains(kLevels[level], text))) return std::nullopt;
  next_ += contains(text, ' ') ? 2U : 1U;
  return Expression{Kind::Operator, since(start), std::string(text)};
}

Expression ExpressionParser::binary(std::size_t level) {
  if (level == kLevels.size()) return unary();
  const Span start = peek().span;
  if (level == kComparisons && accept("not")) {
    Nesting nesting(*this);
    nesting.deepen();
    std::vector<Expression> operand = parts_of(binary(level));
    return {Kind::Unary, since(start), "not", std::move(operand)};
  }
  Expression first = binary(level + 1);
  std::optional<Expression> found = binary_operator(level);
  if (!found) return first;
  std::vector<Expression> parts = parts_of(std::move(first));
  for (; found; found = binary_operator(level)) {
    parts.push_back(std::move(*found));
    parts.push_back(binary(level + 1));
  }
  return {level == kComparisons ? Kind::Comparison : Kind::Chain, since(start), "", std::move(parts)};
}

Expression ExpressionParser::unary() {
  Nesting nesting(*this);
  nesting.deepen();
  const Span start = peek().span;
  if (accept("-") || accept("+") || accept("~")) {
    std::vector<Expression> operand = parts_of(unary());
    return {Kind::Unary, since(start), std::string(source_.at(start)), std::move(operand)};
  }
  Expression base = postfix();
  const Span power = peek().span;
  if (!accept("**")) return base;
  std::vector<Expression> parts = parts_of(std::move(base), Expression{Kind::Operator, power, "**"}, unary());
  return {Kind::Chain, since(start), "", std::move(parts)};
}

Expression ExpressionParser::postfix() {
  const Span start = peek().span;
  Expression value = atom();
  if (value.kind == Kind::Name && accept("(")) {
    value.kind = Kind::Call;
    arguments(value);
    value.span = since(start);
  }
  for (Nesting nesting(*this); peek_text() == "[" || peek_text() == "."; nesting.deepen()) {
    if (accept("[")) {
      std::vector<Expression> parts = parts_of(std::move(value), subscript_item());
      while (accept(",") && peek_text() != "]") parts.push_back(subscript_item());
      const bool is_tuple = parts.size() > 2 || source_.at(tokens_[next_ - 1].span) == ",";
      expect("]");
      value = {Kind::Subscript, since(start), is_tuple ? "," : "", std::move(parts)};
      continue;
    }
    if (!is_program_) {
      source_.refuse_at({peek().span.begin, peek(1).span.end},
                        "there are no attributes or methods; call a function by its plain name, as in sum(x)");
    }
    advance();
    const Span name = peek().span;
    value = {Kind::Attribute, name, expect_name(), parts_of(std::move(value))};
    if (!accept("(")) continue;
    value.kind = Kind::Method;
    arguments(value);
  }
  return value;
}

void ExpressionParser::arguments(Expression& call) {
  while (!accept(")")) {
    call.parts.push_back(argument());
    if (peek_text() == "for") call.parts.back() = comprehension(std::move(call.parts.back()));
    if (peek_text() != ")" && !accept(",")) unexpected("',' or ')'");
  }
}

Expression ExpressionParser::item() {
  const Span start = peek().span;
  return is_program_ && accept("*") ? Expression{Kind::Starred, start, "", parts_of(expression())} : expression();
}

Expression ExpressionParser::argument() {
  if (peek_text(1) != "=") return item();
  const Span span = peek().span;
  std::string name = expect_name();
  advance();
  return {Kind::Keyword, span, std::move(name), parts_of(expression())};
}

Expression ExpressionParser::loop_target() {
  Nesting nesting(*this);
  nesting.deepen();
  const Span start = peek().span;
  std::vector<Expression> names;
  do {
    const Span span = peek().span;
    const bool is_bracketed = accept("(");
    names.push_back(is_bracketed ? loop_target() : Expression{Kind::Name, span, expect_name()});
    if (is_bracketed) expect(")");
  } while (accept(","));
  return names.size() == 1 ? std::move(names[0]) : Expression{Kind::List, since(start), "", std::move(names)};
}

Expression ExpressionParser::subscript_item() {
  const Span start = peek().span;
  const auto optional_part = [&] {
    return peek_text() == ":" || peek_text() == "," || peek_text() == "]" ? Expression{} : expression();
  };
  Expression first = peek_text() == ":" ? Expression{} : expression();
  if (!accept(":")) return first;
  std::vector<Expression> parts = parts_of(std::move(first), optional_part());
  parts.push_back(accept(":") ? optional_part() : Expression{});
  return {Kind::Slice, since(start), "", std::move(parts)};
}

Expression ExpressionParser::comprehension(Expression element) {
  Nesting nesting(*this);
  nesting.deepen();
  const Span start = element.span;
  expect("for");
  Expression target = is_program_ ? loop_target() : Expression{Kind::Name, {}, expect_name()};
  Expression loop{Kind::Comprehension, {}, target.text, parts_of(std::move(element))};
  expect("in");
  loop.parts.push_back(binary(0));
  while (accept("if")) loop.parts.push_back(binary(0));
  if (is_program_) loop.parts.push_back(std::move(target));
  if (peek_text() == "for")
    loop.parts[0] = {Kind::Spread, start, "", parts_of(comprehension(std::move(loop.parts[0])))};
  loop.span = since(start);
  return loop;
}

Expression ExpressionParser::bracketed(std::string_view close, Span open) {
  Expression list{Kind::List, {}, close == "]" ? "[" : ""};
  while (!accept(close)) {
    list.parts.push_back(item());
    if (list.parts.size() == 1 && close == ")" && accept(close)) return std::move(list.parts[0]);
    if (list.parts.size() == 1 && peek_text() == "for") {
      list = comprehension(std::move(list.parts[0]));
      expect(close);
      break;
    }
    if (peek_text() != close && !accept(",")) unexpected(fmt::format("',' or '{}'", close));
  }
  list.span = since(open);
  return list;
}

Expression ExpressionParser::atom() {
  const Span span = peek().span;
  if (accept("(")) return bracketed(")", span);
  if (accept("[")) return bracketed("]", span);
  if (accept("{")) return {Kind::Call, span, "set", parts_of(bracketed("}", span))};
  if (accept("...")) return {Kind::Ellipsis, span};
  if (accept("None")) return {Kind::None, span};
  if (accept("True") || accept("False")) return {Kind::Number, span, "", {}, source_.at(span) == "True"};
  if (peek().kind == Token::Kind::Number) return {Kind::Number, advance().span, "", {}, number(span)};
  if (peek().kind == Token::Kind::Name) return {Kind::Name, span, expect_name()};
  if (peek().kind != Token::Kind::String) unexpected("a value");
  std::string_view text = source_.at(advance().span);
  if (text.starts_with('r')) text.remove_prefix(1);
  const std::size_t quotes = text.size() >= 6 && text[1] == text[0] ? 3 : 1;
  return {Kind::String, span, std::string(text.substr(quotes, text.size() - 2 * quotes))};
}

Scalar ExpressionParser::number(Span span) const {
  const std::string text = lowercase(replace_all(std::string(source_.at(span)), "_", ""));
  const int base = text.starts_with("0x") ? 16 : text.starts_with("0o") ? 8 : text.starts_with("0b") ? 2 : 10;
  const char* const end = text.data() + text.size();
  std::uint64_t whole = 0;
  if (const auto read = std::from_chars(text.data() + (base == 10 ? 0 : 2), end, whole, base);
      read.ptr == end && read.ec == std::errc{}) {
    return whole;
  }
  double real = 0;
  const auto read = std::from_chars(text.data(), end, real);
  if (read.ptr != end) source_.refuse_at(span, "this is not a number");
  if (read.ec == std::errc::result_out_of_range) real = text.find("e-") == std::string::npos ? HUGE_VAL : 0;
  return real;
}

Expression parse_expression(const SourceText& source, ExpressionParser::Syntax syntax) {
  ExpressionParser parser(source, syntax);
  Expression value = parser.expressions();
  if (parser.peek().kind != Token::Kind::Newline || parser.peek(1).kind != Token::Kind::End)
    parser.unexpected("the end of the expression");
  return value;
}

}  // namespace fusion_cache::frontend
