// Operators that make, move or pick elements without computing on them.

#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "onnx/call.hpp"

namespace fusion_cache::onnx {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Term;

Term size_value(const Call& c, const Size& size) { return c.term(c.graph.size_value(size, DType::I64)); }

Terms shape(const Call& c) {
  const Shape all = c.plain_shape(c[0]);
  const auto bound = [&](const char* name, std::int64_t otherwise) {
    return static_cast<std::size_t>(apply(Size::Kind::ForwardBound, c.integer(name, otherwise), std::ssize(all)));
  };
  const Shape part = part_of(all, std::min(bound("start", 0), bound("end", INT64_MAX)), bound("end", INT64_MAX));
  return {c.term(c.folder.spell(mapped(part, Folder::Element::of), DType::I64, {std::ssize(part)}))};
}

/// In the target of a Reshape, a 0 stands for the input's size, unless an empty input would then not fit.
Shape with_zeros_copied(const Shape& to, const Shape& from) {
  Shape copied = to;
  for (std::size_t axis = 0; axis < std::min(to.size(), from.size()); ++axis) {
    if (to[axis] == 0) copied[axis] = from[axis];
  }
  return contains(from, 0) && !contains(copied, 0) && !contains(copied, -1) ? to : copied;
}

Terms reshape(const Call& c) {
  const Shape from = c.plain_shape(c[0]);
  Shape to = required(c.sizes("shape", 1), "shape");
  if (c.integer("allowzero", 0) == 0) {
    to = with_zeros_copied(to, from);
    // A computed size may come to 0 as well, and then the input's must be 0 too.
    for (std::size_t axis = 0; axis < std::min(to.size(), from.size()); ++axis) {
      if (to[axis].is_constant() || to[axis] == from[axis]) continue;
      const Size is_zero = Size::apply(Size::Kind::NotNegative, 1 - to[axis]);
      c.assumptions.push_back({ir::Condition::Kind::Equal, is_zero * from[axis], 0, ir::Op::Reshape});
    }
  }
  if (contains(from, 0) && contains(to, 0) && std::ranges::count(to, Size(-1)) == 1) {
    // Any size would fit. The axes that are not empty give the one that the model has at other sizes.
    const auto count = [](Shape shape) {
      std::erase(shape, 0);
      return element_count(shape);
    };
    to[position_of(to, Size(-1))] = count(from).divided_exactly(count(to) * -1).value_or(-1);
  }
  // If the rest cannot be worked out, the likely cause is a batch that has another name in another input.
  if (!from.empty() && !to.empty() && from[0].as_symbol() && to[0].as_symbol() && from[0] != to[0])
    c.graph.mismatch = from[0] - to[0];
  return {c[0].reshaped(c.graph.completed(c[0].id(), to))};
}

Terms flatten(const Call& c) {
  const Shape from = c.plain_shape(c[0]);
  const std::size_t axis =
      c.integer("axis", 1) == std::ssize(from) ? from.size() : axis_in(from.size(), c.integer("axis", 1));
  return {c[0].reshaped({element_count(std::span(from).first(axis)), element_count(std::span(from).subspan(axis))})};
}

Terms squeeze(const Call& c) {
  Shape shape = c.plain_shape(c[0]);
  const Integers axes = axes_in(shape.size(), c.integers("axes", 1).value_or(Integers()));
  if (axes.empty() && !std::ranges::all_of(shape, &Size::is_constant))
    refuse("without axes, its rank depends on named dimensions");
  if (axes.empty()) std::erase(shape, 1);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return {c[0].reshaped(shape)};
}

Terms unsqueeze(const Call& c) {
  Shape shape = c.plain_shape(c[0]);
  const Integers given = required(c.integers("axes", 1), "axes");
  const Integers axes = axes_in(shape.size() + given.size(), given);
  if (axes.size() != given.size()) refuse("it names an axis twice");
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {c[0].reshaped(shape)};
}

Terms transpose(const Call& c) {
  const Integers identity = axes_from(0, c[0].shape().size());
  return {
      c[0].view(Op::Transpose, c.integers("perm", SIZE_MAX).value_or(Integers(identity.rbegin(), identity.rend())))};
}

Terms expand(const Call& c) {
  const Shape from = c.plain_shape(c[0]);
  Shape to = required(c.sizes("shape", 1), "shape");
  if (to.size() < from.size()) to.insert(to.begin(), from.size() - to.size(), 1);
  std::transform(from.rbegin(), from.rend(), to.rbegin(), to.rbegin(),
                 [](const Size& own, const Size& wanted) { return wanted == 1 ? own : wanted; });
  return {c[0].stretched(to)};
}

Terms tile(const Call& c) {
  const Shape repeats = required(c.sizes("repeats", 1), "repeats");
  if (repeats.size() != c[0].shape().size()) refuse("it needs a count for each axis");
  Term x = c[0];
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = c.plain_shape(x);
    const Size before = element_count(std::span(shape).first(axis));
    const Size block = element_count(std::span(shape).subspan(axis));
    shape[axis] = shape[axis] * repeats[axis];
    x = x.reshaped({before, 1, block}).stretched({before, repeats[axis], block}).reshaped(shape);
  }
  return {x};
}

