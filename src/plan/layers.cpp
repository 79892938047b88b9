#include "plan/layers.hpp"

#include <map>

#include "ir/attention.hpp"
#include "plan/appends.hpp"
#include "plan/convolution.hpp"
#include "plan/layouts.hpp"
#include "plan/projections.hpp"
#include "plan/scans.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::Term;

/// A value that is `base * scale + shift`, where those two are constant.
struct Affine {
  Term base;
  Term scale;
  Term shift;
  int steps = 0;
};

/// A bias, or a scale and a bias, are cheap enough as they are.
constexpr int kStepsWorthFolding = 3;

class Expander {
 public:
  Expander(const ir::Descriptor& fusion, const Variant& variant, const Weights& weights)
      : fusion_(fusion),
        variant_(variant),
        weights_(weights),
        is_constant_(find_constants(fusion, weights.count)),
        users_(fusion.nodes.size()),
        decodes_on_gpu_(weights.vector_bytes == 0 && !find_appends(fusion).empty()) {
    for (NodeId id = 0; id < fusion.nodes.size(); ++id) {
      for (const NodeId operand : fusion.nodes[id].operands) intern(users_[operand], id);
    }
    for (NodeId id = 0; id < fusion.nodes.size(); ++id) layer_of_.push_back(find_layer(id));
  }

  ir::Graph::Finished run() {
    for (NodeId id = 0; id < fusion_.nodes.size(); ++id) {
      graph_.origin = fusion_.nodes[id].origin;
      Permuted value = rewrite(id);
      if (weights_.count > 0 && users_[id].size() > 1 && is_rounded_for_product(id)) value.term = value.term.rounded();
      if (ends_epilogue(id)) value.term = value.term.rounded().view(Op::Stored, {});
      values_.push_back(std::move(value));
    }
    return graph_.finish(mapped(fusion_.outputs, [&](NodeId id) {
      graph_.origin = fusion_.nodes[id].origin;
      return values_[id].in({}).id();
    }));
  }

 private:
  [[nodiscard]] Term operand(const Node& node, std::size_t which) const { return values_[node.operands[which]].in({}); }
  [[nodiscard]] std::int64_t longest(const Node& node, std::size_t which) const {
    return variant_.greatest(fusion_.operand(node, which).shape[node.axis()]);
  }

  Permuted rewrite(NodeId id) {
    const Node& node = fusion_.nodes[id];
    if (node.op == Op::Conv) return convolution(id);
    if (node.op == Op::Scatter)
      return {expand_scatter(node, operand(node, 0), operand(node, 1), operand(node, 2), longest(node, 1))};
    if (ir::operation(node.op).category == ir::Category::AlongAxis && node.op != Op::ArgSort)
      return {expand_scan(node.op, operand(node, 0).as(node.type), node.axis(), longest(node, 0))};
    if (const auto joined = joined_.find(id); joined != joined_.end()) return {joined->second};
    if (node.op == Op::MatMul && join_projections(id)) return {joined_.at(id)};
    if (node.op == Op::MatMul && is_worth_packing(node.operands[1]))
      return {f("@", operand(node, 0), arranged(operand(node, 1)))};
    Permuted value = apply_permuted(node, mapped(node.operands, [&](NodeId from) { return values_[from]; }), graph_);
    if (const std::optional<Affine> affine = continued(node, value.order)) {
      affine_.emplace(id, *affine);
      if (affine->steps >= kStepsWorthFolding)
        value.term = affine->base * affine->scale.view(Op::Stored, {}) + affine->shift.view(Op::Stored, {});
    }
    return value;
  }

  Permuted convolution(NodeId id) {
    const Node& node = fusion_.nodes[id];
    const Permuted::Order order = Permuted::channels_last(node.shape.size());
    const Term result = convolve(values_[node.operands[0]].in(order), operand(node, 1),
                                 slidings_of(node, fusion_.operand(node, 1).shape), node.integers[0], weights_);
    if (ir::is_float(node.type)) affine_.emplace(id, Affine{result, result.constant(1), result.constant(0)});
    return {result, order};
  }

  /// A constant, which may come later in the fusion than the node at hand.
  Term early(NodeId id) {
    if (id < values_.size()) return values_[id].in({});
    Node node = fusion_.nodes[id];
    node.operands = mapped(node.operands, [&](NodeId from) { return early(from).id(); });
    return {graph_, graph_.add(std::move(node))};
  }

  [[nodiscard]] Term arranged(const Term& factor) const {
    return decodes_on_gpu_ ? stored_by_columns(factor) : packed(factor, weights_);
  }

  /// They become one product, which saves two launches. Tensor cores share a factor in a way of their own, but have no
  /// part in decoding.
  bool join_projections(NodeId first) {
    if (weights_.vector_bytes == 0 && !decodes_on_gpu_) return false;
    const std::vector<Projection> parts = find_projections(fusion_, users_, is_constant_, first);
    if (parts.empty()) return false;
    const auto side_by_side = [&](NodeId Projection::*tensor, std::int64_t axis) {
      return concat(mapped(parts, [&](const Projection& part) { return early(part.*tensor); }), axis);
    };
    Term all = f("@", operand(fusion_.nodes[first], 0), arranged(side_by_side(&Projection::weight, 1)));
    const bool has_biases = std::ranges::all_of(parts, [](const Projection& part) { return part.sum.has_value(); });
    if (has_biases) all = (all + side_by_side(&Projection::bias, 0).view(Op::Stored, {})).view(Op::Stored, {});
    for (ir::Size start = 0; const Projection& part : parts) {
      const ir::Size end = start + fusion_.nodes[part.product].shape.back();
      // With biases, nothing but its sum uses a product.
      for (const NodeId id : {part.product, has_biases ? *part.sum : part.product})
        joined_.emplace(id, all.sliced(all.rank() - 1, start, end));
      start = end;
    }
    return true;
  }

