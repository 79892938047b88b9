#pragma once

#include "codegen/emit/kernel_spec.hpp"
#include "plan/fusing.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::codegen {

/// Raise this when planning or generated source changes. `warm` then plans again, and keeps the tunings. Until it
/// does, the plans of earlier versions serve.
inline constexpr std::uint32_t kGeneratorVersion = 4;
/// Raise this when a configuration changes its meaning. Tunings then start over.
inline constexpr std::uint32_t kSpaceVersion = 1;

/// Every legal configuration of the kernel, the most promising first. The first is its default.
std::vector<Config> search_space(const KernelSpec& spec);

/// The ways to compute the kernel through CLBlast.
std::vector<Config> rivals(const KernelSpec& spec);

/// The families among these configurations that are newer than the first release, as in "family=wgmma version=1".
std::vector<std::string> family_versions(const KernelSpec& spec, const std::vector<Config>& configs);

/// What the planner may fuse, given the families that the target has.
plan::Fusing fusing_for(const Target& target);

/// How the target's families want a model's weights.
plan::Weights weights_for(const Target& target, std::size_t count);

Program generate(const KernelSpec& spec, const Config& config);

}  // namespace fusion_cache::codegen
