#pragma once

#include <filesystem>

#include "definition/definition.hpp"

namespace fusion_cache::frontend {

/// A kernel in the T1 format that Kernel Tuner and KTT share. The files that it names are sought in `folder`.
definition::Definition parse_t1(std::string_view text, const std::filesystem::path& folder);

}  // namespace fusion_cache::frontend
