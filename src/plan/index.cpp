#include "plan/index.hpp"

#include <fmt/core.h>

#include "base/collections.hpp"

namespace fusion_cache::plan {

using ir::Size;

/// An index as `quotient * divisor + rest`, where the rest is not negative.
struct Index::Split {
  Index quotient;
  Size divisor;
  Index rest;
};

Index Index::of(Atom atom) {
  atom.variables |= atom.inner.variables();
  append(atom.lookups, atom.inner.lookups());
  atom.key = Hash::of(fmt::format("{} {} {} {} {} {}", static_cast<int>(atom.kind), atom.number, atom.inner.key(),
                                  atom.divisor.to_string(), atom.wraps, atom.extent.value_or(0).to_string()));
  Index index;
  if (atom.extent != 1) index.terms_.push_back({1, std::make_shared<const Atom>(std::move(atom))});
  return index;
}

Index Index::variable(Variable variable, const Size& extent) {
  return of({.kind = Atom::Kind::Variable,
             .number = static_cast<std::uint32_t>(variable),
             .extent = extent,
             .variables = only(variable)});
}

Index Index::lookup(ValueId value, Variables depends_on, const Size& extent) {
  return of(
      {.kind = Atom::Kind::Lookup, .number = value, .extent = extent, .variables = depends_on, .lookups = {value}});
}

Index Index::within(const Index& position, const Size& extent) {
  const std::optional<Size> least = position.extreme(false);
  if (least && least->is_not_negative() && position.is_below(extent)) return position;
  return of({.kind = Atom::Kind::Within, .inner = position, .extent = extent});
}

Index Index::digit(const Index& number, const Size& divisor, const std::optional<Size>& modulus) {
  if (modulus && !number.is_below(divisor * *modulus)) {
    return of({.kind = Atom::Kind::Digit, .inner = number, .divisor = divisor, .wraps = true, .extent = modulus});
  }
  if (divisor == 1) return number;
  std::optional<Size> extent = number.extreme(true);
  if (extent) extent = (*extent + 1).divided_exactly(divisor).value_or(floor_divide(*extent, divisor) + 1);
  return of({.kind = Atom::Kind::Digit, .inner = number, .divisor = divisor, .extent = extent});
}

std::optional<Size> Index::extreme(bool greatest) const {
  Size result = constant_;
  for (const auto& [coefficient, atom] : terms_) {
    const bool rises = coefficient.is_not_negative();
    if (!rises && !(coefficient * -1).is_not_negative()) return std::nullopt;
    if (rises != greatest) continue;
    if (!atom->extent) return std::nullopt;
    result = result + coefficient * (*atom->extent - 1);
  }
  return result;
}

bool Index::is_below(const Size& bound) const {
  const std::optional<Size> greatest = extreme(true);
  return greatest && (bound - 1 - *greatest).is_not_negative();
}

std::optional<Index::Split> Index::split(const Size& divisor) const {
  Split parts{{}, divisor, {}};
  const bool is_numeric = constant_.is_constant() && divisor.is_constant();
  parts.quotient.constant_ =
      is_numeric ? floor_divide(constant_, divisor) : constant_.divided_exactly(divisor).value_or(0);
  parts.rest.constant_ = constant_ - parts.quotient.constant_ * divisor;
  for (const Term& term : terms_) {
    const std::optional<Size> multiple = term.coefficient.divided_exactly(divisor);
    (multiple ? parts.quotient : parts.rest).terms_.push_back({multiple.value_or(term.coefficient), term.atom});
  }
  const std::optional<Size> least = parts.rest.extreme(false);
  if (parts.quotient == Index() || !least || !least->is_not_negative()) return std::nullopt;
  return parts;
}

/// Splits at a coefficient that divides `divisor` and that the smaller terms never reach.
std::optional<Index::Split> Index::split_at_factor_of(const Size& divisor) const {
  for (const Term& term : terms_) {
    if (term.coefficient == 1 || !term.coefficient.is_not_negative() || !divisor.divided_exactly(term.coefficient))
      continue;
    if (auto parts = split(term.coefficient); parts && parts->rest.is_below(term.coefficient)) return parts;
  }
  return std::nullopt;
}

const Atom* Index::as_digit() const {
  const bool is_one_atom = constant_ == 0 && terms_.size() == 1 && terms_[0].coefficient == 1;
  return is_one_atom && terms_[0].atom->kind == Atom::Kind::Digit ? terms_[0].atom.get() : nullptr;
}

Index Index::with_digits_merged() const {
  for (const Term& low : terms_) {
    if (low.atom->kind != Atom::Kind::Digit || !low.atom->wraps) continue;
    const Size& base = *low.atom->extent;
    for (const Term& high : terms_) {
      if (high.atom->kind != Atom::Kind::Digit || high.atom->divisor != low.atom->divisor * base ||
          high.coefficient != low.coefficient * base || high.atom->inner != low.atom->inner || &high == &low) {
        continue;
      }
      Index others = *this;
      std::erase_if(others.terms_, [&](const Term& term) { return term.atom == low.atom || term.atom == high.atom; });
      const auto modulus = high.atom->wraps ? std::optional(base * *high.atom->extent) : std::nullopt;
      return others + digit(low.atom->inner, low.atom->divisor, modulus) * low.coefficient;
    }
  }
  return *this;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a;
  sum.constant_ = a.constant_ + b.constant_;
  for (const Index::Term& term : b.terms_) {
    const auto at =
        std::ranges::find_if(sum.terms_, [&](const Index::Term& t) { return t.atom->key >= term.atom->key; });
    if (at == sum.terms_.end() || at->atom->key != term.atom->key) {
      sum.terms_.insert(at, term);
    } else if (at->coefficient = at->coefficient + term.coefficient; at->coefficient == 0) {
      sum.terms_.erase(at);
    }
  }
  return sum.with_digits_merged();
}

Index operator*(const Index& a, const Size& factor) {
  Index product(a.constant_ * factor);
  if (factor == 0) return product;
  for (const Index::Term& term : a.terms_) product.terms_.push_back({term.coefficient * factor, term.atom});
  return product;
}

Index operator/(const Index& a, const Size& divisor) {
  if (divisor == 1) return a;
  if (a.terms_.empty()) return Index(floor_divide(a.constant_, divisor));
  if (a.is_below(divisor)) return {};
  if (const auto parts = a.split(divisor)) return parts->quotient + parts->rest / divisor;
  if (const auto parts = a.split_at_factor_of(divisor))
    return parts->quotient / *divisor.divided_exactly(parts->divisor);
  if (const Atom* digit = a.as_digit()) {
    const auto modulus = digit->wraps ? digit->extent->divided_exactly(divisor) : std::nullopt;
    if (modulus || !digit->wraps) return Index::digit(digit->inner, digit->divisor * divisor, modulus);
  }
  return Index::digit(a, divisor, std::nullopt);
}

Index operator%(const Index& a, const Size& modulus) {
  if (modulus == 1) return {};
  if (a.is_below(modulus)) return a;
  if (a.terms_.empty()) return Index(a.constant_ - floor_divide(a.constant_, modulus) * modulus);
  if (const auto parts = a.split(modulus)) return parts->rest % modulus;
  if (const auto parts = a.split_at_factor_of(modulus)) {
    return parts->quotient % *modulus.divided_exactly(parts->divisor) * parts->divisor + parts->rest;
  }
  if (const Atom* digit = a.as_digit();
      digit != nullptr && (!digit->wraps || digit->extent->divided_exactly(modulus))) {
    return Index::digit(digit->inner, digit->divisor, modulus);
  }
  return Index::digit(a, 1, modulus);
}

bool Index::operator==(const Index& other) const {
  return constant_ == other.constant_ && std::ranges::equal(terms_, other.terms_, [](const Term& a, const Term& b) {
           return a.atom->key == b.atom->key && a.coefficient == b.coefficient;
         });
}

Variables Index::variables() const {
  Variables all = 0;
  for (const Term& term : terms_) all |= term.atom->variables;
  return all;
}

std::vector<ValueId> Index::lookups() const {
  std::vector<ValueId> all;
  for (const Term& term : terms_) {
    for (const ValueId value : term.atom->lookups) intern(all, value);
  }
  return all;
}

std::optional<Size> Index::stride(Variable variable) const {
  Size step;
  for (const auto& [coefficient, atom] : terms_) {
    if ((atom->variables & only(variable)) == 0) continue;
    if (atom->kind != Atom::Kind::Variable) return std::nullopt;
    step = coefficient;
  }
  return step;
}

std::string Index::key() const {
  std::string text = constant_.to_string();
  for (const auto& [coefficient, atom] : terms_)
    text += fmt::format("+({}){}", coefficient.to_string(), atom->key.hex());
  return text;
}

bool is_consecutive(const Index& address, Variable variable) {
  return std::ranges::any_of(address.terms(), [&](const Index::Term& term) {
    const Atom& atom = *term.atom;
    if (term.coefficient != 1 || (atom.variables & only(variable)) == 0) return false;
    return atom.kind == Atom::Kind::Variable || (atom.divisor == 1 && is_consecutive(atom.inner, variable));
  });
}

Index flatten(const Coordinates& coordinates, const ir::Shape& shape) {
  Index position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + coordinates[axis];
  return position;
}

Coordinates unflatten(const Index& position, const ir::Shape& shape) {
  const ir::Shape strides = dense_strides(shape);
  Coordinates coordinates;
  bool is_outermost = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Index quotient = shape[axis] == 1 ? Index() : position / strides[axis];
    coordinates.push_back(is_outermost ? quotient : quotient % shape[axis]);
    is_outermost = is_outermost && shape[axis] == 1;
  }
  return coordinates;
}

Coordinates broadcast_coordinates(const Coordinates& at, const ir::Shape& shape) {
  Coordinates own = part_of(at, at.size() - shape.size(), at.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = {};
  }
  return own;
}

// Only the axes that differ are flattened, which keeps the rest simple.
Coordinates reshape_coordinates(const Coordinates& at, const ir::Shape& shape, const ir::Shape& to) {
  Coordinates result;
  std::size_t first = 0;
  const auto convert_up_to = [&](std::size_t end, std::size_t to_end) {
    append(result,
           unflatten(flatten(part_of(at, first, end), part_of(shape, first, end)), part_of(to, result.size(), to_end)));
    first = end;
  };
  for (std::size_t end = 1; end < shape.size(); ++end) {
    const ir::Size count = element_count(part_of(shape, first, end));
    for (std::size_t to_end = result.size() + 1; to_end < to.size(); ++to_end) {
      if (count != element_count(part_of(to, result.size(), to_end))) continue;
      convert_up_to(end, to_end);
      break;
    }
  }
  convert_up_to(shape.size(), to.size());
  return result;
}

}  // namespace fusion_cache::plan
