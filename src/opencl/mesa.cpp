#include "opencl/mesa.hpp"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "base/archive.hpp"
#include "base/system.hpp"

namespace fusion_cache::opencl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolderVariable = "MESA_SHADER_CACHE_DIR";
constexpr const char* kFilesVariable = "MESA_DISK_CACHE_MULTI_FILE";
constexpr const char* kPrivateVariable = "FUSION_CACHE_SHADER_CACHE";
constexpr std::size_t kMostEntryBytes = 64'000'000;

struct ShaderEntry {
  std::string name;  ///< a hash, with a slash after its first two digits
  std::string bytes;
  static void fields(auto& self, auto& archive) { archive(self.name, self.bytes); }
};

fs::path entries_folder() { return fs::path(environment(kFolderVariable)) / "mesa_shader_cache"; }

bool is_entry_name(std::string_view name) {
  const auto is_hex = [](std::string_view text) {
    return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  };
  return name.size() >= 41 && name.size() <= 65 && name[2] == '/' && is_hex(name.substr(0, 2)) &&
         is_hex(name.substr(3));
}

/// With those that are still being written.
std::set<std::string> files_in_shader_cache() {
  std::set<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator file(entries_folder(), error); !error && file != end(file);
       file.increment(error)) {
    if (file.depth() == 1) names.insert(file->path().lexically_relative(entries_folder()));
  }
  return names;
}

}  // namespace

std::map<std::string, std::string> private_shader_cache(const fs::path& folder) {
  return {{kFolderVariable, folder},         {kPrivateVariable, folder},           {kFilesVariable, "1"},
          {"MESA_DISK_CACHE_DATABASE", "0"}, {"MESA_DISK_CACHE_SINGLE_FILE", "0"}, {"MESA_SHADER_CACHE_DISABLE", "0"}};
}

bool has_private_shader_cache(const Device& device) {
  return may_fill_shader_cache(device) && environment(kPrivateVariable) == environment(kFolderVariable);
}

void empty_private_shader_cache() {
  std::error_code ignored;
  for (const std::string& name : files_in_shader_cache()) fs::remove(entries_folder() / name, ignored);
}

std::optional<Binary> shader_cache_entries(const Device& device) {
  // Mesa writes from threads of the lowest priority, and has no call that waits for them.
  constexpr int kMostPauses = 20;
  std::set<std::string> names = files_in_shader_cache();
  for (int pause = 0; pause < kMostPauses; ++pause) {
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    const std::set<std::string> earlier = std::exchange(names, files_in_shader_cache());
    if (earlier == names && std::ranges::all_of(names, is_entry_name)) break;
  }
  std::vector<ShaderEntry> entries;
  for (const std::string& name : names) {
    std::error_code ignored;
    if (is_entry_name(name) && fs::file_size(entries_folder() / name, ignored) <= kMostEntryBytes)
      entries.push_back({name, read_file(entries_folder() / name, kMostEntryBytes)});
  }
  if (entries.empty()) return std::nullopt;
  return Binary{shader_cache_key(device), device.driver, encode(entries)};
}

Compatibility shader_cache_key(const Device& device) {
  return {Format::MesaEntries, device.architecture, device.driver};
}

bool may_fill_shader_cache(const Device& device) {
  return device.is_rusticl() && !environment(kFolderVariable).empty();
}

void fill_shader_cache(const Binary& entries) try {
  for (const auto& [name, bytes] : decode<std::vector<ShaderEntry>>(entries.bytes)) {
    const fs::path path = entries_folder() / name;
    std::error_code error;
    if (!is_entry_name(name) || fs::exists(path, error)) continue;
    fs::create_directories(path.parent_path(), error);
    write_file(path, bytes);
  }
} catch (const Error&) {
  return;
}

void prefer_shader_cache_of_files() {
  if (!environment(kFolderVariable).empty() && environment("MESA_DISK_CACHE_DATABASE").empty() &&
      environment("MESA_DISK_CACHE_SINGLE_FILE").empty())
    setenv(kFilesVariable, "1", 0);
}

}  // namespace fusion_cache::opencl