  /// Where the node adds a constant for each channel to an affine value, or multiplies it by one.
  [[nodiscard]] std::optional<Affine> continued(const Node& node, const Permuted::Order& order) const {
    if (node.op != Op::Add && node.op != Op::Subtract && node.op != Op::Multiply) return std::nullopt;
    const auto earlier = affine_.find(node.operands[0]);
    if (earlier == affine_.end() || !is_constant_[node.operands[1]] || node.shape != fusion_.operand(node).shape)
      return std::nullopt;
    const Term by = values_[node.operands[1]].in(order);
    if (by.rank() == 0 || element_count(by.shape()) != by.shape().back()) return std::nullopt;
    const auto& [base, scale, shift, steps] = earlier->second;
    return Affine{base, node.op == Op::Multiply ? scale * by : scale, f(ir::operation(node.op).name, shift, by),
                  steps + 1};
  }

  /// Whether nothing else needs the large tensors that the value is made from, so that a copy can take their place.
  [[nodiscard]] bool has_own_sources(NodeId id) const {
    return std::ranges::all_of(fusion_.nodes[id].operands, [&](NodeId source) {
      return fusion_.nodes[source].shape.size() < 2 || (users_[source].size() == 1 && has_own_sources(source));
    });
  }

  [[nodiscard]] bool is_worth_packing(NodeId factor) const {
    const auto multiplies = [&](NodeId user) { return fusion_.nodes[user].op == Op::MatMul; };
    if (!is_constant_[factor] || fusion_.nodes[factor].shape.size() != 2 || !has_own_sources(factor) ||
        !std::ranges::all_of(users_[factor], multiplies))
      return false;
    if (decodes_on_gpu_ && fusion_.nodes[factor].op == Op::Tensor) return true;
    // Tensor cores copy a matrix equally well in either order.
    NodeId source = factor;
    while (ir::is_plain_view(fusion_.nodes[source])) source = fusion_.nodes[source].operands[0];
    return weights_.vector_bytes > 0 || (!fusion_.nodes[source].is_parameter() && !is_expanded(values_[factor].term));
  }

  [[nodiscard]] bool is_rounded_for_product(NodeId id) const {
    return ir::is_narrow_float(fusion_.nodes[id].type) && !is_constant_[id] &&
           std::ranges::any_of(users_[id], [&](NodeId user) {
             const Node& node = fusion_.nodes[user];
             return node.op == Op::Conv || (node.op == Op::MatMul && is_constant_[node.operands[1]]) ||
                    (ir::is_plain_view(node) && is_rounded_for_product(user));
           });
  }

  /// The last product with weights whose epilogue can compute the value.
  [[nodiscard]] std::optional<NodeId> find_layer(NodeId id) const {
    const Node& node = fusion_.nodes[id];
    if (is_constant_[id]) return std::nullopt;
    if ((node.op == Op::Conv || node.op == Op::MatMul) && is_constant_[node.operands[1]]) return id;
    std::optional<NodeId> last;
    for (const NodeId operand : node.operands) {
      if (ir::is_elementwise(node.op) && fusion_.nodes[operand].shape == node.shape)
        last = std::max(last, layer_of_[operand]);
    }
    return last;
  }

  /// Whether a narrow value of a model goes on to another kernel. It is stored in its own type then, at half the bytes
  /// of the product's sums.
  [[nodiscard]] bool ends_epilogue(NodeId id) const {
    const std::optional<NodeId> layer = layer_of_[id];
    if (!layer || !ir::is_narrow_float(fusion_.nodes[id].type)) return false;
    const auto is_other_branch = [&](NodeId other) { return layer_of_[other] && layer_of_[other] != layer; };
    return std::ranges::any_of(users_[id], [&](NodeId user) {
      const Node& node = fusion_.nodes[user];
      return node.op == Op::Unfold || ir::is_reduction(node.op) ||
             ir::operation(node.op).category == ir::Category::RowFunction ||
             (fusion_.nodes[*layer].op == Op::Conv && std::ranges::any_of(node.operands, is_other_branch));
    });
  }

  const ir::Descriptor& fusion_;
  const Variant& variant_;
  const Weights& weights_;
  std::vector<bool> is_constant_;
  std::vector<std::vector<NodeId>> users_;
  bool decodes_on_gpu_;  // most launches of a model with a key cache have one row
  std::vector<std::optional<NodeId>> layer_of_;
  ir::Graph graph_;
  std::vector<Permuted> values_;
  std::map<NodeId, Affine> affine_;
  std::map<NodeId, Term> joined_;  // the parts of joined projections
};

}  // namespace

std::optional<ir::Graph::Finished> expand_layers(const ir::Descriptor& fusion, const Variant& variant,
                                                 const Weights& weights) {
  const auto is_layer = [](const Node& node) {
    return node.op == Op::Conv || ir::operation(node.op).category == ir::Category::AlongAxis;
  };
  if (weights.count == 0 && std::ranges::none_of(fusion.nodes, is_layer)) return std::nullopt;
  return Expander(fusion, variant, weights).run();
}

}  // namespace fusion_cache::plan
