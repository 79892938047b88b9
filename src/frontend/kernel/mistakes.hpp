#pragma once

#include "frontend/kernel/template.hpp"

namespace fusion_cache::frontend {

/// The text of each parameter of a kernel in the source. None where that takes a preprocessor to tell.
std::vector<std::string> declared_parameters(const program::Source& source, const std::string& kernel);

/// Refuses a new description that would fail late or compute garbage: one whose expressions use unknown names, or that
/// passes an integer for a float or a buffer for an image. Stored kernels are not asked, so this may grow stricter.
void refuse_mistakes(const OwnKernel& kernel);
/// A warning for each thing that is probably a mistake: a buffer of another type, or a parameter that nothing uses.
std::vector<std::string> doubts_about(const OwnKernel& kernel);

}  // namespace fusion_cache::frontend
