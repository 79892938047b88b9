// The operations that read whole rows: reductions, softmax and the normalisations.

#include "reference/evaluator.hpp"

namespace fusion_cache::reference {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

bool is_normalisation(Op op) { return op == Op::LayerNorm || op == Op::RmsNorm; }

Estimate clamped_to_finite(Estimate value, DType type) {
  const double greatest = ir::greatest_finite(type);
  value.value = ir::Number::of_real(std::fmin(std::fmax(value.value.real(), -greatest), greatest));
  return value;
}

/// The extremes that some order of multiplication passes through.
struct PartialProducts {
  double greatest = 1;
  double least = 1;
  bool has_zero = false;

  void add(double magnitude) {
    has_zero = has_zero || magnitude == 0;
    if (magnitude > 0 && std::isfinite(magnitude)) (magnitude > 1 ? greatest : least) *= magnitude;
  }
  /// Whether one order overflows or underflows on its way to a result that another order reaches.
  [[nodiscard]] bool may_leave_range(DType type) const {
    const double limit = type == DType::F64 ? 0x1p1022 : 0x1p126;
    return (greatest > limit && (least < 1 || has_zero)) || (least < 1 / limit && greatest > 1);
  }
};

/// The least and the greatest of a row, for what they say about its mean.
class Bounds {
 public:
  /// A function that notes each element, and gives it back.
  [[nodiscard]] auto noting() {
    return [this](const Estimate& x) {
      least_ = std::fmin(least_, x.value.real());
      greatest_ = std::fmax(greatest_, x.value.real());
      error_ = std::max(error_, x.error);
      is_finite_ = is_finite_ && std::isfinite(x.value.real());
      return x;
    };
  }

  /// For a mean that may or may not be bounded. Where the sum of a constant row overflows, the two differ.
  [[nodiscard]] Estimate either(Estimate mean) const {
    if (is_finite_ && std::isinf(mean.value.real()) && greatest_ - least_ <= 2 * error_) mean.error = HUGE_VAL;
    return mean;
  }

  [[nodiscard]] Estimate bounded(const Estimate& mean, DType type) const {
    if (!is_finite_ || error_ > 0 || least_ != greatest_) return either(mean);
    return {ir::Number::of_real(least_), least_ != 0 && std::abs(least_) < least_normal(type) ? least_normal(type) : 0};
  }

 private:
  double least_ = HUGE_VAL;
  double greatest_ = -HUGE_VAL;
  double error_ = 0;
  bool is_finite_ = true;
};

/// The greatest of a row, NaN aside.
struct Peak {
  double value = -HUGE_VAL;
  double reach = -HUGE_VAL;  ///< the most that any element may be on a device
  double greatest_error = 0;

  void add(const Estimate& x) {
    value = std::fmax(value, x.value.real());
    reach = std::fmax(reach, x.value.real() + x.error);
    greatest_error = std::max(greatest_error, x.error);
  }
  /// Elements that are too small to be the peak have no say.
  [[nodiscard]] double error() const {
    if (std::isinf(greatest_error) || !std::isfinite(value)) return greatest_error;
    // A double may be too coarse to hold an element plus its error.
    return std::min(greatest_error, reach - value + epsilon(DType::F64) * std::abs(value));
  }
};

/// The sum of exp(x - peak) over a row, with and without the peak's own term.
class Exponentials {
 public:
  /// `peak_error` is how far from `peak` a device may find its own.
  Exponentials(DType type, double peak, double peak_error)
      : type_(type), peak_(peak), peak_error_(peak_error), all_(type), others_(type) {}

  void add(const Estimate& x) {
    Estimate gap = apply(Op::Subtract, type_, x, Estimate::exactly(peak_));
    all_.add(apply(Op::Exp, type_, gap));
    const double real = gap.value.real();
    if (real == -HUGE_VAL && std::isfinite(gap.error)) return;
    if (real == 0 && !has_peak_) {
      has_peak_ = true;
      own_error_ = x.error;
      return;
    }
    // A term is rescaled whenever the peak rises, so its gap is rounded in pieces even where the whole is exact.
    if (std::isfinite(real)) gap.error = x.error + peak_error_ + epsilon(type_) * std::abs(real);
    others_.add(apply(Op::Exp, type_, gap));
  }

  [[nodiscard]] Estimate rest() const {
    Estimate rest = has_peak_ ? others_.result() : apply(Op::Subtract, type_, others_.result(), Estimate::exactly(1));
    if (std::isinf(peak_error_)) rest.error = HUGE_VAL;
    return rest;
  }

