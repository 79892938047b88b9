#pragma once

#include "definition/warm_line.hpp"
#include "ir/composer.hpp"

namespace fusion_cache::frontend {

using definition::WarmLine;

struct FuseDefinition {
  ir::NamedDescriptor fusion;
  std::vector<WarmLine> warm_lines = {};
  /// Where the sizes break one of these, only `exact` has NumPy's meaning. Most functions have neither.
  std::vector<ir::Condition> assumed = {};
  std::optional<ir::NamedDescriptor> exact = {};
};

/// The fusions of a `.fuse` file, in order. Errors give `file_name`, the line and the column.
std::vector<FuseDefinition> parse_fuse(std::string_view text, const std::string& file_name);

/// The text of a function that parses to the same ID.
std::string print_fuse(const ir::Descriptor& descriptor, const ir::Names& names);

}  // namespace fusion_cache::frontend
