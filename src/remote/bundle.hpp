#pragma once

// A bundle is a small cache file, compressed: all that one kind of device needs for a fusion, or for a program's
// source.

#include "remote/index.hpp"
#include "store/store.hpp"

namespace fusion_cache::remote {

inline constexpr std::size_t kLargestBundle = 256'000'000;

/// All that a cache has bundles for.
std::vector<Subject> subjects_of(store::Store& cache);
/// Its records for one of them, in a cache in memory.
std::unique_ptr<store::Store> bundle_of(store::Store& cache, const Subject& subject);

/// A signed bundle's records, in a cache in memory. Null where the server lacks it.
std::unique_ptr<store::Store> download(Shelf& shelf, const Index::Entry& entry);

}  // namespace fusion_cache::remote
