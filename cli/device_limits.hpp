#pragma once

#include <map>
#include <optional>

#include "fusion_cache/types.hpp"
#include "opencl/timer.hpp"

namespace fusion_cache::cli {

/// What a device can do at best, as measured when it is first asked for. No cache has a part in that. A probe that
/// fails costs a warning, and gives 0.
class DeviceLimits {
 public:
  /// Both must outlive it.
  DeviceLimits(const opencl::Queue& queue, const opencl::Timer& timer) : queue_(queue), timer_(timer) {}

  /// In bytes a nanosecond.
  double bandwidth();
  /// In flops a nanosecond, for products of this type. Only tensor cores compute in less than `f32`.
  double peak(DType type);
  /// The nanoseconds that an event adds to a kernel between others. A CPU's driver keeps one for each command anyway.
  double event_cost();
  /// Those that were asked for.
  [[nodiscard]] double known_bandwidth() const { return bandwidth_.value_or(0); }
  [[nodiscard]] const std::map<DType, double>& known_peaks() const { return peaks_; }

 private:
  const opencl::Queue& queue_;
  const opencl::Timer& timer_;
  std::optional<double> bandwidth_;
  std::optional<double> event_cost_;
  std::map<DType, double> peaks_;
};

}  // namespace fusion_cache::cli
