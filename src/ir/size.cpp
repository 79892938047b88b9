#include "ir/size.hpp"

#include <algorithm>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::ir {
namespace {

using Factor = Size::Factor;
using Kind = Size::Kind;

constexpr std::size_t kMaxTerms = 256;
constexpr std::size_t kMaxDegree = 16;
constexpr std::size_t kMaxFactors = 2048;

[[noreturn]] void overflow() { refuse("a size does not fit in 64 bits"); }

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || sum == INT64_MIN) overflow();
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product == INT64_MIN) overflow();
  return product;
}

std::strong_ordering compare(const Factor& a, const Factor& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  return a.kind == Kind::Symbol ? a.symbol <=> b.symbol : a.operands <=> b.operands;
}

bool precedes(const Factor& a, const Factor& b) { return std::is_lt(compare(a, b)); }

/// Graded lexicographic order, which multiplication preserves.
std::strong_ordering compare(const std::vector<Factor>& a, const std::vector<Factor>& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (const auto order = compare(a[i], b[i]); std::is_neq(order)) return order;
  }
  return std::strong_ordering::equal;
}

std::size_t count_factors(const Size& size) {
  std::size_t count = 0;
  for (const Size::Term& term : size.terms()) {
    for (const Factor& factor : term.factors) {
      ++count;
      for (const Size& operand : factor.operands) count += count_factors(operand);
    }
  }
  return count;
}

/// A bound counts from the end where it is negative, which for an expression is judged by its leading term.
Size unclamped_bound(const Size& bound, const Size& extent) {
  const bool from_end = (bound.is_constant() ? bound.constant() : bound.terms().front().coefficient) < 0;
  return from_end && (Size(0) - bound).is_not_negative() ? bound + extent : bound;
}

Size::Term leading_term(const Size& size) {
  return size.is_constant() ? Size::Term{size.constant(), {}} : size.terms().front();
}

}  // namespace

std::int64_t apply(Kind kind, std::int64_t a, std::int64_t b) {
  switch (kind) {
    case Kind::Quotient:
      if (b == 0 || b == -1) return checked_multiply(a, b);
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Kind::ForwardBound: return a < 0 ? std::max<std::int64_t>(checked_add(a, b), 0) : std::min(a, b);
    case Kind::BackwardBound:
      return a < 0 ? std::max<std::int64_t>(checked_add(a, b), -1) : std::min(a, checked_add(b, -1));
    case Kind::NotNegative: return std::max<std::int64_t>(a, 0);
    default: refuse("a size uses the unknown function {}", static_cast<int>(kind));
  }
}

Size Size::of(const Factor& factor) {
  Size size;
  size.terms_.push_back({1, {factor}});
  return size;
}

Size Size::symbol(std::size_t number) { return of({Kind::Symbol, static_cast<std::uint32_t>(number), {}}); }

Size Size::apply(Kind kind, const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return ir::apply(kind, a.constant_, b.constant_);
  if (kind == Kind::Quotient) {
    if (b == 0) return 0;
    if (const auto exact = a.divided_exactly(b)) return *exact;
    if (b.is_constant()) {
      if (const auto whole = (a - a.constant_).divided_exactly(b)) return *whole + apply(kind, a.constant_, b);
    }
  }
  if (kind == Kind::ForwardBound && (a == 0 || a == b)) return a;
  if (kind == Kind::NotNegative && !a.is_constant() && a.constant_ <= 0) {
    // max(max(x, 0) - c, 0) is max(x - c, 0).
    const Factor& inner = a.terms_[0].factors[0];
    if (inner.kind == kind && a == of(inner) + a.constant_) return apply(kind, inner.operands[0] + a.constant_);
  }
  if (count_factors(a) + count_factors(b) > kMaxFactors) refuse("a size has more than {} factors", kMaxFactors);
  return of({kind, 0, {a, b}});
}

