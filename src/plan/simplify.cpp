#include "plan/simplify.hpp"

#include <set>
#include "base/collections.hpp"
#include "ir/attention.hpp"
#include "plan/appends.hpp"
#include "plan/folding.hpp"
#include "plan/fused_attention.hpp"
#include "plan/idioms.hpp"
#include "plan/layers.hpp"
#include "plan/nest.hpp"
#include "plan/repeated_norms.hpp"
#include "plan/rows.hpp"
#include "plan/short_reductions.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Category;
using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::Shape;
using ir::Size;

/// A kernel reads every part of a concat for each element, so a wide one becomes a tree.
constexpr std::size_t kMaxConcatParts = 6;
/// With no more queries than this, an attention is bound by reading its keys and values.
constexpr std::int64_t kFewQueries = 16;
/// With more weights, normalising the row again for each column takes longer than a step of its own.
constexpr std::int64_t kMostWeightsForRepeatedNorms = 4 << 20;

class Simplifier {
 public:
  Simplifier(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing,
             const std::vector<Append>& appends)
      : fusion_(fusion), variant_(variant), fusing_(fusing), is_centring_(find_centring_means(fusion)) {
    for (const Append& one : appends) appends_.insert(fusion.outputs[one.output]);
    for (const Range& range : variant.dimensions)
      symbols_.push_back(range.is_exact() ? Size(range.low) : Size::symbol(symbols_.size()));
    for (ir::Attention& attention : fusing.attention ? ir::find_attention(fusion) : std::vector<ir::Attention>()) {
      if (!can_fuse(attention)) continue;
      scores_.insert(attention.product);
      scores_.insert(attention.work.begin(), attention.work.end());
      attention_at_[attention.result] = std::move(attention);
    }
  }

  ir::Graph::Finished run() {
    for (NodeId id = 0; id < fusion_.nodes.size(); ++id) rewritten_.push_back(rewrite(id));
    return graph_.finish(mapped(fusion_.outputs, [&](NodeId id) {
      graph_.origin = fusion_.nodes[id].origin;
      const NodeId value = graph_.converted(rewritten_[id], fusion_.nodes[id].type);
      // An output needs a node of its own, for a kernel to compute.
      return graph_[value].operands.empty() ? graph_.add(Op::Reshape, {value}, {}, graph_[value].shape) : value;
    }));
  }

 private:
  NodeId rewrite(NodeId original) {
    const Node& node = fusion_.nodes[original];
    graph_.origin = node.origin;
    const Shape shape = substitute(node.shape, symbols_);
    const Shape sizes = substitute(node.sizes, symbols_);
    if (node.is_parameter()) return graph_.add({node.op, node.type, {}, {}, sizes});
    if (element_count(shape) == 0) return graph_.filled(0, node.type, shape);
    if (attention_at_.contains(original)) return attend(attention_at_.at(original));
    const auto operands = mapped(node.operands, [&](NodeId id) { return rewritten_[id]; });
    const auto widened = [&] { return mapped(operands, [&](NodeId id) { return graph_.wide(id); }); };
    switch (ir::operation(node.op).category) {
      case Category::Source:
        if (node.op == Op::SizeValue) return graph_.size_value(sizes[0], ir::arithmetic_type(node.type));
        return graph_.add({node.op, ir::arithmetic_type(node.type), {}, node.integers, sizes});
      case Category::View:
        if (node.op == Op::Unfold) return unfold(node, operands[0], operands[1], sizes, shape);
        if (node.op == Op::Concat && appends_.contains(original)) return appended(node, operands);
        return node.op == Op::Concat ? concat(operands, node.axis())
                                     : graph_.add(node.op, operands, node.integers, sizes);
      case Category::Reduction:
        if (is_centring_[original]) return reduce(graph_, Op::BoundedMean, graph_.wide(operands[0]), node.integers);
        return expand_reduction(graph_, node, graph_.wide(operands[0]), shape);
      case Category::RowFunction: return expand_row_function(graph_, node, widened());
      case Category::Product:
        if (scores_.contains(original)) return add_scores(graph_, operands[0], operands[1], node.type);
        return product(graph_.converted(operands[0], node.type), graph_.converted(operands[1], node.type), shape);
      case Category::AlongAxis:
        return shape[node.axis()] == 1 ? graph_.filled(0, node.type, shape)
                                       : graph_.add(node.op, operands, node.integers);
      case Category::Convolution:
      case Category::Fold: return graph_.add(node.op, operands, node.integers);
      case Category::Elementwise: break;
    }
    if (node.op == Op::Cast)
      return graph_.type_of(operands[0]) == node.type ? operands[0]
                                                      : graph_.converted(graph_.wide(operands[0]), node.type);
    if (const std::optional<NodeId> found = written_log_softmax(node)) return graph_.broadcast_to(*found, shape);
    const std::vector<NodeId> wide = with_scalar_last(widened(), shape);
    return scores_.contains(original) ? apply_to_scores(graph_, node.op, wide) : graph_.apply(node.op, wide);
  }

