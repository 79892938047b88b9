#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fusion_cache::ir {

/// An integer expression of symbols, held as a polynomial in one canonical form, so that equal sizes compare equal.
/// What a polynomial cannot express is an opaque factor. Arithmetic refuses to overflow.
class Size {
 public:
  /// The numbers are stored and never change.
  enum class Kind : std::uint8_t {
    Symbol = 1,
    Quotient = 2,       ///< a // b, and 0 where b is 0
    ForwardBound = 3,   ///< where a slice's bound a lands on an axis of b elements
    BackwardBound = 4,  ///< the same for a negative step
    NotNegative = 5,    ///< max(a, 0)
  };

  struct Factor {
    Kind kind = Kind::Symbol;
    std::uint32_t symbol = 0;
    std::vector<Size> operands;
    static void fields(auto& self, auto& archive) { archive(self.kind, self.symbol, self.operands); }
  };

  struct Term {
    std::int64_t coefficient = 0;
    std::vector<Factor> factors;
    static void fields(auto& self, auto& archive) { archive(self.coefficient, self.factors); }
  };

  Size() = default;
  Size(std::int64_t constant) : constant_(constant) {}
  static Size symbol(std::size_t number);
  /// The opaque function `kind` of its operands, simplified where that is possible.
  static Size apply(Kind kind, const Size& a, const Size& b = 0);
  static Size of(const Factor& factor);

  [[nodiscard]] bool is_constant() const { return terms_.empty(); }
  [[nodiscard]] std::int64_t constant() const { return constant_; }
  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] std::optional<std::uint32_t> as_symbol() const;
  /// Each symbol that occurs, in ascending order.
  [[nodiscard]] std::vector<std::uint32_t> symbols() const;

  [[nodiscard]] std::int64_t evaluate(std::span<const std::int64_t> symbols) const;
  /// This size with each symbol replaced. It also makes a decoded size canonical, and refuses a malformed one.
  [[nodiscard]] Size substitute(std::span<const Size> symbols) const;
  /// What this size is where no slice is cut short by the end of its axis.
  [[nodiscard]] Size unclamped() const;
  /// The quotient, where `divisor` divides this size for all values of the symbols.
  [[nodiscard]] std::optional<Size> divided_exactly(const Size& divisor) const;
  /// True only where this is certain, given that every symbol is at least 1.
  [[nodiscard]] bool is_not_negative() const;
  /// The same, where symbols may also be 0.
  [[nodiscard]] bool is_never_negative() const;

  /// The polynomial as text, with `spell` naming its factors.
  [[nodiscard]] std::string format(const std::function<std::string(const Factor&)>& spell) const;
  [[nodiscard]] std::string to_string(std::span<const std::string> symbol_names = {}) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend std::strong_ordering operator<=>(const Size& a, const Size& b);
  friend bool operator==(const Size& a, const Size& b) { return std::is_eq(a <=> b); }
  static void fields(auto& self, auto& archive) { archive(self.constant_, self.terms_); }

 private:
  void add(Term term);
  [[nodiscard]] Size rebuilt(const std::function<Size(const Factor&)>& replace) const;

  std::int64_t constant_ = 0;
  std::vector<Term> terms_;  // highest degree first
};

inline Size floor_divide(const Size& a, const Size& b) { return Size::apply(Size::Kind::Quotient, a, b); }
inline Size ceil_divide(const Size& a, const Size& b) { return floor_divide(a + b - 1, b); }

/// The value of an opaque function.
std::int64_t apply(Size::Kind kind, std::int64_t a, std::int64_t b);

}  // namespace fusion_cache::ir
