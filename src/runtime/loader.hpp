#pragma once

#include "fusion_cache/cache.hpp"
#include "opencl/executable.hpp"
#include "runtime/binaries.hpp"
#include "runtime/miss.hpp"
#include "tune/tuner.hpp"

namespace fusion_cache::runtime {

/// A plan with its programs built.
struct LoadedPlan {
  plan::Variant variant;
  std::vector<opencl::Executable> steps;
  std::vector<ir::Size> temporaries;
  std::vector<std::vector<std::uint32_t>> in_place;
  bool was_launched = false;
};

/// The slow side of a launch: from stored plans and binaries, or from nothing, to programs. One thread at a time.
class Loader {
 public:
  Loader(const opencl::Queue& queue, store::Catalog& catalog, const CacheOptions& options)
      : queue_(queue), catalog_(catalog), options_(options) {}
  /// Stores the programs that `build` has put off.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// From the cache, or as the policy for misses says.
  std::shared_ptr<LoadedPlan> prepare(const Case& wanted);
  /// Null where a step has no finished binary that loads.
  std::shared_ptr<LoadedPlan> load(const store::Plan& plan);
  opencl::ProgramHandle build(const program::Source& source);

  void count(const tune::Totals& totals);
  /// Any thread may call this.
  [[nodiscard]] Stats stats() const;

 private:
  opencl::ProgramHandle load_program(const Hash& source, bool any_form);
  opencl::ProgramHandle keep(const std::optional<LoadedBinary>& loaded);
  /// Nothing unless CLBlast won, is wanted, and can run.
  std::optional<opencl::Executable> load_rival(const std::optional<store::PlanStep>& rival);
  opencl::ProgramHandle compile(const program::Source& source);
  /// Builds and stores the problem's best known configuration, and gives it.
  std::string settle(const tune::Problem& problem);
  void settle(const tune::Problem& problem, const std::string& config, std::optional<store::Tuning> stale);
  std::shared_ptr<LoadedPlan> after_miss(const Case& wanted);
  void update(const std::function<void(Stats&)>& change);

  const opencl::Queue& queue_;
  store::Catalog& catalog_;
  const CacheOptions& options_;
  std::map<Hash, opencl::ProgramHandle> programs_;
  std::vector<PlainSource> unstored_;
  mutable std::mutex stats_mutex_;
  Stats stats_;
};

}  // namespace fusion_cache::runtime
