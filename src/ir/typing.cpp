#include "ir/typing.hpp"

#include <numeric>
#include <tuple>

#include "base/collections.hpp"
#include "base/fail.hpp"

namespace fusion_cache::ir {
namespace {

/// The type to suggest where two meet.
DType wider_of(DType a, DType b) {
  return std::ranges::max(a, b, {}, [](DType type) {
    const TypeTraits& traits = traits_of(type);
    return std::tuple(traits.type_class, traits.bytes, traits.greatest_finite);
  });
}

/// Of a sum or a product of many elements.
DType total_type(DType type) { return is_float(type) ? type : is_unsigned(type) ? DType::U64 : DType::I64; }

class Inference {
 public:
  Inference(Node& node, const std::vector<Node>& nodes, std::span<const std::string> names,
            std::vector<Condition>& conditions, std::optional<Size>* mismatch)
      : node_(node),
        row_(operation(node.op)),
        nodes_(nodes),
        names_(names),
        conditions_(conditions),
        mismatch_(mismatch) {}

  void run() {
    expect(row_.arity < 0 ? !node_.operands.empty() : std::ssize(node_.operands) == row_.arity);
    for (const NodeId id : node_.operands) expect(id < nodes_.size());
    expect(is_known(node_.type));
    node_.shape.clear();
    switch (row_.category) {
      case Category::Source: source(); break;
      case Category::View: view(); break;
      case Category::Reduction: reduction(); break;
      case Category::Fold: fold(); break;
      case Category::RowFunction: row_function(); break;
      case Category::AlongAxis: along_axis(); break;
      case Category::Product: product(); break;
      case Category::Convolution: convolution(); break;
      case Category::Elementwise: elementwise(); break;
    }
    if (node_.shape.size() > kMaxRank)
      refuse("a tensor can have at most {} axes, not {}", kMaxRank, node_.shape.size());
    // Refuses a shape whose bytes cannot be counted.
    static_cast<void>(element_count(node_.shape) * bytes_of(DType::F64));
  }

 private:
  [[nodiscard]] const Node& operand(std::size_t which = 0) const { return nodes_[node_.operands[which]]; }
  [[nodiscard]] std::string show(const Shape& shape) const { return to_string(shape, names_); }

  void expect(bool well_formed) const {
    if (!well_formed) refuse("a '{}' operation is malformed", row_.name);
  }
  void expect_attributes(std::size_t integers, std::size_t sizes) const {
    expect(node_.integers.size() == integers && node_.sizes.size() == sizes);
  }

  void require_at_most(const Size& left, const Size& right, std::string_view otherwise) {
    if (!left.is_constant() || !right.is_constant()) {
      intern(conditions_, Condition{Condition::Kind::AtMost, left, right, node_.op});
    } else if (left.constant() > right.constant()) {
      refuse("'{}' {}", row_.name, otherwise);
    }
  }

  /// Sizes that differ only where a slice is cut short count as equal, and are compared at launch.
  std::optional<Size> unify(const Size& a, const Size& b) {
    if (a == b) return a;
    if (a.unclamped() != b.unclamped()) {
      if (mismatch_ != nullptr) *mismatch_ = a.unclamped() - b.unclamped();
      return std::nullopt;
    }
    intern(conditions_, Condition{Condition::Kind::Equal, a, b, node_.op});
    return b == b.unclamped() ? b : a;
  }

  Shape broadcast(const Shape& a, const Shape& b) {
    Shape result = a.size() >= b.size() ? a : b;
    for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
      const Size& x = a[a.size() - back];
      const Size& y = b[b.size() - back];
      const std::optional<Size> size = x == 1 ? y : y == 1 ? x : unify(x, y);
      if (!size) {
        refuse("'{}' cannot broadcast {} against {}: {} is not {}", row_.name, show(a), show(b),
               x.unclamped().to_string(names_), y.unclamped().to_string(names_));
      }
      result[result.size() - back] = *size;
    }
    return result;
  }

