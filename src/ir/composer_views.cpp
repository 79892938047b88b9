// Views, in the one spelling that each has in a descriptor. A view that changes nothing leaves no node.

#include <numeric>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/composer.hpp"
#include "ir/indexing.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::ir {
namespace {

constexpr std::int64_t kPastAnyEnd = std::int64_t{1} << 48;

}  // namespace

std::vector<Subscript> expanded(std::vector<Subscript> items, std::size_t rank) {
  const auto count = [&](Subscript::Kind kind) {
    return static_cast<std::size_t>(std::ranges::count(items, kind, &Subscript::kind));
  };
  const std::size_t given =
      count(Subscript::Kind::Range) + count(Subscript::Kind::Index) + count(Subscript::Kind::Tensor);
  if (given > rank) refuse("{} indices are too many for a tensor of rank {}", given, rank);
  if (count(Subscript::Kind::Ellipsis) > 1) refuse("an index can hold '...' only once");
  auto gap = std::ranges::find(items, Subscript::Kind::Ellipsis, &Subscript::kind);
  if (gap != items.end()) gap = items.erase(gap);
  items.insert(gap, rank - given, Subscript{});
  return items;
}

bool has_plain_form(const Shape& shape) {
  return std::ranges::none_of(unclamped(shape),
                              [](const Size& size) { return size.is_constant() && size.constant() < 0; });
}

