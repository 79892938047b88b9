// The functions that are operations of a descriptor, or formulas on which IDs rest. `library` has all the others.

#pragma once

#include "frontend/fuse/context.hpp"

namespace fusion_cache::frontend {

std::vector<std::string> builtin_names();
/// Nothing where no built-in function has this name.
std::optional<std::vector<std::string>> builtin_parameters(const std::string& name);
FuseValue call_builtin(Context& context, const std::string& name, const Arguments& arguments);

}  // namespace fusion_cache::frontend
