#pragma once

#include "contents.hpp"

namespace fusion_cache::cli {

/// One page, with no scripts and nothing to fetch, that shows each kernel's search, gain and source.
std::string html_report(const Contents& contents, store::Store& store);

}  // namespace fusion_cache::cli
