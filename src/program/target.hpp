#pragma once

#include <cstdint>

namespace fusion_cache::program {

/// All that the generator knows about a device. The fields are hashed into stored keys. The generator asks for the
/// capabilities that follow from them.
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

  /// A group is one thread, which loops over its share of the work. Otherwise its work-items run side by side.
  [[nodiscard]] bool runs_groups_serially() const { return is_cpu; }
  /// A vector may start at any element, so the last one of an axis can overlap the one before.
  [[nodiscard]] bool has_unaligned_vectors() const { return is_cpu; }
  /// PoCL's `vloadn` and `vstoren` go by pairs of elements, which its compiler does not always join again.
  [[nodiscard]] bool splits_vloads() const { return is_cpu && needs_dry_run; }
  /// `vector_bytes` is the size of a register, which holds widened elements, and not that of a load.
  [[nodiscard]] bool has_vector_registers() const { return is_cpu; }
  /// Arithmetic on 64-bit indices is as quick as on 32-bit ones.
  [[nodiscard]] bool has_fast_wide_indices() const { return is_cpu; }
  [[nodiscard]] bool has_prefetch() const { return is_cpu; }
  /// The driver's `exp`, `sin` and their kin are slow or wrong on vectors.
  [[nodiscard]] bool needs_own_math() const { return is_cpu; }
  /// `fma` is one instruction, and `native_recip` and `native_exp2` are accurate to about an ULP.
  [[nodiscard]] bool has_native_math() const { return compute_capability > 0; }
  /// A load can pass through the caches without displacing anything.
  [[nodiscard]] bool has_streaming_loads() const { return compute_capability > 0; }
  /// A store can go to memory without first reading its line into the caches.
  [[nodiscard]] bool has_streaming_stores() const { return is_cpu && needs_dry_run; }
  /// The work-items of a warp can exchange registers.
  [[nodiscard]] bool has_shuffles() const { return compute_capability >= 30; }
  /// One instruction rounds two floats into a word of f16 or bf16.
  [[nodiscard]] bool has_pair_conversions() const { return compute_capability >= 80; }
  /// Tensor cores for f16 and bf16, with `cp.async` and `ldmatrix` to feed them.
  [[nodiscard]] bool has_mma() const { return compute_capability >= 80; }

  /// A group that has started keeps running while others wait for it, and counters can order their memory. OpenCL
  /// promises neither, so this names NVIDIA's cards since Volta, and PoCL's threads.
  [[nodiscard]] bool lets_groups_wait() const { return compute_capability >= 70 || (is_cpu && needs_dry_run); }

  /// Hopper's products by groups of four warps, with the barriers in local memory that they need.
  [[nodiscard]] bool has_wgmma() const { return compute_capability == 90; }
  /// What a kernel may declare itself. NVIDIA's OpenCL reports 48 KB for every card.
  [[nodiscard]] std::int64_t declarable_local_bytes() const {
    const int major = compute_capability / 10;
    if (major == 9 || major == 10) return 227 << 10;
    if (compute_capability == 80 || compute_capability == 87) return 163 << 10;
    return major >= 8 ? 99 << 10 : local_bytes;
  }

  static void fields(auto& self, auto& archive) {
    archive(self.is_cpu, self.compute_capability, self.compute_units, self.max_group, self.local_bytes,
            self.vector_bytes, self.has_f64, self.has_exact_division, self.needs_dry_run);
  }
};

}  // namespace fusion_cache::program
