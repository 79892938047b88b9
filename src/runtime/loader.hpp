#pragma once

#include "fusion_cache/cache.hpp"
#include "runtime/loaded_plan.hpp"
#include "runtime/miss.hpp"
#include "runtime/plain_source.hpp"
#include "tune/tuner.hpp"

namespace fusion_cache::runtime {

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
  /// After the driver refused a launch: tests the kernels again, and replaces those that fail.
  std::shared_ptr<LoadedPlan> reexamine(const Case& wanted);
  /// Null where a step has no finished binary that loads.
  std::shared_ptr<LoadedPlan> load(const store::Plan& plan);
  opencl::ProgramHandle build(const program::Source& source);

  void count(const tune::Totals& totals);
  /// Any thread may call this.
  [[nodiscard]] Stats stats() const;

 private:
  /// A plan that its buckets share.
  struct Region {
    std::weak_ptr<LoadedPlan> plan;
    std::optional<std::vector<store::PlanHead>> stored = {};  ///< the fusion's plans, as first asked for
  };

  opencl::ProgramHandle load_program(const Hash& source, bool any_form);
  opencl::ProgramHandle keep(const std::optional<LoadedBinary>& loaded);
  /// Nothing unless CLBlast won, is wanted, and can run.
  std::optional<opencl::Executable> load_rival(const std::optional<store::PlanStep>& rival);
  /// Nothing where it has no finished binary that loads.
  std::optional<opencl::Executable> load_step(const store::PlanStep& step);
  opencl::ProgramHandle compile(const program::Source& source);
  /// A loaded region that no stored plan can outrank. A decoder enters a new bucket now and then, and would stall to
  /// decode its plan again.
  std::shared_ptr<LoadedPlan> find_region(const Case& wanted);
  std::shared_ptr<LoadedPlan> find_stored(const Case& wanted);
  void search(const Case& wanted);
  /// Builds the preferred cut, or the plain one where that fails.
  std::shared_ptr<LoadedPlan> build_plan(const Case& wanted, bool is_suspicious);
  /// Puts each kernel through the pipeline, and stores and loads the plan.
  std::shared_ptr<LoadedPlan> build_draft(const Case& wanted, const Draft& draft, bool is_suspicious);
  void update(const std::function<void(Stats&)>& change);

  const opencl::Queue& queue_;
  store::Catalog& catalog_;
  const CacheOptions& options_;
  std::map<Hash, opencl::ProgramHandle> programs_;
  std::map<store::Address, Region> regions_;
  std::vector<PlainSource> unstored_;
  mutable std::mutex stats_mutex_;
  Stats stats_;
};

}  // namespace fusion_cache::runtime
