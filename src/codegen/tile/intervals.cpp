#include "codegen/tile/intervals.hpp"

#include <cmath>
#include "base/collections.hpp"
#include "base/text.hpp"

namespace fusion_cache::codegen {
namespace {

/// A number that is known only at run time is trusted up to this size, so that arithmetic on it cannot overflow.
constexpr double kLargestUnknown = 1 << 24;
/// Each value is written out wherever it is used, so a long expression is given up.
constexpr std::size_t kLongestBound = 1500;
constexpr int kMostSteps = 400;

/// Bounds as expressions, and as numbers that hold for the whole bucket.
struct Interval {
  std::string low;
  std::string high;
  double least;
  double greatest;
};

Interval point(double value) {
  const std::string text = grouped(fmt::format("{}", static_cast<std::int64_t>(value)));
  return {text, text, value, value};
}

Interval sum(const Interval& a, const Interval& b) {
  if (a.least == 0 && a.greatest == 0) return b;
  return {fmt::format("({} + {})", a.low, b.low), fmt::format("({} + {})", a.high, b.high), a.least + b.least,
          a.greatest + b.greatest};
}

Interval times(const Interval& a, double factor) {
  if (factor == 1) return a;
  const Interval scaled{fmt::format("({} * {})", a.low, point(factor).low),
                        fmt::format("({} * {})", a.high, point(factor).low), a.least * factor, a.greatest * factor};
  return factor < 0 ? Interval{scaled.high, scaled.low, scaled.greatest, scaled.least} : scaled;
}

Interval extreme(std::string_view function, const Interval& a, const Interval& b) {
  const auto pick = [&](double x, double y) { return function == "min" ? std::min(x, y) : std::max(x, y); };
  return {fmt::format("{}({}, {})", function, a.low, b.low), fmt::format("{}({}, {})", function, a.high, b.high),
          pick(a.least, b.least), pick(a.greatest, b.greatest)};
}

Verdict negated(const Verdict& verdict) { return {verdict.never, verdict.always}; }

Verdict both(const Verdict& a, const Verdict& b) {
  return {fmt::format("({} && {})", a.always, b.always), fmt::format("({} || {})", a.never, b.never)};
}

Verdict below(const Interval& a, const Interval& b) {
  return {fmt::format("({} < {})", a.high, b.low), fmt::format("({} >= {})", a.low, b.high)};
}

class BlockJudge {
 public:
  /// Without an emitter, the expressions mean nothing, and only show whether there are any.
  BlockJudge(const KernelSpec& spec, Emitter* emitter, Site batch, Positions rows, Positions keys)
      : spec_(spec), emitter_(emitter), batch_(std::move(batch)), rows_(std::move(rows)), keys_(std::move(keys)) {}

  std::optional<Verdict> run(plan::ValueId condition) {
    std::optional<Verdict> found = verdict(condition);
    if (!found || guards_.empty()) return found;
    const std::string guard = join(guards_, " && ");
    return Verdict{fmt::format("({} && {})", guard, found->always), fmt::format("({} && {})", guard, found->never)};
  }

 private:
  using Bounds = std::optional<Interval>;

  [[nodiscard]] static bool is_fixed(const plan::Value& value) {
    return (value.variables & ~only(plan::Variable::Batch)) == 0;
  }
  std::string fixed(plan::ValueId id) { return emitter_ == nullptr ? "x" : emitter_->value(id, batch_); }

  Interval of_size(const ir::Size& size) {
    if (size.is_constant()) return point(static_cast<double>(size.constant()));
    const std::string text = emitter_ == nullptr ? "x" : "(int)" + emitter_->kernel().signed_size(size);
    return {text, text, static_cast<double>(spec_.variant.least(size)), static_cast<double>(spec_.most(size))};
  }

  Bounds of_index(const plan::Index& index) {
    Interval total = of_size(index.constant());
    for (const auto& [coefficient, atom] : index.terms()) {
      if (!coefficient.is_constant() || !atom->extent) return std::nullopt;
      const Interval last = of_size(*atom->extent - 1);
      Interval part{"0", last.high, 0, last.greatest};
      if (atom->kind == plan::Atom::Kind::Variable && atom->variables != only(plan::Variable::Batch)) {
        const Positions& positions = atom->variables == only(plan::Variable::Row) ? rows_ : keys_;
        part = {positions.first, positions.last, 0, last.greatest};
      }
      total = sum(total, times(part, static_cast<double>(coefficient.constant())));
    }
    return total;
  }

