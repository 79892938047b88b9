#pragma once

#include <array>

#include "codegen/emit/kernel_spec.hpp"

namespace fusion_cache::codegen {

/// A point of a kernel's loops: what each variable is called there, and which of them runs across a vector's lanes.
struct Site {
  struct Binding {
    std::string name;            ///< empty while the variable has no value
    std::int64_t alignment = 1;  ///< a power of two that divides it
  };

  /// A longer run of values, of which the lanes are a piece. Its pieces share their index arithmetic.
  struct Run {
    std::string start;  ///< a multiple of the length
    std::int64_t length = 0;
    std::string offset;  ///< of the piece
  };

  std::array<Binding, plan::kVariableCount> bindings = {};
  plan::Variable along = plan::Variable::Column;
  std::int64_t width = 1;
  std::optional<Run> run = {};

  [[nodiscard]] const Binding& operator[](plan::Variable variable) const {
    return bindings.at(static_cast<std::size_t>(variable));
  }
  [[nodiscard]] Site with(plan::Variable variable, std::string name, std::int64_t alignment = 1) const;
  /// The variable takes `lanes` consecutive values from `name` on.
  [[nodiscard]] Site with_lanes(plan::Variable variable, std::int64_t lanes, std::string name, bool is_aligned) const;
  [[nodiscard]] plan::Variables bound() const;
};

/// How an index changes from one lane of a vector to the next.
struct Lanes {
  std::optional<ir::Size> step;  ///< nothing where it is irregular
  std::int64_t alignment;        ///< a power of two that divides the first lane's

  [[nodiscard]] bool are_equal() const { return step == 0; }
};

/// Works out which values differ between lanes, and which loads can be one instruction.
class LaneAnalysis {
 public:
  LaneAnalysis(const plan::Nest& nest, const plan::Variant& variant) : nest_(nest), variant_(variant) {}

  Lanes of(const plan::Index& index, const Site& site);
  Lanes of(const plan::Atom& atom, const Site& site);
  /// How many neighbouring lanes share each of a run of consecutive elements, as the two halves of a byte do, and how
  /// that run lies. Nothing for any other index.
  std::optional<std::pair<std::int64_t, Lanes>> repeats_of(const plan::Index& index, const Site& site);
  /// 1 where all lanes have the same value.
  std::int64_t width_of(plan::ValueId id, const Site& site);

 private:
  using SiteKey = std::array<std::int64_t, plan::kVariableCount + 2>;
  static SiteKey key_of(const Site& site);

  Lanes analyse(const plan::Atom& atom, const Site& site);
  /// Whether a vector of `position` never straddles a multiple of `period`.
  bool stays_within(const plan::Index& position, const ir::Size& period, const Site& site);
  bool varies(const plan::Value& value, const Site& site);

  const plan::Nest& nest_;
  const plan::Variant& variant_;
  std::map<std::pair<Hash, SiteKey>, Lanes> atoms_;
  std::map<std::pair<plan::ValueId, SiteKey>, std::int64_t> widths_;
};

}  // namespace fusion_cache::codegen
