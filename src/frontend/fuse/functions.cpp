#include "frontend/fuse/functions.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "frontend/fuse/call.hpp"
#include "frontend/fuse/promotion.hpp"

namespace fusion_cache::frontend {
namespace {

using ir::Category;
using ir::Op;
using ir::Operand;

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

Operand invoke(Context& context, const ir::Operation& row, const Call& call) {
  ir::Composer& composer = context.composer;
  const auto reduced = [&] { return promoted(context, {context.settled(call.operand(0))}, &row)[0]; };
  switch (row.op) {
    case Op::Arange:
      return composer.arange(call.has(1) ? call.size(0) : 0, call.size(call.has(1) ? 1 : 0),
                             call.has(2) ? call.integer(2) : 1);
    case Op::Transpose: return composer.transpose(call.operand(0), call.axes(1));
    case Op::Reshape: return composer.reshape(call.operand(0), call.shape(1));
    case Op::BroadcastTo: return composer.broadcast_to(call.operand(0), call.shape(1));
    case Op::Concat: return concat_promoted(context, call.operands(0), call.omits(1) ? 0 : call.integer(1));
    case Op::Take:
      return composer.take(call.operand(0), call.operand(1),
                           call.has(2) ? std::optional(call.integer(2)) : std::nullopt);
    case Op::Cast: return cast(context, call.operand(0), call.type(1));
    case Op::Softmax:
    case Op::LogSoftmax:
      return composer.reduce(row.op, reduced(), call.omits(1) ? std::vector<std::int64_t>{-1} : call.axes(1), false);
    default: break;
  }
  if (row.category == Category::Reduction) return composer.reduce(row.op, reduced(), call.axes(1), call.flag(2));
  if (row.name == "clip" && call.has(1) != call.has(2)) {
    return apply_promoted(context, *ir::find_operation(call.has(1) ? "maximum" : "minimum"),
                          {call.operand(0), call.operand(call.has(1) ? 1 : 2)});
  }
  std::vector<Operand> operands;
  const auto count = static_cast<std::size_t>(row.arity);
  for (std::size_t i = 0; i < count; ++i) {
    const bool omits_eps = row.category == Category::RowFunction && i + 1 == count && call.omits(i);
    operands.push_back(omits_eps ? composer.literal(Scalar(row.op == Op::LayerNorm ? 1e-5 : 1e-6)) : call.operand(i));
  }
  return apply_promoted(context, row, operands);
}

}  // namespace

std::vector<std::string> builtin_names() {
  std::vector<std::string> names = layer_names();
  names.emplace_back("grad");
  for (const ir::Operation& row : ir::operations()) {
    if (is_callable(row)) intern(names, std::string(row.name));
  }
  return names;
}

std::optional<std::vector<std::string>> builtin_parameters(const std::string& name) {
  if (name == "grad") return {{"y", "dy", "xs"}};
  if (auto parameters = layer_parameters(name)) return parameters;
  const ir::Operation* row = ir::find_operation(name);
  return row != nullptr && is_callable(*row) ? std::optional(parameters_of(*row)) : std::nullopt;
}

FuseValue call_builtin(Context& context, const std::string& name, const Arguments& arguments) {
  const Call call(context, name, arguments, builtin_parameters(name).value());
  if (layer_parameters(name)) return call_layer(name, call);
  if (name != "grad") return {invoke(context, *ir::find_operation(name), call)};
  if (context.has_detached) refuse("'grad' cannot follow 'detach', which would not stop it");
  const auto flows = mapped(context.composer.grad(call.operand(0), call.operand(1), call.operands(2)),
                            [](Operand flow) { return FuseValue{flow}; });
  return call.is_list(2) ? FuseValue::list(flows) : flows.at(0);
}

}  // namespace fusion_cache::frontend
