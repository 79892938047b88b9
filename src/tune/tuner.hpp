#pragma once

#include "store/catalog.hpp"
#include "tune/problem.hpp"

namespace fusion_cache::tune {

struct Progress {
  std::string kernel;
  std::size_t trials = 0;
  std::size_t stored = 0;
  std::size_t kernels = 0;
  double seconds = 0;
};

struct Options {
  /// For the whole search. With 0, kernels are only compiled.
  double budget_seconds = 0;
  /// Forgets the stored trials and winners first.
  bool retune = false;
  /// For one run of a candidate; 0 derives it from the others' times.
  double deadline_seconds = 0;
  std::function<void(const Progress&)> on_progress = {};
};

struct Task {
  const Problem* problem;
  bool searches;
};

struct Totals {
  std::size_t compiles = 0;
  std::size_t trials = 0;
  std::map<Hash, std::string> configs = {};  ///< by the problem's key
  std::exception_ptr failure = {};           ///< the first; some tasks then have no configuration
};

/// Leaves the machine code of each task's best configuration in the catalog. A kernel is searched unless an earlier
/// search was exhaustive or had at least this budget.
Totals tune(const opencl::Device& device, store::Catalog& catalog, const std::vector<Task>& tasks,
            const Options& options);

/// Stores a program's source and binaries.
void put_program(store::Store& store, const program::Source& source, const std::vector<opencl::Binary>& binaries);

}  // namespace fusion_cache::tune
