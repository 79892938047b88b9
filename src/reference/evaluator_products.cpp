// Matrix products, convolutions and attention.

#include "base/collections.hpp"
#include "ir/attention.hpp"
#include "ir/typing.hpp"
#include "reference/evaluator.hpp"

namespace fusion_cache::reference {
namespace {

/// Lines are forgotten beyond this many elements, which is 128 MB.
constexpr std::size_t kMostKeptInLines = 8 << 20;
/// A term of a dot product takes this much less time than an element of any other operation.
constexpr std::int64_t kTermsPerWork = 16;

/// Allows for one rounding to `type`, of the value or of any multiple of it up to 1.
Estimate freely_rounded(Estimate value, DType type) {
  if (!ir::is_narrow_float(type) || !std::isfinite(value.value.real())) return value;
  const bool is_f16 = type == DType::F16;
  value.error += (is_f16 ? 0x1p-11 : 0x1p-8) * (std::abs(value.value.real()) + value.error) +
                 (is_f16 ? 0x1p-25 : least_normal(type));
  return value;
}

/// From the scores of a row to their softmax. Without a shift, f32 runs out of range near the ends of `exp`.
void weigh(std::vector<Estimate>& row, ir::Weighing weighing, DType value_type) {
  const bool is_shifted = weighing != ir::Weighing::Unshifted;
  if (weighing == ir::Weighing::Guarded &&
      std::ranges::all_of(row, [](const Estimate& score) { return score.value.real() == -HUGE_VAL; })) {
    std::ranges::fill(row, Estimate{});
    return;
  }
  constexpr DType kType = DType::F32;
  double peak = -ir::greatest_finite(kType);
  for (const Estimate& score : row) peak = std::fmax(peak, score.value.real());
  const bool is_near_the_ends = !is_shifted && std::abs(peak) > 70 && std::abs(peak) < 106;
  Total total(kType);
  for (Estimate& x : row) {
    x = apply(ir::Op::Exp, kType, is_shifted ? apply(ir::Op::Subtract, kType, x, Estimate::exactly(peak)) : x);
    total.add(x);
  }
  const Estimate sum = total.result();
  for (Estimate& x : row) {
    x = freely_rounded(apply(ir::Op::Divide, kType, x, sum), value_type);
    if (is_near_the_ends) x.error = HUGE_VAL;
  }
}

/// The same as a `Total` of products by `apply`, at a speed that suits the million terms behind a row of attention.
Estimate quick_dot(const std::vector<Estimate>& a, const std::vector<Estimate>& b) {
  Total total(DType::F32);
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double x = a[i].value.real();
    const double y = b[i].value.real();
    const double error = a[i].error * std::abs(y) + b[i].error * std::abs(x) + a[i].error * b[i].error;
    if (const double term = x * y; std::abs(term) + error < 0x1p127) {
      total.add(term, error + epsilon(DType::F32) * (std::abs(term) + error) + least_normal(DType::F32));
    } else {
      total.add(apply(ir::Op::Multiply, DType::F32, a[i], b[i]));
    }
  }
  return total.result();
}

/// A sum of products, of floats or of integers.
class Dot {
 public:
  explicit Dot(DType type) : type_(type), total_(type) {}

  void add(const Estimate& a, const Estimate& b) {
    const Estimate term = apply(ir::Op::Multiply, type_, a, b);
    if (ir::is_float(type_)) return total_.add(term);
    whole_ = apply(ir::Op::Add, type_, whole_, term);
  }
  [[nodiscard]] Estimate result() const { return ir::is_float(type_) ? total_.result() : whole_; }

 private:
  DType type_;
  Total total_;
  Estimate whole_;
};

}  // namespace

Estimate Evaluator::factor(ir::NodeId id, std::size_t which, std::int64_t position) {
  const ir::Node& node = descriptor_.nodes[id];
  const DType type = descriptor_.operand(node).type;
  const Estimate value = at(node.operands[which], position);
  if (!ir::is_narrow_float(type) || descriptor_.operand(node, which).is_parameter()) return value;
  const Estimate rounded = cast(value, type, type);
  // Once for the rounding that is left out, and once for the one that takes its place.
  return states_[id].rounds_freely.at(which) ? freely_rounded(freely_rounded(rounded, type), type) : rounded;
}

void Evaluator::note_attention() {
  const auto is_scaled = [&](ir::NodeId id) {
    while (ir::is_plain_view(descriptor_.nodes[id])) id = descriptor_.nodes[id].operands[0];
    const ir::Op op = descriptor_.nodes[id].op;
    return op == ir::Op::Multiply || op == ir::Op::Divide;
  };
  for (const ir::Attention& attention : ir::find_attention(descriptor_)) {
    states_[attention.weighting].rounds_freely[0] = true;
    const std::vector<ir::NodeId>& factors = descriptor_.nodes[attention.product].operands;
    states_[attention.product].rounds_freely = {is_scaled(factors[0]), is_scaled(factors[1])};
  }
}

