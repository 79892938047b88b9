#pragma once

#include "runtime/draft.hpp"

namespace fusion_cache::runtime {

struct Miss {
  std::string reason;  ///< one of a few names, to count by
  std::string detail;
};

/// What the caches have at the address: tuned before untuned, then local before shipped.
std::vector<store::Plan> ranked_plans(store::Catalog& catalog, const store::Address& address);

/// Whether the writable cache knows that one of the plan's kernels fails on this device. Without a judge, a failure
/// under any counts.
bool has_failed(store::Catalog& catalog, const opencl::Device& device, const store::Plan& plan,
                const std::optional<store::Judge>& judge);

/// The ranked plans of the best stored variant that can serve the case. A tuning is worth a compile, so untuned plans
/// count beside a tuned one only where `any_will_do`.
std::vector<store::Plan> stored_plans(store::Catalog& catalog, const opencl::Device& device, const Case& wanted,
                                      bool any_will_do = false);

/// Why launching the case would compile, naming the part of the key that differs. Nothing where it would not.
std::optional<Miss> explain_miss(store::Catalog& catalog, const opencl::Device& device, const Case& wanted);

/// Why the source has no binary that the device can load; nothing where it has one.
std::optional<Miss> explain_missing_binary(store::Catalog& catalog, const opencl::Device& device, const Hash& source);

}  // namespace fusion_cache::runtime
