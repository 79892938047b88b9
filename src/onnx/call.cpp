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

std::vector<double> Call::reals(const std::string& name, std::size_t input) const {
  expect_one_of(name, input);
  if (const Attribute* given = attribute(name)) return given->reals;
  if (!has(input)) return {};
  const ir::Term values = (*this)[input];
  if (!ir::is_float(values.type())) refuse("its input '{}' must hold floats", name);
  return mapped(folder.fold(values.id()), [](const Folder::Element& element) { return element.number.real(); });
}

std::size_t Call::axis(std::int64_t otherwise) const { return axis_in((*this)[0].rank(), integer("axis", otherwise)); }

ir::Term Call::with_rank(std::size_t input, std::size_t rank) const {
  const ir::Term x = (*this)[input];
  if (x.rank() != rank)
    refuse("its input {} must have {} axes, and has the shape {}", input, rank,
           to_string(x.shape(), graph.symbol_names));
  return x;
}

void Call::refuse_inputs(const std::vector<std::size_t>& inputs) const {
  for (const std::size_t input : inputs) {
    if (has(input)) throw Unsupported(fmt::format("its input {}, '{}', is not supported", input, node_.inputs[input]));
  }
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
    for (const auto family : {attention_operators, indexing_operators, quantised_operators, row_operators,
                              sampling_operators, view_operators, window_operators})
      all.merge(family());
    return all;
  }();
  return kAll;
}

}  // namespace fusion_cache::onnx
