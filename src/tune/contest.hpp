#pragma once

#include <deque>
#include <set>
#include "tune/job.hpp"

namespace fusion_cache::tune {

/// The ways to cut one fusion into kernels, of which the fastest will be used.
struct Contest {
  std::vector<std::vector<const Problem*>> cuts;
};

/// The kernels that belong only to cuts that have fallen hopelessly behind, and so are worth no more trials.
std::set<const Problem*> outrun_kernels(std::span<const Contest> contests, const std::deque<Job>& jobs);

}  // namespace fusion_cache::tune
