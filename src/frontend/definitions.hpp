// From files and bytes to definitions, and back to text.

#pragma once

#include "definition/definition.hpp"

namespace fusion_cache::frontend {

using definition::Definition;
using definition::SharedDefinition;

/// The fusions of a `.fuse` file, or the kernel of a T1 `.json` file.
std::vector<SharedDefinition> read_definitions(const std::string& path);
std::vector<SharedDefinition> parse_definitions(std::string_view fuse_text, const std::string& file_name);

/// From what `Definition::encoded` gave.
SharedDefinition decode_definition(std::string_view bytes);
/// The fusion in the `.fuse` language, or the kernel's source.
std::string text_of(const Definition& definition);

}  // namespace fusion_cache::frontend