  /// The type that the operands from `first` on share. An f32 scalar may join narrow floats, which compute in f32.
  [[nodiscard]] DType common_type(std::size_t first = 0) const {
    DType type = operand(first).type;
    for (std::size_t i = first; i < node_.operands.size(); ++i) {
      if (type == DType::F32 && is_narrow_float(operand(i).type)) type = operand(i).type;
    }
    for (std::size_t i = first; i < node_.operands.size(); ++i) {
      const Node& other = operand(i);
      if (other.type != type && !(other.is_host_scalar && other.type == arithmetic_type(type))) {
        refuse("'{}' got both {} and {}; convert one with cast(x, {})", row_.name, name_of(type), name_of(other.type),
               name_of(wider_of(type, other.type)));
      }
    }
    if (!row_.takes(type)) {
      refuse("'{}' does not take {}; convert it with cast(x, {})", row_.name, name_of(type),
             row_.takes(DType::F32) ? "f32" : "i32");
    }
    return type;
  }

  void take_shape_from_sizes() {
    for (const Size& size : node_.sizes) {
      if (!size.as_symbol()) require_at_most(0, size, fmt::format("got the negative size {}", size.constant()));
    }
    node_.shape = node_.sizes;
  }

  void source() {
    expect(row_.takes(node_.type));
    node_.is_host_scalar = node_.op != Op::Tensor && node_.op != Op::Arange;
    if (node_.op == Op::Tensor) {
      take_shape_from_sizes();
    } else if (node_.op == Op::Arange) {
      expect_attributes(0, 1);
      node_.type = DType::I64;
      const Size& count = node_.sizes[0];
      node_.shape = {count.as_symbol() ? count : Size::apply(Size::Kind::NotNegative, count)};
    } else {
      expect_attributes(node_.op == Op::SizeValue ? 0 : 1, node_.op == Op::SizeValue ? 1 : 0);
    }
    if (node_.op == Op::Constant) {
      expect(convert(node_.constant(), node_.type, arithmetic_type(node_.type)) == node_.constant());
    }
  }

  void elementwise() {
    expect_attributes(0, 0);
    if (node_.op == Op::Where && operand().type != DType::Bool) {
      refuse("'where' needs a bool condition, not {}; compare it, as in x != 0", name_of(operand().type));
    }
    if (node_.op != Op::Cast) node_.type = common_type(node_.op == Op::Where ? 1 : 0);
    if (row_.gives_bool) node_.type = DType::Bool;
    broadcast_operands();
    node_.is_host_scalar = std::ranges::all_of(node_.operands, [&](NodeId id) { return nodes_[id].is_host_scalar; });
  }

  void broadcast_operands() {
    for (const NodeId id : node_.operands) node_.shape = broadcast(node_.shape, nodes_[id].shape);
  }

  void view() {
    const Shape& from = operand().shape;
    node_.type = operand().type;
    const bool has_range = node_.op == Op::Slice || node_.op == Op::Unfold;
    if (has_range || node_.op == Op::Concat || node_.op == Op::Take || node_.op == Op::TakeAlong) {
      expect_attributes(has_range ? 4 : 1, has_range ? 2 : 0);
      expect(node_.axis() < from.size());
    }
    switch (node_.op) {
      case Op::Slice: return slice(from);
      case Op::Transpose: return transpose(from);
      case Op::Concat: return concat(from);
      case Op::Take: return take(from);
      case Op::TakeAlong: return take_along(from);
      case Op::Unfold: return unfold(from);
      case Op::Stored: node_.shape = from; return expect_attributes(0, 0);
      default: break;
    }
    expect(node_.integers.empty());
    take_shape_from_sizes();
    const Shape& to = node_.shape;
    if (node_.op == Op::Reshape ? !unify(element_count(from), element_count(to)) : !stretches(from, to)) {
      refuse("'{}' cannot make {} into {}", row_.name, show(from), show(to));
    }
  }

  bool stretches(const Shape& from, const Shape& to) {
    return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                  [&](const Size& a, const Size& b) { return a == 1 || unify(a, b); });
  }

