#pragma once

#include "build/pipeline.hpp"
#include "store/catalog.hpp"
#include "tune/contest.hpp"
#include "tune/lookout.hpp"

namespace fusion_cache::tune {

struct Progress {
  std::string kernel;
  std::size_t trials = 0;
  std::size_t stored = 0;
  std::size_t kernels = 0;
  double seconds = 0;
  double budget_seconds = 0;

  /// In one short line.
  [[nodiscard]] std::string describe() const;
};

struct Options {
  /// For the whole search. With 0, kernels are only compiled.
  double budget_seconds = 0;
  /// Forgets the stored trials and winners first.
  bool retune = false;
  /// For the first run of a candidate; 0 derives it from the others' times.
  double deadline_seconds = 0;
  std::function<void(const Progress&)> on_progress = {};
  /// Further devices of the same kind, which share the trials.
  std::vector<opencl::Device> equals = {};
  /// For a search behind a running program. It throws `Cancelled` once that is asked for, and its budget leaves out
  /// the waits for the device.
  Lookout* lookout = nullptr;
  /// As in `WorkerPool::Setup`, for a caller that has the device open.
  std::function<void(std::string_view)> on_staying_home = {};
};

struct Task {
  build::Problem* problem;
  bool searches;
  /// To time beside the winner of the search.
  std::optional<Wider> wider = {};
};

struct Totals {
  std::size_t compiles = 0;
  std::size_t trials = 0;
  // By the problem's key. Each task is in one of the two.
  std::map<Hash, build::Built> built = {};
  std::map<Hash, std::exception_ptr> failures = {};

  /// Its kernels replace any that are here.
  void add(Totals more);
};

/// How many compile side by side, where the device has room for them.
std::int64_t most_workers(std::int64_t devices = 1);
/// How many of them one device has room for, with test data of this size.
std::int64_t room_for_workers(const opencl::Device& device, std::int64_t workload_bytes);

/// Leaves the machine code of each task's best configuration in the catalog. A kernel is searched unless an earlier
/// search, under an equal judge, was exhaustive or gave it at least its share of this budget.
Totals tune(const opencl::Device& device, store::Catalog& catalog, const std::vector<Task>& tasks,
            const Options& options, std::span<const Contest> contests = {});

}  // namespace fusion_cache::tune
