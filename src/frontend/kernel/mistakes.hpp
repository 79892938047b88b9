#pragma once

#include "frontend/kernel/template.hpp"

namespace fusion_cache::frontend {

/// Refuses a new description that would fail late or compute garbage: one whose expressions use unknown names, or that
/// passes an integer for a float. Stored kernels are not asked, so this may grow stricter.
void refuse_mistakes(const OwnKernel& kernel);

}  // namespace fusion_cache::frontend
