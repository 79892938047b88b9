#include "plan/anchors.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/random.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

/// The most values that one anchor's expression may have.
constexpr std::size_t kMaxInlined = 250;
/// The bytes that a device could move in the time of one more launch.
constexpr double kLaunchBytes = 4e6;
/// Instructions that hide behind the memory traffic of one element, and how many more a launch is worth.
constexpr double kFreeInstructions = 48;
constexpr double kLaunchInstructions = 5e7;
/// A product reads each element of a factor once for every tile of this many results.
constexpr double kProductTile = 128;
constexpr double kFreeFactorInstructions = 2;

/// The distinct evaluations that inlining a value takes: a node, and a digest of the views on the way to it.
using Evaluations = std::vector<std::pair<NodeId, std::uint64_t>>;

class AnchorChooser {
 public:
  AnchorChooser(const ir::Descriptor& descriptor, const Variant& variant)
      : nodes_(descriptor.nodes), anchors_(nodes_.size()), users_(nodes_.size()), evaluations_(nodes_.size()) {
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      elements_.push_back(static_cast<double>(variant.greatest(element_count(nodes_[id].shape))));
      depths_.push_back(nodes_[id].op == Op::Product
                            ? static_cast<double>(variant.greatest(descriptor.operand(nodes_[id]).shape.back()))
                            : 1);
      for (const NodeId operand : nodes_[id].operands) {
        if (users_[operand].empty() || users_[operand].back() != id) users_[operand].push_back(id);
      }
    }
    for (const NodeId id : descriptor.outputs) anchors_[id] = elements_[id] > 0;
  }

  std::vector<bool> run() {
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      const Node& node = nodes_[id];
      for (const NodeId operand : node.operands) {
        if (is_worth_storing_for(operand, id)) anchor(operand);
      }
      while (!fits(evaluations_[id] = inlined(id))) anchor(largest_operand(node));
      if (node.op == Op::Product || ir::is_reduction(node.op)) anchors_[id] = true;
      if (users_[id].size() > 1 && is_worth_sharing(id)) anchor(id, true);
      for (const NodeId operand : node.operands) {
        if (users_[operand].back() == id) Evaluations().swap(evaluations_[operand]);
      }
    }
    return anchors_;
  }

 private:
  [[nodiscard]] bool is_read(NodeId id) const { return anchors_[id] || nodes_[id].is_parameter(); }
  [[nodiscard]] double bytes(NodeId id) const { return elements_[id] * static_cast<double>(size_of(nodes_[id].type)); }

  void anchor(NodeId id, bool optional = false) {
    // What a cast has widened is smaller before it.
    const Node& node = nodes_[id];
    if (optional && node.op == Op::Cast && bytes(node.operands[0]) < bytes(id)) return;
    // A reshape has its operand's memory, and the operand's other users can read that too.
    if (node.op == Op::Reshape && !is_read(node.operands[0]) && !nodes_[node.operands[0]].operands.empty()) {
      anchor(node.operands[0]);
      evaluations_[id] = inlined(id);
      return;
    }
    anchors_[id] = anchors_[id] || !node.operands.empty();
  }

  [[nodiscard]] Evaluations inlined(NodeId id) const {
    const Node& node = nodes_[id];
    Evaluations all{{id, 0}};
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      for (auto [inner, path] : is_read(operand) ? Evaluations{{operand, 0}} : evaluations_[operand]) {
        if (!ir::is_elementwise(node.op) && !nodes_[inner].shape.empty()) path = scramble(path + scramble(id) + i);
        all.emplace_back(inner, path);
      }
    }
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

  [[nodiscard]] std::size_t arguments_of(const Evaluations& evaluations) const {
    std::size_t total = 0;
    for (std::size_t i = 0; i < evaluations.size(); ++i) {
      const NodeId id = evaluations[i].first;
      if (is_read(id) && (i == 0 || evaluations[i - 1].first != id)) total += argument_bytes(nodes_[id]);
    }
    return total;
  }

  [[nodiscard]] bool fits(const Evaluations& evaluations) const {
    constexpr std::size_t kOutputBytes = 2 * (16 + 8 * kMaxRank);
    return evaluations.size() <= kMaxInlined && arguments_of(evaluations) <= kMaxArgumentBytes - kOutputBytes;
  }

  [[nodiscard]] NodeId largest_operand(const Node& node) const {
    const auto weight = [&](NodeId id) {
      return is_read(id) || nodes_[id].operands.empty() ? 0
                                                        : evaluations_[id].size() * 3 + arguments_of(evaluations_[id]);
    };
    return *std::ranges::max_element(node.operands, {}, weight);
  }

  /// Loads count too, except for the one that reading a stored result would also take.
  [[nodiscard]] double instructions(NodeId id) const {
    double total = -2;
    for (const auto& [inner, path] : evaluations_[id]) {
      const Node& node = nodes_[inner];
      if (node.shape.empty() || node.op == Op::Cast) continue;
      total += is_read(inner) || node.op == Op::Take ? 2
               : ir::is_elementwise(node.op)         ? ir::operation(node.op).cost
                                                     : 0;
    }
    return total;
  }

  /// Whether `user` would compute each element so often that storing it once is cheaper.
  [[nodiscard]] bool is_worth_storing_for(NodeId id, NodeId user) const {
    if (is_read(id) || elements_[id] == 0) return false;
    const double repeats = elements_[user] * depths_[user] / elements_[id];
    if (nodes_[user].op == Op::Product) {
      // Tensor cores are so fast that only a plain copy keeps up with them.
      const bool is_plain = std::ranges::all_of(
          evaluations_[id], [&](const auto& e) { return is_read(e.first) || !ir::is_elementwise(nodes_[e.first].op); });
      const bool is_cheap =
          ir::is_narrow_float(nodes_[id].type) ? is_plain : instructions(id) <= kFreeFactorInstructions;
      return !is_cheap && (repeats > kProductTile || instructions(id) > kFreeInstructions);
    }
    return repeats >= 4 && (instructions(id) - kFreeInstructions) * elements_[user] > kLaunchInstructions;
  }

  /// Whether a value with several users moves fewer bytes when it is stored than when each reads its sources again.
  [[nodiscard]] bool is_worth_sharing(NodeId id) const {
    if (is_read(id) || !ir::is_elementwise(nodes_[id].op) || elements_[id] == 0) return false;
    std::set<NodeId> sources;
    for (const auto& [inner, path] : evaluations_[id]) {
      if (is_read(inner)) sources.insert(inner);
    }
    double read = 0;
    for (const NodeId source : sources) {
      // A product stores something anyway, so it may as well be the result of its epilogue.
      if (nodes_[source].op == Op::Product && elements_[source] == elements_[id]) return true;
      read += bytes(source) * std::min(1.0, elements_[id] / elements_[source]);
    }
    double uses = 0;
    for (const NodeId user : users_[id]) uses += nodes_[user].op == Op::Slice ? elements_[user] / elements_[id] : 1;
    return read * (uses - 1) > bytes(id) * (uses + 1) + kLaunchBytes;
  }

  const std::vector<Node>& nodes_;
  std::vector<bool> anchors_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<Evaluations> evaluations_;
  std::vector<double> elements_;
  std::vector<double> depths_;
};

}  // namespace

std::vector<bool> choose_anchors(const ir::Descriptor& descriptor, const Variant& variant) {
  return AnchorChooser(descriptor, variant).run();
}

}  // namespace fusion_cache::plan
