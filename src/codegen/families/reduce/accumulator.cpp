#include "codegen/families/reduce/accumulator.hpp"

#include <cmath>

#include "codegen/emit/spelling.hpp"

namespace fusion_cache::codegen {
namespace {

using ir::Op;
using plan::Value;
using plan::ValueId;
using State = Accumulator::State;

/// The x of x - peak(x).
std::optional<ValueId> below_peak(const plan::Nest& nest, const Value& difference) {
  if (difference.op != Op::Subtract) return std::nullopt;
  const ValueId x = difference.operands[0];
  const Value& peak = nest.values[difference.operands[1]];
  return peak.op == Op::Peak && peak.operands[0] == x ? std::optional(x) : std::nullopt;
}

/// The x of exp(x - peak(x)).
std::optional<ValueId> exponentiated(const plan::Nest& nest, const Value& term) {
  return term.op == Op::Exp ? below_peak(nest, nest.values[term.operands[0]]) : std::nullopt;
}

/// The x of (x - mean(x))^2.
std::optional<ValueId> deviating(const plan::Nest& nest, const Value& term) {
  if (term.op != Op::Multiply || term.operands[0] != term.operands[1] ||
      nest.values[term.operands[0]].op != Op::Subtract)
    return std::nullopt;
  const std::vector<ValueId>& difference = nest.values[term.operands[0]].operands;
  const Value& mean = nest.values[difference[1]];
  if (mean.op == Op::BoundedMean && mean.operands[0] == difference[0]) return difference[0];
  if (mean.op != Op::Divide && mean.op != Op::Multiply) return std::nullopt;
  const Value& sum = nest.values[mean.operands[0]];
  const Value& count = nest.values[mean.operands[1]];
  const ir::Size& columns = nest.domain.columns;
  bool is_count = mean.op == Op::Divide && count.kind == Value::Kind::Size && count.size == columns;
  if (count.kind == Value::Kind::Constant && columns.is_constant()) {
    const auto elements = static_cast<double>(columns.constant());
    is_count = count.constant.real() == (mean.op == Op::Divide ? ir::rounded(elements, count.type) : 1 / elements);
  }
  return is_count && sum.op == Op::Sum && sum.operands[0] == difference[0] ? std::optional(difference[0])
                                                                           : std::nullopt;
}

/// A constant row gives its own value even where its sum overflows. Any other overflow, and NaN, are kept.
std::string bounded_mean(KernelWriter& kernel, const Vector& type, State operands) {
  const std::string count =
      kernel.functions().cast(kernel.signed_size(kernel.spec().domain().columns), {DType::I64}, type.type);
  operands.push_back(kernel.let(type, "mean", fmt::format("{} / {}", operands[0], count)));
  return kernel.functions().expand("$1 != $2 && fabs($3) == ($T)(INFINITY) ? $3 : $3 < $1 ? $1 : $3 > $2 ? $2 : $3",
                                   type, operands);
}

}  // namespace

Accumulator::Accumulator(const KernelSpec& spec, ValueId reduction, bool streaming)
    : reduction_(reduction),
      input_(spec.nest.values[reduction].operands[0]),
      op_(spec.nest.values[reduction].op),
      fields_{spec.nest.values[input_].type} {
  const plan::Nest& nest = spec.nest;
  if (needs_position())
    fields_.push_back(spec.variant.greatest(nest.domain.columns) > INT32_MAX ? DType::I64 : DType::I32);
  if (op_ == Op::BoundedMean) {
    form_ = Form::BoundedMean;
    fields_.assign(3, nest.values[input_].type);
  } else if (op_ == Op::ExpRest) {
    const std::optional<ValueId> x = streaming ? below_peak(nest, nest.values[input_]) : std::nullopt;
    form_ = x ? Form::RescaledRest : Form::Rest;
    input_ = x.value_or(input_);
    fields_.assign(2, nest.values[input_].type);
  }
  if (!streaming || op_ != Op::Sum || !ir::is_float(fields_[0])) return;
  if (const auto x = exponentiated(nest, nest.values[input_])) {
    form_ = Form::Exponentials;  // sum, peak
    input_ = *x;
    fields_.assign(2, nest.values[input_].type);
  } else if (const auto y = deviating(nest, nest.values[input_])) {
    form_ = Form::Deviations;  // sum, mean, count
    input_ = *y;
    fields_.assign(3, nest.values[input_].type);
  }
}

State Accumulator::empty(std::int64_t width) const {
  const Vector type{fields_[0], width};
  const std::string lowest = type.constant(-ir::greatest_finite(type.type));
  if (form_ == Form::Exponentials) return {type.constant(0), lowest};
  if (form_ == Form::RescaledRest) return {type.constant(-1), lowest};
  switch (op_) {
    case Op::Prod:
    case Op::All: return {type.constant(1)};
    case Op::Min: return {type.constant(HUGE_VAL)};
    case Op::Max: return {type.constant(-HUGE_VAL)};
    case Op::Peak: return {lowest};
    case Op::BoundedMean: return {type.constant(0), type.constant(HUGE_VAL), type.constant(-HUGE_VAL)};
    // Where nothing beats the initial value, all elements equal it, and the first is at 0.
    case Op::ArgMin: return {type.constant(HUGE_VAL), type.of(fields_[1]).constant(0)};
    case Op::ArgMax: return {type.constant(-HUGE_VAL), type.of(fields_[1]).constant(0)};
    default: return State(fields_.size(), type.constant(0));
  }
}

State Accumulator::combine(KernelWriter& kernel, const Vector& type, const std::string& a, const std::string& b) const {
  if (op_ == Op::Peak) return {fmt::format("{1} > {0} ? {1} : {0}", a, b)};
  const std::map<Op, std::string_view> operations{{Op::Sum, "+"},       {Op::Prod, "*"}, {Op::Min, "minimum"},
                                                  {Op::Max, "maximum"}, {Op::Any, "|"},  {Op::All, "&"}};
  const ir::Operation& row = *ir::find_operation(operations.at(op_), 2);
  return {kernel.functions().expand(spelling_of(row, type.type), type, {a, b})};
}

/// NaN beats any number, and the earlier position wins a tie.
State Accumulator::keep_better(KernelWriter& kernel, const Vector& type, const State& a, const State& b,
                               bool may_tie) const {
  const Vector position = type.of(fields_[1]);
  const auto beats = [&](const std::string& x, const std::string& y) {
    return type.truth(fmt::format("!({0} {2} {1}) && {1} == {1}", x, y, op_ == Op::ArgMax ? "<=" : ">="));
  };
  std::string wins = beats(b[0], a[0]);
  if (may_tie)
    wins = fmt::format("({}) || (!({}) && {})", wins, beats(a[0], b[0]), position.truth(b[1] + " < " + a[1]));
  wins = kernel.let(type.of(DType::Bool), "wins", wins);
  return {type.select(wins, b[0], a[0]), position.select(wins, b[1], a[1])};
}

State Accumulator::absorb(KernelWriter& kernel, std::int64_t width, const State& state, const std::string& x,
                          const std::string& position) const {
  const Vector type{fields_[0], width};
  State operands = state;
  const auto let = [&](std::string_view stem, std::string_view code) {
    operands.push_back(kernel.let(type, stem, kernel.functions().expand(code, type, operands)));
  };
  const auto expand = [&](std::string_view code) { return kernel.functions().expand(code, type, operands); };
  operands.push_back(x);
  if (form_ == Form::BoundedMean) return {expand("$0 + $3"), expand("@lesser($1, $3)"), expand("@greater($2, $3)")};
  if (form_ == Form::Rest) {
    let("term", "@exp($2)");
    return {expand("$2 == 0 ? $0 : $0 + $3"), expand("$2 == 0 ? $1 + 1 : $1")};
  }
  if (form_ == Form::Exponentials || form_ == Form::RescaledRest) {
    // One exponential serves both as the new term and as the old sum's scale. Equal infinities count as equal.
    let("ratio", "@exp($2 == $1 ? ($T)(0) : -fabs($2 - $1))");
    // A new peak brings the term 1, or for a rest makes a term of the old peak.
    return {expand(form_ == Form::RescaledRest ? "$2 > $1 ? @mad($0, $3, $3) : $0 + $3"
                                               : "$2 > $1 ? @mad($0, $3, 1) : $0 + $3"),
            expand("$2 > $1 ? $2 : $1")};
  }
  if (form_ == Form::Deviations) {
    let("count", "$2 + 1");
    let("change", "$3 - $1");
    let("mean", "@mad($5, @reciprocal($4), $1)");
    return {expand("@mad($5, $3 - $6, $0)"), operands[6], operands[4]};
  }
  return needs_position() ? keep_better(kernel, type, state, {x, position}, false) : combine(kernel, type, state[0], x);
}

std::optional<State> Accumulator::absorb_overlapping(KernelWriter& kernel, std::int64_t width, const State& state,
                                                     const std::string& x, const std::string& is_new) const {
  // These are the same for a repeated term.
  if (op_ == Op::Peak || op_ == Op::Min || op_ == Op::Max || op_ == Op::Any || op_ == Op::All)
    return absorb(kernel, width, state, x, "");
  if (form_ != Form::BoundedMean && (form_ != Form::Plain || op_ != Op::Sum)) return std::nullopt;
  const Vector type{fields_[0], width};
  State next = absorb(kernel, width, state, x, "");
  next[0] = absorb(kernel, width, state, kernel.let(type, "term", type.select(is_new, x, type.constant(0))), "")[0];
  return next;
}

State Accumulator::merge(KernelWriter& kernel, std::int64_t width, const State& a, const State& b) const {
  const Vector type{fields_[0], width};
  State operands = a;
  operands.insert(operands.end(), b.begin(), b.end());
  const auto expand = [&](std::string_view code) { return kernel.functions().expand(code, type, operands); };
  if (form_ == Form::BoundedMean) return {expand("$0 + $3"), expand("@lesser($1, $4)"), expand("@greater($2, $5)")};
  if (form_ == Form::Rest) return {expand("$0 + $2"), expand("$1 + $3")};
  if (form_ == Form::Exponentials || form_ == Form::RescaledRest) {
    operands.push_back(kernel.let(type, "ratio", expand("@exp($3 == $1 ? ($T)(0) : -fabs($3 - $1))")));
    return {expand(form_ == Form::RescaledRest ? "$3 > $1 ? @mad($0 + 1, $4, $2) : @mad($2 + 1, $4, $0)"
                                               : "$3 > $1 ? @mad($0, $4, $2) : @mad($2, $4, $0)"),
            expand("$3 > $1 ? $3 : $1")};
  }
  if (form_ == Form::Deviations) {
    operands.push_back(kernel.let(type, "change", expand("$4 - $1")));
    // An empty side must change nothing, though a GPU's n / n may not be 1, and its `change` may be huge.
    operands.push_back(kernel.let(type, "share", expand("$5 == 0 ? $5 : $2 == 0 ? ($T)(1) : $5 / ($2 + $5)")));
    return {expand("$0 + $3 + $6 * ($2 * $7) * $6"), expand("@mad($6, $7, $1)"), expand("$2 + $5")};
  }
  return needs_position() ? keep_better(kernel, type, a, b, true) : combine(kernel, type, a[0], b[0]);
}

std::string Accumulator::result(KernelWriter& kernel, std::int64_t width, const State& state) const {
  const Vector type{fields_[0], width};
  const std::string greatest = type.constant(ir::greatest_finite(type.type));
  if (form_ == Form::Exponentials) return fmt::format("{0} > {1} ? {0} * {2} : {2}", state[1], greatest, state[0]);
  if (form_ == Form::RescaledRest)
    return fmt::format("{0} > {1} ? {0} * ({2} + 1) : {2}", state[1], greatest, state[0]);
  if (form_ == Form::Rest) return fmt::format("{} + ({} - 1)", state[0], state[1]);
  if (form_ == Form::BoundedMean) return bounded_mean(kernel, type, state);
  if (op_ == Op::Peak) return fmt::format("{0} > {1} ? {1} : {0}", state[0], greatest);
  return needs_position() ? fmt::format("convert_{}({})", type.of(DType::I64).name(), state[1]) : state[0];
}

}  // namespace fusion_cache::codegen
