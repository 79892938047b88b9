#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::plan {

/// The values that an unrolled loop carries from step to step: a chain of equal size, where each has several users, and
/// a view or a reduction lies on the way to the next. Unless they are stored, every step computes earlier ones again,
/// and no two kernels are alike. A value that `is_stored` ends a chain.
std::vector<ir::NodeId> find_carried(const ir::Descriptor& descriptor, const std::vector<bool>& is_shared,
                                     const std::vector<bool>& is_stored);

}  // namespace fusion_cache::plan
