#pragma once

#include <optional>

#include "frontend/python/lexer.hpp"
#include "fusion_cache/types.hpp"

namespace fusion_cache::frontend {

/// A Python expression. Each reader decides which kinds it accepts.
struct Expression {
  enum class Kind : std::uint8_t {
    Name,    ///< `text`
    Number,  ///< `number`
    String,  ///< `text`, without its quotes
    None,    ///< also an omitted part of a slice
    Ellipsis,
    Operator,       ///< `text`; only inside a chain
    Unary,          ///< `text` and the operand
    Chain,          ///< operand, operator, operand, ...: flat, so that a long sum is not deep
    Comparison,     ///< like a chain
    List,           ///< a list, whose `text` is "[", or a tuple
    Call,           ///< `text` and the arguments
    Keyword,        ///< `text=` and the value
    Subscript,      ///< the value, then the items; `text` is "," where those are a tuple
    Slice,          ///< start, stop, step
    Conditional,    ///< value, condition, alternative
    Comprehension,  ///< `text` is the variable; element, sequence, any conditions, and in a program the target
    Spread,         ///< as a comprehension's element: all the items of the comprehension for its next `for`
    // Only in a program.
    Attribute,  ///< `text`, of the value
    Method,     ///< `text`; the value, then the arguments
    Starred,    ///< `*` and the value
  };

  Kind kind = Kind::None;
  Span span = {};
  std::string text = {};
  std::vector<Expression> parts = {};
  Scalar number = {};
};

/// Whether Python reserves the word.
bool is_keyword(std::string_view word);

class ExpressionParser {
 public:
  static constexpr int kMaxNesting = 200;

  /// A program may also have attributes, methods, `*`, `is`, and comprehensions with several variables.
  enum class Syntax : std::uint8_t { Formula, Program };

  explicit ExpressionParser(const SourceText& source, Syntax syntax = Syntax::Formula)
      : source_(source), is_program_(syntax == Syntax::Program), tokens_(tokenize(source)) {}

  Expression expression();
  /// One expression, or a tuple of several without brackets.
  Expression expressions();
  /// The names after `for`, as a name or a list.
  Expression loop_target();

  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  [[nodiscard]] std::string_view peek_text(std::size_t ahead = 0) const { return source_.at(peek(ahead).span); }
  const Token& advance();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

 private:
  class Nesting;

  Expression binary(std::size_t level);
  std::optional<Expression> binary_operator(std::size_t level);
  Expression unary();
  Expression postfix();
  Expression atom();
  Expression bracketed(std::string_view close, Span open);
  Expression comprehension(Expression element);
  Expression subscript_item();
  Expression item();
  Expression argument();
  void arguments(Expression& call);
  [[nodiscard]] Scalar number(Span span) const;
  [[nodiscard]] Span since(Span start) const { return {start.begin, tokens_[next_ - 1].span.end}; }

  const SourceText& source_;
  bool is_program_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

/// The whole text as one expression.
Expression parse_expression(const SourceText& source,
                            ExpressionParser::Syntax syntax = ExpressionParser::Syntax::Formula);

}  // namespace fusion_cache::frontend