Terms slice(const Call& c) {
  // Exporters write the ends of the integers for "all the way".
  constexpr std::int64_t kFar = INT32_MAX;
  const Shape starts = required(c.sizes("starts", 1), "starts");
  const Shape ends = required(c.sizes("ends", 2), "ends");
  const Integers axes = c.integers("axes", 3).value_or(axes_from(0, starts.size()));
  const Integers steps = c.integers("steps", 4).value_or(Integers(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    refuse("its starts, ends, axes and steps differ in length");
  Term x = c[0];
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const auto bound = [&](const Size& given, bool is_open_upwards) -> std::optional<Size> {
      if (!given.is_constant()) return given;
      if (is_open_upwards ? given.constant() >= kFar : given.constant() <= -kFar) return std::nullopt;
      return std::clamp(given.constant(), -kFar, kFar);
    };
    const std::size_t axis = axis_in(x.shape().size(), axes[i]);
    const Size extent = x.shape()[axis];
    // Backwards from before the first element, NumPy takes nothing and ONNX takes that element.
    const bool starts_before =
        starts[i].is_constant() && extent.is_constant() && starts[i].constant() < -extent.constant();
    x = c.slice(x, axis, bound(starts_before ? 0 : starts[i], steps[i] < 0), bound(ends[i], steps[i] > 0),
                std::clamp(steps[i], -kFar, kFar));
  }
  // Plain sizes keep the kernels' indices simple.
  return {x.reshaped(c.plain_shape(x))};
}

Terms split_parts(const Call& c) {
  const std::size_t axis = axis_in(c[0].shape().size(), c.integer("axis", 0));
  const Size extent = c.plain_shape(c[0])[axis];
  const auto count = static_cast<std::int64_t>(c.output_count());
  Shape lengths(c.output_count(), ceil_divide(extent, count));
  if (count > 0) lengths.back() = extent - lengths[0] * (count - 1);
  const std::optional<Shape> given = c.sizes("split", 1);
  if (given && c.attribute("num_outputs") != nullptr) refuse("it has both 'split' and the attribute 'num_outputs'");
  if (c.integer("num_outputs", count) != count)
    refuse("its attribute 'num_outputs' is {}, but it has {}", c.integer("num_outputs"),
           counted(c.output_count(), "output"));
  lengths = given.value_or(lengths);
  if (lengths.size() != c.output_count())
    refuse("its 'split' lists {}, but it has {}", counted(lengths.size(), "part"), counted(c.output_count(), "output"));
  Terms parts;
  Size start = 0;
  for (const Size& length : lengths) {
    Shape shape = c.plain_shape(c[0]);
    shape[axis] = length;
    parts.push_back(c.slice(c[0], axis, start, start + length).reshaped(shape));
    start = start + length;
  }
  if (start != extent) refuse("its parts do not add up to the axis");
  return parts;
}

Terms concat(const Call& c) {
  const auto axis = static_cast<std::int64_t>(axis_in(c[0].shape().size(), c.integer("axis")));
  std::vector<ir::NodeId> parts;
  while (parts.size() < c.input_count()) parts.push_back(c[parts.size()].id());
  return {parts.size() == 1 ? c[0] : c.term(c.graph.add(Op::Concat, parts, {axis}))};
}

Terms gather(const Call& c) {
  const std::size_t axis = axis_in(c[0].shape().size(), c.integer("axis", 0));
  const ir::Node indices = c.graph[c[1].id()];
  Shape shape = c.plain_shape(c[0]);
  if (shape[axis] == 0 && contains(indices.shape, 0)) {
    const auto place = shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    shape.insert(place, indices.shape.begin(), indices.shape.end());
    return {c[0].reshaped(shape)};
  }
  // One constant index is a view, which kernels can read in vectors.
  if (indices.op == Op::Constant && ir::is_signed(indices.type)) {
    const std::int64_t index = indices.constant().bits;
    if (shape[axis].is_constant()) check_index(index, shape[axis].constant());
    shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    return {c.slice(c[0], axis, index, index == -1 ? std::nullopt : std::optional(Size(index) + 1)).reshaped(shape)};
  }
  return {c.term(c.graph.add(Op::Take, {c[0].id(), c[1].id()}, {static_cast<std::int64_t>(axis)}))};
}

Terms range(const Call& c) {
  const DType type = c[0].type();
  const auto [start, limit, delta] = std::tuple(c.only_element(0), c.only_element(1), c.only_element(2));
  if (delta.size || delta.number.as_double(type) == 0) refuse("its delta must be a constant other than 0");
  Size count;
  if (ir::is_float(type)) {
    const double steps = std::ceil((limit.number.real() - start.number.real()) / delta.number.real());
    count = convert(ir::Number::of_real(steps), DType::F64, DType::I64).bits;
  } else {
    const std::int64_t sign = delta.number.bits > 0 ? 1 : -1;
    count = ceil_divide((limit.as_size() - start.as_size()) * sign, delta.as_size() * sign);
  }
  const Term positions = c.arange(count);
  // A narrow float counts exactly only so far.
  const bool outgrows = ir::is_narrow_float(type) && count.constant() - 1 > (type == DType::F16 ? 2048 : 256);
  const DType wide = ir::is_narrow_float(type) ? c.stashed(outgrows ? DType::F32 : type) : type;
  return {
      (positions.reshaped(c.plain_shape(positions)).as(wide) * c[2].reshaped({}).as(wide) + c[0].reshaped({}).as(wide))
          .as(type)};
}

Terms trilu(const Call& c) {
  const Shape shape = c[0].shape();
  if (shape.size() < 2) refuse("it needs matrices");
  const Size& rows = shape[shape.size() - 2];
  const Term diagonal = c.arange(shape.back()).reshaped({shape.back()}) - c.arange(rows).reshaped({rows, 1});
  const Term k = c.has(1) ? c[1].reshaped({}) : size_value(c, 0);
  return {where(c.integer("upper", 1) != 0 ? k <= diagonal : diagonal <= k, c[0], 0)};
}

Terms eye_like(const Call& c) {
  const Term x = c.with_rank(0, 2);
  const Term is_one = equal(x.positions(x.extent(1)) - x.positions(x.extent(0), 1), size_value(c, c.integer("k", 0)));
  return {is_one.as(c.attribute("dtype") != nullptr ? element_type(c.integer("dtype")) : x.type())};
}

Terms move_blocks(const Call& c) {
  const Term x = c.with_rank(0, 4);
  const std::int64_t block = c.integer("blocksize");
  if (block < 1) refuse("its attribute 'blocksize' must be at least 1, but is {}", block);
  const bool is_block_first = c.text("mode", "DCR") == "DCR";
  // From the channels in three axes and then the rows and columns, to [batch, channel, row, in it, column, in it].
  const Integers to_space = is_block_first ? Integers{0, 3, 4, 1, 5, 2} : Integers{0, 1, 4, 2, 5, 3};
  const Shape from = c.plain_shape(x);
  if (c.op() == "SpaceToDepth") {
    const Size rows = floor_divide(from[2], block);
    const Size columns = floor_divide(from[3], block);
    const Term whole = x.sliced(2, {}, rows * block).sliced(3, {}, columns * block);
    if (element_count(from).is_constant() && whole.shape() != from) refuse("its blocks do not divide the image");
    return {whole.reshaped({from[0], from[1], rows, block, columns, block})
                .transposed(ir::inverse_of(to_space))
                .reshaped({from[0], from[1] * block * block, rows, columns})};
  }
  const Size channels = floor_divide(from[1], Size(block) * block);
  return {x.reshaped(
               {from[0], is_block_first ? block : channels, block, is_block_first ? channels : block, from[2], from[3]})
              .transposed(to_space)
              .reshaped({from[0], channels, from[2] * block, from[3] * block})};
}

Terms constant_of_shape(const Call& c) {
  const Attribute* given = c.attribute("value");
  const definition::Array value =
      given != nullptr && given->tensor ? *given->tensor : definition::Array{DType::F32, {}, std::string(4, 0)};
  if (value.bytes.size() != size_of(value.type)) refuse("its value must have one element");
  return {c.term(c.folder.spell(Folder::elements_of(value), value.type, required(c.sizes("shape", 0), "shape")))};
}

}  // namespace

Operators view_operators() {
  return {{"Concat", concat},
          {"ConstantOfShape", constant_of_shape},
          {"DepthToSpace", move_blocks},
          {"Expand", expand},
          {"EyeLike", eye_like},
          {"Flatten", flatten},
          {"Gather", gather},
          {"Range", range},
          {"Reshape", reshape},
          {"Shape", shape},
          {"Size", [](const Call& c) { return Terms{size_value(c, element_count(c.plain_shape(c[0])))}; }},
          {"Slice", slice},
          {"SpaceToDepth", move_blocks},
          {"Split", split_parts},
          {"Squeeze", squeeze},
          {"Tile", tile},
          {"Transpose", transpose},
          {"Trilu", trilu},
          {"Unsqueeze", unsqueeze}};
}

}  // namespace fusion_cache::onnx