  Bounds of_operation(const plan::Value& value) {
    const std::string_view name = ir::operation(value.op).name;
    Bounds a = bounds(value.operands[0]);
    if (!a || value.op == ir::Op::Cast) return a;
    if (value.op == ir::Op::Negative) return times(*a, -1);
    if (name == "abs") return extreme("max", extreme("max", *a, times(*a, -1)), point(0));
    const Bounds b = value.operands.size() == 2 ? bounds(value.operands[1]) : std::nullopt;
    if (!b) return std::nullopt;
    if (name == "+" || name == "-") return sum(*a, times(*b, name == "+" ? 1 : -1));
    if (name == "minimum" || name == "maximum") return extreme(name.substr(0, 3), *a, *b);
    if (name == "*" && a->least == a->greatest) return times(*b, a->least);
    if (b->least != b->greatest) return std::nullopt;
    if (name == "*") return times(*a, b->least);
    if (name != "//" || a->least < 0 || b->least < 1) return std::nullopt;
    return Interval{fmt::format("({} / {})", a->low, b->low), fmt::format("({} / {})", a->high, b->low), 0,
                    std::floor(a->greatest / b->least)};
  }

  Bounds unchecked_bounds(plan::ValueId id) {
    using Kind = plan::Value::Kind;
    const plan::Value& value = spec_.nest.values[id];
    if (value.kind == Kind::Constant) {
      const double number = value.constant.as_double(value.type);
      return std::abs(number) <= INT32_MAX && number == std::floor(number) ? Bounds(point(number)) : std::nullopt;
    }
    if (value.kind == Kind::Size) return of_size(value.size);
    if (is_fixed(value) && ir::is_integer(value.type) && value.type != DType::U64) {
      const std::string name = "(long)" + fixed(id);
      const double least = std::max(-kLargestUnknown, static_cast<double>(ir::least_value(value.type)));
      const double greatest = std::min(kLargestUnknown, static_cast<double>(ir::greatest_value(value.type)));
      const std::string text = fmt::format("(int)clamp({}, {:.0f}L, {:.0f}L)", name, least, greatest);
      intern(guards_, fmt::format("{} == {}", text, name));
      return Interval{text, text, least, greatest};
    }
    if (value.kind == Kind::Position) return of_index(value.index);
    return value.kind == Kind::Apply ? of_operation(value) : std::nullopt;
  }

  /// Of a whole number that neither wraps nor rounds in its own type.
  Bounds bounds(plan::ValueId id) {
    const DType type = spec_.nest.values[id].type;
    if (++steps_ > kMostSteps || type == DType::Bool || ir::is_narrow_float(type)) return std::nullopt;
    Bounds found = unchecked_bounds(id);
    const double limit =
        ir::is_float(type) ? 1 << 24 : std::min<double>(INT32_MAX, static_cast<double>(ir::greatest_value(type)));
    const bool fits = found && found->least >= (ir::is_unsigned(type) ? 0 : -limit) && found->greatest <= limit;
    return fits && found->low.size() <= kLongestBound ? found : std::nullopt;
  }

  std::optional<Verdict> comparison(std::string_view name, const plan::Value& value) {
    const Bounds a = bounds(value.operands[0]);
    const Bounds b = bounds(value.operands[1]);
    if (!a || !b) return std::nullopt;
    if (name == "<" || name == ">=") return name == "<" ? below(*a, *b) : negated(below(*a, *b));
    if (name == ">" || name == "<=") return name == ">" ? below(*b, *a) : negated(below(*b, *a));
    const Verdict equal = both(negated(below(*a, *b)), negated(below(*b, *a)));
    return name == "==" ? equal : negated(equal);
  }

  std::optional<Verdict> verdict(plan::ValueId id) {
    const plan::Value& value = spec_.nest.values[id];
    if (is_fixed(value)) return Verdict{fixed(id), "!" + fixed(id)};
    if (++steps_ > kMostSteps || value.kind != plan::Value::Kind::Apply) return std::nullopt;
    const ir::Operation& row = ir::operation(value.op);
    if (row.gives_bool && row.arity == 2) return comparison(row.name, value);
    if (row.name != "&" && row.name != "|" && row.name != "~") return std::nullopt;
    const auto parts = mapped(value.operands, [&](plan::ValueId operand) { return verdict(operand); });
    if (!parts.front() && !parts.back()) return std::nullopt;
    const Verdict a = parts.front().value_or(Verdict{"0", "0"});
    const Verdict b = parts.back().value_or(Verdict{"0", "0"});
    return row.name == "~" ? negated(a) : row.name == "&" ? both(a, b) : negated(both(negated(a), negated(b)));
  }

  const KernelSpec& spec_;
  Emitter* emitter_;
  Site batch_;
  Positions rows_;
  Positions keys_;
  std::vector<std::string> guards_;
  int steps_ = 0;
};

}  // namespace

bool can_judge(const KernelSpec& spec, plan::ValueId condition) {
  const Positions unknown{"x", "x"};
  return BlockJudge(spec, nullptr, {}, unknown, unknown).run(condition).has_value();
}

Verdict judge(Emitter& emitter, plan::ValueId condition, const Site& batch, const Positions& rows,
              const Positions& keys) {
  return BlockJudge(emitter.kernel().spec(), &emitter, batch, rows, keys).run(condition).value_or(Verdict{"0", "0"});
}

}  // namespace fusion_cache::codegen
