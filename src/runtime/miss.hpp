#pragma once

#include "runtime/draft.hpp"

namespace fusion_cache::runtime {

struct Miss {
  std::string reason;  ///< one of a few names, to count by
  std::string detail;
};

/// The stored plans that can serve the case, the best first: by variant, then tuned before untuned, then local before
/// shipped.
std::vector<store::Plan> stored_plans(store::Catalog& catalog, const opencl::Device& device, const Case& wanted);

/// Why launching the case would compile, naming the part of the key that differs. Nothing where it would not.
std::optional<Miss> explain_miss(store::Catalog& catalog, const opencl::Device& device, const Case& wanted);

/// Why the source has no binary that the device can load; nothing where it has one.
std::optional<Miss> explain_missing_binary(store::Catalog& catalog, const opencl::Device& device, const Hash& source);

}  // namespace fusion_cache::runtime
