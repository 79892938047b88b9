#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/fail.hpp"
#include "fusion_cache/operations.hpp"

namespace fusion_cache {
namespace {

using detail::Access;

/// The composer that some values share, and their meaning in it.
class Context {
 public:
  explicit Context(const std::shared_ptr<void>& composer)
      : composer_(std::static_pointer_cast<ir::Composer>(composer)) {}
  explicit Context(const std::vector<Value>& values) {
    for (const Value& value : values) composer_ = composer_ ? composer_ : Access::composer(value);
    if (!composer_) refuse("an operation needs at least one value from a builder; compute plain numbers in C++");
  }

  ir::Composer* operator->() const { return composer_.get(); }
  [[nodiscard]] Value wrap(ir::Operand operand) const { return Access::value(composer_, operand); }
  [[nodiscard]] ir::Operand operand(const Value& value) const { return Access::operand(*composer_, value); }
  [[nodiscard]] std::vector<ir::Operand> operands(const std::vector<Value>& values) const {
    return mapped(values, [&](const Value& value) { return operand(value); });
  }
  [[nodiscard]] ir::Size size(const Value& value) const {
    const std::optional<ir::Size> size = composer_->as_size(operand(value));
    if (!size) refuse("a size must be an integer made of numbers and dimensions");
    return *size;
  }
  [[nodiscard]] ir::Shape shape(const std::vector<Value>& values) const {
    return mapped(values, [&](const Value& value) { return size(value); });
  }

 private:
  Access::SharedComposer composer_;
};

Context context_of(const std::vector<Value>& values) { return Context(values); }
ir::Axes axes_or_all(const Axes& axes) { return axes.empty() ? ir::Axes() : axes; }

}  // namespace

DType Value::type() const {
  const Context context = context_of({*this});
  return context->type_of(context.operand(*this));
}

std::vector<Value> Value::shape() const {
  const Context context = context_of({*this});
  const ir::Shape sizes = context->node(context.operand(*this)).shape;
  return mapped(sizes, [&](const ir::Size& size) { return context.wrap(context->literal(size.unclamped())); });
}

Builder::Builder(std::string name) : composer_(std::make_shared<ir::Composer>(std::move(name))) {}

Value Builder::dimension(const std::string& name) {
  const Context context(composer_);
  return context.wrap(context->literal(context->dimension(name)));
}

Value Builder::input(const std::string& name, DType type, const std::vector<Value>& shape) {
  const Context context(composer_);
  return context.wrap(context->tensor(name, type, context.shape(shape)));
}

Value Builder::scalar(const std::string& name, DType type, std::optional<Scalar> default_value) {
  const Context context(composer_);
  return context.wrap(context->scalar(name, type, default_value));
}

Value Builder::arange(const Value& count) {
  const Context context(composer_);
  return context.wrap(context->arange(0, context.size(count), 1));
}

Fusion Builder::finish(const std::vector<std::pair<std::string, Value>>& outputs) const {
  const Context context(composer_);
  const auto operands =
      mapped(outputs, [&](const auto& output) { return std::pair(output.first, context.operand(output.second)); });
  return Access::fusion(std::make_shared<const formats::Definition>(context->finish(operands)));
}

Value detail::apply(std::string_view operation, const std::vector<Value>& operands) {
  const Context context = context_of(operands);
  const ir::Operation* row = ir::find_operation(operation, static_cast<int>(operands.size()));
  if (row == nullptr) refuse("there is no operation '{}' of {} operands", operation, operands.size());
  return context.wrap(context->apply(*row, context.operands(operands)));
}

Value detail::reduce(std::string_view operation, const Value& x, const Axes& axes, bool keepdims) {
  const Context context = context_of({x});
  const ir::Operation* row = ir::find_operation(operation, 1);
  if (row == nullptr) refuse("there is no reduction '{}'", operation);
  return context.wrap(context->reduce(row->op, context.operand(x), axes_or_all(axes), keepdims));
}

Value cast(const Value& x, DType type) {
  const Context context = context_of({x});
  return context.wrap(context->cast(context.operand(x), type));
}

Value slice(const Value& x, std::int64_t axis, const std::optional<Value>& start, const std::optional<Value>& stop,
            std::int64_t step) {
  const Context context = context_of({x});
  const auto bound = [&](const std::optional<Value>& value) {
    return value ? std::optional(context.size(*value)) : std::nullopt;
  };
  std::vector<ir::Subscript> items(context->axis_of(context.operand(x), axis));
  items.push_back({ir::Subscript::Kind::Range, bound(start), bound(stop), step});
  return context.wrap(context->subscript(context.operand(x), items));
}

Value transpose(const Value& x, const Axes& order) {
  const Context context = context_of({x});
  return context.wrap(context->transpose(context.operand(x), axes_or_all(order)));
}

Value reshape(const Value& x, const std::vector<Value>& shape) {
  const Context context = context_of({x});
  return context.wrap(context->reshape(context.operand(x), context.shape(shape)));
}

Value broadcast_to(const Value& x, const std::vector<Value>& shape) {
  std::vector<Value> all = shape;
  all.push_back(x);
  const Context context = context_of(all);
  return context.wrap(context->broadcast_to(context.operand(x), context.shape(shape)));
}

Value concat(const std::vector<Value>& parts, std::int64_t axis) {
  const Context context = context_of(parts);
  return context.wrap(context->concat(context.operands(parts), axis));
}

Value take(const Value& table, const Value& indices, std::int64_t axis) {
  const Context context = context_of({table, indices});
  return context.wrap(context->take(context.operand(table), context.operand(indices), axis));
}

}  // namespace fusion_cache
