#pragma once

#include "runtime/draft.hpp"
#include "tune/tuner.hpp"

namespace fusion_cache::runtime {

struct Warmed {
  // For each case. Its plan is empty where it has a failure.
  std::vector<store::Plan> plans;
  std::vector<std::exception_ptr> failures;
  tune::Totals totals;

  /// Throws the first failure, if any.
  void require_success() const;
};

enum class Layouts : std::uint8_t {
  AsGiven,
  AlsoGeneral,  ///< each bucket also gets a variant that assumes nothing, so that any launch in it is a hit
};

/// Tunes, compiles and stores the cases. One that fails does not cost the others their plans.
Warmed warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases,
            const tune::Options& options, Layouts layouts = Layouts::AlsoGeneral);

/// Stores the definitions and the requests of a warm, before it starts.
void record_warm(store::Catalog& catalog, const std::vector<Case>& cases);
/// Makes these fusions the only holders of their names.
void claim_names(store::Catalog& catalog, const std::vector<Case>& cases);

/// Share `index` of `count`, from 0. A bucket stays whole, and the split depends only on the set of cases.
std::vector<Case> shard(const std::vector<Case>& cases, std::size_t index, std::size_t count);

}  // namespace fusion_cache::runtime
