#include "plan/short_reductions.hpp"

#include <map>

#include "base/collections.hpp"
#include "ir/typing.hpp"
#include "plan/anchors.hpp"
#include "plan/folding.hpp"

namespace fusion_cache::plan {
namespace {

/// Beyond this many terms, storing the results adds little to reading the terms.
constexpr std::int64_t kMostTerms = 32;
/// Terms that are made from small tensors, such as all pairs of two sets of points, cost no reading.
constexpr std::int64_t kMostBroadcastTerms = 64;
/// Tensor cores are quicker with more.
constexpr std::int64_t kMostNarrowProductTerms = 16;
/// The values in all the terms of a fold.
constexpr std::int64_t kMostFoldedValues = 900;

std::optional<ir::Op> step_of(ir::Op reduction) {
  static const std::map<ir::Op, std::string_view> kSteps{
      {ir::Op::Sum, "+"},       {ir::Op::Product, "+"}, {ir::Op::Prod, "*"}, {ir::Op::Min, "minimum"},
      {ir::Op::Max, "maximum"}, {ir::Op::Any, "|"},     {ir::Op::All, "&"}};
  const auto found = kSteps.find(reduction);
  return found == kSteps.end() ? std::nullopt : std::optional(ir::find_operation(found->second, 2)->op);
}

/// For each node, whether each of its elements goes into a reduction once, and nowhere else.
std::vector<bool> find_only_reduced(const ir::Descriptor& simple) {
  std::vector<bool> only_reduced(simple.nodes.size(), true);
  for (const ir::NodeId id : simple.outputs) only_reduced[id] = false;
  for (auto id = static_cast<ir::NodeId>(simple.nodes.size()); id-- > 0;) {
    const ir::Node& user = simple.nodes[id];
    if (ir::is_reduction(user.op)) continue;
    const bool passes_on =
        only_reduced[id] && (ir::is_elementwise(user.op) || user.op == ir::Op::Reshape || user.op == ir::Op::Transpose);
    for (const ir::NodeId operand : user.operands) {
      if (!passes_on || element_count(simple.nodes[operand].shape) != element_count(user.shape))
        only_reduced[operand] = false;
    }
  }
  return only_reduced;
}

class Folder {
 public:
  Folder(const ir::Descriptor& simple, Variant variant)
      : simple_(simple), variant_(std::move(variant)), only_reduced_(find_only_reduced(simple)) {}

  std::optional<ir::Graph::Finished> run() {
    for (ir::NodeId id = 0; id < simple_.nodes.size(); ++id) rewrite(id);
    if (!has_folded_) return std::nullopt;
    return graph_.finish(mapped(simple_.outputs, [&](ir::NodeId id) { return rewritten_[id].id; }));
  }

 private:
  struct Rewritten {
    ir::NodeId id = 0;
    std::int64_t values = 1;          // at most, in the expression for one element
    std::int64_t largest_source = 0;  // the elements of the largest tensor that it reads
    bool reads_windows = false;
  };

  [[nodiscard]] std::int64_t most(const ir::Shape& shape) const { return variant_.greatest(element_count(shape)); }

  void rewrite(ir::NodeId id) {
    ir::Node node = simple_.nodes[id];
    graph_.origin = node.origin;
    Rewritten result;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      if (position_of(node.operands, node.operands[i]) < i) continue;
      const Rewritten& operand = rewritten_[node.operands[i]];
      result.values = std::min(result.values + operand.values, kMostFoldedValues);
      result.largest_source = std::max(result.largest_source, operand.largest_source);
      result.reads_windows = result.reads_windows || operand.reads_windows;
    }
    // What windows slide over is read from memory.
    if (node.op == ir::Op::Unfold && node.integers[1] > 1 && simple_.operand(node).op != ir::Op::Unfold)
      result = {.values = 3, .largest_source = most(simple_.operand(node).shape), .reads_windows = true};
    const std::int64_t terms = terms_to_fold(id, result);
    node.operands = mapped(node.operands, [&](ir::NodeId operand) { return rewritten_[operand].id; });
    if (terms > 0) {
      result.values = (result.values + extra_values(node)) * terms;
      result.id = fold(node, terms);
      result.reads_windows = false;
    } else {
      if (node.is_parameter() || is_always_stored(node.op) || node.op == ir::Op::Scores)
        result = {.largest_source = most(node.shape)};
      result.id = graph_.add(std::move(node));
    }
    rewritten_.push_back(result);
  }

