#include "api/access.hpp"
#include "base/collections.hpp"

namespace fusion_cache {
namespace {

using detail::Access;

Access::SharedComposer composer_of(const std::shared_ptr<void>& hidden) {
  if (!hidden) refuse("this builder was moved from");
  return std::static_pointer_cast<ir::Composer>(hidden);
}

}  // namespace

Builder::Builder(std::string name) : composer_(std::make_shared<ir::Composer>(std::move(name))) {}

Value Builder::dimension(const std::string& name) {
  const auto composer = composer_of(composer_);
  return Access::value(composer, composer->literal(composer->dimension(name)));
}

Value Builder::input(const std::string& name, DType type, const std::vector<Value>& shape) {
  const auto composer = composer_of(composer_);
  return Access::value(composer, composer->tensor(name, type, Access::shape(*composer, shape)));
}

Value Builder::scalar(const std::string& name, DType type, std::optional<Scalar> default_value) {
  const auto composer = composer_of(composer_);
  return Access::value(composer, composer->scalar(name, type, default_value));
}

Value Builder::arange(const Value& count) {
  const auto composer = composer_of(composer_);
  return Access::value(composer, composer->arange(0, Access::shape(*composer, {count})[0], 1));
}

std::vector<Value> Builder::grad(const Value& y, const Value& dy, const std::vector<Value>& xs) {
  const auto composer = composer_of(composer_);
  const auto operand = [&](const Value& value) { return Access::operand(*composer, value); };
  const ir::Operand result = operand(y);
  const ir::Operand seed = operand(dy);
  return mapped(composer->grad(result, seed, mapped(xs, operand)),
                [&](ir::Operand flow) { return Access::value(composer, flow); });
}

Fusion Builder::finish(const std::vector<std::pair<std::string, Value>>& outputs) const {
  const auto composer = composer_of(composer_);
  const auto operands = mapped(
      outputs, [&](const auto& output) { return std::pair(output.first, Access::operand(*composer, output.second)); });
  return Access::fusion(std::make_shared<const definition::Definition>(composer->finish(operands)));
}

}  // namespace fusion_cache
