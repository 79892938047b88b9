// Rusticl's binaries are SPIR-V, and its machine code is in Mesa's shader cache. That cache's files are kept beside a
// binary, unread, and are put back before the binary is loaded.

#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "opencl/machine_code.hpp"

namespace fusion_cache::opencl {

/// The variables that give a worker a shader cache of its own in this folder.
std::map<std::string, std::string> private_shader_cache(const std::filesystem::path& folder);
bool has_private_shader_cache(const Device& device);
void empty_private_shader_cache();
/// Waits until Mesa has written them. Nothing where there are none.
std::optional<Binary> shader_cache_entries(const Device& device);

/// Under which those are stored.
Compatibility shader_cache_key(const Device& device);
/// Only a folder that the user has named is filled. All of a user's programs run code from the default one, and an
/// entry's name does not vouch for its contents.
bool may_fill_shader_cache(const Device& device);
/// Writes the entries that are missing. Whatever fails costs only a compile.
void fill_shader_cache(const Binary& entries);
/// Mesa 24.2 to 25.1 read such entries only if they are told to. Call this before the first OpenCL call, and before
/// there are other threads.
void prefer_shader_cache_of_files();

}  // namespace fusion_cache::opencl
