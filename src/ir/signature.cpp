#include "ir/signature.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::ir {
namespace {

/// Where `size` has one unknown symbol, gives it the least value at which `size` reaches `actual`.
bool solve(const Size& size, std::int64_t actual, std::span<std::int64_t> values) {
  std::vector<std::uint32_t> unknown = size.symbols();
  std::erase_if(unknown, [&](std::uint32_t symbol) { return values[symbol] >= 0; });
  if (unknown.size() != 1) return false;
  std::int64_t& value = values[unknown[0]];
  const auto at = [&](std::int64_t guess) {
    value = guess;
    return size.evaluate(values);
  };
  constexpr std::int64_t kLargest = std::int64_t{1} << 40;
  const std::int64_t sign = at(0) > actual ? -1 : 1;
  std::int64_t high = 1;
  while (high < kLargest && at(high) * sign < actual * sign) high *= 2;
  std::int64_t low = 0;
  while (low < high) {
    const std::int64_t middle = low + (high - low) / 2;
    if (at(middle) * sign < actual * sign) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  value = low;
  return true;
}

/// Refuses a tensor of another rank, or one with an axis that `visit` rejects.
template <class Visit>
void each_axis(const Signature& signature, Signature::Shapes shapes, std::span<const std::int64_t> values,
               const Visit& visit) {
  for (std::size_t t = 0; t < shapes.size(); ++t) {
    const std::optional<std::span<const std::int64_t>>& shape = shapes[t];
    if (!shape) continue;
    const TensorType& expected = signature.tensor(t);
    bool fits = shape->size() == expected.shape.size();
    for (std::size_t axis = 0; fits && axis < shape->size(); ++axis)
      fits = (*shape)[axis] >= 0 && visit(expected.shape[axis], (*shape)[axis]);
    if (fits) continue;
    const std::string known = signature.describe(values);
    refuse("{}: {} '{}' must have the shape {}{}, but has {}", signature.name,
           t < signature.inputs.size() ? "input" : "output", expected.name,
           to_string(expected.shape, signature.dimensions), known.empty() ? "" : " with " + known, to_string(*shape));
  }
}

/// Most launches need only this one pass. False where an axis is an expression, or something does not fit.
bool bind_plainly(const Signature& signature, Signature::Shapes shapes, std::span<std::int64_t> values) {
  for (std::size_t t = 0; t < shapes.size(); ++t) {
    const Shape& expected = signature.tensor(t).shape;
    const std::optional<std::span<const std::int64_t>>& shape = shapes[t];
    if (!shape || shape->size() != expected.size()) return false;
    for (std::size_t axis = 0; axis < expected.size(); ++axis) {
      const std::int64_t actual = (*shape)[axis];
      if (expected[axis].is_constant() && expected[axis].constant() == actual) continue;
      const std::optional<std::uint32_t> symbol = expected[axis].as_symbol();
      if (!symbol || actual < 0 || (values[*symbol] >= 0 && values[*symbol] != actual)) return false;
      values[*symbol] = actual;
    }
  }
  return !contains(values, -1);
}

std::vector<std::string> numbered(std::string_view prefix, std::size_t count) {
  return tabulated(count, [&](std::size_t i) { return fmt::format("{}{}", prefix, i); });
}

}  // namespace

Names Names::generic(const Descriptor& descriptor) {
  return {"kernel", numbered("in", descriptor.parameter_count), numbered("out", descriptor.outputs.size()),
          numbered("D", descriptor.symbol_count), std::vector<std::optional<Number>>(descriptor.parameter_count)};
}

Signature Signature::of(const Descriptor& descriptor, const Names& names) {
  if (names.parameters.size() != descriptor.parameter_count || names.defaults.size() != descriptor.parameter_count ||
      names.outputs.size() != descriptor.outputs.size() || names.dimensions.size() != descriptor.symbol_count) {
    refuse("the names of {} do not fit its descriptor", names.fusion);
  }
  Signature signature{names.fusion, names.dimensions, {}, {}, {}, descriptor.conditions};
  for (std::size_t i = 0; i < descriptor.parameter_count; ++i) {
    const Node& node = descriptor.nodes[i];
    if (node.op == Op::Tensor) {
      signature.inputs.push_back({names.parameters[i], node.type, node.shape});
    } else {
      signature.scalars.push_back({names.parameters[i], node.type, names.defaults[i]});
    }
  }
  for (std::size_t i = 0; i < descriptor.outputs.size(); ++i) {
    signature.outputs.push_back({names.outputs[i], descriptor.output(i).type, descriptor.output(i).shape});
  }
  return signature;
}

bool Signature::infer(Shapes shapes, std::span<std::int64_t> values) const {
  each_axis(*this, shapes, values, [&](const Size& size, std::int64_t actual) {
    if (const auto symbol = size.as_symbol(); symbol && values[*symbol] < 0) values[*symbol] = actual;
    return true;
  });
  while (contains(values, -1)) {
    bool solved = false;
    each_axis(*this, shapes, values, [&](const Size& size, std::int64_t actual) {
      solved = solve(size, actual, values) || solved;
      return true;
    });
    if (!solved) return false;
  }
  return true;
}

void Signature::bind(Shapes shapes, std::span<std::int64_t> values) const {
  if (bind_plainly(*this, shapes, values)) return check(values);
  if (!infer(shapes, values))
    refuse("{}: the size of dimension {} is not given", name, dimensions[position_of(values, -1)]);
  check(values);
  each_axis(*this, shapes, values,
            [&](const Size& size, std::int64_t actual) { return size.evaluate(values) == actual; });
}

void Signature::check(std::span<const std::int64_t> values) const {
  for (const Condition& condition : conditions) {
    if (condition.holds(values)) continue;
    const bool is_equality = condition.kind == Condition::Kind::Equal;
    refuse("{} cannot run with {}: {} needs the size {} to be {}{}, but it is {}", name, describe(values),
           condition.source == Op::Slice ? "an index" : fmt::format("'{}'", operation(condition.source).name),
           (is_equality ? condition.left : condition.right).to_string(dimensions), is_equality ? "" : "at least ",
           (is_equality ? condition.right : condition.left).evaluate(values),
           (is_equality ? condition.left : condition.right).evaluate(values));
  }
}

bool Signature::accepts(std::span<const std::int64_t> values) const {
  return std::ranges::all_of(conditions, [&](const Condition& condition) { return condition.holds(values); });
}

std::string Signature::describe(std::span<const std::int64_t> values) const {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < dimensions.size(); ++i) {
    if (values[i] >= 0) parts.push_back(fmt::format("{}={}", dimensions[i], values[i]));
  }
  return join(parts);
}

}  // namespace fusion_cache::ir
