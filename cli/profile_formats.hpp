#pragma once

#include "profile_rows.hpp"

namespace fusion_cache::cli {

/// A table for each section, with the origins cut short.
void print_profiles(const Profiles& profiles);
Json profiles_json(const Profiles& profiles);
/// One page, with no scripts and nothing to fetch.
std::string profile_page(const Profiles& profiles);
/// In Chrome's JSON format, which Perfetto opens. Each section is a process.
Json profile_trace(const Profiles& profiles);

}  // namespace fusion_cache::cli
