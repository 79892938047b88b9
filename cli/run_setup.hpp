#pragma once

// What the commands that launch take from their arguments.

#include "run_data.hpp"

namespace fusion_cache::cli {

/// The one that `--input` gives, whose arrays it reads, or else those of the warm lines.
std::vector<runtime::Case> cases_to_run(const Arguments& arguments, GivenArrays& arrays);
CacheOptions cache_options(const Arguments& arguments);

}  // namespace fusion_cache::cli
