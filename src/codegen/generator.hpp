#pragma once

#include "codegen/emit/kernel_writer.hpp"
#include "plan/fusing.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::codegen {

/// Raise this when planning or generated source changes. `warm` then plans again, and keeps the tunings. Until it
/// does, the plans of earlier versions serve.
inline constexpr std::uint32_t kGeneratorVersion = 7;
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
/// The same in parts, for a program that also has other kernels.
std::vector<KernelText> write_kernels(const KernelSpec& spec, const Config& config, Functions& functions);

/// The sizes of group to try for a persistent kernel; none where the target cannot run one.
std::vector<std::int64_t> run_group_sizes(const Target& target);
/// The configuration with the text `own`, and then the best one for a run with each of these sizes. None where the
/// kernel cannot be a step of such runs.
std::vector<Config> configs_for_runs(const KernelSpec& spec, const std::string& own,
                                     const std::vector<std::int64_t>& group_sizes);

}  // namespace fusion_cache::codegen
