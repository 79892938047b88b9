#include "ir/attention.hpp"

#include <set>

#include "base/collections.hpp"

namespace fusion_cache::ir {
namespace {

/// More elementwise work on the scores than this would not fit in a kernel.
constexpr std::size_t kMostScoreNodes = 120;

using Users = std::vector<std::vector<NodeId>>;

/// One attempt to read a node as the result of an attention.
class AttentionMatch {
 public:
  AttentionMatch(const Descriptor& fusion, const Users& users) : fusion_(fusion), users_(users) {}

  std::optional<Attention> at(NodeId result) {
    found_.result = result;
    if (!match_weighting(result) || !match_product() || !is_private()) return std::nullopt;
    return found_;
  }

 private:
  using Found = std::optional<NodeId>;

  [[nodiscard]] const Node& node(NodeId id) const { return fusion_.nodes[id]; }
  [[nodiscard]] NodeId operand(NodeId id, std::size_t which = 0) const { return node(id).operands[which]; }

  [[nodiscard]] bool is_matrix_product(NodeId id) const {
    return node(id).op == Op::MatMul && arithmetic_type(node(id).type) == DType::F32 &&
           node(operand(id)).shape.size() > 1 && node(operand(id, 1)).shape.size() > 1;
  }
  [[nodiscard]] bool is_cast_to(NodeId id, DType type) const {
    return node(id).op == Op::Cast && node(id).type == type && arithmetic_type(node(operand(id)).type) == DType::F32;
  }
  [[nodiscard]] bool works_on_rows(NodeId id, Op op) const {
    return node(id).op == op && node(id).integers.size() == 2 &&
           node(id).integers[1] + 1 == std::ssize(node(operand(id)).shape);
  }

  /// Goes below the casts that change no value.
  NodeId exact(NodeId id) {
    for (seen_.insert(id); is_cast_to(id, DType::F32);) seen_.insert(id = operand(id));
    return id;
  }

  /// The rows that `op` reduces, where `id` is that reduction with one result beside each row of `shape`.
  Found reduced_rows(NodeId id, Op op, Shape shape) {
    for (id = exact(id); node(id).op == Op::BroadcastTo;) id = exact(operand(id));
    if (shape.empty()) return {};
    shape.back() = 1;
    if (node(id).shape != shape) return {};
    while (node(id).op == Op::Reshape) id = exact(operand(id));
    return works_on_rows(id, op) ? Found(exact(operand(id))) : std::nullopt;
  }

  /// `x` of `x - op(x)`.
  Found less_its(NodeId id, Op op) {
    if (node(id).op != Op::Subtract) return {};
    const NodeId x = exact(operand(id));
    return reduced_rows(operand(id, 1), op, node(x).shape) == x ? Found(x) : std::nullopt;
  }

  /// The dividend and the divisor of `a / b` or `a * (1 / b)`.
  std::optional<std::pair<NodeId, NodeId>> quotient(NodeId id) {
    if (node(id).op == Op::Divide) return std::pair(exact(operand(id)), operand(id, 1));
    for (std::size_t side = 0; side < 2 && node(id).op == Op::Multiply; ++side) {
      const NodeId inverse = exact(operand(id, side));
      if (node(inverse).op != Op::Divide) continue;
      const Node& one = node(operand(inverse));
      if (one.op == Op::Constant && one.constant().real() == 1)
        return std::pair(exact(operand(id, 1 - side)), operand(inverse, 1));
    }
    return std::nullopt;
  }

  /// The weights before they are rounded for the product, and before their rows are regrouped.
  NodeId weights_of(NodeId weighting) {
    seen_.insert(found_.weighting = weighting);
    NodeId id = exact(operand(weighting));
    const auto keeps_rows = [&] {
      const Shape& from = node(operand(id)).shape;
      return !from.empty() && from.back() == node(id).shape.back();
    };
    for (;;) {
      const bool guards = is_nan_guard(id);
      if (!guards && !is_cast_to(id, node(weighting).type) && !(node(id).op == Op::Reshape && keeps_rows())) return id;
      found_.is_guarded = found_.is_guarded || guards;
      id = exact(operand(id, guards ? 2 : 0));
    }
  }

  /// `where(isnan(x), 0, x)`.
  bool is_nan_guard(NodeId id) {
    if (node(id).op != Op::Where || operation(node(operand(id)).op).name != "isnan") return false;
    const Node& fill = node(operand(id, 1));
    seen_.insert(operand(id));
    return operand(operand(id)) == operand(id, 2) && fill.op == Op::Constant && fill.constant().real() == 0;
  }

