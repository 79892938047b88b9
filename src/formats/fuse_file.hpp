#pragma once

#include "ir/composer.hpp"

namespace fusion_cache::formats {

/// The sizes `first`, `first + step`, ... up to and including `last`.
struct SizeRun {
  std::int64_t first;
  std::int64_t last;
  std::int64_t step = 1;
};

/// One `warm` line: for each of the fusion's dimensions, the sizes to cover. None are given for an omitted dimension.
using WarmLine = std::vector<std::vector<SizeRun>>;

struct FuseDefinition {
  ir::NamedDescriptor fusion;
  std::vector<WarmLine> warm_lines;
};

/// The fusions of a `.fuse` file, in order. Errors give `file_name`, the line and the column.
std::vector<FuseDefinition> parse_fuse(std::string_view text, const std::string& file_name);

/// The text of a function that parses to the same ID.
std::string print_fuse(const ir::Descriptor& descriptor, const ir::Names& names);

}  // namespace fusion_cache::formats
