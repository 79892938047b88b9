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
    List,           ///< a list or a tuple
    Call,           ///< `text` and the arguments
    Keyword,        ///< `text=` and the value
    Subscript,      ///< the value, then the items
    Slice,          ///< start, stop, step
    Conditional,    ///< value, condition, alternative
    Comprehension,  ///< `text` is the variable; element, sequence and any conditions
    Spread,         ///< as a comprehension's element: all the items of the comprehension for its next `for`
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

  explicit ExpressionParser(const SourceText& source) : source_(source), tokens_(tokenize(source)) {}

  Expression expression();
  /// One expression, or a tuple of several without brackets.
  Expression expressions();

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
  Expression argument();
  [[nodiscard]] Scalar number(Span span) const;
  [[nodiscard]] Span since(Span start) const { return {start.begin, tokens_[next_ - 1].span.end}; }

  const SourceText& source_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

/// The whole text as one expression.
Expression parse_expression(const SourceText& source);

}  // namespace fusion_cache::frontend
