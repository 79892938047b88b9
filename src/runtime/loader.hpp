#pragma once

#include "runtime/loaded_plan.hpp"
#include "runtime/miss.hpp"
#include "runtime/miss_builder.hpp"
#include "runtime/warm.hpp"

namespace fusion_cache::runtime {

/// For a program that shows the slow work which a call waits for, and may interrupt it.
struct Watcher {
  /// On the caller's thread, before such work. What it gives is kept until the work ends.
  std::function<std::shared_ptr<void>()> on_start = [] { return nullptr; };
  std::function<void(const tune::Progress&)> on_progress = {};
};

/// The slow side of a launch: from stored plans and binaries, or from nothing, to loaded plans. Any thread may use it,
/// and one that only loads waits for no other's work.
class Loader {
 public:
  /// All must outlive it.
  Loader(const opencl::Queue& queue, store::Catalog& catalog, const CacheOptions& options,
         const tune::Activity& activity);

  /// Before any other use.
  void watch(Watcher watcher) { watcher_ = std::move(watcher); }

  /// From the cache, from the remote, or as the policy for misses says.
  std::shared_ptr<LoadedPlan> prepare(const Case& wanted);
  /// After the driver refused a launch: tests the kernels again, and replaces those that fail.
  std::shared_ptr<LoadedPlan> reexamine(const Case& wanted);
  /// A tuned plan for the case, from a search behind the program unless someone else has made one.
  std::shared_ptr<LoadedPlan> improve(const Case& wanted, tune::Lookout& lookout);
  /// Null where a step has no finished binary that loads.
  std::shared_ptr<LoadedPlan> load(const store::Plan& plan);
  /// Brings what the remote has of the fusion into the writable cache. False where there is no remote.
  bool fetch(const Hash& fusion);
  /// Breaks off any request, and makes no more.
  void close_remote() { remote_.close(); }
  /// As `Cache::warm`.
  void warm(const std::vector<Case>& cases, double budget_seconds);
  opencl::ProgramHandle build(const program::Source& source) { return programs_.build(source); }

  [[nodiscard]] Stats stats() const { return counters_.stats(); }

 private:
  /// A plan that its buckets share.
  struct Region {
    std::weak_ptr<LoadedPlan> plan;
    std::shared_ptr<const std::vector<store::PlanHead>> stored = {};  ///< the fusion's plans, as first asked for
  };

  /// Nothing unless CLBlast won, is wanted, and can run.
  std::optional<opencl::Executable> load_rival(const std::optional<store::PlanStep>& rival);
  /// Nothing where it has no finished binary that loads.
  std::optional<opencl::Executable> load_step(const store::PlanStep& step);
  std::map<store::Address, Region> regions_of(const Hash& fusion);
  /// A loaded region that no stored plan can outrank. A decoder enters a new bucket now and then, and would stall to
  /// decode its plan again.
  std::shared_ptr<LoadedPlan> find_region(const Case& wanted);
  std::shared_ptr<LoadedPlan> find_stored(const Case& wanted);
  /// Throws the first failure.
  Warmed search(store::Catalog& catalog, const std::vector<Case>& cases, tune::Options options, Layouts layouts);
  /// Builds the preferred cut, or the plain one where that fails.
  std::shared_ptr<LoadedPlan> build_plan(const Case& wanted, bool is_suspicious);
  /// Builds its kernels, and stores and loads the plan.
  std::shared_ptr<LoadedPlan> build_draft(const Case& wanted, const Draft& draft, bool is_suspicious);

  const opencl::Queue& queue_;
  store::Catalog& catalog_;
  const CacheOptions& options_;
  remote::Remote remote_;
  Watcher watcher_;
  Counters counters_;
  Programs programs_;
  MissBuilder builder_;
  std::mutex searching_;  // two searches would disturb each other's timings; one in the background gives way by itself
  std::mutex regions_mutex_;
  std::map<Hash, std::map<store::Address, Region>> regions_;  // by fusion
};

}  // namespace fusion_cache::runtime