  /// Exporters compute a scale from a shape, which leaves it with an axis of 1.
  std::vector<NodeId> with_scalar_last(std::vector<NodeId> operands, const Shape& shape) {
    const Node& last = graph_[operands.back()];
    if (last.op == Op::BroadcastTo && last.shape == Shape{1} && shape.size() > 1) operands.back() = last.operands[0];
    return operands;
  }

  /// `s - log(sum(exp(s)))`, where `s` is `x - max(x)`.
  std::optional<NodeId> expanded_log_softmax(const Node& node) {
    const auto is = [&](NodeId id, Op op) { return fusion_.nodes[id].op == op; };
    const auto first = [&](NodeId id) { return fusion_.nodes[id].operands[0]; };
    const NodeId shifted = node.operands[0];
    if (!is(shifted, Op::Subtract) || !is(node.operands[1], Op::Log)) return std::nullopt;
    const NodeId peak = fusion_.nodes[shifted].operands[1];
    const NodeId total = first(node.operands[1]);
    if (!is(peak, Op::Max) || first(peak) != first(shifted) || !fusion_.nodes[peak].keepdims() || !is(total, Op::Sum) ||
        fusion_.nodes[total].integers != fusion_.nodes[peak].integers || !is(first(total), Op::Exp) ||
        first(first(total)) != shifted)
      return std::nullopt;
    const NodeId s = graph_.wide(rewritten_[shifted]);
    return graph_.apply(Op::Subtract, {s, log_of_exponentials(graph_, s, fusion_.nodes[total].integers)});
  }

  /// `x - logsumexp(x)`, or the other way round. Beside a large peak, `logsumexp` alone loses the logarithm of the sum.
  std::optional<NodeId> written_log_softmax(const Node& node) {
    if (node.op != Op::Subtract) return std::nullopt;
    if (const std::optional<NodeId> found = expanded_log_softmax(node)) return found;
    for (const std::size_t side : {0U, 1U}) {
      const std::optional<NodeId> found = aligned_logsumexp(fusion_, node.operands[1 - side]);
      if (!found) continue;
      const Node& total = fusion_.nodes[*found];
      const NodeId x = graph_.wide(rewritten_[node.operands[side]]);
      if (x != graph_.wide(rewritten_[total.operands[0]])) continue;
      const NodeId result = log_softmax(graph_, x, total.integers);
      // Unlike a negation, this gives +0 where the two are equal.
      return side == 0 ? result : graph_.apply(Op::Subtract, {graph_.number(0, graph_.type_of(x)), result});
    }
    return std::nullopt;
  }

  NodeId concat(std::vector<NodeId> parts, std::size_t axis) {
    std::erase_if(parts, [&](NodeId part) { return graph_[part].shape[axis] == 0; });
    if (parts.size() == 1) return parts[0];
    if (std::ranges::any_of(parts, [&](NodeId part) { return graph_.type_of(part) != graph_.type_of(parts[0]); })) {
      parts = mapped(parts, [&](NodeId part) { return graph_.wide(part); });
    }
    if (parts.size() <= kMaxConcatParts) return graph_.add(Op::Concat, parts, {static_cast<std::int64_t>(axis)});
    std::vector<NodeId> joined;
    for (std::size_t first = 0; first < parts.size(); first += kMaxConcatParts) {
      joined.push_back(concat(part_of(parts, first, std::min(first + kMaxConcatParts, parts.size())), axis));
    }
    return concat(joined, axis);
  }

  NodeId appended(const Node& node, const std::vector<NodeId>& parts) {
    const std::size_t axis = node.axis();
    const auto is_empty = [&](NodeId part) { return graph_[part].shape[axis] == 0; };
    const std::vector<NodeId> rest = part_of(parts, 1, parts.size());
    if (graph_[parts[0]].op != Op::Tensor || is_empty(parts[0]) || std::ranges::all_of(rest, is_empty))
      return concat(parts, axis);
    return graph_.add(Op::Concat, {parts[0], graph_.add(Op::Stored, {graph_.converted(concat(rest, axis), node.type)})},
                      node.integers);
  }

  /// Narrow elements stay narrow where the padding is too, so that they can be copied as they are.
  NodeId unfold(const Node& node, NodeId x, NodeId fill, const Shape& padding, const Shape& shape) {
    if (element_count(graph_.shape_of(x)) == 0) return graph_.broadcast_to(fill, shape);
    const Node given = graph_[fill];
    const DType type = graph_.type_of(x);
    const bool keeps_type = given.type == type || (given.op == Op::Constant &&
                                                   convert(given.constant(), given.type, type) == given.constant());
    if (!keeps_type) x = graph_.wide(x);
    return graph_.add(Op::Unfold, {x, graph_.converted(fill, graph_.type_of(x))}, node.integers, padding);
  }

