#pragma once

#include <filesystem>

#include "program/program.hpp"

namespace fusion_cache::definition {

/// The source with the text of each included file in place, and the options without their `-I` folders. That makes the
/// files part of any key, and lets another machine build it. Files are sought beside their includer (`folder`, for the
/// source itself), then in the `-I` folders, the working one, and those that the driver's variables name.
///
/// Nothing where the text does not decide the code: it includes a macro, or uses the date or time. Where
/// the `driver_reads_files` by its own rules, also where a name could mean two files.
std::optional<program::Source> self_contained(const program::Source& source, const std::filesystem::path& folder,
                                              bool driver_reads_files = false);

/// A header that `clCompileProgram` is given as text.
struct EmbeddedHeader {
  std::string name;
  std::string text;

  static void fields(auto& self, auto& archive) { archive(self.name, self.text); }
};

/// The same for a program's own source, whose options are all known, so that macros may name its files. The text is a
/// key, and counts only once `with_unread_includes_refused` has compiled.
std::optional<program::Source> as_the_driver_reads(const program::Source& source,
                                                   const std::vector<EmbeddedHeader>& headers);
/// Likewise, but for compiling elsewhere: headers that include themselves are expanded.
std::optional<program::Source> portable_source(const program::Source& source,
                                               const std::vector<EmbeddedHeader>& headers);

/// The same for a hand-written kernel. Refuses one that cannot be keyed.
program::Source keyable_source(const std::string& kernel_name, const program::Source& source,
                               const std::string& folder);

/// A self-contained source with `#error` for each include that was not found; nothing where there is none. If that
/// compiles, conditions hide them all. If only the source compiles, the driver has read a file that no key covers.
/// Where macros named files, the text also fails unless the driver has the same macros.
std::optional<program::Source> with_unread_includes_refused(const program::Source& contained);

/// Of the files that the driver's variables put before every source, with `-include`; empty where there are none.
std::string digest_of_forced_headers();

}  // namespace fusion_cache::definition
