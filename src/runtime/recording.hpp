#pragma once

#include "runtime/case.hpp"
#include "runtime/loaded_plan.hpp"

namespace fusion_cache::runtime {

/// The kernels of one launch, with their events, for a profile. Those that prepare weights are not among them.
struct Recording {
  struct Kernel {
    const KernelLabel* label;  ///< it belongs to `plan`
    std::vector<opencl::Event> events = {};
    double host_ns = 0;  ///< only where it `waits`
  };

  /// A launch that has to start over calls it again.
  void begin(Case what, std::shared_ptr<LoadedPlan> held);
  void enqueue(opencl::Executable& kernel, opencl::CommandChain& chain, const opencl::Bindings& bindings);

  /// For each kernel, so that the host's clock can time it.
  bool waits = false;
  /// It may be a stand-in for what the caller asked for. Its variant is the plan's.
  Case launched = {};
  std::shared_ptr<LoadedPlan> plan = {};
  std::vector<Kernel> kernels = {};
};

}  // namespace fusion_cache::runtime
