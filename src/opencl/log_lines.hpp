#pragma once

#include <string>
#include <string_view>

namespace fusion_cache::opencl {

/// NVIDIA's compiler ignores `#line`, and names each place by its line in the whole text. This gives its log the names
/// and numbers that the directives in `source` say, as other drivers do.
std::string with_line_directives_applied(std::string_view log, std::string_view source);

}  // namespace fusion_cache::opencl