  /// Where the peak is given, and so does not follow its element.
  [[nodiscard]] Estimate rest_beside_fixed_peak() const {
    const Estimate found = rest();
    return {found.value, found.error + std::expm1(own_error_)};
  }

  /// Both forms bound the same number. The rest is the tighter where it is small, and the whole sum where the operand
  /// is inexact.
  [[nodiscard]] Estimate logarithm() const {
    static const Op kLog1p = ir::find_operation("log1p")->op;
    Estimate from_rest = apply(kLog1p, type_, rest());
    from_rest.error += peak_error_;
    const Estimate from_all = apply(Op::Log, type_, all_.result());
    return from_rest.error <= from_all.error ? from_rest : from_all;
  }

 private:
  DType type_;
  double peak_;
  double peak_error_;
  Total all_;
  Total others_;
  bool has_peak_ = false;
  double own_error_ = 0;  // of the element whose term is left out
};

}  // namespace

Evaluator::Row Evaluator::row_of(const Node& node, std::int64_t index, bool index_is_of_operand) const {
  const Extents& shape = states_[node.operands[0]].shape;
  Row row{node.operands[0], 0, 1, {}, {}};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    const bool is_reduced = is_normalisation(node.op) ? axis + 1 == shape.size() : node.reduces(axis);
    if (is_reduced) {
      row.extents.push_back(shape[axis]);
      row.strides.push_back(stride);
      row.count *= shape[axis];
    } else {
      row.first += index % shape[axis] * stride;
    }
    if (!is_reduced || index_is_of_operand) index /= shape[axis];
  }
  return row;
}

Estimate Evaluator::at(const Row& row, std::int64_t position) {
  std::int64_t index = row.first;
  for (std::size_t i = 0; i + 1 < row.extents.size(); position /= row.extents[i++]) {
    index += position % row.extents[i] * row.strides[i];
  }
  return at(row.operand, row.strides.empty() ? index : index + position * row.strides.back());
}

Estimate Evaluator::extreme(const Row& row, bool greatest, bool wants_position) {
  const DType type = descriptor_.nodes[row.operand].type;
  const auto key = [&](const Estimate& x) {
    const auto value =
        ir::is_float(type) ? static_cast<long double>(x.value.real()) : static_cast<long double>(x.value.integer(type));
    return greatest ? value : -value;
  };
  Estimate best = at(row, 0);
  std::int64_t position = 0;
  double error = best.error;
  long double runner_up = -HUGE_VALL;
  for (std::int64_t i = 1; i < row.count; ++i) {
    const Estimate next = at(row, i);
    error = std::max(error, next.error);
    const bool wins = !std::isnan(key(best)) && !(key(next) <= key(best));
    runner_up = std::fmax(runner_up, key(wins ? best : next));
    if (wins) {
      best = next;
      position = i;
    }
  }
  if (!wants_position) return {best.value, error};
  return {{position}, std::isinf(error) || (error > 0 && key(best) - runner_up <= 2 * error) ? HUGE_VAL : 0};
}

Estimate Evaluator::mean(const Row& row, const std::function<Estimate(const Estimate&)>& term) {
  const DType type = descriptor_.nodes[row.operand].type;
  Total total(type);
  for (std::int64_t i = 0; i < row.count; ++i) total.add(term(at(row, i)));
  return apply(Op::Divide, type, total.result(), Estimate::exactly(static_cast<double>(row.count)));
}

Evaluator::Statistics Evaluator::statistics(NodeId id, const Row& row) {
  if (const auto known = states_[id].rows.find(row.first); known != states_[id].rows.end()) return known->second;
  const Node& node = descriptor_.nodes[id];
  Statistics result;
  const auto centred = [&](const Estimate& x) { return apply(Op::Subtract, node.type, x, result.centre); };
  if (node.op == Op::Var || is_normalisation(node.op)) {
    if (node.op != Op::RmsNorm) {
      Bounds bounds;
      const Estimate plain = mean(row, bounds.noting());
      result.centre = bounds.bounded(plain, node.type);
    }
    result.spread =
        mean(row, [&](const Estimate& x) { return apply(Op::Multiply, node.type, centred(x), centred(x)); });
    return states_[id].rows[row.first] = result;
  }

  Peak peak;
  for (std::int64_t i = 0; i < row.count; ++i) peak.add(at(row, i));
  // Any shift gives the same softmax, so its error counts only where it is the result.
  result.centre = clamped_to_finite(Estimate::exactly(peak.value), node.type);
  if (node.op == Op::Peak) {
    result.centre.error = peak.greatest_error;
  } else if (node.op == Op::Softmax) {
    Total total(node.type);
    for (std::int64_t i = 0; i < row.count; ++i) total.add(apply(Op::Exp, node.type, centred(at(row, i))));
    result.spread = total.result();
  } else {
    Exponentials sum(node.type, result.centre.value.real(), peak.error());
    for (std::int64_t i = 0; i < row.count; ++i) sum.add(at(row, i));
    // For `logsumexp` and `log_softmax`, the spread is the sum's logarithm.
    result.spread = sum.logarithm();
  }
  return states_[id].rows[row.first] = result;
}

