#include "onnx/call.hpp"

#include "base/fail.hpp"

namespace fusion_cache::onnx {

ir::Term Call::operator[](std::size_t input) const {
  if (!has(input)) refuse("its input {} is missing", input);
  return *inputs_[input];
}

const Attribute* Call::attribute(const std::string& name) const {
  const auto found = node_.attributes.find(name);
  return found == node_.attributes.end() ? nullptr : &found->second;
}

std::int64_t Call::integer(const std::string& name, std::optional<std::int64_t> otherwise) const {
  const Attribute* given = attribute(name);
  if (given == nullptr && otherwise) return *otherwise;
  if (given == nullptr || given->integers.size() != 1) refuse("it needs one integer as its attribute '{}'", name);
  return given->integers[0];
}

double Call::real(const std::string& name, double otherwise) const {
  const Attribute* given = attribute(name);
  if (given != nullptr && given->reals.size() != 1) refuse("it needs one float as its attribute '{}'", name);
  return given != nullptr ? given->reals[0] : otherwise;
}

std::optional<ir::Shape> Call::sizes(const std::string& name, std::size_t input) const {
  expect_one_of(name, input);
  if (const Attribute* given = attribute(name)) return ir::Shape(given->integers.begin(), given->integers.end());
  if (!has(input)) return std::nullopt;
  if (!ir::is_integer((*this)[input].type())) refuse("its input '{}' must hold integers", name);
  return mapped(folder.fold((*this)[input].id()), std::mem_fn(&Folder::Element::as_size));
}

std::optional<Integers> Call::integers(const std::string& name, std::size_t input) const {
  const std::optional<ir::Shape> given = sizes(name, input);
  if (!given) return std::nullopt;
  if (!std::ranges::all_of(*given, &ir::Size::is_constant)) refuse("its input '{}' depends on a named dimension", name);
  return evaluate(*given, {});
}

Folder::Element Call::only_element(std::size_t input) const {
  const Folder::Elements& elements = folder.fold((*this)[input].id());
  if (elements.size() != 1) refuse("its input {} must have one element, not {}", input, elements.size());
  return elements[0];
}

void Call::expect_one_of(const std::string& name, std::size_t input) const {
  if (attribute(name) != nullptr && has(input)) refuse("it has both the attribute '{}' and its input {}", name, input);
}

DType Call::stashed(DType type) const {
  return ir::is_float(type) && element_type(integer("stash_type", 1)) == DType::F64 ? DType::F64 : type;
}

ir::Shape Call::plain_shape(const ir::Term& x) const {
  return mapped(x.shape(), [&](const ir::Size& extent) {
    ir::Size plain = extent.unclamped();
    if (plain != extent) assumptions.push_back({ir::Condition::Kind::Equal, extent, plain, ir::Op::Slice});
    return plain;
  });
}

std::size_t axis_in(std::size_t rank, std::int64_t axis) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) refuse("axis {} is out of range for rank {}", axis, rank);
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Integers axes_in(std::size_t rank, const Integers& axes) {
  Integers sorted;
  for (const std::int64_t axis : axes) intern(sorted, static_cast<std::int64_t>(axis_in(rank, axis)));
  std::ranges::sort(sorted);
  return sorted;
}

Integers axes_from(std::size_t first, std::size_t rank) {
  Integers axes;
  for (std::size_t axis = first; axis < rank; ++axis) axes.push_back(static_cast<std::int64_t>(axis));
  return axes;
}

const Operators& operators() {
  static const Operators kAll = [] {
    Operators all = elementwise_operators();
    all.merge(row_operators());
    all.merge(view_operators());
    return all;
  }();
  return kAll;
}

}  // namespace fusion_cache::onnx
