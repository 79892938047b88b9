#pragma once

#include <filesystem>

#include "frontend/kernel/template.hpp"

namespace fusion_cache::frontend {

/// A kernel in the T1 format that Kernel Tuner and KTT share. The files that it names are sought in `folder`.
OwnKernel parse_t1(std::string_view text, const std::filesystem::path& folder);

}  // namespace fusion_cache::frontend
