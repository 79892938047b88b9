#pragma once

#include "opencl/timer.hpp"
#include "runtime/engine.hpp"

namespace fusion_cache::cli {

/// A model's time, and apart from that, those of its parts. All are in nanoseconds.
struct LaunchTimes {
  runtime::Recording recording;  ///< of the last launch
  std::vector<double> kernels;   ///< for each of the recording's
  std::vector<double> gaps;      ///< before each
  double model = 0;              ///< of launches that were not recorded
  std::size_t rounds = 0;

  /// Whether the recording has events that an ordinary launch lacks. That has them only at its ends.
  [[nodiscard]] bool has_extra_events() const { return kernels.size() > 2 && !recording.waits; }
  /// Takes the cost of each such event from the gap before its kernel, and the rest from the kernel, up to a half.
  void discount_events(double cost);
};

/// Makes ordinary and recorded launches in turn, after the plan has been loaded and its weights prepared. Without
/// `rounds`, it goes on for about two seconds.
LaunchTimes time_launches(runtime::Engine& engine, const opencl::Timer& timer, const opencl::Timer::Work& launch,
                          std::optional<int> rounds);

}  // namespace fusion_cache::cli
