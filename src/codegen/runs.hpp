// A run is several steps of a plan in one persistent kernel. Each of its groups takes a ticket, which names a step and
// a group of that step. It waits until the steps before are counted as done, does that group's work, and is counted
// itself. A group thus waits only for groups that have started, so the kernel ends however few of them are resident,
// and whatever else runs beside it.

#pragma once

#include <functional>
#include <span>

#include "codegen/emit/kernel_spec.hpp"

namespace fusion_cache::codegen {

struct RunStep {
  const KernelSpec* spec;
  Config config;
  Schedule schedule;  ///< of that configuration, in terms of the plan's tensors, scalars and symbols
};

/// What a run has to know of the plan's tensors.
struct RunTensors {
  std::uint32_t first_temporary = 0;
  /// Pairs of different tensors that a launch may put in one place.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> aliases = {};
};

/// Whether a persistent kernel of these steps takes few enough arguments for any device.
bool fits_one_kernel(std::span<const RunStep> steps, const RunTensors& tensors);

/// The groups of all steps must have one size.
Program generate_persistent(std::span<const RunStep> steps, const RunTensors& tensors);

/// One program that launches the steps one by one, to compare with.
Program generate_separate(std::span<const RunStep> steps);

}  // namespace fusion_cache::codegen