std::optional<std::uint32_t> Size::as_symbol() const {
  if (constant_ != 0 || terms_.size() != 1 || terms_[0].coefficient != 1 || terms_[0].factors.size() != 1) return {};
  const Factor& factor = terms_[0].factors[0];
  return factor.kind == Kind::Symbol ? std::optional(factor.symbol) : std::nullopt;
}

std::vector<std::uint32_t> Size::symbols() const {
  std::vector<std::uint32_t> found;
  for (const Term& term : terms_) {
    for (const Factor& factor : term.factors) {
      if (factor.kind == Kind::Symbol) found.push_back(factor.symbol);
      for (const Size& operand : factor.operands) append(found, operand.symbols());
    }
  }
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

std::int64_t Size::evaluate(std::span<const std::int64_t> symbols) const {
  std::int64_t sum = constant_;
  for (const Term& term : terms_) {
    std::int64_t product = term.coefficient;
    for (const Factor& f : term.factors) {
      const bool is_symbol = f.kind == Kind::Symbol;
      if (is_symbol ? f.symbol >= symbols.size() : f.operands.size() != 2) refuse("a size is malformed");
      product = checked_multiply(
          product, is_symbol ? symbols[f.symbol]
                             : ir::apply(f.kind, f.operands[0].evaluate(symbols), f.operands[1].evaluate(symbols)));
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

Size Size::rebuilt(const std::function<Size(const Factor&)>& replace) const {
  Size sum = checked_add(constant_, 0);
  for (const Term& term : terms_) {
    Size product = term.coefficient;
    for (const Factor& factor : term.factors) product = product * replace(factor);
    sum = sum + product;
  }
  return sum;
}

Size Size::substitute(std::span<const Size> symbols) const {
  return rebuilt([&](const Factor& f) {
    if (f.kind == Kind::Symbol && f.symbol < symbols.size()) return symbols[f.symbol];
    if (f.kind <= Kind::Symbol || f.kind > Kind::NotNegative || f.operands.size() != 2) refuse("a size is malformed");
    return apply(f.kind, f.operands[0].substitute(symbols), f.operands[1].substitute(symbols));
  });
}

Size Size::unclamped() const {
  return rebuilt([](const Factor& f) {
    if (f.kind == Kind::Symbol) return of(f);
    Size a = f.operands[0].unclamped();
    if (f.kind == Kind::NotNegative) return a;
    const Size b = f.operands[1].unclamped();
    return f.kind == Kind::Quotient ? floor_divide(a, b) : unclamped_bound(a, b);
  });
}

std::optional<Size> Size::divided_exactly(const Size& divisor) const {
  if (divisor == 0) return std::nullopt;
  const Term lead = leading_term(divisor);
  Size quotient;
  for (Size rest = *this; rest != 0;) {
    const Term top = leading_term(rest);
    const auto& [have, need] = std::pair(top.factors, lead.factors);
    if (top.coefficient % lead.coefficient != 0) return std::nullopt;
    if (!std::includes(have.begin(), have.end(), need.begin(), need.end(), precedes)) return std::nullopt;
    Term step{top.coefficient / lead.coefficient, {}};
    std::set_difference(have.begin(), have.end(), need.begin(), need.end(), std::back_inserter(step.factors), precedes);
    Size part;
    part.add(std::move(step));
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return quotient;
}

bool Size::is_not_negative() const {
  bool certain = true;
  const auto no_negative_term = [](const Size& size) {
    return size.constant_ >= 0 && std::ranges::all_of(size.terms_, [](const Term& t) { return t.coefficient > 0; });
  };
  const Size shifted = rebuilt([&](const Factor& f) {
    if (f.kind == Kind::BackwardBound) certain = false;
    if (f.kind == Kind::Quotient) certain &= f.operands[0].is_not_negative() && f.operands[1].is_not_negative();
    return f.kind == Kind::Symbol && !no_negative_term(*this) ? of(f) + 1 : of(f);
  });
  return certain && no_negative_term(shifted);
}

bool Size::is_never_negative() const {
  const std::vector<std::uint32_t> used = symbols();
  const std::size_t count = used.empty() ? 0 : used.back() + std::size_t{1};
  return substitute(tabulated(count, [](std::size_t i) { return symbol(i) - 1; })).is_not_negative();
}

void Size::add(Term term) {
  if (term.factors.empty()) {
    constant_ = checked_add(constant_, term.coefficient);
    return;
  }
  const auto at = std::find_if(terms_.begin(), terms_.end(),
                               [&](const Term& t) { return std::is_gteq(compare(t.factors, term.factors)); });
  if (at != terms_.end() && std::is_eq(compare(at->factors, term.factors))) {
    at->coefficient = checked_add(at->coefficient, term.coefficient);
    if (at->coefficient == 0) terms_.erase(at);
  } else if (term.coefficient != 0) {
    if (terms_.size() == kMaxTerms) refuse("a size has more than {} terms", kMaxTerms);
    terms_.insert(at, std::move(term));
  }
}

Size operator+(const Size& a, const Size& b) {
  Size sum = a;
  sum.constant_ = checked_add(a.constant_, b.constant_);
  for (const Size::Term& term : b.terms_) sum.add(term);
  return sum;
}

Size operator*(const Size& a, const Size& b) {
  Size product = checked_multiply(a.constant_, b.constant_);
  for (const Size::Term& y : b.terms_) product.add({checked_multiply(a.constant_, y.coefficient), y.factors});
  for (const Size::Term& x : a.terms_) {
    product.add({checked_multiply(x.coefficient, b.constant_), x.factors});
    for (const Size::Term& y : b.terms_) {
      Size::Term term{checked_multiply(x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), precedes);
      if (term.factors.size() > kMaxDegree) refuse("a size multiplies more than {} dimensions", kMaxDegree);
      product.add(std::move(term));
    }
  }
  return product;
}

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  if (a.terms_.size() != b.terms_.size()) return a.terms_.size() <=> b.terms_.size();
  for (std::size_t i = 0; i < a.terms_.size(); ++i) {
    if (const auto order = compare(a.terms_[i].factors, b.terms_[i].factors); std::is_neq(order)) return order;
    if (const auto order = a.terms_[i].coefficient <=> b.terms_[i].coefficient; std::is_neq(order)) return order;
  }
  return a.constant_ <=> b.constant_;
}

std::string Size::format(const std::function<std::string(const Factor&)>& spell) const {
  std::string text;
  const auto add_term = [&](std::int64_t coefficient, std::vector<std::string> factors) {
    if (std::abs(coefficient) != 1 || factors.empty()) factors.push_back(std::to_string(std::abs(coefficient)));
    text += text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    text += join(factors, " * ");
  };
  for (const Term& term : terms_) add_term(term.coefficient, mapped(term.factors, spell));
  if (constant_ != 0 || text.empty()) add_term(constant_, {});
  return text;
}

std::string Size::to_string(std::span<const std::string> symbol_names) const {
  return format([&](const Factor& f) {
    if (f.kind == Kind::Symbol) {
      return f.symbol < symbol_names.size() ? symbol_names[f.symbol] : fmt::format("D{}", f.symbol);
    }
    const auto operand = [&](const Size& size) {
      const std::string text = size.to_string(symbol_names);
      return size.is_constant() || size.as_symbol() ? text : "(" + text + ")";
    };
    if (f.kind == Kind::Quotient) return fmt::format("({} // {})", operand(f.operands[0]), operand(f.operands[1]));
    if (f.kind == Kind::NotNegative) return fmt::format("max({}, 0)", f.operands[0].to_string(symbol_names));
    return fmt::format("bound({}, {})", f.operands[0].to_string(symbol_names), f.operands[1].to_string(symbol_names));
  });
}

}  // namespace fusion_cache::ir
