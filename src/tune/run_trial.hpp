#pragma once

#include "tune/worker_pool.hpp"

namespace fusion_cache::tune {

/// A persistent kernel, and the launches that it has to equal and to beat.
struct RunTrial {
  /// Its baseline launches the same kernels one by one, and must give the same bits.
  verify::TestCase test;
  program::Program persistent;
  /// The steps' own winners, one by one.
  program::Program separate;
};

struct RunResult {
  /// With the binaries, where it is right.
  Reply verified;
  double time_ns = 0;
  double separate_ns = 0;
  double noise = 0;
};

RunResult try_run(Worker& worker, const RunTrial& trial);

}  // namespace fusion_cache::tune
