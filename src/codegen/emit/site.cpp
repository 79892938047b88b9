#include "codegen/emit/site.hpp"

namespace fusion_cache::codegen {

using plan::Atom;
using plan::Value;

Site Site::with(plan::Variable variable, std::string name, std::int64_t alignment) const {
  Site site = *this;
  site.bindings.at(static_cast<std::size_t>(variable)) = {std::move(name), alignment};
  if (variable == along) site.run.reset();
  return site;
}

Site Site::with_lanes(plan::Variable variable, std::int64_t lanes, std::string name, bool is_aligned) const {
  Site site = with(variable, std::move(name), is_aligned ? lanes : 1);
  site.along = variable;
  site.width = lanes;
  site.run.reset();
  return site;
}

plan::Variables Site::bound() const {
  plan::Variables variables = 0;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (!bindings.at(i).name.empty()) variables |= only(static_cast<plan::Variable>(i));
  }
  return variables;
}

LaneAnalysis::SiteKey LaneAnalysis::key_of(const Site& site) {
  SiteKey key{static_cast<std::int64_t>(site.along), site.width};
  for (std::size_t i = 0; i < site.bindings.size(); ++i) key.at(i + 2) = site.bindings.at(i).alignment;
  return key;
}

Lanes LaneAnalysis::of(const plan::Index& index, const Site& site) {
  Lanes lanes{0, variant_.alignment(index.constant())};
  for (const auto& [coefficient, atom] : index.terms()) {
    const Lanes part = of(*atom, site);
    lanes.step = lanes.step && part.step ? std::optional(*lanes.step + *part.step * coefficient) : std::nullopt;
    lanes.alignment = std::min(lanes.alignment, part.alignment * variant_.alignment(coefficient));
  }
  return lanes;
}

Lanes LaneAnalysis::of(const Atom& atom, const Site& site) {
  const std::pair key(atom.key, key_of(site));
  const auto known = atoms_.find(key);
  return known != atoms_.end() ? known->second : atoms_.emplace(key, analyse(atom, site)).first->second;
}

std::optional<std::pair<std::int64_t, Lanes>> LaneAnalysis::repeats_of(const plan::Index& index, const Site& site) {
  std::int64_t repeats = 0;
  Lanes run{1, variant_.alignment(index.constant())};
  for (const auto& [coefficient, atom] : index.terms()) {
    std::int64_t alignment = of(*atom, site).alignment;
    if (!of(*atom, site).are_equal()) {
      if (repeats > 0 || coefficient != 1 || atom->kind != Atom::Kind::Digit || !atom->divisor.is_constant()) return {};
      repeats = atom->divisor.constant();
      const Lanes inner = of(atom->inner, site);
      alignment = site.width / repeats;
      if (repeats == 1 || site.width % repeats != 0 || inner.step != 1 || inner.alignment < site.width ||
          (atom->wraps && variant_.alignment(*atom->extent) < alignment))
        return {};
    }
    run.alignment = std::min(run.alignment, alignment * variant_.alignment(coefficient));
  }
  return repeats > 0 ? std::optional(std::pair(repeats, run)) : std::nullopt;
}

bool LaneAnalysis::stays_within(const plan::Index& position, const ir::Size& period, const Site& site) {
  const Lanes lanes = of(position, site);
  return lanes.are_equal() || (lanes.step == 1 && std::min(lanes.alignment, variant_.alignment(period)) >= site.width);
}

Lanes LaneAnalysis::analyse(const Atom& atom, const Site& site) {
  if (atom.kind == Atom::Kind::Variable) {
    const auto variable = static_cast<plan::Variable>(atom.number);
    return {variable == site.along && site.width > 1 ? 1 : 0, site[variable].alignment};
  }
  if (atom.kind == Atom::Kind::Lookup)
    return {width_of(atom.number, site) == 1 ? std::optional<ir::Size>(0) : std::nullopt, 1};
  const bool divides = atom.divisor != 1;
  if (!stays_within(atom.inner, divides ? atom.divisor : *atom.extent, site)) return {std::nullopt, 1};
  if (divides) return {0, 1};
  const Lanes inner = of(atom.inner, site);
  return {inner.step, std::min(inner.alignment, variant_.alignment(*atom.extent))};
}

bool LaneAnalysis::varies(const Value& value, const Site& site) {
  switch (value.kind) {
    case Value::Kind::Load:
    case Value::Kind::Position: return !of(value.index, site).are_equal();
    case Value::Kind::Inside: return !stays_within(value.index, value.size, site);
    case Value::Kind::Reduce:
    case Value::Kind::Sort:
    case Value::Kind::Product:
    case Value::Kind::Attend: return true;
    default: return std::ranges::any_of(value.operands, [&](plan::ValueId id) { return width_of(id, site) > 1; });
  }
}

std::int64_t LaneAnalysis::width_of(plan::ValueId id, const Site& site) {
  const Value& value = nest_.values[id];
  if (site.width == 1 || (value.variables & only(site.along)) == 0) return 1;
  const std::pair key(id, key_of(site));
  const auto known = widths_.find(key);
  return known != widths_.end() ? known->second
                                : widths_.emplace(key, varies(value, site) ? site.width : 1).first->second;
}

}  // namespace fusion_cache::codegen
