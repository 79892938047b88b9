#pragma once

#include <cstdint>

namespace fusion_cache::program {

/// All that the generator knows about a device.
struct Target {
  /// Kernels are serial vector loops, not teams of work-items.
  bool is_cpu = false;
  /// 90 for an H100; 0 where inline PTX is not available.
  std::int32_t compute_capability = 0;
  /// A CPU leaves this alone, so that machines with more or fewer cores share their kernels.
  std::int64_t compute_units = 16;
  std::int64_t max_group = 256;
  std::int64_t local_bytes = 32768;
  std::int64_t vector_bytes = 16;
  bool has_f64 = true;
  bool has_exact_division = false;
  /// The driver finishes compiling at a kernel's first launch, so kernels get a way to be launched without effect.
  bool needs_dry_run = false;

  static void fields(auto& self, auto& archive) {
    archive(self.is_cpu, self.compute_capability, self.compute_units, self.max_group, self.local_bytes,
            self.vector_bytes, self.has_f64, self.has_exact_division, self.needs_dry_run);
  }
};

}  // namespace fusion_cache::program
