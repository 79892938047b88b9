#pragma once

#include <deque>
#include <set>
#include "tune/job.hpp"

namespace fusion_cache::tune {

/// The ways to cut one fusion into kernels, of which the fastest will be used.
struct Contest {
  /// Each lists a kernel once for every step that it does.
  std::vector<std::vector<const Problem*>> cuts;
};

/// The kernels that belong only to cuts that have fallen hopelessly behind, and so are worth no more trials.
std::set<const Problem*> outrun_kernels(std::span<const Contest> contests, const std::deque<Job>& jobs);

/// How much each job's kernel matters: its share of a plan's time, weighted by that time. A kernel that is in no
/// contest counts as a plan of its own.
std::map<const Problem*, double> stakes_of(std::span<const Contest> contests, const std::deque<Job>& jobs);

}  // namespace fusion_cache::tune
