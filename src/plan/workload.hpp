#pragma once

#include "ir/descriptor.hpp"

namespace fusion_cache::plan {

/// The least that a kernel must do, for a roofline.
struct Workload {
  double bytes = 0;  ///< each element that it needs or gives, once
  double flops = 0;  ///< of a kernel with products, only theirs
  /// That of the products' factors, or else the widest that it computes in.
  DType type = DType::F32;

  static Workload of(const ir::Descriptor& kernel, std::span<const std::int64_t> sizes);
};

}  // namespace fusion_cache::plan
