#include "plan/nest.hpp"

#include <utility>
#include "base/collections.hpp"
#include "ir/typing.hpp"

namespace fusion_cache::plan {

ir::Node lines_of(ir::Node sort) {
  sort.integers = {1, sort.integers[0]};
  return sort;
}

Domain Domain::of(const ir::Descriptor& kernel) {
  for (const ir::Node& node : kernel.nodes) {
    if (node.op == ir::Op::Product || node.op == ir::Op::Attend) {
      const std::span<const ir::Size> shape = node.shape;
      Domain domain{Kind::Product, element_count(shape.first(shape.size() - 2)), shape[shape.size() - 2], shape.back(),
                    kernel.operand(node).shape.back()};
      const auto scores = std::ranges::find(kernel.nodes, ir::Op::Scores, &ir::Node::op);
      if (node.op == ir::Op::Attend && scores != kernel.nodes.end()) {
        domain.kind = Kind::Attention;
        domain.keys = std::exchange(domain.depth, kernel.operand(*scores).shape.back());
      }
      return domain;
    }
    if (node.op == ir::Op::ArgSort) {
      const ir::Node lines = lines_of(node);
      return {Kind::Sort, 1, element_count(kept_extents(lines, node.shape)), node.shape[node.axis()]};
    }
    if (ir::is_reduction(node.op)) {
      return {Kind::Reduce, 1, element_count(node.shape),
              element_count(reduced_extents(node, kernel.operand(node).shape))};
    }
  }
  return {Kind::Map, 1, element_count(kernel.output(0).shape)};
}

std::vector<ValueId> Nest::all(Value::Kind kind) const {
  std::vector<ValueId> found;
  for (ValueId id = 0; id < values.size(); ++id) {
    if (values[id].kind == kind) found.push_back(id);
  }
  return found;
}

std::vector<ValueId> Nest::needed_for(const std::vector<ValueId>& roots,
                                      const std::function<bool(ValueId)>& is_given) const {
  std::vector<bool> is_needed(values.size());
  for (const ValueId root : roots) is_needed[root] = true;
  std::vector<ValueId> needed;
  for (auto id = static_cast<ValueId>(values.size()); id-- > 0;) {
    if (!is_needed[id]) continue;
    needed.push_back(id);
    if (is_given && is_given(id)) continue;
    for (const ValueId operand : values[id].operands) is_needed[operand] = true;
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

std::optional<bool> Nest::runs_along(ValueId factor, Variable inner, Variable outer) const {
  const Variables both = only(inner) | only(outer);
  for (const ValueId id : needed_for({factor})) {
    if (values[id].kind == Value::Kind::Load && (values[id].variables & both) == both)
      return !is_consecutive(values[id].index, outer);
  }
  return std::nullopt;
}

bool Nest::allows_in_place(std::size_t input, std::size_t output) const {
  const Store& store = stores[output];
  // One work-item stores a row's result, while its team may still be reading what the columns need.
  std::vector<ValueId> shared_roots = all(Value::Kind::Product);
  append(shared_roots, all(Value::Kind::Attend));
  append(shared_roots, all(Value::Kind::Sort));
  // Other sections run at other times.
  for (const Section& section : sections) {
    if (std::ranges::count(section.stores, store.tensor, &Store::tensor) > 0) continue;
    for (const Store& other : section.stores) shared_roots.push_back(other.value);
  }
  if (store.per_row) {
    append(shared_roots, all(Value::Kind::Reduce));
    for (const Store& other : stores) {
      if (!other.per_row) shared_roots.push_back(other.value);
    }
  }
  const std::vector<ValueId> shared = needed_for(shared_roots);
  return std::ranges::all_of(all(Value::Kind::Load), [&](ValueId id) {
    return values[id].argument != input || (values[id].index == store.address && !contains(shared, id));
  });
}

}  // namespace fusion_cache::plan
