#pragma once

#include "codegen/emit/kernel_spec.hpp"

namespace fusion_cache::codegen {

/// Raise this when planning or generated source changes. `warm` then plans again, and keeps the tunings. Until it
/// does, the plans of earlier versions serve.
inline constexpr std::uint32_t kGeneratorVersion = 2;
/// Raise this when a configuration changes its meaning. Tunings then start over.
inline constexpr std::uint32_t kSpaceVersion = 1;

/// Every legal configuration of the kernel, the most promising first. The first is its default.
std::vector<Config> search_space(const KernelSpec& spec);

/// The ways to compute the kernel through CLBlast.
std::vector<Config> rivals(const KernelSpec& spec);

Program generate(const KernelSpec& spec, const Config& config);

}  // namespace fusion_cache::codegen
