#include "frontend/fuse/primitives.hpp"

#include <cmath>

#include "frontend/fuse/call.hpp"
#include "frontend/fuse/operators.hpp"
#include "frontend/fuse/promotion.hpp"
#include "ir/einsum.hpp"

namespace fusion_cache::frontend {
namespace {

struct Primitive {
  std::string parameters;
  FuseValue (*apply)(const Call&);
};

FuseValue length(const Call& c) {
  if (c.is_list(0)) return c.context().number(c.value(0).as<List>()->items->size());
  const ir::Shape shape = c.context().composer.measure(c.operand(0));
  if (shape.empty()) refuse("a number has no length");
  return {c.context().composer.literal(shape[0])};
}

FuseValue range(const Call& c) {
  const ir::Wide start = c.has(1) ? c.integer(0) : 0;
  const ir::Wide stop = c.integer(c.has(1) ? 1 : 0);
  const ir::Wide step = c.has(2) ? c.integer(2) : 1;
  if (step == 0) refuse("'range' needs a step other than 0");
  const ir::Wide count = std::clamp<ir::Wide>((stop - start + step - (step > 0 ? 1 : -1)) / step, 0, INT32_MAX);
  c.context().spend(static_cast<std::size_t>(count));
  return FuseValue::list(
      tabulated(count, [&](ir::Wide i) { return c.context().number(static_cast<std::int64_t>(start + i * step)); }));
}

FuseValue kind_of(const Call& c) {
  const auto* operand = c.value(0).as<ir::Operand>();
  const bool is_number = operand != nullptr && (operand->is_literal || operand->is_weak) &&
                         c.context().composer.node(*operand).shape.empty();
  return {std::string(is_number ? "a number" : c.value(0).kind())};
}

FuseValue whole_part(const Call& c) {
  const double real = std::trunc(c.reals(0).at(0));
  if (!(std::abs(real) < 0x1p63)) refuse("{} is not an integer of 64 bits", real);
  return c.context().number(static_cast<std::int64_t>(real));
}

FuseValue named_tuple(const Call& c) {
  FuseValue tuple = FuseValue::list(c.value(1).items());
  std::get<List>(tuple.content).names = split(c.text(0, ""), ' ');
  return tuple;
}

FuseValue einsum(const Call& c) {
  Context& context = c.context();
  const std::vector<ir::Operand> operands = c.operands(1);
  if (operands.empty()) refuse("'einsum' needs at least one tensor");
  const DType type = result_type(context, operands);
  const auto terms = mapped(operands, [&](ir::Operand value) {
    return context.composer.term(context.settled(value)).as(type == DType::Bool ? DType::I32 : type);
  });
  return {ir::Operand{ir::einsum(c.text(0, ""), terms).as(type).id()}};
}

/// The same values in a node that nothing else uses yet, so that a gradient follows only its uses.
FuseValue fresh(const Call& c) {
  ir::Term x = c.context().composer.term(c.context().settled(c.operand(0)));
  for (const std::size_t known = x.graph().size(); x.id() < known;) x = -(-x);
  return {ir::Operand{x.id()}};
}

const std::map<std::string, Primitive>& primitives() {
  static const std::map<std::string, Primitive> kPrimitives{
      {"len", {"x", length}},
      {"range", {"start stop step", range}},
      {"list",
       {"x", [](const Call& c) { return FuseValue::list(iterated(c.context(), c.value(0)), List::Kind::List); }}},
      {"tuple", {"x", [](const Call& c) { return FuseValue::list(iterated(c.context(), c.value(0))); }}},
      {"_detached",
       {"x",
        [](const Call& c) {
          c.context().has_detached = true;
          return c.value(0);
        }}},
      {"_einsum", {"equation operands", einsum}},
      {"_fresh", {"x", fresh}},
      {"_is_constant",
       {"x",
        [](const Call& c) { return c.context().number(c.context().composer.as_constant(c.operand(0)).has_value()); }}},
      {"_kind", {"x", kind_of}},
      {"_named", {"names items", named_tuple}},
      {"_result_type", {"values", [](const Call& c) { return FuseValue{result_type(c.context(), c.operands(0))}; }}},
      {"_slice", {"*bounds", [](const Call& c) { return FuseValue::list(c.value(0).items(), List::Kind::Slice); }}},
      {"_tensor", {"x", [](const Call& c) { return FuseValue{c.operand(0)}; }}},
      {"_type", {"dtype", [](const Call& c) { return FuseValue{c.type(0)}; }}},
      {"_whole", {"x", whole_part}}};
  return kPrimitives;
}

}  // namespace

std::vector<std::string> primitive_names() {
  return mapped(primitives(), [](const auto& entry) { return entry.first; });
}

std::optional<FuseValue> call_primitive(Context& context, const std::string& name, const Arguments& arguments) {
  const auto found = primitives().find(name);
  if (found == primitives().end()) return std::nullopt;
  return found->second.apply(Call(context, name, arguments, split(found->second.parameters, ' ')));
}

}  // namespace fusion_cache::frontend
