#include "frontend/fuse/functions.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/call.hpp"

namespace fusion_cache::frontend {
namespace {

using ir::Category;
using ir::Op;
using ir::Operand;

constexpr int kMaxListDepth = 16;

bool is_callable(const ir::Operation& row) {
  return !row.internal && !row.is_operator() && row.op != Op::Conv &&
         (row.category != Category::Source || row.op == Op::Arange);
}

std::vector<std::string> parameters_of(const ir::Operation& row) {
  switch (row.op) {
    case Op::Arange: return {"start", "stop", "step"};
    case Op::Transpose: return {"x", "axes"};
    case Op::Reshape:
    case Op::BroadcastTo: return {"x", "shape"};
    case Op::Concat: return {"tensors", "axis"};
    case Op::Take: return {"x", "indices", "axis"};
    case Op::Softmax:
    case Op::LogSoftmax: return {"x", "axis"};
    case Op::LayerNorm: return {"x", "weight", "bias", "eps"};
    case Op::RmsNorm: return {"x", "weight", "eps"};
    case Op::Cast: return {"x", "dtype"};
    case Op::Where: return {"condition", "x", "y"};
    default: break;
  }
  if (row.category == Category::Reduction) return {"x", "axis", "keepdims"};
  if (row.name == "clip") return {"x", "min", "max"};
  return part_of<std::string>({"x", "y", "z"}, 0, static_cast<std::size_t>(row.arity));
}

Operand invoke(ir::Composer& composer, const ir::Operation& row, const Call& call) {
  switch (row.op) {
    case Op::Arange:
      return composer.arange(call.has(1) ? call.size(0) : 0, call.size(call.has(1) ? 1 : 0),
                             call.has(2) ? call.integer(2) : 1);
    case Op::Transpose: return composer.transpose(call.operand(0), call.axes(1));
    case Op::Reshape: return composer.reshape(call.operand(0), call.shape(1));
    case Op::BroadcastTo: return composer.broadcast_to(call.operand(0), call.shape(1));
    case Op::Concat: return composer.concat(call.operands(0), call.omits(1) ? 0 : call.integer(1));
    case Op::Take:
      return composer.take(call.operand(0), call.operand(1),
                           call.has(2) ? std::optional(call.integer(2)) : std::nullopt);
    case Op::Cast: return composer.cast(call.operand(0), call.type(1));
    case Op::Softmax:
    case Op::LogSoftmax:
      return composer.reduce(row.op, call.operand(0), call.omits(1) ? std::vector<std::int64_t>{-1} : call.axes(1),
                             false);
    default: break;
  }
  if (row.category == Category::Reduction) return composer.reduce(row.op, call.operand(0), call.axes(1), call.flag(2));
  if (row.name == "clip" && call.has(1) != call.has(2)) {
    return composer.apply(*ir::find_operation(call.has(1) ? "maximum" : "minimum"),
                          {call.operand(0), call.operand(call.has(1) ? 1 : 2)});
  }
  std::vector<Operand> operands;
  const auto count = static_cast<std::size_t>(row.arity);
  for (std::size_t i = 0; i < count; ++i) {
    const bool omits_eps = row.category == Category::RowFunction && i + 1 == count && call.omits(i);
    operands.push_back(omits_eps ? composer.literal(Scalar(row.op == Op::LayerNorm ? 1e-5 : 1e-6)) : call.operand(i));
  }
  return composer.apply(row, operands);
}

}  // namespace

FuseValue FuseValue::list(std::vector<FuseValue> items) {
  int depth = 1;
  for (const FuseValue& item : items) {
    if (item.is_list()) depth = std::max(depth, std::get<List>(item.content).depth + 1);
  }
  if (depth > kMaxListDepth) refuse("lists can nest at most {} deep", kMaxListDepth);
  return {List{std::make_shared<const std::vector<FuseValue>>(std::move(items)), depth}};
}

Operand FuseValue::operand(std::string_view what) const {
  if (const auto* value = std::get_if<Operand>(&content)) return *value;
  if (std::holds_alternative<std::string>(content)) refuse("a string cannot be used here");
  refuse("{} must be a tensor or a number, not {}", what, is_none() ? "None" : is_list() ? "a list" : "a type");
}

DType FuseValue::type(std::string_view what) const {
  if (const auto* value = std::get_if<DType>(&content)) return *value;
  refuse("{} must be a type, such as f32", what);
}

ir::Size FuseValue::size(const ir::Composer& composer, std::string_view what) const {
  const auto* value = std::get_if<Operand>(&content);
  if (const auto size = value != nullptr ? composer.as_size(*value) : std::nullopt) return *size;
  refuse("{} must be an integer made of numbers and dimensions", what);
}

std::int64_t FuseValue::integer(const ir::Composer& composer, std::string_view what) const {
  const auto* value = std::get_if<Operand>(&content);
  if (const auto size = value != nullptr ? composer.as_size(*value) : std::nullopt; size && size->is_constant())
    return size->constant();
  refuse("{} must be a constant integer", what);
}

std::vector<FuseValue> FuseValue::items() const {
  return is_list() ? *std::get<List>(content).items : std::vector{*this};
}

std::vector<std::optional<FuseValue>> Arguments::match(std::string_view function,
                                                       const std::vector<std::string>& parameters) const {
  if (positional.size() > parameters.size()) {
    refuse("{}({}) takes {}, but got {}", function, join(parameters), counted(parameters.size(), "argument"),
           positional.size());
  }
  std::vector<std::optional<FuseValue>> given(positional.begin(), positional.end());
  given.resize(parameters.size());
  for (const auto& [name, value] : keywords) {
    const std::size_t position = position_of(parameters, name);
    if (position == parameters.size())
      refuse("{}({}) has no argument '{}'{}", function, join(parameters), name, suggestion(name, parameters));
    if (given[position]) refuse("{} got argument '{}' twice", function, name);
    given[position] = value;
  }
  return given;
}

std::vector<std::string> builtin_names() {
  std::vector<std::string> names = layer_names();
  names.emplace_back("grad");
  for (const ir::Operation& row : ir::operations()) {
    if (is_callable(row)) intern(names, std::string(row.name));
  }
  return names;
}

std::optional<FuseValue> call_builtin(ir::Composer& composer, const std::string& name, const Arguments& arguments) {
  if (name == "grad") {
    const Call call(composer, name, arguments, {"y", "dy", "xs"});
    const auto flows = mapped(composer.grad(call.operand(0), call.operand(1), call.operands(2)),
                              [](Operand flow) { return FuseValue{flow}; });
    return call.is_list(2) ? FuseValue::list(flows) : flows.at(0);
  }
  if (std::optional<FuseValue> result = call_layer(composer, name, arguments)) return result;
  const ir::Operation* row = ir::find_operation(name);
  if (row == nullptr || !is_callable(*row)) return std::nullopt;
  return FuseValue{invoke(composer, *row, Call(composer, name, arguments, parameters_of(*row)))};
}

}  // namespace fusion_cache::frontend
