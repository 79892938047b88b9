#pragma once

#include <memory>

#include "base/hash.hpp"
#include "ir/shape.hpp"

namespace fusion_cache::plan {

/// The loop variables of a kernel.
enum class Variable : std::uint8_t { Batch, Row, Column, Depth, Key };
inline constexpr std::size_t kVariableCount = 5;

/// A set of variables.
using Variables = unsigned;
constexpr Variables only(Variable variable) { return 1U << static_cast<unsigned>(variable); }

using ValueId = std::uint32_t;
struct Atom;

/// A position computed from loop variables: a constant plus multiples of atoms. Division and remainder are simplified
/// against the atoms' ranges, and adjacent digits of one number add up to that number again. That is how contiguous
/// axes merge, and how most reshapes cost nothing.
class Index {
 public:
  struct Term {
    ir::Size coefficient;
    std::shared_ptr<const Atom> atom;
  };

  Index() = default;
  explicit Index(ir::Size constant) : constant_(std::move(constant)) {}
  static Index variable(Variable variable, const ir::Size& extent);
  /// A value computed by the kernel, below `extent`.
  static Index lookup(ValueId value, Variables depends_on, const ir::Size& extent);
  /// `position` where that is in [0, extent), and elsewhere some index that is.
  static Index within(const Index& position, const ir::Size& extent);

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, const ir::Size& factor);
  /// For an index that is not negative.
  friend Index operator/(const Index& a, const ir::Size& divisor);
  friend Index operator%(const Index& a, const ir::Size& modulus);
  bool operator==(const Index& other) const;

  [[nodiscard]] const ir::Size& constant() const { return constant_; }
  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] Variables variables() const;
  [[nodiscard]] std::vector<ValueId> lookups() const;
  /// The step for a step of `variable`; nothing where it is inside another atom.
  [[nodiscard]] std::optional<ir::Size> stride(Variable variable) const;
  /// Equal for equal indices, and cheap however deeply atoms nest.
  [[nodiscard]] std::string key() const;

 private:
  struct Split;

  static Index of(Atom atom);
  static Index digit(const Index& number, const ir::Size& divisor, const std::optional<ir::Size>& modulus);
  [[nodiscard]] std::optional<ir::Size> extreme(bool greatest) const;
  [[nodiscard]] bool is_below(const ir::Size& bound) const;
  [[nodiscard]] std::optional<Split> split(const ir::Size& divisor) const;
  [[nodiscard]] std::optional<Split> split_at_factor_of(const ir::Size& divisor) const;
  [[nodiscard]] const Atom* as_digit() const;
  [[nodiscard]] Index with_digits_merged() const;

  ir::Size constant_;
  std::vector<Term> terms_;  // by the atoms' keys
};

struct Atom {
  enum class Kind : std::uint8_t { Variable, Lookup, Digit, Within };
  Kind kind;
  std::uint32_t number = 0;  ///< the variable or the value
  Index inner = {};
  ir::Size divisor = 1;  ///< a digit is `inner / divisor`, modulo `extent` if it wraps
  bool wraps = false;
  std::optional<ir::Size> extent = {};  ///< the atom is below this

  Variables variables = 0;
  std::vector<ValueId> lookups = {};
  Hash key = {};
};

/// Whether consecutive values of the variable mostly give consecutive addresses.
bool is_consecutive(const Index& address, Variable variable);

using Coordinates = std::vector<Index>;

Index flatten(const Coordinates& coordinates, const ir::Shape& shape);
Coordinates unflatten(const Index& position, const ir::Shape& shape);
/// Where a tensor of this shape is read, when it is broadcast.
Coordinates broadcast_coordinates(const Coordinates& at, const ir::Shape& shape);
/// The same element of a tensor that is reshaped.
Coordinates reshape_coordinates(const Coordinates& at, const ir::Shape& shape, const ir::Shape& to);

}  // namespace fusion_cache::plan
