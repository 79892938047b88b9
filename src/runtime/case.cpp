#include "runtime/case.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "definition/regions.hpp"
#include "store/names.hpp"

namespace fusion_cache::runtime {
namespace {

using plan::Layout;

store::DefinitionRecord record_of(const definition::Definition& definition) {
  return {definition.id(), definition.signature().name, definition.encoded()};
}

/// The first sizes stay.
void record_request(store::Store& store, const Case& wanted, bool was_missed) {
  const store::Request request{wanted.definition->id(), wanted.variant, wanted.sizes, was_missed};
  const std::optional<store::Request> stored = store.find<store::Request>(request.address());
  if (!stored) store.put(request);
  if (stored && stored->was_missed && !was_missed)
    store.put(store::Request{stored->fusion, stored->variant, stored->sizes, false});
}

}  // namespace

Layout sliced_layout(const ir::TensorType& tensor) {
  const bool has_whole_rows = !tensor.shape.empty() && tensor.shape.back().is_constant() &&
                              tensor.shape.back().constant() * ir::bytes_of(tensor.type) % plan::kAlignedBytes == 0;
  return has_whole_rows ? Layout::Pitched : Layout::Strided;
}

Case Case::of(definition::SharedDefinition definition, std::vector<std::int64_t> sizes, bool dense) {
  plan::Variant variant = definition->classify(sizes, dense);
  return {std::move(definition), std::move(sizes), std::move(variant)};
}

Case Case::laid_out(std::span<const Layout> layouts) const {
  Case other = *this;
  other.variant.set_layouts(layouts);
  return other;
}

Case Case::pitched() const {
  const ir::Signature& signature = definition->signature();
  Case other =
      laid_out(tabulated(signature.tensor_count(), [&](std::size_t i) { return sliced_layout(signature.tensor(i)); }));
  other.variant = other.variant.ragged();
  return other;
}

Case Case::with_room() const {
  const ir::Signature& signature = definition->signature();
  std::vector<Layout> layouts(signature.tensor_count(), Layout::Dense);
  for (std::size_t i = 0; i + definition->weight_count < signature.inputs.size(); ++i) {
    if (!ir::is_float(signature.inputs[i].type)) layouts[i] = Layout::Strided;
  }
  for (const plan::Append& one : definition->appends()) {
    layouts[one.input] = layouts[signature.inputs.size() + one.output] = sliced_layout(signature.inputs[one.input]);
  }
  return laid_out(layouts);
}

std::string Case::describe_sizes() const {
  const ir::Signature& signature = definition->signature();
  return variant.is_region() ? variant.describe_ranges(signature.dimensions) : signature.describe(sizes);
}

std::string Case::label() const {
  const std::string& name = definition->signature().name;
  return sizes.empty() ? name : name + " " + describe_sizes();
}

void Case::record_launch(store::Store& store) const {
  store::record_launch(store, record_of(*definition));
  record_request(store, *this, true);
}

void Case::record_listed(store::Store& store) const {
  store::record_listed(store, record_of(*definition));
  record_request(store, *this, false);
}

void Case::record_warm(store::Store& store) const {
  store::record_warm(store, record_of(*definition));
  record_request(store, *this, false);
}

std::set<Hash> ids_of(const std::vector<Case>& cases) {
  std::set<Hash> ids;
  for (const Case& wanted : cases) ids.insert(wanted.definition->id());
  return ids;
}

std::vector<Case> cases_covering(const definition::SharedDefinition& definition, const definition::WarmLine& line) {
  const std::vector<definition::Region> regions = regions_covering(definition, line);
  const bool has_ranges = std::ranges::any_of(regions, [](const auto& region) { return region.variant.is_region(); });
  return mapped(regions, [&](const definition::Region& region) {
    const Case dense{region.typical.definition, region.typical.sizes, region.variant};
    // Such a plan serves dense tensors too, so a range needs no other.
    return has_ranges && !dense.definition->appends().empty() ? dense.with_room() : dense;
  });
}

Preference::Preference(const Case& wanted)
    : ranges_(wanted.variant.dimensions),
      is_planned_apart_(wanted.definition->fusion() == nullptr ||
                        wanted.definition->classifier().is_emptied(wanted.sizes)),
      layouts_{{wanted.variant, 0}} {
  if (wanted.definition->fusion() == nullptr) return;
  const auto offer = [&](const plan::Variant& other, std::size_t looseness) {
    for (std::size_t i = 0; i < other.layouts.size(); ++i) {
      if (wanted.variant.layout_of(i) > other.layouts[i]) return;
    }
    layouts_.emplace_back(other, looseness);
  };
  if (!wanted.definition->appends().empty()) offer(wanted.with_room().variant, 0);
  offer(wanted.pitched().variant, 1);
  offer(wanted.variant.general(), 2);
}

std::optional<Preference::Rank> Preference::rank(const plan::Variant& stored, bool is_tuned) const {
  const auto alike = std::ranges::find_if(layouts_, [&](const auto& entry) {
    return entry.first.dense == stored.dense && entry.first.layouts == stored.layouts;
  });
  const auto holds = [&](const plan::Range& outer, const plan::Range& inner) {
    return outer.holds(inner) && (!is_planned_apart_ || (outer.low == inner.low && outer.high == inner.high));
  };
  if (alike == layouts_.end() || !std::ranges::equal(stored.dimensions, ranges_, holds)) return std::nullopt;
  double width = 0;
  for (const plan::Range& range : stored.dimensions)
    width += std::log2(static_cast<double>(range.high - range.low + 1) / static_cast<double>(range.multiple));
  return Rank{alike->second, !is_tuned, width};
}

}  // namespace fusion_cache::runtime
