#include "frontend/python/lexer.hpp"

#include <fmt/core.h>

#include <array>

namespace fusion_cache::frontend {
namespace {

constexpr std::size_t kMaxTokens = 1'000'000;

// Longest first.
constexpr auto kSymbols =
    std::to_array<std::string_view>({"**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=", "==",
                                     "!=",  "->",  "+=",  "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "@="});
constexpr std::string_view kSingleSymbols = "+-*/%@&|^~<>()[]{},:;.=";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

class Lexer {
 public:
  explicit Lexer(const SourceText& source) : source_(source), text_(source.text()) {}

  std::vector<Token> run() {
    while (at_ < text_.size()) step();
    if (!open_brackets_.empty())
      source_.refuse_at({open_brackets_.back(), open_brackets_.back() + 1}, "this bracket is never closed");
    if (in_statement()) emit(Token::Kind::Newline, at_);
    indent_ = 0;
    emit(Token::Kind::End, at_);
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\n';
  }
  [[nodiscard]] bool in_statement() const { return !tokens_.empty() && tokens_.back().kind != Token::Kind::Newline; }
  void emit(Token::Kind kind, std::size_t begin) {
    if (tokens_.size() == kMaxTokens)
      source_.refuse_at({begin, at_}, fmt::format("there can be at most {} tokens", kMaxTokens));
    tokens_.push_back({kind, {begin, at_}, indent_});
  }

  void step() {
    const std::size_t begin = at_;
    const char c = peek();
    if (c == ' ' || c == '\t' || c == '\f') {
      if (!in_statement()) indent_ = c == '\t' ? indent_ / 8 * 8 + 8 : indent_ + 1;
      ++at_;
    } else if (c == '#') {
      at_ = text_.find('\n', at_);
    } else if (c == '\\' && peek(1) == '\n') {
      at_ += 2;
    } else if (c == '\n') {
      if (open_brackets_.empty() && in_statement()) emit(Token::Kind::Newline, begin);
      if (!in_statement()) indent_ = 0;
      ++at_;
    } else if (c == '"' || c == '\'' || (c == 'r' && (peek(1) == '"' || peek(1) == '\''))) {
      string();
    } else if (is_letter(c)) {
      while (is_letter(peek()) || is_digit(peek())) ++at_;
      emit(Token::Kind::Name, begin);
    } else if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
      number();
    } else {
      symbol();
    }
  }

  void number() {
    const std::size_t begin = at_;
    const bool is_hex = peek(1) == 'x' || peek(1) == 'X';
    while (is_letter(peek()) || is_digit(peek()) || peek() == '.') {
      const bool signed_exponent = !is_hex && (peek() == 'e' || peek() == 'E') && (peek(1) == '-' || peek(1) == '+');
      at_ += signed_exponent ? 2U : 1U;
    }
    emit(Token::Kind::Number, begin);
  }

  void string() {
    const std::size_t begin = at_;
    if (peek() == 'r') ++at_;
    const std::string quote(peek(1) == peek() && peek(2) == peek() ? 3 : 1, peek());
    for (at_ += quote.size(); !text_.substr(std::min(at_, text_.size())).starts_with(quote);
         at_ += peek() == '\\' ? 2U : 1U) {
      if (at_ >= text_.size() || (quote.size() == 1 && peek() == '\n'))
        source_.refuse_at({begin, begin + 1}, "this string is never closed");
    }
    at_ += quote.size();
    emit(Token::Kind::String, begin);
  }

  void symbol() {
    const std::size_t begin = at_;
    const char c = peek();
    if (kSingleSymbols.find(c) != std::string_view::npos) at_ = begin + 1;
    for (const std::string_view symbol : kSymbols) {
      if (!text_.substr(begin).starts_with(symbol)) continue;
      at_ = begin + symbol.size();
      break;
    }
    if (at_ == begin) {
      const bool is_ascii = static_cast<unsigned char>(c) < 0x80;
      source_.refuse_at({begin, begin + 1}, is_ascii ? "this character has no meaning here"
                                                     : "only comments and strings can hold characters beyond ASCII");
    }
    if (c == '(' || c == '[' || c == '{') open_brackets_.push_back(begin);
    if (c == ')' || c == ']' || c == '}') {
      if (open_brackets_.empty()) source_.refuse_at({begin, at_}, fmt::format("'{}' closes no bracket", c));
      open_brackets_.pop_back();
    }
    emit(Token::Kind::Symbol, begin);
  }

  const SourceText& source_;
  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t indent_ = 0;
  std::vector<std::size_t> open_brackets_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(const SourceText& source) { return Lexer(source).run(); }

}  // namespace fusion_cache::frontend
