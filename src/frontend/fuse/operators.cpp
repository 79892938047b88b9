#include "frontend/fuse/operators.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "frontend/fuse/promotion.hpp"

namespace fusion_cache::frontend {
namespace {

bool is_operand(const FuseValue& value) { return value.as<ir::Operand>() != nullptr; }

bool are_equal(Context& context, const FuseValue& a, const FuseValue& b) {
  context.spend(1);
  if (a.content.index() != b.content.index()) return false;
  if (is_operand(a)) return context.truth(apply_operator(context, "==", {a, b}));
  if (const auto* list = a.as<List>()) {
    return std::ranges::equal(*list->items, *b.as<List>()->items,
                              [&](const FuseValue& x, const FuseValue& y) { return are_equal(context, x, y); });
  }
  if (const auto* type = a.as<DType>()) return *type == *b.as<DType>();
  return a.as<std::string>() == nullptr || *a.as<std::string>() == *b.as<std::string>();
}

/// Nothing where the operator is one on tensors.
std::optional<bool> test(Context& context, const std::string& symbol, const FuseValue& a, const FuseValue& b) {
  if (symbol == "is" || symbol == "is not") {
    if (!a.is_none() && !b.is_none()) refuse("Python's 'is' can only compare with None");
    return (a.is_none() && b.is_none()) == (symbol == "is");
  }
  if (symbol == "in" || symbol == "not in") {
    if (!b.is_list()) refuse("Python's 'in' needs a list on its right");
    const auto is_it = [&](const FuseValue& item) { return are_equal(context, a, item); };
    return std::ranges::any_of(*b.as<List>()->items, is_it) == (symbol == "in");
  }
  const auto is_tensor = [](const FuseValue& value) {
    return is_operand(value) && !value.as<ir::Operand>()->is_literal;
  };
  const bool are_tensors =
      (is_operand(a) && is_operand(b)) || (is_tensor(a) && b.is_list()) || (a.is_list() && is_tensor(b));
  if ((symbol != "==" && symbol != "!=") || are_tensors) return std::nullopt;
  return are_equal(context, a, b) == (symbol == "==");
}

/// Python's `+` and `*` of lists.
std::optional<FuseValue> joined_lists(Context& context, const std::string& symbol, const FuseValue& a,
                                      const FuseValue& b) {
  if (!a.is_list()) return b.is_list() && symbol == "*" ? joined_lists(context, symbol, b, a) : std::nullopt;
  const List& list = *a.as<List>();
  std::vector<FuseValue> items;
  const auto add = [&](const List& part) {
    context.spend(part.items->size() + 1);
    append(items, *part.items);
  };
  if (symbol == "+" && b.is_list()) {
    add(list);
    add(*b.as<List>());
  } else if (symbol == "*" && is_operand(b) && context.composer.as_size(*b.as<ir::Operand>())) {
    for (std::int64_t left = b.integer(context.composer, "what a list is repeated by"); left > 0; --left) add(list);
  } else {
    return std::nullopt;
  }
  return FuseValue::list(std::move(items), list.kind);
}

}  // namespace

FuseValue apply_operator(Context& context, const std::string& symbol, const std::vector<FuseValue>& operands) {
  if (symbol == "not") return context.number(!context.truth(operands[0]));
  if (operands.size() == 2) {
    if (const std::optional<bool> holds = test(context, symbol, operands[0], operands[1]))
      return context.number(*holds);
    if (std::optional<FuseValue> list = joined_lists(context, symbol, operands[0], operands[1])) return *list;
  }
  const auto values =
      mapped(operands, [&](const FuseValue& value) { return context.tensor(value, "an operand of '" + symbol + "'"); });
  if (symbol == "+" && values.size() == 1) return {values[0]};
  const ir::Operation* row = ir::find_operation(symbol, static_cast<int>(values.size()));
  if (row == nullptr) refuse("Python's '{}' cannot be used here", symbol);
  return {apply_promoted(context, *row, values)};
}

std::vector<FuseValue> iterated(Context& context, const FuseValue& value) {
  if (value.is_list()) {
    context.spend(value.as<List>()->items->size());
    return value.items();
  }
  const ir::Shape shape = context.composer.measure(value.operand("what a loop runs over"));
  if (shape.empty()) refuse("a number has no items");
  if (!shape[0].is_constant()) refuse("a loop over a tensor needs a first axis of constant size");
  context.spend(static_cast<std::size_t>(shape[0].constant()));
  return tabulated(shape[0].constant(),
                   [&](std::int64_t row) { return subscript(context, value, context.number(row)); });
}

}  // namespace fusion_cache::frontend
