#include "ir/indexing.hpp"

#include "base/fail.hpp"
#include "ir/windows.hpp"

namespace fusion_cache::ir {
namespace {

Term along(Op op, const std::vector<Term>& operands, std::size_t axis) {
  Graph& graph = operands[0].graph();
  return {graph, graph.add(op, mapped(operands, std::mem_fn(&Term::id)), {static_cast<std::int64_t>(axis)})};
}

/// The shape with `count` axes from `first` on made into one.
Shape merged(const Term& x, std::size_t first, std::size_t count) {
  const Shape from = x.shape();
  if (count == 0 || first + count > from.size())
    refuse("{} indices do not fit a tensor of rank {}", first + count, from.size());
  Shape shape = part_of(from, 0, first);
  shape.push_back(element_count(part_of(from, first, first + count)));
  append(shape, part_of(from, first + count, from.size()));
  return shape;
}

}  // namespace

Term from_start(const Term& index, const Size& extent) {
  if (!is_integer(index.type())) refuse("indices must be integers, not {}", name_of(index.type()));
  if (is_unsigned(index.type()))
    return (index.type() == DType::U64 ? f("minimum", index, 0x1p62) : index).as(DType::I64);
  const Term wide = index.as(DType::I64);
  return where(wide < 0, wide + wide.size(extent), wide);
}

Term take(const Term& x, const Term& indices, std::size_t axis) { return along(Op::Take, {x, indices}, axis); }

Term take_along_axis(const Term& x, const Term& indices, std::size_t axis) {
  return along(Op::TakeAlong, {x, indices}, axis);
}

Term gather(const Term& x, const std::vector<Term>& indices, std::size_t axis) {
  const Term table = x.reshaped(merged(x, axis, indices.size()));
  if (indices.size() == 1) return take(table, indices[0], axis);
  std::optional<Term> flat;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Size extent = x.extent(axis + i);
    const Term index = folded_into(from_start(indices[i], extent), extent, Border::Edge);
    flat = flat ? *flat * index.size(extent) + index : index;
  }
  return take(table, flat.value(), axis);
}

Term scatter(const Term& x, std::size_t axis, const Term& indices, const Term& updates, std::optional<Op> join) {
  return {x.graph(), x.graph().add(Op::Scatter, {x.id(), indices.id(), updates.raised_to(x.rank()).id()},
                                   {static_cast<std::int64_t>(axis), join ? static_cast<std::int64_t>(*join) : 0})};
}

Term index_put(const Term& x, const std::vector<Term>& indices, const Term& updates, std::optional<Op> join) {
  const Shape table = merged(x, 0, indices.size());
  Term flat = from_start(indices[0], x.extent(0));
  Term is_inside = (0 <= flat) & (flat < flat.size(x.extent(0)));
  for (std::size_t i = 1; i < indices.size(); ++i) {
    const Term index = from_start(indices[i], x.extent(i));
    is_inside = is_inside & (0 <= index) & (index < index.size(x.extent(i)));
    flat = flat * index.size(x.extent(i)) + index;
  }
  const Shape rest = part_of(table, 1, table.size());
  Shape all = flat.shape();
  const Size count = element_count(all);
  append(all, rest);
  return scatter(x.reshaped({table[0], element_count(rest)}), 0,
                 where(is_inside, flat, flat.size(table[0])).reshaped({count, 1}),
                 updates.stretched(all).reshaped({count, element_count(rest)}), join)
      .reshaped(x.shape());
}

Term argsort(const Term& x, std::size_t axis, bool descending) {
  return x.view(Op::ArgSort, {static_cast<std::int64_t>(axis), descending ? 1 : 0});
}

Term sort(const Term& x, std::size_t axis, bool descending) {
  return x.extent(axis) == 0 ? x : take_along_axis(x, argsort(x, axis, descending), axis);
}

TopK topk(const Term& x, const Size& k, std::size_t axis, bool largest) {
  const Size extent = x.extent(axis);
  if (k.is_constant() && (k.constant() < 0 || (extent.is_constant() && k.constant() > extent.constant())))
    refuse("'topk' cannot take {} of {} elements", k.constant(), extent.to_string(x.graph().symbol_names));
  Shape shape = x.shape();
  shape[axis] = k;
  const Term indices = argsort(x, axis, largest).sliced(axis, {}, k).reshaped(shape);
  return {extent == 0 ? x : take_along_axis(x, indices, axis), indices};
}

}  // namespace fusion_cache::ir
