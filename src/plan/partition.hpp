#pragma once

#include "plan/fusing.hpp"
#include "plan/variant.hpp"
#include "plan/weights.hpp"

namespace fusion_cache::plan {

/// Which of a fusion's things a kernel's own are. A fusion's tensors are its inputs, its outputs, then its temporaries.
struct Wiring {
  /// A kernel's tensor that is only a part of the fusion's, from `start` on along the axis.
  struct Window {
    std::size_t tensor;  ///< of the kernel
    std::size_t axis;
    ir::Size start;
  };

  std::vector<std::uint32_t> dimensions;
  std::vector<std::uint32_t> tensors;
  std::vector<std::uint32_t> scalars;
  std::vector<Window> windows = {};
};

/// A kernel is a descriptor in its own right, so fusions that contain the same one share its tuning and its binary.
struct Kernel {
  ir::Descriptor descriptor;
  Variant variant;
  Wiring wiring;
};

struct Partition {
  std::vector<Kernel> kernels;
  /// In bytes. One that is dead is used again.
  std::vector<ir::Size> temporaries;
  /// For each output, the inputs whose very view it may be.
  std::vector<std::vector<std::uint32_t>> in_place;
  /// Whether it has a kernel that the plain cut lacks.
  bool is_fused = false;
  /// The first kernels read only weights, and fill the first temporaries, which nothing else writes.
  std::uint32_t prepared_kernels = 0;
  std::uint32_t prepared_temporaries = 0;
  /// The next kernels each copy the old elements of one of these outputs, and nothing else writes those.
  std::vector<std::uint32_t> appended = {};
};

/// Cuts a fusion into kernels, in the order in which they run.
Partition partition(const ir::Descriptor& fusion, const Variant& variant, const Fusing& fusing = {},
                    const Weights& weights = {});

}  // namespace fusion_cache::plan
