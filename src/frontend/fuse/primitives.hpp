// Those of Python's own functions that the language cannot spell, and the library's private ones, which start with `_`.

#pragma once

#include "frontend/fuse/context.hpp"

namespace fusion_cache::frontend {

std::vector<std::string> primitive_names();
/// Nothing where none has this name.
std::optional<FuseValue> call_primitive(Context& context, const std::string& name, const Arguments& arguments);

}  // namespace fusion_cache::frontend
