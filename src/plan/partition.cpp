#include "plan/partition.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "plan/appends.hpp"
#include "plan/grouping.hpp"
#include "plan/nest.hpp"
#include "plan/simplify.hpp"

namespace fusion_cache::plan {
namespace {

using ir::NodeId;

/// Those of the fusion's appends that simplifying has left in two parts.
std::vector<Append> appends_left(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing,
                                 const ir::Descriptor& simple) {
  std::vector<Append> appends = fusing.appends ? appends_in_parts(fusion, variant) : std::vector<Append>();
  std::erase_if(appends, [&](const Append& one) {
    const ir::Node& node = simple.output(one.output);
    return node.op != ir::Op::Concat || node.operands.size() != 2 ||
           node.operands[0] != fusion.output(one.output).operands[0] || simple.operand(node, 1).op != ir::Op::Stored ||
           std::ranges::count(simple.outputs, simple.outputs[one.output]) > 1;
  });
  return appends;
}

/// Gives each group its memory, and works out which outputs may overwrite which inputs.
class Wirer {
 public:
  Wirer(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing, const Weights& weights)
      : variant_(variant),
        simple_(simplify(fusion, variant, fusing, weights)),
        appends_(appends_left(fusion, variant, fusing, simple_.descriptor)),
        grouping_(simple_.descriptor, variant.restricted(simple_.symbols), fusing, weights.count,
                  mapped(appends_, [&](const Append& one) { return simple_.descriptor.outputs[one.output]; })) {
    std::uint32_t scalars = 0;
    for (NodeId id = 0; id < fusion.parameter_count; ++id)
      slots_[id] = fusion.nodes[id].op == ir::Op::Tensor ? inputs_++ : scalars++;
    first_temporary_ = inputs_ + static_cast<std::uint32_t>(fusion.outputs.size());
    for (std::uint32_t i = 0; i < fusion.outputs.size(); ++i) outputs_of_[simple_.descriptor.outputs[i]].push_back(i);
    for (std::size_t group = 0; group < grouping_.groups().size(); ++group) {
      for (const NodeId id : grouping_.groups()[group].reads) last_reader_[id] = group;
    }
    for (const Append& one : appends_) slots_[simple_.descriptor.outputs[one.output]] = inputs_ + one.output;
    result_.in_place.resize(fusion.outputs.size());
    result_.is_fused = !appends_.empty();
    result_.prepared_kernels = static_cast<std::uint32_t>(grouping_.prepared());
  }

