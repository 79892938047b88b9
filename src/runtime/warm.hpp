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
  AlsoGeneral,  ///< a variant that assumes nothing is added, so that a launch in any layout is a hit
};

/// What a warm is about to do.
struct Forecast {
  std::size_t plans = 0;
  std::size_t programs = 0;  ///< that the plans use, before any search
  std::size_t missing = 0;   ///< those that have no machine code yet
  double seconds = 0;        ///< roughly
};

/// Tunes, compiles and stores cases. One that fails does not cost the others their plans.
class Warm {
 public:
  /// Cuts the cases into kernels, and writes nothing. The device and the catalog must outlive it.
  Warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases, tune::Options options,
       Layouts layouts = Layouts::AlsoGeneral);

  [[nodiscard]] Forecast forecast() const;
  Warmed run();

 private:
  /// One plan to make.
  struct Order {
    std::size_t which;  ///< of the cases
    Case wanted;
    bool searches;
    std::vector<Draft> drafts = {};  ///< of which the fastest is kept
  };

  void add(std::size_t which, const Case& wanted, bool searches);
  void add_other_layouts(const std::vector<Case>& cases);
  tune::Totals build(const std::vector<Order*>& orders, double budget_seconds);
  void search(tune::Totals& totals);
  /// Gives the plain cut a turn wherever only the fused one was tried, and failed.
  void fall_back(tune::Totals& totals);

  const opencl::Device& device_;
  store::Catalog& catalog_;
  tune::Options options_;
  std::size_t case_count_;
  Problems problems_;
  std::vector<Order> orders_;  // those of the cases come first
};

inline Warmed warm(const opencl::Device& device, store::Catalog& catalog, const std::vector<Case>& cases,
                   const tune::Options& options, Layouts layouts = Layouts::AlsoGeneral) {
  return Warm(device, catalog, cases, options, layouts).run();
}

/// Stores the definitions and the requests of a warm, before it starts.
void record_warm(store::Catalog& catalog, const std::vector<Case>& cases);
/// Makes these fusions the only holders of their names.
void claim_names(store::Catalog& catalog, const std::vector<Case>& cases);

/// Share `index` of `count`, from 0. A bucket stays whole, and the split depends only on the set of cases.
std::vector<Case> shard(const std::vector<Case>& cases, std::size_t index, std::size_t count);

}  // namespace fusion_cache::runtime