  /// Notes the scores of `exp(scores - max(scores))` or `exp(scores)`.
  bool match_exponentials(NodeId id) {
    if (node(id).op != Op::Exp) return false;
    const NodeId exponent = exact(operand(id));
    const Found shifted = less_its(exponent, Op::Max);
    found_.is_shifted = shifted.has_value();
    found_.scores = shifted.value_or(exponent);
    return true;
  }

  bool match_softmax(NodeId id) {
    Found scores;
    if (works_on_rows(id, Op::Softmax)) scores = exact(operand(id));
    if (node(id).op == Op::Exp) {
      const NodeId logarithm = exact(operand(id));
      scores =
          works_on_rows(logarithm, Op::LogSoftmax) ? exact(operand(logarithm)) : less_its(logarithm, Op::LogSumExp);
    }
    if (scores) {
      found_.scores = less_its(*scores, Op::Max).value_or(*scores);
      return true;
    }
    const auto parts = quotient(id);
    return parts && reduced_rows(parts->second, Op::Sum, node(parts->first).shape) == parts->first &&
           match_exponentials(parts->first);
  }

  bool match_weighting(NodeId result) {
    if (is_matrix_product(result))
      return match_softmax(weights_of(result)) && (found_.is_shifted || !found_.is_guarded);
    const auto parts = quotient(result);
    if (!parts || !is_matrix_product(parts->first) || node(parts->first).shape != node(result).shape) return false;
    const NodeId weights = weights_of(parts->first);
    return reduced_rows(parts->second, Op::Sum, node(result).shape) == weights && match_exponentials(weights) &&
           found_.is_shifted && !found_.is_guarded;
  }

  bool match_product() {
    const Shape& shape = node(found_.scores).shape;
    const Size count = element_count(shape);
    // A peak or a total that is broadcast can make more weights than there are scores.
    if (count != element_count(node(operand(found_.weighting)).shape)) return false;
    // A bias can be a product too, so one whose columns are the keys is preferred.
    const auto spans_keys = [&](NodeId id) { return node(id).shape.back() == shape.back(); };
    std::set<NodeId> walked;
    Found product;
    for (std::vector<NodeId> open{found_.scores}; !open.empty() && walked.size() < kMostScoreNodes;) {
      const NodeId id = open.back();
      open.pop_back();
      if (element_count(node(id).shape) != count || !walked.insert(id).second) continue;
      if (is_matrix_product(id) && (!product || (spans_keys(id) && !spans_keys(*product)))) product = id;
      if (is_elementwise(node(id).op) || node(id).op == Op::Reshape || node(id).op == Op::Transpose)
        open.insert(open.end(), node(id).operands.rbegin(), node(id).operands.rend());
    }
    if (!product || arithmetic_type(node(found_.scores).type) != DType::F32) return false;
    found_.product = *product;
    seen_.merge(walked);
    return true;
  }

  /// Whether everything that depends on the product does so through the result.
  bool is_private() {
    std::set<NodeId> reached;
    for (std::vector<NodeId> open{found_.product}; !open.empty();) {
      const NodeId id = open.back();
      open.pop_back();
      if (id == found_.result || !reached.insert(id).second) continue;
      if (!seen_.contains(id) || contains(fusion_.outputs, id) || id == operand(found_.weighting, 1)) return false;
      if (id != found_.product && id <= found_.scores) {
        if (!is_elementwise(node(id).op) && !is_plain_view(node(id))) return false;
        found_.work.push_back(id);
      }
      append(open, users_[id]);
    }
    return true;
  }

  const Descriptor& fusion_;
  const Users& users_;
  Attention found_;
  std::set<NodeId> seen_;
};

}  // namespace

std::vector<Attention> find_attention(const Descriptor& fusion) {
  if (std::ranges::count(fusion.nodes, Op::MatMul, &Node::op) < 2) return {};
  Users users(fusion.nodes.size());
  for (NodeId id = 0; id < fusion.nodes.size(); ++id) {
    for (const NodeId operand : fusion.nodes[id].operands) users[operand].push_back(id);
  }
  std::vector<Attention> all;
  for (NodeId id = 0; id < fusion.nodes.size(); ++id) {
    std::optional<Attention> found = AttentionMatch(fusion, users).at(id);
    // The weighting of one attention cannot also be the product of the next.
    if (found && std::ranges::count(all, found->product, &Attention::weighting) == 0) all.push_back(std::move(*found));
  }
  return all;
}

}  // namespace fusion_cache::ir
