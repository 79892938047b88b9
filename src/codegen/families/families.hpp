#pragma once

// A family is one way to write one kind of kernel. To add one, declare it here and list it in generator.cpp.

#include <cmath>

#include "codegen/emit/kernel_writer.hpp"

namespace fusion_cache::codegen {

inline bool any_target(const Target& /*target*/) { return true; }
inline bool serial_groups(const Target& target) { return target.runs_groups_serially(); }
inline bool parallel_groups(const Target& target) { return !target.runs_groups_serially(); }

/// The penalty of the best `mma.sync` configuration, which puts the portable families out of the search.
inline constexpr double kTensorCorePenalty = -6;

struct Family {
  plan::Domain::Kind kind;
  /// Two families may share a name if no target suits both.
  std::string_view name;
  bool (*suits)(const Target& target);
  /// Every configuration worth timing; none where the family does not suit the kernel.
  std::vector<Config> (*space)(const KernelSpec& spec);
  void (*write)(ProgramWriter& program, const Config& config);
  /// Raise it when the space gains configurations or its kernels get faster. Settled kernels are then searched again,
  /// with their winners among the finalists. 0 is what the first release had, so a new family starts at 1.
  std::uint32_t version = 0;
  /// It calls a library that compiles at its first use, so it competes beside the search and is never the default.
  bool is_rival = false;
  /// Ranks a configuration as a step of a GPU's persistent kernel, where the time from start to end is all that counts.
  /// It is infinite unless all its groups have this size. A family without it takes no part in runs.
  double (*run_penalty)(const KernelSpec& spec, const Config& config, std::int64_t group_size) = nullptr;
};

/// The `write` of a family whose writer takes its own type of configuration.
template <class Typed, void (*write)(ProgramWriter&, const Typed&)>
void write_typed(ProgramWriter& program, const Config& config) {
  write(program, config.as<Typed>());
}

Family map_stream_cpu_family();
Family map_stream_gpu_family();
Family map_transpose_cpu_family();
Family map_transpose_gpu_family();
Family reduce_family();
Family reduce_panels_family();
Family reduce_matvec_family();
Family sort_merge_family();
Family product_tiles_family();
Family product_tensor_cores_family();
Family product_wgmma_family();
Family product_unpacking_family();
Family product_packed_family();
Family product_panels_family();
Family product_clblast_family();
Family attention_wgmma_family();
Family attention_mma_family();
Family attention_tiles_family();
Family attention_packed_family();
Family attention_decode_gpu_family();
Family attention_decode_cpu_family();

}  // namespace fusion_cache::codegen
