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

Node slice_node(NodeId value, std::size_t axis, const Subscript& range) {
  const bool has_start = range.start && *range.start != (range.step > 0 ? 0 : -1);
  return {Op::Slice,
          DType::I64,
          {value},
          {static_cast<std::int64_t>(axis), range.step, has_start ? 1 : 0, range.stop ? 1 : 0},
          {has_start ? *range.start : 0, range.stop.value_or(0)}};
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

NodeId Composer::slice(NodeId value, std::size_t axis, const Subscript& range) {
  if (range.step == 0) refuse("a slice needs a step other than 0");
  const Size extent = graph_[value].shape[axis];
  Subscript plain = range;
  if (range.step > 0 && range.stop == extent) plain.stop.reset();
  const SliceRange picked = slice_range(slice_node(value, axis, plain), extent);
  if (picked.first == 0 && picked.count == extent) return value;
  if (extent.is_constant() && picked.first.is_constant() && picked.count.is_constant()) {
    const std::int64_t count = picked.count.constant();
    plain.step = count > 1 ? range.step : 1;
    plain.start = count > 0 ? picked.first : 0;
    plain.stop = *plain.start + (count - 1) * plain.step + (plain.step > 0 ? 1 : -1);
    if (plain.stop == -1 || plain.stop == extent) plain.stop.reset();
  }
  return graph_.add(slice_node(value, axis, plain));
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
    value.id = slice(value.id, axis, item);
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

Operand Composer::reshape(Operand value, Shape shape) {
  if (const std::size_t open = position_of(shape, Size(-1)); open < shape.size()) {
    const Shape& from = node(value).shape;
    const auto rest = element_count(from).unclamped().divided_exactly(element_count(shape) * -1);
    if (!rest || std::ranges::count(shape, Size(-1)) > 1) {
      refuse("'reshape' cannot make {} into {}", to_string(from, graph_.symbol_names),
             to_string(shape, graph_.symbol_names));
    }
    shape[open] = *rest;
  }
  return {graph_.reshape(value.id, shape), value.is_literal};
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
