#pragma once

// Keys as people keep them: a line of text, in a file or given as it is. No message repeats a secret one.

#include <string>
#include <vector>

namespace fusion_cache::remote {

/// Writes a new secret key to `path`, and its public one beside it. Refuses to replace either. Gives the public line.
std::string write_new_keys(const std::string& path);

std::string read_secret_key(const std::string& path_or_line);
/// A file may list several.
std::vector<std::string> read_public_keys(const std::vector<std::string>& paths_or_lines);
std::string public_line(const std::string& public_key);

}  // namespace fusion_cache::remote
