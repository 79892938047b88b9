#include "frontend/fuse/promotion.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/fail.hpp"

namespace fusion_cache::frontend {
namespace {

using ir::Op;
using ir::Operand;
using Operands = std::vector<Operand>;

bool is_number(Operand value) { return value.is_literal || value.is_weak; }
int category_of(DType type) { return ir::is_float(type) ? 2 : ir::is_integer(type) ? 1 : 0; }

/// The least of NumPy's floats that holds its values, or else `f64`.
DType float_for(DType type) {
  if (ir::is_float(type)) return type;
  return size_of(type) == 1 ? DType::F16 : size_of(type) == 2 ? DType::F32 : DType::F64;
}

DType joined(DType a, DType b, Library library) {
  if (category_of(a) < category_of(b) || (category_of(a) == category_of(b) && size_of(a) < size_of(b))) std::swap(a, b);
  if (a == b || b == DType::Bool) return a;
  if (ir::is_float(b)) return size_of(a) > size_of(b) ? a : DType::F32;
  if (ir::is_float(a)) return library == Library::Torch || size_of(b) == 1 ? a : joined(a, float_for(b), library);
  if (size_of(a) > size_of(b) && (ir::is_signed(a) || ir::is_unsigned(b))) return a;
  return size_of(a) == 1 ? DType::I16 : size_of(a) == 2 ? DType::I32 : size_of(a) == 4 ? DType::I64 : DType::F64;
}

/// Whether it is a mask, a list of integers, or integer arithmetic on those alone, such as a count.
bool is_made_of_masks(const ir::Graph& graph, ir::NodeId id) {
  std::set<ir::NodeId> seen;
  for (std::vector<ir::NodeId> left{id}; !left.empty();) {
    const ir::Node& node = graph[left.back()];
    const bool is_new = seen.insert(left.back()).second;
    left.pop_back();
    if (!is_new || node.type == DType::Bool) continue;
    if (node.type != DType::I64 || node.is_parameter() || node.op == Op::Arange) return false;
    append(left, node.operands);
  }
  return true;
}

/// The type in which a library applies the operation. At least one operand is no number.
DType type_in(Library library, Context& context, const Operands& operands, const ir::Operation* row) {
  const ir::Composer& composer = context.composer;
  const bool needs_floats = row != nullptr && row->accepts == ir::kFloats;
  const bool divides = needs_floats && (row->op == Op::Divide || row->op == Op::Mean || row->op == Op::Var);
  const bool has_narrow =
      std::ranges::any_of(operands, [&](Operand value) { return ir::is_narrow_float(composer.node(value).type); });
  // A later rank counts only where it has a higher category: tensors, PyTorch's of no axis, and numbers.
  std::array<std::vector<DType>, 3> ranks;
  for (const Operand value : operands) {
    const ir::Node& node = composer.node(value);
    // In a file, an `f32` scalar joins narrow floats as it is.
    const bool yields = !context.is_trace() && has_narrow && node.is_host_scalar && node.type == DType::F32;
    ranks.at(is_number(value) || yields                        ? 2
             : library == Library::Torch && node.shape.empty() ? 1
                                                               : 0)
        .push_back(node.type);
  }
  const DType real = library == Library::Torch ? DType::F32 : DType::F64;
  for (DType& type : ranks[2]) type = ir::is_float(type) ? real : ir::is_integer(type) ? DType::I64 : type;
  std::optional<DType> result;
  std::optional<DType> least_float;
  for (std::vector<DType>& types : ranks) {
    if (types.empty()) continue;
    std::ranges::stable_sort(types, std::greater(), category_of);
    DType type = types[0];
    for (const DType other : types) type = joined(type, other, library);
    if (result && category_of(type) <= category_of(*result)) continue;
    result = type;
    least_float = float_for(types[0]);
    for (const DType other : types) least_float = joined(*least_float, float_for(other), library);
  }
  if (!needs_floats || ir::is_float(result.value())) return result.value();
  if (row->gives_bool) return DType::F32;
  return library == Library::Torch || divides ? real : least_float.value();
}

DType agreed_type(Context& context, const Operands& operands, const ir::Operation* row) {
  if (context.library != Library::Unnamed) return type_in(context.library, context, operands, row);
  const DType numpys = type_in(Library::NumPy, context, operands, row);
  const DType torchs = type_in(Library::Torch, context, operands, row);
  if (numpys == torchs) return numpys;
  std::vector<DType> types;
  for (const Operand value : operands) {
    if (!is_number(value) && !is_made_of_masks(context.composer.graph(), value.id))
      intern(types, context.composer.node(value).type);
  }
  // Like a literal, a mask takes the type that it meets.
  if (types.empty()) return torchs;
  if (types.size() == 1 && category_of(types[0]) == category_of(torchs)) return types[0];
  const std::string subject = row != nullptr ? fmt::format("'{}'", row->name) : "this";
  const std::string given = types.size() > 1 ? fmt::format("both {} and {}", name_of(types[0]), name_of(types[1]))
                                             : std::string(name_of(types[0]));
  refuse(
      "{} got {}, which is ambiguous: NumPy gives {}, and PyTorch {}; convert with cast(x, {}), or import one of them",
      subject, given, name_of(numpys), name_of(torchs), name_of(torchs));
}

Operand converted(Context& context, Operand value, DType type) {
  if (value.is_weak) type = ir::arithmetic_type(type);
  const ir::Node& node = context.composer.node(value);
  // NumPy refuses or saturates a number that does not fit, so a trace must see it.
  if (context.is_trace() && ir::is_integer(type) && node.op != Op::Constant && node.type == DType::I64 &&
      (value.is_weak ? type != DType::I64 : value.is_literal && size_of(type) < 4))
    refuse("a number that meets {} must be a constant", name_of(type));
  const bool joins_as_it_is = node.is_host_scalar && node.type == ir::arithmetic_type(type);
  return value.is_literal || node.type == type || joins_as_it_is ? value : cast(context, value, type);
}

/// Python's own arithmetic.
Operands as_numbers(Context& context, Operands operands, const ir::Operation* row) {
  const ir::Composer& composer = context.composer;
  const auto is_real = [&](Operand value) { return ir::is_float(composer.node(value).type); };
  const bool has_weak = std::ranges::any_of(operands, &Operand::is_weak);
  const std::optional<ir::Size> exponent =
      row != nullptr && row->op == Op::Power ? composer.as_size(operands[1]) : std::nullopt;
  if ((has_weak || context.is_trace()) && exponent && exponent->is_constant() && exponent->constant() < 0)
    operands[1] = context.composer.literal(Scalar(static_cast<double>(exponent->constant())));
  // Python's result may be a float, or have any number of bits.
  const bool grows =
      row != nullptr && (row->op == Op::Power || row->name == "<<") && std::ranges::none_of(operands, is_real);
  if (grows && (has_weak || context.is_trace()) && !composer.as_constant(operands[1]))
    refuse("'{}' of two integers needs a constant on its right; make the left one a float", row->name);
  if (!has_weak || !(std::ranges::any_of(operands, is_real) || (row != nullptr && row->accepts == ir::kFloats)))
    return operands;
  const bool only_negates = row != nullptr && row->op == Op::Negative;
  if (only_negates) return operands;
  return mapped(operands, [&](Operand value) { return value.is_literal ? value : cast(context, value, DType::F64); });
}

/// Integers compare by their values, whether or not one type holds both.
std::optional<Operand> compared_exactly(Context& context, const ir::Operation& row, const Operands& operands) {
  ir::Composer& composer = context.composer;
  const auto types = mapped(operands, [&](Operand value) { return composer.node(value).type; });
  if (!row.gives_bool || operands.size() != 2 || !std::ranges::all_of(types, ir::is_integer) ||
      std::ranges::all_of(operands, is_number) || types[0] == types[1])
    return std::nullopt;
  for (const std::size_t side : {0U, 1U}) {
    const std::optional<Scalar> constant = composer.as_constant(operands[side]);
    if (operands[side].is_literal &&
        (constant ? ir::number_from(*constant, types[1 - side]).has_value() : !context.is_trace()))
      return std::nullopt;
  }
  const auto both = [&](DType type) {
    return composer.apply(row, {cast(context, operands[0], type), cast(context, operands[1], type)});
  };
  const std::size_t widest = position_of(types, DType::U64);
  if (widest == types.size()) return both(DType::I64);
  if (ir::is_unsigned(types[1 - widest])) return both(DType::U64);
  const Operand is_negative = composer.apply(
      *ir::find_operation("<"), {cast(context, operands[1 - widest], DType::I64), composer.literal(Scalar(0))});
  const bool if_negative = compute(row, DType::I64, {widest == 0 ? 1 : -1}).bits != 0;
  return composer.apply(ir::operation(Op::Where),
                        {is_negative, composer.literal(Scalar(if_negative)), both(DType::U64)});
}

/// NumPy counts with masks, and some results are masks again.
Operand apply_to_masks(Context& context, const ir::Operation& row, const Operands& operands) {
  constexpr auto kKeepMasks =
      std::to_array<std::string_view>({"+", "*", "@", "minimum", "maximum", "clip", "abs", "floor", "ceil", "trunc"});
  if (row.name == "-" || row.name == "sign") refuse("'{}' does not take bool; use ~ or ^, or cast(x, i32)", row.name);
  const DType type = row.op == Op::MatMul ? DType::I32 : DType::I8;
  const Operand result =
      context.composer.apply(row, mapped(operands, [&](Operand value) { return cast(context, value, type); }));
  return contains(kKeepMasks, row.name) ? cast(context, result, DType::Bool) : result;
}

Operand apply_with_casts(Context& context, const ir::Operation& row, Operands operands) {
  ir::Composer& composer = context.composer;
  if (const std::optional<Operand> result = compared_exactly(context, row, operands)) return *result;
  Operands all;
  if (row.op == Op::Where) {
    const Operand condition = operands[0];
    const bool is_lenient = context.library == Library::NumPy && composer.node(condition).type != DType::Bool;
    all.push_back(is_lenient ? cast(context, condition, DType::Bool) : condition);
    operands.erase(operands.begin());
  }
  const bool are_numbers = std::ranges::all_of(operands, is_number);
  operands = promoted(context, std::move(operands), &row);
  const auto is_mask = [&](Operand value) { return composer.node(value).type == DType::Bool; };
  if (!are_numbers && !row.takes(DType::Bool) && std::ranges::all_of(operands, is_mask))
    return apply_to_masks(context, row, operands);
  append(all, operands);
  Operand result = composer.apply(row, all);
  result.is_weak = are_numbers && !result.is_literal && row.category == ir::Category::Elementwise && !row.gives_bool;
  return result;
}

/// Where no library is named, what a composer takes keeps its meaning and its ID. There, `mask & 1` is a mask.
Operand as_released_or(const Context& context, const Operands& operands, const std::function<Operand()>& as_released,
                       const std::function<Operand()>& with_casts) {
  if (context.library != Library::Unnamed || std::ranges::any_of(operands, &Operand::is_weak)) return with_casts();
  try {
    return as_released();
  } catch (const Error&) {
    return with_casts();
  }
}

}  // namespace

Operand cast(Context& context, Operand value, DType type) {
  if (value.is_weak && type != DType::F32 && !ir::is_narrow_float(type) &&
      context.composer.node(value).type == DType::F32)
    context.needs_wide_floats = true;
  // On its way to an integer, a float literal would be computed in `f32`.
  if (context.is_trace() && value.is_literal && !ir::is_float(type) && ir::is_float(context.composer.node(value).type))
    value = context.composer.cast(value, DType::F64);
  return context.composer.cast(value, type);
}

DType result_type(Context& context, const Operands& operands) {
  if (!std::ranges::all_of(operands, is_number)) return agreed_type(context, operands, nullptr);
  DType type = DType::Bool;
  for (const Operand value : operands) type = joined(type, context.composer.type_of(value), Library::Torch);
  return context.is_trace() && ir::is_float(type) ? DType::F64 : type;
}

Operands promoted(Context& context, Operands operands, const ir::Operation* row) {
  if (std::ranges::all_of(operands, is_number)) return as_numbers(context, std::move(operands), row);
  const DType type = agreed_type(context, operands, row);
  // One operand must bring the type, and a scalar brings only its own.
  const auto brings_type = [&](Operand value) {
    return !is_number(value) && context.composer.node(value).type == type;
  };
  if (std::ranges::none_of(operands, brings_type)) {
    Operand& first = *std::ranges::find_if_not(operands, is_number);
    first = cast(context, first, type);
  }
  return mapped(operands, [&](Operand value) { return converted(context, value, type); });
}

Operand apply_promoted(Context& context, const ir::Operation& row, const Operands& operands) {
  return as_released_or(
      context, operands, [&] { return context.composer.apply(row, operands); },
      [&] { return apply_with_casts(context, row, operands); });
}

Operand concat_promoted(Context& context, const Operands& parts, std::int64_t axis) {
  return as_released_or(
      context, parts, [&] { return context.composer.concat(parts, axis); },
      [&] { return context.composer.concat(promoted(context, parts), axis); });
}

}  // namespace fusion_cache::frontend
