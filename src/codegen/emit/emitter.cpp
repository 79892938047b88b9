#include "codegen/emit/emitter.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "codegen/emit/memory.hpp"
#include "codegen/emit/spelling.hpp"

namespace fusion_cache::codegen {
namespace {

using plan::Atom;
using plan::Value;
using plan::ValueId;
using Kind = Value::Kind;

std::string names_at(plan::Variables variables, const Site& site) {
  std::string names;
  for (std::size_t i = 0; i < plan::kVariableCount; ++i) {
    if ((variables & only(static_cast<plan::Variable>(i))) != 0) names += " " + site.bindings.at(i).name;
  }
  return names;
}

}  // namespace

std::string Emitter::atom(const Atom& atom, const Site& site, std::int64_t lane) {
  const Lanes lanes = lanes_.of(atom, site);
  if (lanes.are_equal()) lane = 0;
  if (lane > 0 && lanes.step == 1) return fmt::format("({} + {})", this->atom(atom, site, 0), lane);
  if (site.run) {
    const Site whole = site.with_lanes(site.along, site.run->length, site.run->start, true);
    const Lanes in_run = lanes_.of(atom, whole);
    if (in_run.are_equal()) return this->atom(atom, whole, 0);
    if (in_run.step == 1) return fmt::format("({} + {})", this->atom(atom, whole, 0), site.run->offset);
  }
  if (atom.kind == Atom::Kind::Variable) return site[static_cast<plan::Variable>(atom.number)].name;
  if (atom.kind == Atom::Kind::Lookup) {
    const Vector type{DType::I64, lanes_.width_of(atom.number, site)};
    return fmt::format("({}){}", kernel_.index_type(), type.lane(value(atom.number, site), lane));
  }
  const std::string key = fmt::format("{} {}{}", atom.key.hex(), lane, names_at(atom.variables, site));
  if (const std::string* known = kernel_.recall(key)) return *known;

  const std::string inner = grouped(index(atom.inner, site, lane));
  // Unsigned, because that divides faster and makes one comparison of two.
  std::string text = (kernel_.spec().index_type == DType::I64 ? "(ulong)" : "") + inner;
  if (atom.kind == Atom::Kind::Within) text = fmt::format("{} < {} ? {} : 0", text, kernel_.size(*atom.extent), inner);
  if (atom.divisor != 1) text += " / " + kernel_.size(atom.divisor);
  if (atom.wraps) text += " % " + kernel_.size(*atom.extent);
  return kernel_.remember(key, kernel_.let_index("i", "{}", text));
}

std::string Emitter::index(const plan::Index& index, const Site& site, std::int64_t lane) {
  std::vector<std::string> terms;
  for (const auto& [coefficient, part] : index.terms()) {
    terms.push_back(atom(*part, site, lane) + (coefficient == 1 ? "" : " * " + kernel_.size(coefficient)));
  }
  if (index.constant() != 0 || terms.empty()) terms.push_back(kernel_.size(index.constant()));
  return join(terms, " + ");
}

void Emitter::prefetch(std::size_t tensor, const plan::Index& address, const Site& site) {
  const std::string hint = prefetch_function(kernel_.functions());
  kernel_.line("{}(&{});", hint, element(tensor, address, site));
}

std::string Emitter::element(std::size_t tensor, const plan::Index& address, const Site& site, std::int64_t lane) {
  const KernelSpec& spec = kernel_.spec();
  const auto is_negative = [&](const ir::Size& size) { return spec.variant.least(size) < 0; };
  // NVIDIA's compiler widens parts of an unsigned sum apart, which goes wrong where one of them has wrapped.
  const bool wraps = spec.index_type == DType::U32 &&
                     (is_negative(address.constant()) ||
                      std::ranges::any_of(address.terms(), is_negative, &plan::Index::Term::coefficient));
  const std::string text = index(address, site, lane);
  return fmt::format("{}[{}]", kernel_.tensor(tensor), wraps ? "(int)(" + text + ")" : text);
}

std::string Emitter::key_of(ValueId id, const Site& site) {
  return fmt::format("{}x{}{}", id, lanes_.width_of(id, site), names_at(nest_.values[id].variables, site));
}

void Emitter::define(ValueId id, const Site& site, const std::string& name) {
  kernel_.remember(key_of(id, site), name);
}

std::string Emitter::value(ValueId id, const Site& site) {
  const Value& value = nest_.values[id];
  if (value.kind == Kind::Constant) return grouped(literal(value.constant, value.type));
  if (value.kind == Kind::Scalar) return fmt::format("scalar{}", value.argument);
  const std::string key = key_of(id, site);
  if (const std::string* known = kernel_.recall(key)) return *known;
  // Narrow floats are already f32 in registers.
  if (value.op == ir::Op::Cast && value.type == DType::F32 &&
      ir::is_narrow_float(nest_.values[value.operands[0]].type)) {
    return this->value(value.operands[0], site);
  }
  const Vector type{value.type, lanes_.width_of(id, site)};
  return kernel_.remember(key, kernel_.let(type, "v", expression(value, type, site)));
}

std::string Emitter::widened(ValueId id, std::int64_t width, const Site& site) {
  const std::string name = value(id, site);
  return lanes_.width_of(id, site) == width ? name : Vector{nest_.values[id].type, width}.splat(name);
}

std::string Emitter::full_value(ValueId id, const Site& site) { return widened(id, site.width, site); }

std::string Emitter::expression(const Value& value, const Vector& type, const Site& site) {
  switch (value.kind) {
    case Kind::Load: return load(value, type, site);
    case Kind::Apply: return apply(value, type, site);
    case Kind::Size: return kernel_.functions().cast(kernel_.signed_size(value.size), {DType::I64}, value.type);
    case Kind::Position:
      return fmt::format("convert_{}({})", type.name(),
                         positions(value.index, type.of(kernel_.spec().index_type), site));
    case Kind::Inside: {
      const Vector place = type.of(kernel_.spec().index_type);
      return place.truth(fmt::format("convert_{}({}) < {}", place.integers(false).name(),
                                     positions(value.index, place, site), kernel_.size(value.size)));
    }
    case Kind::Clamp: {
      const DType given = nest_.values[value.operands[0]].type;
      const std::string extent = type.splat("(long)" + kernel_.signed_size(value.size));
      std::string wanted = widened(value.operands[0], type.width, site);
      if (given == DType::U64) wanted = fmt::format("min({}, {})", wanted, type.of(given).splat("(ulong)LONG_MAX"));
      wanted = kernel_.let(type, "v", fmt::format("convert_{}({})", type.name(), wanted));
      return fmt::format("clamp({0} < 0 ? {0} + {1} : {0}, {2}, {1} - 1)", wanted, extent, type.constant(0));
    }
    default: refuse("internal error: a kernel uses a reduction before it is computed");
  }
}

/// Exporters write GELU so, and in a product's epilogue the tensor cores wait for it.
std::optional<ValueId> Emitter::argument_of_one_plus_erf(const Value& sum) const {
  if (sum.op != ir::Op::Add || sum.type != DType::F32 || !kernel_.spec().target.has_native_math() ||
      !std::ranges::all_of(std::span(nest_.tensors).subspan(nest_.input_count), ir::is_narrow_float))
    return std::nullopt;
  for (const std::size_t side : {0U, 1U}) {
    const Value& one = nest_.values[sum.operands[side]];
    const Value& other = nest_.values[sum.operands[1 - side]];
    if (one.kind == Kind::Constant && one.constant.real() == 1 && other.kind == Kind::Apply &&
        ir::operation(other.op).name == "erf")
      return other.operands[0];
  }
  return std::nullopt;
}

std::string Emitter::apply(const Value& value, const Vector& type, const Site& site) {
  const Vector operand_type = type.of(nest_.values[value.operands.back()].type);
  const auto operand = [&](ValueId id) { return widened(id, type.width, site); };
  // A folded dot product rounds like any other.
  if (const Value& term = nest_.values[value.operands.back()];
      value.joins_terms && value.op == ir::Op::Add && ir::is_float(value.type) && term.op == ir::Op::Multiply) {
    return kernel_.functions().expand(
        "@mad($0, $1, $2)", type, {operand(term.operands[0]), operand(term.operands[1]), operand(value.operands[0])});
  }
  if (const std::optional<ValueId> id = argument_of_one_plus_erf(value)) {
    const Value& x = nest_.values[*id];
    const bool divides = x.op == ir::Op::Divide && nest_.values[x.operands[1]].kind == Kind::Constant;
    const double divisor = divides ? nest_.values[x.operands[1]].constant.real() : 0;
    return kernel_.functions().expand(
        "@one_plus_erf($0)", type,
        {divisor > 1 && divisor < 2 ? operand(x.operands[0]) + " * " + type.constant(1 / divisor) : operand(*id)});
  }
  const auto operands = mapped(value.operands, operand);
  if (value.op == ir::Op::Cast) return kernel_.functions().cast(operands[0], operand_type, value.type);
  if (value.op == ir::Op::Where) return type.select(operands[0], operands[1], operands[2]);
  const ir::Operation& row = ir::operation(value.op);
  const std::string text = kernel_.functions().expand(spelling_of(row, operand_type.type), operand_type, operands);
  return row.gives_bool ? operand_type.truth(text) : type.wrap(text);
}

std::string Emitter::positions(const plan::Index& position, const Vector& type, const Site& site) {
  const auto in_lane = [&](std::int64_t lane) {
    return fmt::format("({})({})", kernel_.index_type(), index(position, site, lane));
  };
  if (type.width == 1) return in_lane(0);
  if (lanes_.of(position, site).step == 1) return fmt::format("{} + {}", in_lane(0), type.iota());
  return vector_of(type.name(), type.width, in_lane);
}

bool Emitter::can_align(std::size_t tensor, const Vector& type, const Lanes& lanes) const {
  return !kernel_.spec().target.has_unaligned_vectors() && kernel_.spec().is_aligned(tensor) &&
         is_aligned(type, lanes.alignment);
}

bool Emitter::is_one_access(std::size_t tensor, const plan::Index& address, const Site& site) {
  const Lanes lanes = lanes_.of(address, site);
  return (site.width == 1 || lanes.step == 1) && can_align(tensor, {nest_.tensors[tensor], site.width}, lanes);
}

/// The terms of a fold often lie side by side, and then one load fetches several of them.
std::optional<std::string> Emitter::load_with_neighbours(const Value& value, const Vector& type, const Site& site) {
  const ir::Size& constant = value.index.constant();
  if (!value.is_folded || !constant.is_constant() || constant.constant() < 0 || size_of(type.type) == 1) return {};
  for (Vector run{type.type, plan::kAlignedBytes / ir::bytes_of(type.type)}; run.width > 1; run.width /= 2) {
    const std::int64_t place = constant.constant() % run.width;
    const plan::Index first = value.index + plan::Index(-place);
    const auto is_read = [&](const plan::Index& address) {
      return std::ranges::any_of(nest_.values, [&](const Value& other) {
        return other.kind == Kind::Load && other.argument == value.argument && other.index == address;
      });
    };
    if (!can_align(value.argument, run, lanes_.of(first, {})) || !is_read(first) ||
        !is_read(first + plan::Index(run.width - 1)))
      continue;
    return vector_of(type.name(), type.width, [&](std::int64_t lane) {
      const std::string call = fmt::format("{}(&{})", load_function(kernel_.functions(), run, true),
                                           element(value.argument, first, site, lane));
      const std::string* known = kernel_.recall(call);
      return run.lane(known != nullptr ? *known : kernel_.remember(call, kernel_.let(run, "v", call)), place);
    });
  }
  return std::nullopt;
}

std::string Emitter::load(const Value& value, const Vector& type, const Site& site) {
  Functions& functions = kernel_.functions();
  const auto element = [&](std::int64_t lane) { return this->element(value.argument, value.index, site, lane); };
  const Lanes lanes = lanes_.of(value.index, site);
  if (const auto term = load_with_neighbours(value, type, site)) return *term;
  if (kernel_.reads_once(value.argument) && type.width * ir::bytes_of(type.type) >= 4 &&
      (type.width == 1 || lanes.step == 1) && can_align(value.argument, type, lanes))
    return fmt::format("{}(&{})", load_once_function(functions, type), element(0));
  if (type.width == 1) return decode_bits(functions, type, element(0));
  if (const auto repeats = lanes.step ? std::nullopt : lanes_.repeats_of(value.index, site)) {
    const Vector run{type.type, type.width / repeats->first};
    const std::string load = load_function(functions, run, can_align(value.argument, run, repeats->second));
    const std::string each = kernel_.let(run, "v", fmt::format("{}(&{})", load, element(0)));
    return vector_of(type.name(), type.width, [&](std::int64_t lane) { return run.lane(each, lane / repeats->first); });
  }
  if (!lanes.step) return decode_bits(functions, type, vector_of(type.storage_name(), type.width, element));
  if (lanes.step == 1)
    return fmt::format("{}(&{})", load_function(functions, type, can_align(value.argument, type, lanes)), element(0));
  const std::string first = element(0);
  return fmt::format("{}(&{}, {})", strided_load_function(functions, type), first, kernel_.signed_size(*lanes.step));
}

std::vector<ValueId> Emitter::missing(const std::vector<ValueId>& roots, const Site& site) {
  const auto is_result = [&](ValueId id) { return nest_.values[id].is_result(); };
  std::vector<ValueId> ids =
      nest_.needed_for(roots, [&](ValueId id) { return is_result(id) || kernel_.recall(key_of(id, site)) != nullptr; });
  std::erase_if(ids, is_result);
  return ids;
}

void Emitter::hoist(const std::vector<ValueId>& roots, const Site& site) {
  for (const ValueId id : missing(roots, site)) {
    if ((nest_.values[id].variables & ~site.bound()) == 0) value(id, site);
  }
}

void Emitter::load_ahead(const std::vector<ValueId>& roots, const std::vector<Site>& sites) {
  for (const Site& site : sites) {
    for (const ValueId id : missing(roots, site)) {
      if (nest_.values[id].kind == Kind::Load) value(id, site);
    }
  }
}

std::string Emitter::stored_value(const plan::Store& store, const Site& site) {
  const Value& value = nest_.values[store.value];
  // Storing a narrow float rounds it anyway.
  const bool skips_cast = value.op == ir::Op::Cast && ir::is_narrow_float(value.type) &&
                          nest_.values[value.operands[0]].type == DType::F32 &&
                          kernel_.recall(key_of(store.value, site)) == nullptr;
  return full_value(skips_cast ? value.operands[0] : store.value, site);
}

void Emitter::store(const std::vector<plan::Store>& stores, const Site& site, const std::string& first_lane) {
  const auto values = mapped(stores, [&](const plan::Store& store) { return stored_value(store, site); });
  for (std::size_t i = 0; i < stores.size(); ++i) store(stores[i], values[i], site, first_lane);
}

void Emitter::store(const plan::Store& store, const std::string& value, const Site& site,
                    const std::string& first_lane) {
  Functions& functions = kernel_.functions();
  const Vector type{nest_.tensors[store.tensor], site.width};
  const auto element = [&](std::int64_t lane) { return this->element(store.tensor, store.address, site, lane); };
  const Lanes lanes = lanes_.of(store.address, site);
  if (type.width == 1) return kernel_.line("{} = {};", element(0), encode_bits(functions, type, value));
  const bool once = kernel_.streams_stores();
  if (lanes.step == 1 && first_lane.empty() && !once) {
    return kernel_.line("{}(&{}, {});", store_function(functions, type, can_align(store.tensor, type, lanes)),
                        element(0), value);
  }
  if (lanes.step) {
    const std::string first = element(0);
    return kernel_.line("{}(&{}, {}, {}, {});", strided_store_function(functions, type, once), first, value,
                        kernel_.signed_size(*lanes.step), first_lane.empty() ? "0" : first_lane);
  }
  const std::string bits = kernel_.fresh("bits");
  kernel_.line("const {} {} = {};", type.storage_name(), bits, encode_bits(functions, type, value));
  for (std::int64_t lane = 0; lane < type.width; ++lane) {
    kernel_.line("{}{} = {};", first_lane.empty() ? "" : fmt::format("if ({} <= {}) ", first_lane, lane), element(lane),
                 type.lane(bits, lane));
  }
}

std::vector<ValueId> values_of(const std::vector<plan::Store>& stores) {
  return mapped(stores, [](const plan::Store& store) { return store.value; });
}

Overlapped overlapped(KernelWriter& kernel, const Site& site, plan::Variable variable, std::int64_t width,
                      const std::string& position, const ir::Size& extent) {
  if (kernel.spec().divides(width, extent)) return {site.with_lanes(variable, width, position, true), ""};
  const std::string start = kernel.let_index("start", "min({}, (long){})", position, kernel.size(extent - width));
  return {site.with_lanes(variable, width, start, false), kernel.let_index("first_lane", "{} - {}", position, start)};
}

}  // namespace fusion_cache::codegen
