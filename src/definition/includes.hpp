#pragma once

#include <filesystem>

#include "program/program.hpp"

namespace fusion_cache::definition {

/// The source with the text of each included file in place, and the options without their `-I` folders. That makes the
/// files part of any key, and lets another machine build it. Files are sought beside their includer (`folder`, for the
/// source itself), then in the `-I` folders and the working one.
///
/// Nothing where the text does not decide the code: it includes a macro, or uses the date or time. Where
/// the `driver_reads_files` by its own rules, also where a name could mean two files.
std::optional<program::Source> self_contained(const program::Source& source, const std::filesystem::path& folder,
                                              bool driver_reads_files = false);

/// The same for a hand-written kernel. Refuses one that cannot be keyed.
program::Source keyable_source(const std::string& kernel_name, const program::Source& source,
                               const std::string& folder);

}  // namespace fusion_cache::definition
