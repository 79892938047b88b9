#include "runtime/recording.hpp"

#include "base/system.hpp"

namespace fusion_cache::runtime {

void Recording::begin(Case what, std::shared_ptr<LoadedPlan> held) {
  launched = std::move(what);
  plan = std::move(held);
  while (plan->successor) plan = plan->successor;
  kernels.clear();
  kernels.reserve(plan->steps.size());
}

void Recording::enqueue(opencl::Executable& kernel, opencl::CommandChain& chain, const opencl::Bindings& bindings) {
  Kernel& noted = kernels.emplace_back(Kernel{&plan->label_of(kernel)});
  const Stopwatch host;
  chain.collect(&noted.events);
  kernel.enqueue(chain, bindings);
  chain.collect(nullptr);
  if (!waits) return;
  chain.queue().finish();
  noted.host_ns = host.seconds() * 1e9;
}

}  // namespace fusion_cache::runtime
