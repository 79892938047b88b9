#pragma once

#include <string>
#include <vector>

#include "fusion_cache/types.hpp"

namespace fusion_cache::definition {

/// A tensor on the host: little-endian elements in row-major order.
struct Array {
  DType type;
  std::vector<std::int64_t> shape;
  std::string bytes;
};

}  // namespace fusion_cache::definition
