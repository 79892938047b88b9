#include "plan/anchors.hpp"

#include <set>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "plan/carried.hpp"
#include "plan/nest.hpp"

namespace fusion_cache::plan {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;

/// The most values that one anchor's expression may have.
constexpr std::size_t kMaxInlined = 250;
constexpr std::size_t kMaxInlinedWithFolds = 1200;
/// The bytes that a device could move in the time of one more launch.
constexpr double kLaunchBytes = 4e6;
/// Instructions that hide behind the memory traffic of one element, and how many more a launch is worth.
constexpr double kFreeInstructions = 48;
constexpr double kLaunchInstructions = 5e7;
/// A product reads each element of a factor once for every tile of this many results.
constexpr double kProductTile = 128;
constexpr double kFreeFactorInstructions = 2;
constexpr double kManyRepeats = 16;
constexpr double kCheapGather = 12;
/// So many users are the layers of a model, each in a kernel of its own.
constexpr std::size_t kManyUsers = 12;
/// Each round finds one of the values that a loop carries side by side.
constexpr int kMostCarriedChains = 4;

/// The distinct evaluations that inlining a value takes: a node, and a digest of the views on the way to it.
using Evaluations = std::vector<std::pair<NodeId, std::uint64_t>>;

class AnchorChooser {
 public:
  AnchorChooser(const ir::Descriptor& descriptor, const Variant& variant, std::vector<bool> carried)
      : descriptor_(descriptor),
        nodes_(descriptor.nodes),
        anchors_(std::move(carried)),
        users_(nodes_.size()),
        evaluations_(nodes_.size()) {
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      elements_.push_back(static_cast<double>(variant.greatest(element_count(nodes_[id].shape))));
      depths_.push_back(
          multiplies(id) ? static_cast<double>(variant.greatest(descriptor.operand(nodes_[id]).shape.back())) : 1);
      is_score_.push_back(nodes_[id].op == Op::Scores ||
                          (nodes_[id].op != Op::Attend && std::ranges::any_of(nodes_[id].operands, [&](NodeId operand) {
                             return is_score_[operand];
                           })));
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
        if (!is_score_[operand] && is_worth_storing_for(operand, id)) anchor(operand);
        if (is_worth_storing_as_row(operand, id)) anchor(operand, true);
      }
      while (!fits(evaluations_[id] = inlined(id))) forced_.push_back(anchor(largest_operand(node)));
      if (users_[id].size() >= kManyUsers && !is_score_[id]) store_for_many(id);
      if (is_always_stored(node.op) || (becomes_keys(id) && follows_product(id))) anchors_[id] = true;
      if (users_[id].size() > 1 && !is_score_[id] && !widens(id) && is_worth_sharing(id)) anchor(id);
      for (const NodeId operand : node.operands) {
        if (users_[operand].back() == id) Evaluations().swap(evaluations_[operand]);
      }
    }
    return anchors_;
  }

  /// After `run`. An anchor that is only there to bound a kernel's size falls anywhere in a step, so it does not count.
  [[nodiscard]] std::vector<NodeId> carried() const {
    std::vector<bool> is_stored = anchors_;
    for (const NodeId id : forced_) is_stored[id] = false;
    return find_carried(descriptor_, mapped(users_, [](const auto& users) { return users.size() > 1; }), is_stored);
  }

 private:
  [[nodiscard]] bool is_read(NodeId id) const { return anchors_[id] || nodes_[id].is_parameter(); }
  [[nodiscard]] bool multiplies(NodeId id) const {
    return ir::operation(nodes_[id].op).category == ir::Category::Product;
  }
  [[nodiscard]] double bytes(NodeId id) const { return elements_[id] * static_cast<double>(size_of(nodes_[id].type)); }

  /// Gives the node that is stored.
  NodeId anchor(NodeId id, bool narrowest = false) {
    const Node& node = nodes_[id];
    // A reshape has its operand's memory, and the operand's other users can read that too.
    const bool has_same_memory =
        node.op == Op::Reshape && !is_read(node.operands[0]) && !nodes_[node.operands[0]].operands.empty();
    if (has_same_memory || (narrowest && widens(id))) {
      const NodeId stored = anchor(node.operands[0], narrowest);
      evaluations_[id] = inlined(id);
      return stored;
    }
    anchors_[id] = anchors_[id] || !node.operands.empty();
    return id;
  }

  [[nodiscard]] bool widens(NodeId id) const {
    return nodes_[id].op == Op::Cast && bytes(nodes_[id].operands[0]) < bytes(id);
  }

  /// Of a mask, only the gathers are stored, so that an attention can still tell which blocks it hides.
  void store_for_many(NodeId id) {
    if (is_read(id) || elements_[id] == 0 || nodes_[id].shape.empty() || instructions(id) <= kCheapGather) return;
    if (std::ranges::none_of(users_[id], [&](NodeId user) { return is_score_[user]; })) {
      anchor(id, true);
      return;
    }
    std::set<NodeId> seen;
    const auto store_gathers = [&](const auto& self, NodeId inner) -> void {
      if (is_read(inner) || !seen.insert(inner).second) return;
      if (nodes_[inner].op == Op::Take) anchor(inner);
      if (is_read(inner)) return;
      for (const NodeId operand : nodes_[inner].operands) self(self, operand);
      evaluations_[inner] = inlined(inner);
    };
    store_gathers(store_gathers, id);
  }

  [[nodiscard]] Evaluations inlined(NodeId id) const {
    const Node& node = nodes_[id];
    Evaluations all{{id, 0}};
    // A fold reads its one operand for each term.
    const std::size_t reads = node.op == Op::Fold ? static_cast<std::size_t>(node.integers[1]) : node.operands.size();
    for (std::size_t i = 0; i < reads; ++i) {
      const NodeId operand = node.operands[i % node.operands.size()];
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
    const bool has_fold = std::ranges::any_of(
        evaluations, [&](const auto& e) { return nodes_[e.first].op == Op::Fold && !anchors_[e.first]; });
    return evaluations.size() <= (has_fold ? kMaxInlinedWithFolds : kMaxInlined) &&
           arguments_of(evaluations) <= kMaxArgumentBytes - kOutputBytes;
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
      total += is_read(inner) || node.op == Op::Take || node.op == Op::TakeAlong ? 2
               : ir::is_elementwise(node.op)                                     ? ir::operation(node.op).cost
                                                                                 : 0;
    }
    return total;
  }

  /// Whether these are the terms of a thin product: a row times a matrix.
  [[nodiscard]] bool has_thin_factor(NodeId terms) const {
    const Node& node = nodes_[terms];
    return node.op == Op::Multiply && users_[terms].size() == 1 && nodes_[users_[terms][0]].op == Op::Sum &&
           node.shape.size() > 2 && elements_[node.operands[1]] * kFewRows >= elements_[terms] &&
           nodes_[node.operands[0]].shape.size() == node.shape.size() && node.operands[0] != node.operands[1];
  }

  /// Whether a thin product would repeat, for each column, what the kernel before it could do once.
  [[nodiscard]] bool is_worth_storing_as_row(NodeId id, NodeId user) const {
    return has_thin_factor(user) && !is_read(id) && elements_[id] > 0 &&
           elements_[user] >= kManyRepeats * elements_[id] &&
           evaluates(id, [](Op op) { return ir::is_elementwise(op) && op != Op::Cast; }) &&
           std::ranges::any_of(evaluations_[id],
                               [&](const auto& e) { return is_read(e.first) && ir::is_reduction(nodes_[e.first].op); });
  }

  /// A product stores something anyway, so it may as well be the result of its epilogue.
  [[nodiscard]] bool follows_product(NodeId id) const {
    const auto is_product = [&](const auto& e) {
      const Node& node = nodes_[e.first];
      return is_read(e.first) && (multiplies(e.first) || (node.op == Op::Sum && has_thin_factor(node.operands[0]))) &&
             elements_[e.first] == elements_[id];
    };
    return ir::is_elementwise(nodes_[id].op) && std::ranges::any_of(evaluations_[id], is_product);
  }

  /// Whether an attention takes it as its keys, through nothing but reshapes and transposes.
  [[nodiscard]] bool becomes_keys(NodeId id) const {
    while (users_[id].size() == 1) {
      const Node& user = nodes_[users_[id][0]];
      if (user.op != Op::Reshape && user.op != Op::Transpose) return user.op == Op::Scores && user.operands[1] == id;
      id = users_[id][0];
    }
    return false;
  }

  /// Whether computing the value takes such an operation, after what is read.
  [[nodiscard]] bool evaluates(NodeId id, bool (*is_such)(Op)) const {
    return std::ranges::any_of(evaluations_[id],
                               [&](const auto& e) { return !is_read(e.first) && is_such(nodes_[e.first].op); });
  }

  /// Whether it is a stored tensor, or a part or a padding of one, with the axes in their order.
  [[nodiscard]] bool is_whole_tensor(NodeId id) const {
    return !evaluates(
        id, [](Op op) { return op != Op::Reshape && op != Op::Slice && op != Op::Unfold && op != Op::Constant; });
  }

  [[nodiscard]] bool sums_windows(NodeId id) const {
    return evaluates(id, [](Op op) { return op == Op::Fold; }) && evaluates(id, [](Op op) { return op == Op::Unfold; });
  }

  /// Quantised weights stay narrow until a product loads them, except where that would starve tensor cores.
  [[nodiscard]] bool is_unpacked_in_loader(NodeId id) const {
    return !ir::is_narrow_float(nodes_[id].type) && instructions(id) <= kFreeInstructions &&
           std::ranges::any_of(evaluations_[id], [&](const auto& e) {
             return is_read(e.first) && size_of(nodes_[e.first].type) == 1 && ir::is_integer(nodes_[e.first].type) &&
                    elements_[e.first] * 2 >= elements_[id];
           });
  }

  /// Whether `user` would compute each element so often that storing it once is cheaper.
  [[nodiscard]] bool is_worth_storing_for(NodeId id, NodeId user) const {
    if (is_read(id) || elements_[id] == 0) return false;
    const double repeats = elements_[user] * depths_[user] / elements_[id];
    // Windows overlap, and a product reads them again for each tile.
    if (const Node& window = nodes_[user]; window.op == Op::Unfold && window.integers[1] * window.integers[2] > 1)
      return !nodes_[id].shape.empty() && nodes_[id].op != Op::Unfold && !is_whole_tensor(id);
    if (multiplies(user)) {
      if (nodes_[user].op == Op::Product && id == nodes_[user].operands[1] && is_unpacked_in_loader(id)) return false;
      // Tensor cores are so fast that only a plain copy keeps up with them.
      const bool is_plain = !evaluates(id, [](Op op) { return ir::is_elementwise(op) || op == Op::Fold; });
      const bool is_cheap =
          ir::is_narrow_float(nodes_[id].type) ? is_plain : instructions(id) <= kFreeFactorInstructions;
      // For a short row of keys, the epilogue of the product before is still the better place.
      const bool is_epilogue = nodes_[user].op != Op::Product && follows_product(id);
      return is_epilogue || (!is_cheap && (repeats > kProductTile || instructions(id) > kFreeInstructions));
    }
    // Gathers go lane by lane, and exporters make a mask with one that each score would repeat.
    if (repeats >= kManyRepeats && instructions(id) > kCheapGather &&
        evaluates(id, [](Op op) { return op == Op::Take; }))
      return true;
    return repeats >= 4 && (instructions(id) - kFreeInstructions) * elements_[user] > kLaunchInstructions;
  }

  /// Whether a value with several users moves fewer bytes when it is stored than when each reads its sources again.
  [[nodiscard]] bool is_worth_sharing(NodeId id) const {
    if (is_read(id) || elements_[id] == 0) return false;
    if (sums_windows(id) || follows_product(id)) return true;
    if (!ir::is_elementwise(nodes_[id].op)) return false;
    std::set<NodeId> sources;
    for (const auto& [inner, path] : evaluations_[id]) {
      if (is_read(inner)) sources.insert(inner);
    }
    double read = 0;
    for (const NodeId source : sources) read += bytes(source) * std::min(1.0, elements_[id] / elements_[source]);
    double uses = 0;
    for (const NodeId user : users_[id]) uses += nodes_[user].op == Op::Slice ? elements_[user] / elements_[id] : 1;
    return read * (uses - 1) > bytes(id) * (uses + 1) + kLaunchBytes;
  }

  const ir::Descriptor& descriptor_;
  const std::vector<Node>& nodes_;
  std::vector<bool> anchors_;
  std::vector<NodeId> forced_;
  std::vector<bool> is_score_;  // lies between `Scores` and `Attend`
  std::vector<std::vector<NodeId>> users_;
  std::vector<Evaluations> evaluations_;
  std::vector<double> elements_;
  std::vector<double> depths_;
};

}  // namespace

Anchors choose_anchors(const ir::Descriptor& descriptor, const Variant& variant) {
  Anchors anchors{{}, std::vector<bool>(descriptor.nodes.size())};
  for (int round = 0;; ++round) {
    AnchorChooser chooser(descriptor, variant, anchors.is_carried);
    anchors.is_anchor = chooser.run();
    const std::vector<NodeId> carried = chooser.carried();
    if (carried.empty() || round == kMostCarriedChains) return anchors;
    for (const NodeId id : carried) anchors.is_carried[id] = true;
  }
}

}  // namespace fusion_cache::plan