std::size_t Composer::axis_of(Operand value, std::int64_t axis) const {
  const std::int64_t rank = std::ssize(node(value).shape);
  if (axis < -rank || axis >= rank) {
    refuse("axis {} is out of range for the shape {}", axis, to_string(node(value).shape, graph_.symbol_names));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

Operand Composer::arange(const Size& start, const Size& stop, std::int64_t step) {
  if (step == 0) refuse("'arange' needs a step other than 0");
  const Size count = ceil_divide(step > 0 ? stop - start : start - stop, std::abs(step));
  Operand values{graph_.add(Op::Arange, {}, {}, {count})};
  if (step != 1) values = apply(operation(Op::Multiply), {values, literal(Size(step))});
  return start == 0 ? values : apply(operation(Op::Add), {values, literal(start)});
}

void Composer::assume_unclamped(NodeId view, const Size& exact) {
  const Size plain = exact.unclamped();
  if (plain != exact) assumed_.emplace(view, Condition{Condition::Kind::Equal, exact, plain, Op::Reshape});
}

std::vector<Condition> Composer::assumed_for(const std::vector<NodeId>& values) const {
  std::vector<Condition> conditions = always_assumed_;
  if (assumed_.empty()) return conditions;
  for (const NodeId id : graph_.canonical_order(values)) {
    for (auto [entry, end] = assumed_.equal_range(id); entry != end; ++entry) intern(conditions, entry->second);
  }
  return conditions;
}

bool Composer::assumptions_hold(std::span<const std::int64_t> symbols) const {
  return std::ranges::all_of(assumed_, [&](const auto& entry) { return entry.second.holds(symbols); }) &&
         std::ranges::all_of(always_assumed_, [&](const Condition& condition) { return condition.holds(symbols); });
}

Shape Composer::measure(Operand value) {
  const Shape& exact = node(value).shape;
  if (views_ == Views::Exact || !has_plain_form(exact)) return exact;
  for (const Size& extent : exact) {
    if (const Size plain = extent.unclamped(); plain != extent)
      intern(always_assumed_, Condition{Condition::Kind::Equal, extent, plain, Op::Slice});
  }
  return unclamped(exact);
}

NodeId Composer::pick(NodeId value, std::size_t axis, const Size& index) {
  const Size extent = graph_[value].shape[axis];
  const Size next = index + 1;
  const NodeId plain = graph_.slice(value, axis, index, index == -1 ? std::nullopt : std::optional(next), 1);
  const bool is_one = graph_[plain].shape[axis] == 1;
  if (!is_one && index.is_constant())
    refuse("index {} is out of range for an axis of size {}", index.constant(), extent.to_string(graph_.symbol_names));
  // `x[i:i + 1]` is `x[i]` unless i is -1.
  if (is_one &&
      (index.is_constant() || next == extent || index.is_never_negative() || (-2 - index).is_never_negative()))
    return plain;
  if (is_one && views_ != Views::Exact) {
    assumed_.emplace(plain, Condition{Condition::Kind::Equal, slice_range(graph_[plain], extent).count, 1, Op::Slice});
    return plain;
  }
  // At -1 the slice stops past the end. An index that is out of range still leaves it empty, which `[:1]` refuses.
  const Size is_last = floor_divide(1, next * next + 1);
  return graph_.slice(graph_.slice(value, axis, index, next + is_last * kPastAnyEnd, 1), axis, std::nullopt, 1, 1);
}

Operand Composer::subscript(Operand value, const std::vector<Subscript>& items) {
  Shape shape;
  bool changes_rank = false;
  std::size_t axis = 0;
  for (const Subscript& item : expanded(items, node(value).shape.size())) {
    changes_rank = changes_rank || item.kind != Subscript::Kind::Range;
    if (item.kind == Subscript::Kind::NewAxis) {
      shape.emplace_back(1);
    } else if (item.kind == Subscript::Kind::Index) {
      value.id = pick(value.id, axis++, item.start.value());
    } else {
      value.id = graph_.slice(value.id, axis, item.start, item.stop, item.step);
      shape.push_back(node(value).shape[axis++]);
    }
  }
  if (!changes_rank) return value;
  if (views_ == Views::Exact || !has_plain_form(shape)) return {graph_.reshape(value.id, shape), value.is_literal};
  value.id = graph_.reshape(value.id, unclamped(shape));
  for (const Size& extent : shape) assume_unclamped(value.id, extent);
  return value;
}

Operand Composer::gather(Operand value, const std::vector<Subscript>& items, const std::vector<Term>& tensors) {
  std::vector<Subscript> whole = expanded(items, node(value).shape.size());
  // Beside a tensor, NumPy counts a single index as one too.
  const auto picks = [](const Subscript& item) {
    return item.kind == Subscript::Kind::Tensor || item.kind == Subscript::Kind::Index;
  };
  std::vector<Term> indices;
  std::vector<std::int64_t> picked;
  std::vector<std::int64_t> others;
  for (std::size_t axis = 0, next = 0; axis < whole.size(); ++axis) {
    (picks(whole[axis]) ? picked : others).push_back(static_cast<std::int64_t>(axis));
    if (!picks(whole[axis])) continue;
    indices.push_back(whole[axis].kind == Subscript::Kind::Tensor ? tensors[next++]
                                                                  : term(literal(whole[axis].start.value())));
    whole[axis] = {};
  }
  const Term table = term(subscript(value, whole));
  if (picked.back() - picked.front() + 1 == std::ssize(picked))
    return {ir::gather(table, indices, static_cast<std::size_t>(picked.front())).id()};
  // The shape of indices that stand apart comes first.
  append(picked, others);
  return {ir::gather(table.transposed(picked), indices, 0).id()};
}

Operand Composer::transpose(Operand value, const Axes& order) {
  std::vector<std::int64_t> identity(node(value).shape.size());
  std::iota(identity.begin(), identity.end(), 0);
  std::vector<std::int64_t> axes(identity.rbegin(), identity.rend());
  if (order) axes = mapped(*order, [&](std::int64_t axis) { return static_cast<std::int64_t>(axis_of(value, axis)); });
  return axes == identity ? value : Operand{graph_.add(Op::Transpose, {value.id}, axes), value.is_literal};
}

Operand Composer::reshape(Operand value, const Shape& shape) {
  Shape whole = graph_.completed(value.id, shape);
  const std::size_t open = position_of(shape, Size(-1));
  const std::optional<Size> rest =
      open < shape.size() ? element_count(node(value).shape).divided_exactly(element_count(shape) * -1) : std::nullopt;
  if (rest && views_ == Views::Exact) whole[open] = *rest;
  value.id = graph_.reshape(value.id, whole);
  if (rest) assume_unclamped(value.id, *rest);
  return value;
}

Operand Composer::broadcast_to(Operand value, const Shape& shape) {
  return {graph_.broadcast_to(value.id, shape), value.is_literal};
}

Operand Composer::take(Operand table, Operand indices, std::optional<std::int64_t> axis) {
  if (!axis) table = reshape(table, {-1});
  const auto along = static_cast<std::int64_t>(axis_of(table, axis.value_or(0)));
  return {graph_.add(Op::Take, {settled(table), settled(indices)}, {along})};
}

}  // namespace fusion_cache::ir