  /// Nothing where a group is more than one kernel can compute.
  std::optional<Partition> run() {
    for (std::size_t group = 0; group < grouping_.groups().size(); ++group) {
      if (group == grouping_.prepared()) std::ranges::for_each(appends_, [&](const Append& one) { add_copy(one); });
      if (!add_kernel(group)) return std::nullopt;
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] ir::Size of_fusion(const ir::Size& size) const {
    return size.substitute(mapped(simple_.symbols, ir::Size::symbol));
  }

  std::uint32_t take_temporary(const ir::Node& node) {
    const ir::Size bytes = of_fusion(element_count(node.shape) * ir::bytes_of(node.type));
    if (const auto dead = dead_.extract(bytes)) return dead.mapped();
    // Otherwise the smallest that is large enough, as the images of a model shrink from layer to layer.
    auto best = dead_.end();
    for (auto dead = dead_.begin(); dead != dead_.end(); ++dead) {
      if (variant_.least(dead->first - bytes) >= 0 &&
          (best == dead_.end() || variant_.greatest(dead->first) < variant_.greatest(best->first)))
        best = dead;
    }
    if (best != dead_.end()) return dead_.extract(best).mapped();
    result_.temporaries.push_back(bytes);
    return next_temporary() - 1;
  }

  [[nodiscard]] std::uint32_t next_temporary() const {
    return first_temporary_ + static_cast<std::uint32_t>(result_.temporaries.size());
  }

  void add_copy(const Append& one) {
    const ir::Node& old = simple_.descriptor.operand(simple_.descriptor.output(one.output));
    ir::Graph graph;
    graph.origin = simple_.descriptor.output(one.output).origin;
    add(graph.finish({graph.add(ir::Op::Reshape, {graph.tensor(old.type, old.shape)}, {}, old.shape)}),
        {.dimensions = {}, .tensors = {one.input, inputs_ + one.output}, .scalars = {}, .windows = {{1, one.axis, 0}}});
    result_.appended.push_back(one.output);
  }

  void add(ir::Graph::Finished kernel, Wiring wiring) {
    wiring.dimensions = mapped(kernel.symbols, [&](std::uint32_t symbol) { return simple_.symbols[symbol]; });
    auto layouts = mapped(wiring.tensors, [&](std::uint32_t slot) {
      return slot >= first_temporary_ ? Layout::Dense : variant_.layout_of(slot);
    });
    const std::size_t first_output = layouts.size() - kernel.descriptor.outputs.size();
    // A part of a row may start anywhere.
    for (const Wiring::Window& window : wiring.windows) {
      if (window.axis + 1 == kernel.descriptor.output(window.tensor - first_output).shape.size())
        layouts[window.tensor] = Layout::Strided;
    }
    Variant own = variant_.restricted(wiring.dimensions);
    own.set_layouts(layouts);
    result_.kernels.push_back({std::move(kernel.descriptor), std::move(own), std::move(wiring)});
  }

  bool add_kernel(std::size_t position) {
    const Group& group = grouping_.groups()[position];
    std::vector<NodeId> stored;
    std::vector<std::uint32_t> targets;
    Wiring wiring;
    for (const NodeId id : group.anchors) {
      const std::size_t before = targets.size();
      for (const std::uint32_t output : outputs_of_[id]) targets.push_back(inputs_ + output);
      if (targets.size() == before && last_reader_.contains(id))
        targets.push_back(take_temporary(simple_.descriptor.nodes[id]));
      if (targets.size() > before) slots_[id] = targets[before];
      for (const Append& one : appends_) {
        const ir::Node& whole = simple_.descriptor.output(one.output);
        if (whole.operands[1] != id) continue;
        wiring.windows.push_back(
            {targets.size(), one.axis, of_fusion(simple_.descriptor.operand(whole).shape[one.axis])});
        targets.push_back(inputs_ + one.output);
      }
      stored.resize(targets.size(), id);
    }

    if (position < grouping_.prepared()) result_.prepared_temporaries = next_temporary() - first_temporary_;

    auto [kernel, reads] = grouping_.extract(group.anchors, stored);
    const std::optional<Nest> nest = lower(kernel.descriptor);
    if (!nest) return false;
    const bool is_thin = nest->domain.kind == Domain::Kind::Product && nest->domain.rows.is_constant() &&
                         nest->domain.rows.constant() <= kFewRows;
    result_.is_fused = result_.is_fused || nest->domain.kind == Domain::Kind::Attention ||
                       nest->all(Value::Kind::Product).size() > 1 || is_thin ||
                       std::ranges::count(kernel.descriptor.nodes, ir::Op::Fold, &ir::Node::op) > 0;
    for (const NodeId id : reads) {
      const bool is_scalar = simple_.descriptor.nodes[id].op == ir::Op::Scalar;
      const std::uint32_t slot = slots_.at(id);
      (is_scalar ? wiring.scalars : wiring.tensors).push_back(slot);
      if (!is_scalar && slot >= first_temporary_ + result_.prepared_temporaries && last_reader_.at(id) == position) {
        dead_.emplace(result_.temporaries[slot - first_temporary_], slot);
      }
    }
    note_in_place(position, *nest, wiring.tensors, targets);
    for (Wiring::Window& window : wiring.windows) window.tensor += wiring.tensors.size();
    append(wiring.tensors, targets);
    add(std::move(kernel), std::move(wiring));
    return true;
  }

  void note_in_place(std::size_t position, const Nest& nest, const std::vector<std::uint32_t>& sources,
                     const std::vector<std::uint32_t>& targets) {
    const std::vector<ir::Node>& nodes = simple_.descriptor.nodes;
    for (std::size_t store = 0; store < targets.size(); ++store) {
      if (targets[store] >= first_temporary_ || contains(result_.appended, targets[store] - inputs_)) continue;
      for (NodeId id = 0; id < simple_.descriptor.parameter_count; ++id) {
        if (nodes[id].op != ir::Op::Tensor || (last_reader_.contains(id) && last_reader_.at(id) > position)) continue;
        const std::size_t source = position_of(sources, slots_.at(id));
        if (source == sources.size() || nest.allows_in_place(source, store))
          result_.in_place[targets[store] - inputs_].push_back(slots_.at(id));
      }
    }
  }

  const Variant& variant_;
  ir::Graph::Finished simple_;
  std::vector<Append> appends_;
  Grouping grouping_;
  std::uint32_t inputs_ = 0;
  std::uint32_t first_temporary_ = 0;
  std::map<NodeId, std::uint32_t> slots_;
  std::map<NodeId, std::vector<std::uint32_t>> outputs_of_;
  std::map<NodeId, std::size_t> last_reader_;
  std::multimap<ir::Size, std::uint32_t> dead_;
  Partition result_;
};

}  // namespace

Partition partition(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing,
                    const Weights& weights) {
  // Only lowering shows whether the views around an attention leave it one kernel.
  Fusing without_attention = fusing;
  without_attention.attention = false;
  for (const Fusing& attempt : {fusing, without_attention, Fusing::plain()}) {
    if (std::optional<Partition> cut = Wirer(fusion, variant, attempt, weights).run()) return std::move(*cut);
  }
  refuse("internal error: the planner made a kernel that it cannot lower");
}

}  // namespace fusion_cache::plan
