#pragma once

// Where the other parts of fusion-cache are, in a build folder or in an installation that may have been moved.

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace fusion_cache {

/// The `fusion-cache` program: named by `FUSION_CACHE_WORKER`, or found near this code or on the `PATH`.
std::filesystem::path find_worker_program();

/// The OpenCL loader layer; empty where it is not near this code.
std::filesystem::path find_layer();

/// The variables that send a process's source builds through the layer, to this cache. None without a layer.
std::map<std::string, std::string> layer_variables(const std::string& cache);

}  // namespace fusion_cache
