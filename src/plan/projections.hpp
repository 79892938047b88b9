#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::plan {

/// A product with a weight that nothing else reads.
struct Projection {
  ir::NodeId product;
  ir::NodeId weight;
  std::optional<ir::NodeId> sum = {};  ///< its only user, if that adds a bias
  ir::NodeId bias = 0;
};

/// The three projections of one value, as an attention has for its queries, keys and values, where `first` is the first
/// of them. Otherwise none.
std::vector<Projection> find_projections(const ir::Descriptor& fusion,
                                         const std::vector<std::vector<ir::NodeId>>& users,
                                         const std::vector<bool>& is_constant, ir::NodeId first);

}  // namespace fusion_cache::plan
