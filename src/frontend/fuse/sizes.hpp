#pragma once

#include "definition/warm_line.hpp"
#include "frontend/fuse/interpreter.hpp"

namespace fusion_cache::frontend {

inline constexpr std::int64_t kLargestSize = std::int64_t{1} << 48;

/// What a `warm` line gives a dimension: a size, a list, a range, or a formula of the `dimensions`.
definition::DimensionSizes read_sizes(Interpreter& constants, const Expression& sizes,
                                      const std::vector<std::string>& dimensions);

/// The same from text of its own. Errors cite `origin`.
definition::DimensionSizes parse_sizes(std::string_view text, const std::string& origin,
                                       const std::vector<std::string>& dimensions);

}  // namespace fusion_cache::frontend