  void slice(const Shape& from) {
    expect(node_.integers[1] != 0 && node_.integers[1] != INT64_MIN);
    for (const std::size_t bound : {0U, 1U})
      expect(node_.integers[2 + bound] == 1 || (node_.integers[2 + bound] == 0 && node_.sizes[bound] == 0));
    node_.shape = from;
    Size& count = node_.shape[node_.axis()];
    count = slice_range(node_, count).count;
    // One element must stay one, since that is what broadcasts.
    if (count.unclamped() == 1) count = *unify(count, 1);
  }

  void transpose(const Shape& from) {
    std::vector<std::int64_t> axes(from.size());
    std::iota(axes.begin(), axes.end(), 0);
    expect(node_.sizes.empty());
    if (!std::is_permutation(axes.begin(), axes.end(), node_.integers.begin(), node_.integers.end())) {
      refuse("'transpose' needs each axis of {} once, and got {}", show(from), to_string(node_.integers));
    }
    node_.shape = mapped(node_.integers, [&](std::int64_t axis) { return from[static_cast<std::size_t>(axis)]; });
  }

  void concat(const Shape& first) {
    node_.type = common_type();
    node_.shape = first;
    for (std::size_t i = 1; i < node_.operands.size(); ++i) {
      const Shape& next = operand(i).shape;
      bool fits = next.size() == first.size();
      for (std::size_t axis = 0; fits && axis < first.size(); ++axis) {
        fits = axis == node_.axis() || unify(first[axis], next[axis]);
      }
      if (!fits) refuse("'concat' cannot join {} and {} along axis {}", show(first), show(next), node_.axis());
      node_.shape[node_.axis()] = node_.shape[node_.axis()] + next[node_.axis()];
    }
  }

  void expect_indices() const {
    if (!is_integer(operand(1).type)) refuse("'{}' needs integer indices, not {}", row_.name, name_of(operand(1).type));
  }

  /// The shape of the first operand, with the axis as long as the indices have it.
  [[nodiscard]] Shape picked_shape() const {
    expect_indices();
    Shape shape = operand().shape;
    if (operand(1).shape.size() != shape.size())
      refuse("'{}' needs indices with as many axes as {}, and got {}", row_.name, show(shape), show(operand(1).shape));
    shape[node_.axis()] = operand(1).shape[node_.axis()];
    return shape;
  }

  void take_along(const Shape& table) {
    node_.shape = broadcast(picked_shape(), operand(1).shape);
    require_at_most(1, table[node_.axis()], "cannot take from an empty axis");
  }

  Size window_count(const Sliding& sliding, const Size& extent) {
    if (sliding.size < 1 || sliding.stride < 1 || sliding.dilation < 1) {
      refuse("'{}' needs a size, a stride and a dilation of at least 1, and got {}, {} and {}", row_.name, sliding.size,
             sliding.stride, sliding.dilation);
    }
    Size count = sliding.count(extent);
    if (!count.is_never_negative()) {
      require_at_most(
          0, count,
          fmt::format("has a window of {}, which is longer than the padded axis of {}", sliding.span().constant(),
                      (extent + sliding.before + sliding.after).to_string(names_)));
    }
    return count;
  }

  void unfold(const Shape& from) {
    node_.type = common_type();
    if (!operand(1).shape.empty()) refuse("a padding's value must be one number, not {}", show(operand(1).shape));
    node_.shape = from;
    node_.shape[node_.axis()] = window_count(sliding_of(node_), from[node_.axis()]);
    node_.shape.emplace_back(node_.integers[1]);
  }

  void convolution() {
    node_.type = common_type();
    const Shape& x = operand(0).shape;
    const Shape& w = operand(1).shape;
    if (x.size() < 3 || x.size() > 5 || w.size() != x.size()) {
      refuse("'conv' needs an input and weights that both have 1, 2 or 3 axes after the first two, and got {} and {}",
             show(x), show(w));
    }
    expect_attributes(2 * x.size() - 3, 2 * x.size() - 4);
    if (!std::all_of(w.begin() + 2, w.end(), std::mem_fn(&Size::is_constant)))
      refuse("'conv' needs a kernel of constant size, and got the weights {}", show(w));
    const std::int64_t groups = node_.integers[0];
    if (groups < 1 || !w[0].divided_exactly(groups) || !unify(x[1], w[1] * groups)) {
      refuse(
          "'conv' with groups={} cannot apply the weights {} to {}: they must be [out, in / groups, ...], and the "
          "groups must divide out",
          groups, show(w), show(x));
    }
    node_.shape = {x[0], w[0]};
    for (const Sliding& sliding : slidings_of(node_, w))
      node_.shape.push_back(window_count(sliding, x[node_.shape.size()]));
  }

