#pragma once

// A family is one way to write one kind of kernel. To add one, declare it here and list it in generator.cpp.

#include "codegen/emit/kernel_writer.hpp"

namespace fusion_cache::codegen {

struct Family {
  plan::Domain::Kind kind;
  std::string_view name;
  /// Every legal configuration; none where the family does not suit the kernel or the device.
  std::vector<Config> (*space)(const KernelSpec& spec);
  void (*write)(ProgramWriter& program, const Config& config);
  /// It calls a library that compiles at its first use, so it competes beside the search and is never the default.
  bool is_rival = false;
};

Family map_stream_family();
Family map_transpose_family();
Family reduce_family();
Family product_tiles_family();
Family product_tensor_cores_family();
Family product_packed_family();
Family product_clblast_family();

}  // namespace fusion_cache::codegen
