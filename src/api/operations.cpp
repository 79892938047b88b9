// Each operation is written once, against a composer. A builder's values run that at once; a stream runs it the first
// time that it sees the operation with these types and shapes.

#include "api/access.hpp"
#include "base/collections.hpp"
#include "stream/recorder.hpp"
#include "stream/tape.hpp"

namespace fusion_cache {
namespace {

using detail::Access;
using ir::Composer;
using ir::Op;
using Composed = std::vector<ir::Operand>;
using Values = std::span<const Value* const>;

std::int64_t integer_of(const Value& size) {
  const Scalar& number = Access::number(size);
  const auto integer =
      std::holds_alternative<double>(number.number()) ? std::nullopt : ir::number_from(number, DType::I64);
  if (!integer) refuse("a size must be an integer");
  return integer->bits;
}

Value record(stream::Recorder& stream, Op op, Values values, std::span<const std::int64_t> attributes,
             const stream::Compose& compose) {
  // Kept between calls, so that an operation allocates only its result.
  thread_local std::vector<stream::Operand> operands;
  operands.clear();
  for (const Value* value : values)
    operands.push_back(Access::is_tensor(*value) ? stream::Operand{Access::cell(*value)}
                                                 : stream::Operand{nullptr, Access::number(*value)});
  return Access::tensor_value(stream.record(op, attributes, operands, compose));
}

/// `attributes` and `sizes` are all that `compose` depends on besides its operands.
template <class Compose>
Value perform(Op op, Values values, Axes attributes, const std::vector<Value>& sizes, const Compose& compose) {
  for (const Value* value : values) {
    if (!Access::is_tensor(*value)) continue;
    for (const Value& size : sizes) attributes.push_back(integer_of(size));
    return record(*Access::cell(*value)->stream, op, values, attributes, std::cref(compose));
  }
  Access::SharedComposer composer;
  for (const Value* value : values) composer = composer ? composer : Access::composer(*value);
  for (const Value& size : sizes) composer = composer ? composer : Access::composer(size);
  if (!composer) refuse("an operation needs at least one value from a builder; compute plain numbers in C++");
  return Access::value(
      composer,
      compose(*composer, mapped(values, [&](const Value* value) { return Access::operand(*composer, *value); })));
}

ir::Axes axes_or_all(const Axes& axes) { return axes.empty() ? ir::Axes() : axes; }

}  // namespace

DType Value::type() const {
  if (kind_ == Kind::Tensor) return Access::cell(*this)->type;
  if (!owner_) refuse("a plain number has no type until it meets an operand");
  return Access::composer(*this)->type_of({node_, kind_ == Kind::Literal});
}

std::vector<Value> Value::shape() const {
  if (kind_ == Kind::Tensor)
    return mapped(Access::cell(*this)->shape.values(), [](std::int64_t extent) { return Value(extent); });
  const Access::SharedComposer composer = Access::composer(*this);
  if (!composer) return {};
  const ir::Shape sizes = composer->node({node_}).shape;
  return mapped(sizes,
                [&](const ir::Size& size) { return Access::value(composer, composer->literal(size.unclamped())); });
}

namespace detail {

Value Access::compose(const std::vector<const Value*>& values, const stream::Compose& compose) {
  const auto tensor = std::ranges::find_if(values, [](const Value* value) { return Access::is_tensor(*value); });
  if (tensor == values.end()) return perform(Op{}, values, {}, {}, compose);
  ir::Composer composer("layer");
  std::vector<stream::Operand> arguments;
  const Composed operands = mapped(values, [&](const Value* value) {
    if (!Access::is_tensor(*value)) return composer.literal(Access::number(*value));
    const stream::Cell& cell = *arguments.emplace_back(stream::Operand{Access::cell(*value)}).cell;
    const auto extents = cell.shape.values();
    return composer.tensor(std::to_string(arguments.size()), cell.type, {extents.begin(), extents.end()});
  });
  const ir::Descriptor nodes = composer.finish({{"y", compose(composer, operands)}}).descriptor;
  return Access::tensor_value(replay(*Access::cell(**tensor)->stream, nodes, arguments));
}

std::uint16_t operation(std::string_view name, int arity) {
  const ir::Operation* row = ir::find_operation(name, arity);
  if (row == nullptr) refuse("there is no operation '{}' of {} operands", name, arity);
  return static_cast<std::uint16_t>(row->op);
}

Value apply(std::uint16_t operation, std::initializer_list<const Value*> operands) {
  return perform(Op{operation}, operands, {}, {}, [&](Composer& composer, const Composed& values) {
    return composer.apply(ir::operation(Op{operation}), values);
  });
}

Value reduce(std::uint16_t operation, const Value& x, const Axes& axes, bool keepdims) {
  Axes attributes = axes;
  attributes.push_back(keepdims ? 1 : 0);
  return perform(Op{operation}, std::array{&x}, attributes, {}, [&](Composer& composer, const Composed& values) {
    return composer.reduce(Op{operation}, values[0], axes_or_all(axes), keepdims);
  });
}

Value cast(const Value& x, DType type) {
  return perform(Op::Cast, std::array{&x}, {static_cast<std::int64_t>(type)}, {},
                 [&](Composer& composer, const Composed& values) { return composer.cast(values[0], type); });
}

Value slice(const Value& x, std::int64_t axis, const std::optional<Value>& start, const std::optional<Value>& stop,
            std::int64_t step) {
  const std::vector<Value> bounds{start.value_or(0), stop.value_or(0)};
  return perform(Op::Slice, std::array{&x}, {axis, step, start ? 1 : 0, stop ? 1 : 0}, bounds,
                 [&](Composer& composer, const Composed& values) {
                   const ir::Shape sizes = Access::shape(composer, bounds);
                   std::vector<ir::Subscript> items(composer.axis_of(values[0], axis));
                   items.push_back({ir::Subscript::Kind::Range, start ? std::optional(sizes[0]) : std::nullopt,
                                    stop ? std::optional(sizes[1]) : std::nullopt, step});
                   return composer.subscript(values[0], items);
                 });
}

Value transpose(const Value& x, const Axes& order) {
  return perform(Op::Transpose, std::array{&x}, order, {}, [&](Composer& composer, const Composed& values) {
    return composer.transpose(values[0], axes_or_all(order));
  });
}

Value reshape(const Value& x, const std::vector<Value>& shape) {
  return perform(Op::Reshape, std::array{&x}, {}, shape, [&](Composer& composer, const Composed& values) {
    return composer.reshape(values[0], Access::shape(composer, shape));
  });
}

Value broadcast_to(const Value& x, const std::vector<Value>& shape) {
  return perform(Op::BroadcastTo, std::array{&x}, {}, shape, [&](Composer& composer, const Composed& values) {
    return composer.broadcast_to(values[0], Access::shape(composer, shape));
  });
}

Value concat(const std::vector<Value>& parts, std::int64_t axis) {
  return perform(Op::Concat, mapped(parts, [](const Value& part) { return &part; }), {axis}, {},
                 [&](Composer& composer, const Composed& values) { return composer.concat(values, axis); });
}

Value take(const Value& table, const Value& indices, std::int64_t axis) {
  return perform(Op::Take, std::array{&table, &indices}, {axis}, {},
                 [&](Composer& composer, const Composed& values) { return composer.take(values[0], values[1], axis); });
}

}  // namespace detail
}  // namespace fusion_cache