Estimate Evaluator::reduction(NodeId id, std::int64_t index) {
  const Node& node = descriptor_.nodes[id];
  const Row row = row_of(node, index, false);
  switch (node.op) {
    case Op::Mean:
    case Op::BoundedMean: {
      Bounds bounds;
      const Estimate plain = mean(row, bounds.noting());
      return node.op == Op::Mean ? bounds.either(plain) : bounds.bounded(plain, node.type);
    }
    case Op::ExpRest: {
      Exponentials sum(node.type, /*peak=*/0, /*peak_error=*/0);
      for (std::int64_t i = 0; i < row.count; ++i) sum.add(at(row, i));
      return sum.rest_beside_fixed_peak();
    }
    case Op::Var: return statistics(id, row).spread;
    case Op::Peak: return statistics(id, row).centre;
    case Op::LogSumExp: {
      const Statistics s = statistics(id, row);
      Estimate sum = apply(Op::Add, node.type, s.spread, s.centre);
      // `x - logsumexp(x)` keeps digits on a device that even this double has rounded away.
      if (s.spread.value.real() != 0 && std::isfinite(sum.value.real()))
        sum.error = std::max(sum.error, epsilon(DType::F64) * std::abs(sum.value.real()));
      return sum;
    }
    case Op::Min:
    case Op::Max: return extreme(row, node.op == Op::Max, false);
    case Op::ArgMin:
    case Op::ArgMax: return extreme(row, node.op == Op::ArgMax, true);
    default: break;
  }
  if (node.op == Op::Sum && ir::is_float(node.type)) {
    Total total(node.type);
    for (std::int64_t i = 0; i < row.count; ++i) total.add(at(row, i));
    return total.result();
  }
  // On bool, wrapping to the type makes a sum `any` and a product `all`.
  const bool multiplies = node.op == Op::Prod || node.op == Op::All;
  const DType from = descriptor_.operand(node).type;
  const DType work = node.type == DType::Bool ? DType::I64 : ir::arithmetic_type(node.type);
  Estimate result = cast({{multiplies ? 1 : 0}}, DType::I64, work);
  PartialProducts partial;
  for (std::int64_t i = 0; i < row.count; ++i) {
    const Estimate x = ir::is_float(node.type) ? at(row, i) : cast(at(row, i), from, node.type);
    result = apply(multiplies ? Op::Multiply : Op::Add, work, result, x);
    if (ir::is_float(work)) partial.add(std::abs(x.value.real()));
    // Another order of multiplication rounds where this one does not.
    if (ir::is_float(work) && std::isfinite(result.value.real())) {
      result.error += std::abs(result.value.real()) * epsilon(work);
    }
  }
  if (partial.may_leave_range(work)) result.error = HUGE_VAL;
  return node.type == DType::Bool ? cast(result, work, node.type) : result;
}

Estimate Evaluator::row_function(NodeId id, std::int64_t index) {
  const Node& node = descriptor_.nodes[id];
  const Extents& shape = states_[id].shape;
  const auto operand = [&](std::size_t which) { return broadcast_at(node.operands[which], shape, index); };
  const auto calculate = [&](Op op, const Estimate& a, const Estimate& b = {}) { return apply(op, node.type, a, b); };
  const Statistics s =
      statistics(id, row_of(node, broadcast_index(states_[node.operands[0]].shape, shape, index), true));
  const Estimate centred = calculate(Op::Subtract, operand(0), s.centre);
  if (node.op == Op::Softmax) return calculate(Op::Divide, calculate(Op::Exp, centred), s.spread);
  if (node.op == Op::LogSoftmax) return calculate(Op::Subtract, centred, s.spread);
  const Estimate deviation = calculate(Op::Sqrt, calculate(Op::Add, s.spread, operand(node.operands.size() - 1)));
  const Estimate scaled = calculate(Op::Multiply, calculate(Op::Divide, centred, deviation), operand(1));
  return node.op == Op::LayerNorm ? calculate(Op::Add, scaled, operand(2)) : scaled;
}

}  // namespace fusion_cache::reference