  /// For the views and casts that folding adds to a term.
  static std::int64_t extra_values(const ir::Node& node) { return node.op == ir::Op::Product ? 6 : 2; }

  /// 0 where the node stays as it is.
  [[nodiscard]] std::int64_t terms_to_fold(ir::NodeId id, const Rewritten& cost) const {
    const ir::Node& node = simple_.nodes[id];
    const bool is_product = node.op == ir::Op::Product;
    if (!step_of(node.op) || (cost.reads_windows ? is_product : !only_reduced_[id])) return 0;
    const ir::Node& operand = simple_.operand(node);
    if (is_product && node.shape.size() == kMaxRank) return 0;
    const std::int64_t terms =
        most(is_product ? ir::Shape{operand.shape.back()} : reduced_extents(node, operand.shape));
    const bool is_broadcast = !is_product && cost.largest_source < most(operand.shape) / 4;
    const std::int64_t limit = is_broadcast                        ? kMostBroadcastTerms
                               : ir::is_narrow_float(operand.type) ? kMostNarrowProductTerms
                                                                   : kMostTerms;
    return terms <= limit && (cost.values + extra_values(node)) * terms <= kMostFoldedValues ? terms : 0;
  }

  /// The terms of a reduction or a product, along the last axis.
  ir::NodeId terms_of(const ir::Node& node) {
    const auto moved_last = [&](ir::NodeId x, const auto& moves) {
      std::vector<std::int64_t> order = tabulated(std::ssize(graph_[x].shape), std::identity());
      std::ranges::stable_sort(order, {}, [&](std::int64_t axis) { return moves(static_cast<std::size_t>(axis)); });
      return std::ranges::is_sorted(order) ? x : graph_.add(ir::Op::Transpose, {x}, order);
    };
    if (node.op != ir::Op::Product) {
      const ir::Shape from = graph_.shape_of(node.operands[0]);
      ir::Shape shape = kept_extents(node, from);
      shape.push_back(element_count(reduced_extents(node, from)));
      return graph_.reshape(moved_last(node.operands[0], [&](std::size_t axis) { return node.reduces(axis); }), shape);
    }
    const std::size_t rank = graph_[node.operands[1]].shape.size();
    const ir::NodeId right = moved_last(node.operands[1], [&](std::size_t axis) { return axis + 2 == rank; });
    return graph_.apply(ir::Op::Multiply,
                        {graph_.wide(graph_.with_axis(node.operands[0], 1)), graph_.wide(graph_.with_axis(right, 2))});
  }

  ir::NodeId fold(const ir::Node& node, std::int64_t terms) {
    has_folded_ = true;
    const auto step = static_cast<std::int64_t>(step_of(node.op).value());
    return graph_.reshape(graph_.add(ir::Op::Fold, {terms_of(node)}, {step, terms}), node.shape);
  }

  const ir::Descriptor& simple_;
  Variant variant_;
  std::vector<bool> only_reduced_;
  FoldingGraph graph_;
  std::vector<Rewritten> rewritten_;
  bool has_folded_ = false;
};

}  // namespace

ir::Graph::Finished fold_short_reductions(ir::Graph::Finished simple, const Variant& variant) {
  std::optional<ir::Graph::Finished> folded = Folder(simple.descriptor, variant.restricted(simple.symbols)).run();
  if (!folded) return simple;
  for (std::uint32_t& symbol : folded->symbols) symbol = simple.symbols[symbol];
  return std::move(*folded);
}

}  // namespace fusion_cache::plan
