#pragma once

#include "runtime/draft.hpp"
#include "tune/tuner.hpp"

namespace fusion_cache::runtime {

struct Warmed {
  std::vector<store::Plan> plans;  ///< one for each case
  tune::Totals totals;
};

/// Tunes, compiles and stores the cases. With `add_general`, each bucket also gets a variant that assumes nothing about
/// layout, so that any launch in it is a hit.
Warmed warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases,
            const tune::Options& options, bool add_general = true);

/// Renames to NAME@ID each other fusion that has the name of one of these, such as an earlier version of it.
void claim_names(store::Store& store, const std::vector<Case>& cases);

/// The requests that the catalog has recorded, on any device.
std::vector<Case> recorded_cases(store::Catalog& catalog);

/// Null, with a warning, where the stored one cannot be decoded.
formats::SharedDefinition stored_definition(store::Catalog& catalog, const Hash& id);

/// Share `index` of `count`, from 0. A bucket stays whole, and the split depends only on the set of cases.
std::vector<Case> shard(const std::vector<Case>& cases, std::size_t index, std::size_t count);

}  // namespace fusion_cache::runtime
