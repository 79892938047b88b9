// Views, in the one spelling that each has in a descriptor. A view that changes nothing leaves no node.

#include <numeric>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/composer.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::ir {
namespace {

using Kind = Subscript::Kind;

Shape unclamped(const Shape& shape) {
  return mapped(shape, [](const Size& size) { return size.unclamped(); });
}

/// The items with `...` and the omitted axes at the end written out.
std::vector<Subscript> expanded(std::vector<Subscript> items, std::size_t rank) {
  const auto count = [&](Kind kind) {
    return static_cast<std::size_t>(std::ranges::count(items, kind, &Subscript::kind));
  };
  const std::size_t given = count(Kind::Range) + count(Kind::Index);
  if (given > rank) refuse("{} indices are too many for a tensor of rank {}", given, rank);
  if (count(Kind::Ellipsis) > 1) refuse("an index can hold '...' only once");
  auto gap = std::ranges::find(items, Kind::Ellipsis, &Subscript::kind);
  if (gap != items.end()) gap = items.erase(gap);
  items.insert(gap, rank - given, Subscript{});
  return items;
}

}  // namespace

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

Operand Composer::subscript(Operand value, const std::vector<Subscript>& items) {
  Shape shape;
  bool changes_rank = false;
  std::size_t axis = 0;
  for (Subscript item : expanded(items, node(value).shape.size())) {
    changes_rank = changes_rank || item.kind != Kind::Range;
    if (item.kind == Kind::NewAxis) {
      shape.emplace_back(1);
      continue;
    }
    const Size extent = node(value).shape[axis];
    if (item.kind == Kind::Index && item.start != -1) item.stop = *item.start + 1;
    value.id = graph_.slice(value.id, axis, item.start, item.stop, item.step);
    const Size& picked = node(value).shape[axis++];
    if (item.kind == Kind::Range) shape.push_back(picked);
    if (item.kind == Kind::Index && picked != 1) {
      refuse("index {} is out of range for an axis of size {}", item.start->to_string(graph_.symbol_names),
             extent.to_string(graph_.symbol_names));
    }
  }
  return changes_rank ? Operand{graph_.reshape(value.id, unclamped(shape)), value.is_literal} : value;
}

Operand Composer::transpose(Operand value, const Axes& order) {
  std::vector<std::int64_t> identity(node(value).shape.size());
  std::iota(identity.begin(), identity.end(), 0);
  std::vector<std::int64_t> axes(identity.rbegin(), identity.rend());
  if (order) axes = mapped(*order, [&](std::int64_t axis) { return static_cast<std::int64_t>(axis_of(value, axis)); });
  return axes == identity ? value : Operand{graph_.add(Op::Transpose, {value.id}, axes), value.is_literal};
}

Operand Composer::reshape(Operand value, const Shape& shape) {
  return {graph_.reshape(value.id, graph_.completed(value.id, shape)), value.is_literal};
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
