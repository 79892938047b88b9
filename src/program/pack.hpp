#pragma once

// Several generated programs as one, since each build costs a driver a fixed time, however little it compiles.

#include "base/hash.hpp"
#include "program/program.hpp"

namespace fusion_cache::program {

/// What a function of the source with this hash is called in a pack. Stored binaries hold these names.
std::string packed_name(const std::string& name, const Hash& source);

/// The programs must differ, and have the same options.
Source packed(std::span<const Program> members);

/// Deals programs, by their positions, into builds that keep `lanes` compilers equally busy. The longest comes first.
/// Only those that `may_share` have company.
std::vector<std::vector<std::size_t>> deal_into_packs(std::span<const Source> sources,
                                                      const std::vector<bool>& may_share, std::size_t lanes);

}  // namespace fusion_cache::program
