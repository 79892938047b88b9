#include "frontend/fuse/context.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "frontend/fuse/promotion.hpp"

namespace fusion_cache::frontend {
namespace {

constexpr std::size_t kMaxSteps = 1'000'000;
/// Each becomes a part of the kernel's source.
constexpr std::size_t kMaxListedElements = 4096;

std::optional<ir::Size> size_of_node(const ir::Node& node) {
  if (node.type != DType::I64) return std::nullopt;
  if (node.op == ir::Op::Constant) return node.constant().bits;
  return node.op == ir::Op::SizeValue ? std::optional(node.sizes[0]) : std::nullopt;
}

}  // namespace

void Context::spend(std::size_t more_steps) {
  steps += more_steps;
  if (steps > kMaxSteps) refuse("the file takes more than {} steps to evaluate", kMaxSteps);
}

ir::Operand Context::tensor(const FuseValue& value, std::string_view what) {
  if (!value.is_list()) return value.operand(what);
  const std::size_t count = value.as<List>()->count;
  if (count == 0) refuse("{} cannot be an empty list", what);
  if (count > kMaxListedElements)
    refuse("a list that is a tensor can have at most {} items; pass it as a parameter", kMaxListedElements);
  spend(value.as<List>()->items->size());
  const std::vector<ir::Operand> rows = mapped(value.items(), [&](const FuseValue& item) {
    return composer.subscript(settled(tensor(item, what)), {{ir::Subscript::Kind::NewAxis}});
  });
  return as_array(concat_promoted(*this, rows, 0));
}

ir::Operand Context::as_array(ir::Operand value) {
  const ir::Node& node = composer.node(value);
  return value.is_literal && node.type == DType::I64 && !node.shape.empty() ? composer.cast(value, DType::I64) : value;
}

ir::Operand Context::settled(ir::Operand value) {
  if (!is_trace() || !(value.is_literal || value.is_weak)) return value;
  const DType type = composer.node(value).type;
  return cast(*this, value, ir::is_float(type) ? DType::F64 : type);
}

bool Context::truth(const FuseValue& value) {
  if (const auto* list = value.as<List>()) return !list->items->empty();
  if (const auto* text = value.as<std::string>()) return !text->empty();
  if (value.as<ir::Operand>() == nullptr) return !value.is_none();
  const ir::Node node = composer.node(*value.as<ir::Operand>());
  if (node.op == ir::Op::Constant) return node.constant().as_double(node.type) != 0;

  const ir::Operation* comparison = ir::find_operation("!=");
  std::optional<ir::Size> difference = size_of_node(node);
  if (ir::operation(node.op).gives_bool && node.operands.size() == 2) {
    comparison = &ir::operation(node.op);
    const std::optional<ir::Size> left = size_of_node(composer.node({node.operands[0]}));
    const std::optional<ir::Size> right = size_of_node(composer.node({node.operands[1]}));
    if (left && right) difference = *left - *right;
  }
  if (difference && difference->is_constant())
    return compute(*comparison, DType::I64, {difference->constant()}).bits != 0;
  if (difference && is_trace()) return decide(*difference, *comparison);
  if (node.is_host_scalar)
    refuse(
        "this depends on a size or a scalar that is known only at launch; make that a constant, or write "
        "where(condition, a, b)");
  refuse(
      "this branches on the value of a tensor, which is known only at launch; write where(condition, a, b), and use "
      "&, | and ~ on masks");
}

}  // namespace fusion_cache::frontend
