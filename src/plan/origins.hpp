#pragma once

#include <set>

#include "plan/partition.hpp"

namespace fusion_cache::plan {

/// For each kernel of the fusion's cut, the `Node::origin`s whose work it does. Those that prepare weights get none,
/// and what the planner has absorbed or folded away counts for the kernels that use it.
std::vector<std::set<std::uint32_t>> trace_origins(const ir::Descriptor& fusion, const Partition& cut);

}  // namespace fusion_cache::plan
