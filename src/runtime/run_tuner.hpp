#pragma once

#include "runtime/runs.hpp"
#include "tune/tuner.hpp"
#include "tune/worker_pool.hpp"

namespace fusion_cache::runtime {

/// Gives plans the persistent kernels that beat their separate launches. Each verdict is stored as a tuning.
class RunTuner {
 public:
  /// With little budget, only stored winners are used. Its work is added to `totals`, whose kernels the plans use.
  RunTuner(const opencl::Device& device, store::Catalog& catalog, const tune::Options& options, tune::Totals& totals);

  void add_runs(const Case& wanted, const Draft& draft, store::Plan& plan);

 private:
  /// Nothing where it has not been tried, or has no machine code.
  std::optional<store::Tuning> verdict(const Case& wanted, const Draft& draft, const RunFinder& finder, const Run& run,
                                       const std::vector<codegen::RunStep>& steps, const program::Program& program);
  /// Whether each kernel is right by itself, in the configuration that it has in the run.
  bool are_right(const Draft& draft, const Run& run, const std::vector<codegen::RunStep>& steps);

  const opencl::Device& device_;
  store::Catalog& catalog_;
  const tune::Options& options_;
  tune::Totals& totals_;
  tune::WorkerPool pool_;
  tune::Worker worker_;
  std::map<std::pair<const build::Problem*, std::string>, bool> checked_;
  std::map<store::Address, std::optional<store::Tuning>> verdicts_;
};

}  // namespace fusion_cache::runtime
