#include "base/installation.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace fusion_cache {
namespace {

namespace fs = std::filesystem;

constexpr char kLayerName[] = "libfusion_cache_layer.so";

/// Those of this library and of the running program, each with the folder that `relative` leads to from there.
std::vector<fs::path> nearby_folders(const fs::path& relative) {
  std::error_code ignored;
  std::vector<fs::path> files{fs::read_symlink("/proc/self/exe", ignored)};
  if (Dl_info library{}; dladdr(kLayerName, &library) != 0 && library.dli_fname != nullptr)
    files.insert(files.begin(), fs::weakly_canonical(library.dli_fname, ignored));
  std::vector<fs::path> folders;
  for (const fs::path& file : files) {
    for (const fs::path& folder : {file.parent_path(), (file.parent_path() / relative).lexically_normal()}) {
      if (folder.is_absolute()) intern(folders, folder);
    }
  }
  return folders;
}

bool is_program(const fs::path& path) { return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path); }

}  // namespace

fs::path find_worker_program() {
  if (std::string named = environment("FUSION_CACHE_WORKER"); !named.empty()) {
    if (!is_program(named)) fail(ErrorKind::Tuning, "FUSION_CACHE_WORKER names {}, which is not a program", named);
    return named;
  }
  std::vector<fs::path> folders = nearby_folders(FUSION_CACHE_LIB_TO_BIN);
  const std::string near = join(mapped(folders, [](const fs::path& folder) { return folder.string(); }));
  for (const std::string& folder : split(environment("PATH"), ':')) folders.emplace_back(folder);
  for (const fs::path& folder : folders) {
    if (folder.is_absolute() && is_program(folder / "fusion-cache")) return folder / "fusion-cache";
  }
  fail(ErrorKind::Tuning,
       "tuning needs the fusion-cache program as its worker, and it is not in {} or on the PATH; install it, or name "
       "it in FUSION_CACHE_WORKER",
       near);
}

fs::path find_layer() {
  for (const fs::path& folder : nearby_folders(FUSION_CACHE_BIN_TO_LIB)) {
    if (std::error_code ignored; fs::exists(folder / kLayerName, ignored)) return folder / kLayerName;
  }
  return {};
}

std::map<std::string, std::string> layer_variables(const std::string& cache) {
  const fs::path layer = find_layer();
  if (layer.empty()) return {};
  std::vector<std::string> layers = split(environment("OPENCL_LAYERS"), ':');
  std::erase_if(layers, [](const std::string& other) { return other.empty() || other.ends_with(kLayerName); });
  layers.push_back(layer);
  std::map<std::string, std::string> variables{{"OPENCL_LAYERS", join(layers, ":")}};
  // The process may change its working folder.
  if (!cache.empty()) variables["FUSION_CACHE_PATH"] = fs::absolute(cache);
  return variables;
}

}  // namespace fusion_cache
