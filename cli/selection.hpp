#pragma once

// From a command's arguments to the cache, the fusions and the sizes that it is about.

#include "commands.hpp"
#include "runtime/draft.hpp"

namespace fusion_cache::cli {

/// Empty where there is no home folder to keep one in.
std::string cache_path(const Arguments& arguments);
/// The same, for a command that cannot do without.
std::string required_cache_path(const Arguments& arguments);

/// The device of `--device`; with "all", every device, with equal ones together.
std::vector<std::vector<opencl::Device>> selected_kinds(const Arguments& arguments);

/// The two sides of each NAME=VALUE.
std::map<std::string, std::string> assignments(std::string_view option, const std::vector<std::string>& words);
/// In seconds, from "500ms", "30s", "5m" or "1h".
double parse_duration(std::string_view option, const std::string& text);

/// The files' fusions that `--only` selects.
std::vector<definition::SharedDefinition> select_definitions(const std::vector<std::string>& files,
                                                             const Arguments& arguments);
/// Refuses an `--only` that names none of these.
void check_only(const Arguments& arguments, const std::vector<std::string>& names);
/// The dimensions to which `--dim` gives one size.
std::map<std::string, std::int64_t> dimension_options(const Arguments& arguments);
/// The same, refusing a dimension that the fusion lacks, or that is given several sizes.
std::map<std::string, std::int64_t> given_dimensions(const Arguments& arguments,
                                                     const definition::SharedDefinition& definition);
/// One case for each variant that the warm lines and `--dim` reach.
std::vector<runtime::Case> select_cases(const std::vector<definition::SharedDefinition>& definitions,
                                        const Arguments& arguments);
/// Those of the files, and what a program would launch in their place.
std::vector<runtime::Case> cases_to_warm(const Arguments& arguments);

}  // namespace fusion_cache::cli
