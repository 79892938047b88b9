#pragma once

#include "codegen/emit/kernel_spec.hpp"

namespace fusion_cache::codegen {

/// Raise this when planning or generated source changes. Stored plans are then made again; tunings are kept.
inline constexpr std::uint32_t kGeneratorVersion = 1;
/// Raise this when a configuration changes its meaning. Tunings then start over.
inline constexpr std::uint32_t kSpaceVersion = 1;

/// Every legal configuration of the kernel, the most promising first. The first is its default.
std::vector<Config> search_space(const KernelSpec& spec);

/// The ways to compute the kernel through CLBlast.
std::vector<Config> rivals(const KernelSpec& spec);

Program generate(const KernelSpec& spec, const Config& config);

}  // namespace fusion_cache::codegen