  void along_axis() {
    const bool runs = node_.op != Op::ArgSort && node_.op != Op::Scatter;
    expect_attributes(runs ? 1 : 2, 0);
    expect(node_.axis() < operand().shape.size());
    node_.shape = operand().shape;
    node_.type = runs ? total_type(common_type()) : node_.op == Op::ArgSort ? DType::I64 : operand().type;
    if (node_.op == Op::ArgSort) expect(node_.integers[1] == 0 || node_.integers[1] == 1);
    if (node_.op == Op::Scatter) scatter();
  }

  void scatter() {
    const Shape picked = picked_shape();
    const Node& updates = operand(2);
    if (updates.type != node_.type) {
      refuse("a scatter got both {} and {}; convert one with cast(x, {})", name_of(node_.type), name_of(updates.type),
             name_of(wider_of(node_.type, updates.type)));
    }
    for (const Node* part : {&operand(1), &updates}) {
      if (part->shape.size() != picked.size() || !stretches(part->shape, picked))
        refuse("a scatter cannot broadcast {} to {}", show(part->shape), show(picked));
    }
    if (node_.integers[1] == 0) return;
    const Operation& step = operation(static_cast<Op>(node_.integers[1]));
    expect(step.op == Op::Add || step.op == Op::Multiply || step.name == "minimum" || step.name == "maximum");
    if (!step.takes(node_.type)) refuse("a scatter can only replace elements of {}", name_of(node_.type));
  }

  void take(const Shape& table) {
    expect_indices();
    node_.shape = part_of(table, 0, node_.axis());
    append(node_.shape, operand(1).shape);
    append(node_.shape, part_of(table, node_.axis() + 1, table.size()));
    require_at_most(1, table[node_.axis()], "cannot take from an empty axis");
  }

  void check_axes() const {
    const auto& axes = node_.integers;
    expect(!axes.empty() && (axes[0] == 0 || axes[0] == 1) && node_.sizes.empty());
    for (std::size_t i = 1; i < axes.size(); ++i) {
      expect(axes[i] >= (i > 1 ? axes[i - 1] + 1 : 0) && axes[i] < std::ssize(operand().shape));
    }
  }

  void reduction() {
    check_axes();
    const Shape& from = operand().shape;
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      if (!node_.reduces(axis) || node_.keepdims()) node_.shape.push_back(node_.reduces(axis) ? 1 : from[axis]);
    }
    const Op op = node_.op;
    const DType type = common_type();
    node_.type = type;
    if (op == Op::Sum || op == Op::Prod) node_.type = total_type(type);
    if (op == Op::Any || op == Op::All) node_.type = DType::Bool;
    if (op == Op::ArgMin || op == Op::ArgMax) node_.type = DType::I64;
    if (op == Op::Min || op == Op::Max || op == Op::ArgMin || op == Op::ArgMax) {
      require_at_most(1, element_count(reduced_extents(node_, from)), "has no result over an empty axis");
    }
  }

  void fold() {
    expect_attributes(2, 0);
    const Operation& step = operation(static_cast<Op>(node_.integers[0]));
    node_.type = operand().type;
    expect(is_elementwise(step.op) && step.arity == 2 && !step.gives_bool && step.takes(node_.type));
    expect(node_.integers[1] > 0 && !operand().shape.empty());
    node_.shape = part_of(operand().shape, 0, operand().shape.size() - 1);
  }

  void row_function() {
    if (row_.arity == 1) {
      check_axes();
      expect(!node_.keepdims());
    } else {
      expect_attributes(0, 0);
      if (operand().shape.empty()) refuse("'{}' needs a tensor with at least one axis", row_.name);
    }
    node_.type = common_type();
    broadcast_operands();
  }

  void product() {
    expect_attributes(node_.op == Op::Attend ? 2 : 0, 0);
    node_.type = common_type(node_.op == Op::Attend ? 1 : 0);
    if (row_.internal) node_.type = arithmetic_type(node_.type);
    expect(node_.op != Op::Attend || operand().type == node_.type);
    expect(!row_.internal || (operand(0).shape.size() > 1 && operand(1).shape.size() > 1));
    const Shape& a = operand(0).shape;
    const Shape& b = operand(1).shape;
    if (a.empty() || b.empty() || !unify(a.back(), b[b.size() > 1 ? b.size() - 2 : 0])) {
      refuse("'@' cannot multiply {} by {}: the inner sizes must be the same", show(a), show(b));
    }
    const auto batch = [](const Shape& shape) { return part_of(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2); };
    node_.shape = broadcast(batch(a), batch(b));
    if (a.size() > 1) node_.shape.push_back(a[a.size() - 2]);
    if (b.size() > 1) node_.shape.push_back(b.back());
  }

  Node& node_;
  const Operation& row_;
  const std::vector<Node>& nodes_;
  std::span<const std::string> names_;
  std::vector<Condition>& conditions_;
  std::optional<Size>* mismatch_;
};

