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

/// Makes these fusions the only holders of their names.
void claim_names(store::Catalog& catalog, const std::vector<Case>& cases);

/// Share `index` of `count`, from 0. A bucket stays whole, and the split depends only on the set of cases.
std::vector<Case> shard(const std::vector<Case>& cases, std::size_t index, std::size_t count);

}  // namespace fusion_cache::runtime
