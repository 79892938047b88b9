#pragma once

#include <map>
#include <optional>

#include "ir/graph.hpp"
#include "plan/anchors.hpp"
#include "plan/fusing.hpp"
#include "plan/variant.hpp"

namespace fusion_cache::plan {

/// Anchors that one kernel computes.
struct Group {
  std::vector<ir::NodeId> anchors;
  std::vector<ir::NodeId> reads;  ///< the parameters, and the anchors of other groups, that it needs
};

/// A group as a descriptor of its own.
struct Extract {
  ir::Graph::Finished kernel;
  std::vector<ir::NodeId> reads;  ///< for each of the kernel's parameters
};

/// Gathers the anchors of a simplified descriptor into as few kernels as it can, in the order in which they run.
class Grouping {
 public:
  /// `appends` are concats that no kernel computes: each is whole in memory once its second operand is stored.
  Grouping(const ir::Descriptor& descriptor, const Variant& variant, const Fusing& fusing, std::size_t weights,
           std::vector<ir::NodeId> appends);

  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  /// How many of the first groups read nothing but weights and each other.
  [[nodiscard]] std::size_t prepared() const { return prepared_; }
  /// The kernel that stores `outputs`, given that it may compute all of `members`.
  [[nodiscard]] Extract extract(const std::vector<ir::NodeId>& members, const std::vector<ir::NodeId>& outputs) const;

 private:
  struct Reach {
    std::vector<ir::NodeId> computed;  // operands first
    std::vector<ir::NodeId> reads;
  };

  [[nodiscard]] Reach reach(const std::vector<ir::NodeId>& members, const std::vector<ir::NodeId>& outputs) const;
  /// Notes a reduction, and gives the group of an earlier one over the same rows, where one of the two is a
  /// `BoundedMean`. That repeats a sum's additions, which must not cost a kernel however far back the sum is.
  std::optional<std::size_t> group_of_twin(ir::NodeId anchor);
  /// Whether a product has joined an earlier one of the same left factor, in a group from `first` on.
  bool try_sharing(ir::NodeId product, std::size_t first);
  /// `is_alone` keeps it from groups that it does not depend on.
  void place(ir::NodeId anchor, bool is_alone);
  /// Whether a kernel would compute a carried value again for each of its neighbours.
  [[nodiscard]] bool shifts_carried(const std::vector<ir::NodeId>& computed) const;
  bool try_joining(ir::NodeId anchor, std::size_t group);

  const ir::Descriptor& descriptor_;
  bool shares_factors_;
  Anchors anchors_;
  std::vector<ir::NodeId> appends_;
  std::vector<std::size_t> group_of_;
  // By operand and axes.
  std::map<std::pair<ir::NodeId, std::vector<std::int64_t>>, std::vector<ir::NodeId>> reductions_of_;
  std::map<ir::NodeId, ir::NodeId> last_product_of_;  // by left factor
  std::vector<Group> groups_;
  std::size_t prepared_ = 0;
};

}  // namespace fusion_cache::plan
