#pragma once

// From a remote cache into the writable one.

#include <set>

#include "remote/remote.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::runtime {

/// What fetching a fusion does to its name: the same as a launch, or as a warm.
enum class Naming : std::uint8_t { AsLaunch, AsWarm };

/// Takes what the remote has for this device, of the fusions or sources with these IDs; without any, of all. Gives the
/// number of bundles.
std::size_t fetch(remote::Remote& remote, store::Catalog& catalog, const opencl::Device& device,
                  const std::optional<std::set<Hash>>& ids, Naming naming = Naming::AsLaunch);

}  // namespace fusion_cache::runtime
