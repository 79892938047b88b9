#pragma once

#include <string>
#include <vector>

#include "definition/array.hpp"

namespace fusion_cache::frontend {

using definition::Array;

/// Reads NumPy's format in versions 1 to 3, in either byte order and either axis order.
Array parse_npy(std::string_view file, const std::string& file_name);
/// NumPy has no `bf16`, so it is written as `f32`.
std::string print_npy(const Array& array);

/// Each element cast to `type`.
Array converted(const Array& array, DType type);

}  // namespace fusion_cache::frontend