const Evaluator::Line& Evaluator::line(ir::NodeId id, std::size_t which, std::int64_t first, std::int64_t step) {
  auto& lines = states_[id].lines.at(which);
  if (const auto known = lines.find(first); known != lines.end()) return known->second;
  const ir::Node& node = descriptor_.nodes[id];
  const DType type = descriptor_.operand(node, which).type;
  const bool rounds = ir::is_narrow_float(type) && !descriptor_.operand(node, which).is_parameter();
  Line elements = tabulated(states_[node.operands[0]].shape.back(), [&](std::int64_t k) {
    const Estimate value = at(node.operands[which], first + k * step);
    return rounds ? cast(value, type, type) : value;
  });
  if (node.op == ir::Op::Attend && which == 0)
    weigh(elements, static_cast<ir::Weighing>(node.integers[0]), descriptor_.operand(node, 1).type);
  if (kept_in_lines_ > kMostKeptInLines) {
    for (const auto& [start, kept] : lines) kept_in_lines_ -= kept.size();
    lines.clear();
  }
  kept_in_lines_ += elements.size();
  return lines[first] = std::move(elements);
}

Estimate Evaluator::product(ir::NodeId id, std::int64_t index) {
  const ir::Node& node = descriptor_.nodes[id];
  const std::span<const std::int64_t> a = states_[node.operands[0]].shape;
  const std::span<const std::int64_t> b = states_[node.operands[1]].shape;
  const std::int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
  const std::int64_t depth = a.back();
  const std::int64_t columns = b.size() > 1 ? b.back() : 1;
  const auto batch_axes = [](std::span<const std::int64_t> shape) {
    return shape.first(std::max<std::size_t>(shape.size(), 2) - 2);
  };
  const auto batches = std::span(states_[id].shape).first(std::max(batch_axes(a).size(), batch_axes(b).size()));
  const std::int64_t batch = index / columns / rows;
  const std::int64_t a_first = (broadcast_index(batch_axes(a), batches, batch) * rows + index / columns % rows) * depth;
  const std::int64_t b_first = broadcast_index(batch_axes(b), batches, batch) * depth * columns + index % columns;

  if (node.op == ir::Op::Scores || node.op == ir::Op::Attend) {
    work_ += depth / kTermsPerWork;
    return quick_dot(line(id, 0, a_first, 1), line(id, 1, b_first, columns));
  }
  Dot dot(node.type);
  for (std::int64_t k = 0; k < depth; ++k) dot.add(factor(id, 0, a_first + k), factor(id, 1, b_first + k * columns));
  return dot.result();
}

Estimate Evaluator::convolution(ir::NodeId id, std::int64_t index) {
  const ir::Node& node = descriptor_.nodes[id];
  const Extents& x = states_[node.operands[0]].shape;
  const Extents& w = states_[node.operands[1]].shape;
  const Extents& y = states_[id].shape;
  const std::vector<ir::Sliding> slidings = slidings_of(node, descriptor_.operand(node, 1).shape);
  const auto area = [](const Extents& shape) { return product_of(std::span(shape).subspan(2)); };
  const std::int64_t out = index / area(y) % y[1];
  const std::int64_t first_in = index / area(y) / y[1] * x[1] + out / (y[1] / node.integers[0]) * w[1];
  Dot dot(node.type);
  for (std::int64_t tap = 0; tap < area(w); ++tap) {
    bool is_inside = true;
    std::int64_t pixel = 0;
    for (std::size_t axis = 2; axis < x.size(); ++axis) {
      const auto digit = [&](std::int64_t number, const Extents& shape) {
        return number / product_of(std::span(shape).subspan(axis + 1)) % shape[axis];
      };
      const ir::Sliding& sliding = slidings[axis - 2];
      const std::int64_t position =
          digit(index, y) * sliding.stride + digit(tap, w) * sliding.dilation - sliding.before.evaluate(sizes_);
      is_inside = is_inside && position >= 0 && position < x[axis];
      pixel = pixel * x[axis] + position;
    }
    for (std::int64_t in = 0; in < w[1]; ++in) {
      dot.add(is_inside ? factor(id, 0, (first_in + in) * area(x) + pixel) : Estimate{},
              factor(id, 1, (out * w[1] + in) * area(w) + tap));
    }
  }
  return dot.result();
}

}  // namespace fusion_cache::reference
