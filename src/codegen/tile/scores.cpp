#include "codegen/tile/scores.hpp"

#include "base/collections.hpp"
#include "codegen/tile/intervals.hpp"

namespace fusion_cache::codegen {
namespace {

/// `exp` of less than the first is 0 in f32, and of more than the second is infinite.
constexpr double kUnderflow = -103.972;
constexpr double kOverflow = 88.7228;
/// An added fill hides a score only if it swallows any score that a product can reasonably give.
constexpr double kSwallowingFill = -1e30;
constexpr std::size_t kMostMasks = 8;

std::string f32(double value) { return grouped(Vector{DType::F32}.constant(value)); }

/// The conditions under which a value is at most `ceiling`.
struct Hiding {
  std::vector<Scores::Mask> masks = {};
  double ceiling = -HUGE_VAL;

  void add(const Hiding& other) {
    if (other.masks.empty() || masks.size() + other.masks.size() > kMostMasks) return;
    append(masks, other.masks);
    ceiling = std::max(ceiling, other.ceiling);
  }
};

class MaskFinder {
 public:
  MaskFinder(const KernelSpec& spec, double scale) : spec_(spec), scale_(scale) {}

  Hiding of(plan::ValueId id) {
    const plan::Value& value = spec_.nest.values[id];
    if (value.kind != plan::Value::Kind::Apply || !ir::is_float(value.type) || !seen_.insert(id).second) return {};
    Hiding found;
    if (value.op == ir::Op::Where) return of_choice(value);
    if (value.op == ir::Op::Add) {
      for (const plan::ValueId operand : value.operands) {
        const Hiding term = of(operand);
        if (term.ceiling <= kSwallowingFill) found.add({term.masks, term.ceiling / 2});
      }
    } else if (value.op == ir::Op::Cast) {
      found = of(value.operands[0]);
      found.ceiling = ir::rounded(found.ceiling, value.type);
    } else if (value.op == ir::Op::Multiply && constant(value.operands[1]) > 0) {
      found = of(value.operands[0]);
      found.ceiling *= constant(value.operands[1]);
    }
    return found;
  }

 private:
  /// NaN where the value is not a constant.
  [[nodiscard]] double constant(plan::ValueId id) const {
    const plan::Value& value = spec_.nest.values[id];
    return value.kind == plan::Value::Kind::Constant ? value.constant.real() : NAN;
  }

  Hiding of_choice(const plan::Value& choice) {
    for (const bool shows : {true, false}) {
      const double fill = constant(choice.operands[shows ? 2 : 1]);
      if (!(fill * scale_ < 2 * kUnderflow)) continue;
      // What an inner mask hides may still be replaced by this fill.
      Hiding found = of(choice.operands[shows ? 1 : 2]);
      split(choice.operands[0], shows, found.masks);
      found.ceiling = std::max(found.ceiling, fill);
      return found;
    }
    return {};
  }

  /// A score shows only if every part of a conjunction does, so a part that is about positions is a mask by itself.
  void split(plan::ValueId id, bool shows, std::vector<Scores::Mask>& masks) {
    const plan::Value& value = spec_.nest.values[id];
    if ((value.variables & only(plan::Variable::Key)) == 0 || masks.size() == kMostMasks || !seen_.insert(id).second)
      return;
    const std::string_view name = value.kind == plan::Value::Kind::Apply ? ir::operation(value.op).name : "";
    if (name == "~" || name == (shows ? "&" : "|")) {
      for (const plan::ValueId operand : value.operands) split(operand, shows != (name == "~"), masks);
    } else if (can_judge(spec_, id)) {
      masks.push_back({id, shows});
    }
  }

  const KernelSpec& spec_;
  double scale_;
  std::set<plan::ValueId> seen_;
};

}  // namespace

Scores Scores::of(const KernelSpec& spec) {
  const plan::Nest& nest = spec.nest;
  const plan::Value& attend = nest.values[nest.all(plan::Value::Kind::Attend).at(0)];
  Scores scores{.product = nest.all(plan::Value::Kind::Product).at(0),
                .value = attend.operands[0],
                .weighing = static_cast<ir::Weighing>(attend.constant.bits)};
  if (const plan::Value& last = nest.values[scores.value]; last.op == ir::Op::Multiply) {
    const plan::Value& factor = nest.values[last.operands[1]];
    if (factor.kind == plan::Value::Kind::Constant && factor.constant.real() >= 0x1p-20 &&
        factor.constant.real() <= 0x1p20) {
      scores.value = last.operands[0];
      scores.scale = factor.constant.real();
    }
  }
  Hiding hiding = MaskFinder(spec, scores.scale).of(scores.value);
  scores.masks = std::move(hiding.masks);
  scores.ceiling = hiding.ceiling;
  return scores;
}

std::string Scores::at(Emitter& emitter, const Site& site, const std::string& products, bool is_clear) const {
  emitter.define(product, site, grouped(products));
  for (std::size_t i = 0; i < masks.size() && is_clear; ++i) {
    const Vector truth{DType::Bool, emitter.lanes().width_of(masks[i].condition, site)};
    emitter.define(masks[i].condition, site, truth.splat(masks[i].shows ? "1" : "0"));
  }
  return emitter.full_value(value, site);
}

std::string Scores::weight(Functions& functions, const Vector& type, const std::string& score,
                           const std::string& peak) const {
  return functions.expand(scale == 1 ? "@exp($0 - $1)" : "@exp(($0 - $1) * $2)", type, {score, peak, f32(scale)});
}

std::string Scores::reciprocal(const std::string& peak, const std::string& total) const {
  if (weighing == ir::Weighing::Shifted) return "1 / " + total;
  if (weighing == ir::Weighing::Guarded) return fmt::format("({0} == 0 ? 0 : 1 / {0})", total);
  // As written, the row would be 0 / 0 or inf / inf.
  return fmt::format("({0} >= {1} && {0} <= {2} ? 1 / {3} : NAN)", peak, f32(kUnderflow / scale),
                     f32(kOverflow / scale), total);
}

std::string Scores::hidden_count_beside(const std::string& peak) const {
  const double margin = std::max(-1.1 * kUnderflow / scale, -1e-3 * ceiling);
  return fmt::format("{} <= {}", peak, f32(std::max(ceiling + margin, -ir::greatest_finite(DType::F32))));
}

}  // namespace fusion_cache::codegen