  [[nodiscard]] bool can_fuse(const ir::Attention& attention) const {
    const auto extents = [&](NodeId id) { return substitute(fusion_.nodes[id].shape, symbols_); };
    const Shape queries = extents(fusion_.nodes[attention.product].operands[0]);
    const Shape result = extents(attention.result);
    return !contains(queries, 0) && !contains(extents(attention.scores), 0) && !contains(result, 0) &&
           std::max(variant_.greatest(queries.back()), variant_.greatest(result.back())) <= kLargestHead;
  }

  NodeId attend(const ir::Attention& attention) {
    const Node& weighting = fusion_.nodes[attention.weighting];
    const Shape weights = substitute(fusion_.operand(weighting).shape, symbols_);
    const NodeId scores = graph_.reshape(graph_.wide(rewritten_[attention.scores]), weights);
    const std::int64_t rows = variant_.greatest(weights[weights.size() - 2]);
    using enum ir::Weighing;
    const ir::Weighing weighing = attention.is_guarded ? Guarded : attention.is_shifted ? Shifted : Unshifted;
    return graph_.add(
        Op::Attend,
        {with_scale_last(graph_, scores), graph_.converted(rewritten_[weighting.operands[1]], weighting.type)},
        {static_cast<std::int64_t>(weighing), rows <= kFewQueries ? kMostGatheredRows / rows : 1});
  }

  /// Whether the right factor is quantised weights of the shape [columns, depth], transposed.
  bool is_worth_unpacking(NodeId factor) {
    const Node node = graph_[factor];
    return fusing_.thin_products && ir::is_narrow_float(node.type) && node.op == Op::Cast && node.shape.size() == 2 &&
           graph_[node.operands[0]].op == Op::Transpose && variant_.alignment(node.shape[0]) >= kUnpackedRun &&
           element_count(node.shape).is_constant() && is_expanded({graph_, factor});
  }

  NodeId product(NodeId a, NodeId b, const Shape& shape) {
    // Integers wrap alike in any wider type.
    if (const DType type = graph_.type_of(a); ir::is_integer(type) && size_of(type) < 4)
      return graph_.converted(product(graph_.converted(a, DType::I32), graph_.converted(b, DType::I32), shape), type);
    const Size depth = graph_.shape_of(a).back();
    if (depth == 0) return graph_.filled(0, graph_.type_of(a), shape);
    if (graph_.shape_of(a).size() == 1) a = graph_.with_axis(a, 1);
    if (graph_.shape_of(b).size() == 1) b = graph_.with_axis(b, 0);
    // Batches that share one right factor are just more rows.
    if (const Shape left = graph_.shape_of(a); graph_.shape_of(b).size() == 2) {
      a = graph_.reshape(a, {element_count(std::span(left).first(left.size() - 1)), depth});
    }
    const Shape left = graph_.shape_of(a);
    const Shape right = graph_.shape_of(b);
    const auto rank = static_cast<std::int64_t>(std::max(left.size(), right.size()));
    const bool is_thin = (variant_.greatest(left[left.size() - 2]) <= kFewRows && !is_worth_unpacking(b)) ||
                         variant_.greatest(right.back()) <= kFewColumns;
    if (!is_thin || rank == kMaxRank) return graph_.reshape(graph_.add(Op::Product, {a, b}), shape);
    const bool repeats_norms = fusing_.repeated_norms && rank == 2 && left[0] == 1 && depth != 1 &&
                               variant_.greatest(element_count(right)) <= kMostWeightsForRepeatedNorms;
    const NodeId upright = repeats_norms ? with_repeated_norms(graph_, a, right.back()) : graph_.with_axis(a, 0);
    const NodeId terms = graph_.apply(Op::Multiply, {graph_.wide(upright), graph_.wide(graph_.with_axis(b, 2))});
    const DType type = graph_.type_of(terms);
    const NodeId widened = ir::is_float(type) ? terms : graph_.converted(terms, DType::I64);
    return graph_.reshape(graph_.converted(reduce(graph_, Op::Sum, widened, {0, rank - 1}), type), shape);
  }

  const ir::Descriptor& fusion_;
  const Variant& variant_;
  const Fusing& fusing_;
  std::set<NodeId> appends_;
  std::vector<bool> is_centring_;
  std::map<NodeId, ir::Attention> attention_at_;
  std::set<NodeId> scores_;  // the products of fused attention, and the work on them
  Shape symbols_;
  FoldingGraph graph_;
  std::vector<NodeId> rewritten_;
};

}  // namespace

ir::Graph::Finished simplify(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing,
                             const Weights& weights) {
  const std::optional<ir::Graph::Finished> expanded = expand_layers(fusion, variant, weights);
  const std::vector<Append> appends = fusing.appends ? appends_in_parts(fusion, variant) : std::vector<Append>();
  ir::Graph::Finished simple =
      expanded ? Simplifier(expanded->descriptor, variant.restricted(expanded->symbols), fusing, appends).run()
               : Simplifier(fusion, variant, fusing, appends).run();
  if (expanded)
    simple.symbols = mapped(simple.symbols, [&](std::uint32_t symbol) { return expanded->symbols[symbol]; });
  return fusing.short_reductions ? fold_short_reductions(std::move(simple), variant) : simple;
}

}  // namespace fusion_cache::plan
