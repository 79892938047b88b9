#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/operators.hpp"
#include "frontend/fuse/promotion.hpp"
#include "ir/indexing.hpp"
#include "ir/windows.hpp"

namespace fusion_cache::frontend {
namespace {

using Item = ir::Subscript;

struct Index {
  std::vector<Item> items;
  std::vector<ir::Term> tensors;  ///< for the items of that kind
};

Item range_of(const ir::Composer& composer, const FuseValue& slice) {
  const std::vector<FuseValue>& parts = *slice.as<List>()->items;
  const auto bound = [&](const FuseValue& value) {
    return value.is_none() ? std::nullopt : std::optional(value.size(composer, "a slice's bound"));
  };
  return {Item::Kind::Range, bound(parts[0]), bound(parts[1]),
          parts[2].is_none() ? 1 : parts[2].integer(composer, "a slice's step")};
}

Index read_index(Context& context, const FuseValue& given) {
  ir::Composer& composer = context.composer;
  Index index;
  const auto read_item = [&](const FuseValue& item) -> Item {
    if (item.as<Ellipsis>() != nullptr) return {Item::Kind::Ellipsis};
    if (item.is_none()) return {Item::Kind::NewAxis};
    if (item.is_slice()) return range_of(composer, item);
    const auto* number = item.as<ir::Operand>();
    if (!item.is_list() && (number == nullptr || (number->is_literal && composer.node(*number).shape.empty()) ||
                            (number->is_weak && context.is_trace())))
      return {Item::Kind::Index, item.size(composer, "an index")};
    index.tensors.push_back(composer.term(context.tensor(item, "an index")));
    return {Item::Kind::Tensor};
  };
  const bool is_tuple = given.is_list() && given.as<List>()->kind == List::Kind::Tuple;
  index.items = mapped(is_tuple ? given.items() : std::vector{given}, read_item);
  return index;
}

bool has_mask(const Index& index) {
  return std::ranges::any_of(index.tensors, [](const ir::Term& tensor) { return tensor.type() == DType::Bool; });
}

FuseValue item_of_list(Context& context, const List& list, const FuseValue& index) {
  const std::vector<FuseValue>& all = *list.items;
  if (!index.is_slice()) {
    const std::int64_t which = index.integer(context.composer, "the index of a list");
    if (which < -std::ssize(all) || which >= std::ssize(all))
      refuse("index {} is outside a list of {}", which, counted(all.size(), "item"));
    return all[static_cast<std::size_t>(which < 0 ? which + std::ssize(all) : which)];
  }
  const Item range = range_of(context.composer, index);
  if (range.step == 0) refuse("a slice needs a step other than 0");
  const auto [first, count, step] = ir::slice_range(range.start, range.stop, range.step, std::ssize(all));
  if (!first.is_constant() || !count.is_constant()) refuse("a slice of a list needs constant bounds");
  context.spend(static_cast<std::size_t>(count.constant()));
  std::vector<FuseValue> picked;
  picked.reserve(static_cast<std::size_t>(count.constant()));
  for (std::int64_t i = 0; i < count.constant(); ++i)
    picked.push_back(all[static_cast<std::size_t>(first.constant() + i * step)]);
  return FuseValue::list(std::move(picked), list.kind);
}

/// `whole` with `part` in the place that the ranges of the axes from `axis` on pick.
ir::Term with_part(const ir::Term& whole, const std::vector<Item>& ranges, std::size_t axis, const ir::Term& part) {
  if (axis == ranges.size()) return part.reshaped(unclamped(whole.shape()));
  const Item& range = ranges[axis];
  const ir::Term old = whole.sliced(axis, range.start, range.stop, range.step);
  const ir::Term fresh = with_part(old, ranges, axis + 1, part);
  if (old.id() == whole.id()) return fresh;
  if (old.extent(axis) == 0) return whole;
  const auto [first, count, step] = ir::slice_range(range.start, range.stop, range.step, whole.extent(axis));
  const ir::Term positions = whole.positions(whole.extent(axis).unclamped());
  const ir::Term distance = positions - positions.size(first.unclamped());
  const ir::Term place = step == 1 ? distance : f("//", distance, positions.size(step));
  ir::Term is_set = (0 <= place) & (place < place.size(count.unclamped()));
  if (step != 1) is_set = is_set & equal(place * place.size(step), distance);
  ir::Shape along(whole.rank() - axis, 1);
  along[0] = positions.extent(0);
  const ir::Term spread = step == 1 ? ir::pad(fresh, axis, first.unclamped(),
                                              (whole.extent(axis) - first - count).unclamped(), fresh.constant(0))
                                    : take(fresh, place, axis);
  return where(is_set.reshaped(along), spread, whole);
}

}  // namespace

FuseValue subscript(Context& context, const FuseValue& whole, const FuseValue& index) {
  if (whole.is_list()) return item_of_list(context, *whole.as<List>(), index);
  const ir::Operand tensor = whole.operand("what is indexed");
  const Index read = read_index(context, index);
  if (has_mask(read))
    refuse("the shape of x[mask] depends on the mask's values, which only a launch knows; write where(mask, x, 0)");
  return {read.tensors.empty() ? context.composer.subscript(tensor, read.items)
                               : context.composer.gather(tensor, read.items, read.tensors)};
}

ir::Operand with_items(Context& context, ir::Operand whole, const FuseValue& index, const FuseValue& value) {
  ir::Composer& composer = context.composer;
  const ir::Term x = composer.term(whole);
  const ir::Operand given = context.tensor(value, "what is assigned");
  const bool has_type = !given.is_literal && composer.node(given).type == x.type();
  ir::Term update = composer.term(has_type ? given : cast(context, given, x.type()));
  const Index read = read_index(context, index);
  if (has_mask(read)) {
    if (read.items.size() > 1 || update.rank() > 0 || read.tensors[0].rank() > x.rank())
      refuse("x[mask] can only be given one number; write where(mask, y, x)");
    ir::Shape shape = part_of(x.shape(), 0, read.tensors[0].rank());
    const ir::Term mask = read.tensors[0].stretched(shape);
    shape.resize(x.rank(), 1);
    return {where(mask.reshaped(shape), update, x).id()};
  }
  if (!read.tensors.empty()) {
    if (read.tensors.size() < read.items.size())
      refuse("an assignment with tensors of indices needs one for each of the first axes, and nothing else");
    return {index_put(x, read.tensors, update, std::nullopt).id()};
  }
  const ir::Shape shape = composer.measure(composer.subscript(whole, read.items));
  while (update.rank() > shape.size() && update.extent(0) == 1)
    update = update.reshaped(part_of(update.shape(), 1, update.rank()));
  std::vector<Item> ranges;
  for (const Item& item : expanded(read.items, x.rank())) {
    if (item.kind == Item::Kind::Range) ranges.push_back(item);
    if (item.kind != Item::Kind::Index) continue;
    const std::int64_t at =
        FuseValue{composer.literal(item.start.value())}.integer(composer, "an index that is assigned to");
    ranges.push_back({Item::Kind::Range, at, at == -1 ? std::nullopt : std::optional<ir::Size>(at + 1)});
  }
  return {with_part(x, ranges, 0, update.stretched(shape)).id()};
}

}  // namespace fusion_cache::frontend