Shape extents_where(const Node& reduction, const Shape& shape, bool reduced) {
  Shape extents;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduction.reduces(axis) == reduced) extents.push_back(shape[axis]);
  }
  return extents;
}

}  // namespace

void infer_type(Node& node, const std::vector<Node>& nodes, std::span<const std::string> symbol_names,
                std::vector<Condition>& conditions, std::optional<Size>* mismatch) {
  Inference(node, nodes, symbol_names, conditions, mismatch).run();
}

SliceRange slice_range(const Node& slice, const Size& extent) {
  const std::int64_t step = slice.integers[1];
  const auto bound = [&](std::size_t which, const Size& omitted) {
    const auto kind = step > 0 ? Size::Kind::ForwardBound : Size::Kind::BackwardBound;
    return slice.integers[2 + which] != 0 ? Size::apply(kind, slice.sizes[which], extent) : omitted;
  };
  Size first = bound(0, step > 0 ? 0 : extent - 1);
  Size stop = bound(1, step > 0 ? extent : -1);
  // These bounds are clamped only where the slice is empty. Without the clamps, slices of slices keep simple sizes.
  if (step > 0 && !extent.is_constant()) {
    if (slice.sizes[0].is_constant() && slice.sizes[0].constant() >= 0) first = slice.sizes[0];
    if (slice.sizes[1].is_constant() && slice.sizes[1].constant() < 0) stop = extent + slice.sizes[1];
  }
  Size distance = step > 0 ? stop - first : first - stop;
  if (distance != extent) distance = Size::apply(Size::Kind::NotNegative, distance);
  return {first, ceil_divide(distance, std::abs(step)), step};
}

SliceRange slice_range(const std::optional<Size>& start, const std::optional<Size>& stop, std::int64_t step,
                       const Size& extent) {
  return slice_range({Op::Slice, {}, {}, {0, step, start ? 1 : 0, stop ? 1 : 0}, {start.value_or(0), stop.value_or(0)}},
                     extent);
}

Sliding sliding_of(const Node& unfold) {
  return {unfold.integers[1], unfold.integers[2], unfold.integers[3], unfold.sizes[0], unfold.sizes[1]};
}

std::vector<Sliding> slidings_of(const Node& conv, const Shape& weights) {
  return tabulated(weights.size() - 2, [&](std::size_t i) -> Sliding {
    return {weights[i + 2].constant(), conv.integers[2 * i + 1], conv.integers[2 * i + 2], conv.sizes[2 * i],
            conv.sizes[2 * i + 1]};
  });
}

Shape reduced_extents(const Node& reduction, const Shape& operand_shape) {
  return extents_where(reduction, operand_shape, true);
}

Shape kept_extents(const Node& reduction, const Shape& operand_shape) {
  return extents_where(reduction, operand_shape, false);
}

}  // namespace fusion_cache::ir
