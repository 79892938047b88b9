#pragma once

#include "runtime/lanes.hpp"
#include "runtime/programs.hpp"

namespace fusion_cache::runtime {

/// Builds the kernels that a launch waits for, side by side. Any thread may use it. A kernel that several threads want
/// is built by one of them.
class MissBuilder {
 public:
  /// All must outlive it.
  MissBuilder(const opencl::Queue& queue, store::Catalog& catalog, Programs& programs, Counters& counters,
              const tune::Activity& activity, bool may_compile)
      : queue_(queue),
        catalog_(catalog),
        programs_(programs),
        counters_(counters),
        activity_(activity),
        may_compile_(may_compile),
        lanes_(queue.device()) {}

  /// By the problems' keys. Their programs are then loaded. `is_suspicious` is as in `Pipeline::Options`.
  std::map<Hash, build::Built> build(const std::vector<build::Problem*>& problems, bool is_suspicious);

 private:
  struct Kernel {
    const build::Problem* problem;
    program::Source source;  ///< of the configuration that it will most likely get
    build::Built built = {};
  };

  void build_claimed(const std::vector<Kernel*>& kernels, bool is_suspicious);
  void build_pack(const std::vector<Kernel*>& pack, tune::Worker& worker, build::Pipeline::Options options);

  const opencl::Queue& queue_;
  store::Catalog& catalog_;
  Programs& programs_;
  Counters& counters_;
  const tune::Activity& activity_;
  const bool may_compile_;
  KeyedMutex<Hash> in_flight_;  // by source
  Lanes lanes_;
};

}  // namespace fusion_cache::runtime
