#include "plan/sections.hpp"

#include <set>

#include "base/collections.hpp"

namespace fusion_cache::plan {
namespace {

constexpr std::size_t kMostSections = 4;
/// A tile's sums for all the products of a section must fit in registers.
constexpr std::size_t kMostProductsInSection = 2;

}  // namespace

Sectioning section_outputs(const ir::Descriptor& kernel) {
  std::vector<std::set<ir::NodeId>> behind(kernel.nodes.size());
  for (ir::NodeId id = 0; id < kernel.nodes.size(); ++id) {
    for (const ir::NodeId operand : kernel.nodes[id].operands)
      behind[id].insert(behind[operand].begin(), behind[operand].end());
    if (kernel.nodes[id].op == ir::Op::Product) behind[id].insert(id);
  }
  Sectioning result;
  const auto meets = [&](ir::NodeId output, const std::vector<ir::NodeId>& products) {
    return std::ranges::any_of(products, [&](ir::NodeId id) { return behind[output].contains(id); });
  };
  for (const ir::NodeId output : kernel.outputs) {
    std::set<ir::NodeId> joined = behind[output];
    for (const std::vector<ir::NodeId>& products : result.products) {
      if (meets(output, products)) joined.insert(products.begin(), products.end());
    }
    std::erase_if(result.products, [&](const auto& products) { return meets(output, products); });
    if (!joined.empty()) result.products.emplace_back(joined.begin(), joined.end());
  }
  result.of_output = mapped(kernel.outputs, [&](ir::NodeId output) -> std::size_t {
    const auto found =
        std::ranges::find_if(result.products, [&](const auto& products) { return meets(output, products); });
    return found == result.products.end() ? 0 : static_cast<std::size_t>(found - result.products.begin());
  });
  return result;
}

bool finish_sections(Nest& nest) {
  const std::vector<ValueId> products = nest.all(Value::Kind::Product);
  if (products.empty() || nest.sections.size() > kMostSections) return false;
  const Value& first = nest.values[products[0]];
  nest.domain.columns = 0;
  for (Section& section : nest.sections) {
    section.products = nest.needed_for(mapped(section.stores, [](const Store& store) { return store.value; }));
    std::erase_if(section.products, [&](ValueId id) { return !contains(products, id); });
    for (const ValueId id : section.products) {
      const Value& product = nest.values[id];
      if (product.operands[0] != first.operands[0] || product.size != section.columns) return false;
      // A factor cannot wait for a product of the same kernel.
      for (const ValueId needed : nest.needed_for(product.operands)) {
        if (nest.values[needed].is_result()) return false;
      }
    }
    if (section.products.size() > kMostProductsInSection || section.products.size() != nest.sections[0].products.size())
      return false;
    nest.domain.columns = nest.domain.columns + section.columns;
  }
  return true;
}

}  // namespace fusion_cache::plan
