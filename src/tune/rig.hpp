#pragma once

#include "opencl/executable.hpp"
#include "opencl/machine_code.hpp"
#include "tune/workload.hpp"

namespace fusion_cache::tune {

/// A workload on the device, on which programs are checked and timed.
class Rig {
 public:
  /// The queue must be in order, have profiling, and outlive the rig.
  Rig(const opencl::Queue& queue, Workload workload);

  /// Whether the device has room for the workload.
  static bool fits(const opencl::Device& device, const Workload& workload);

  /// Runs the program on fresh outputs. Gives the first thing that is wrong with them, if any.
  std::optional<std::string> check(opencl::Executable& program);
  /// One run's time on the device, in nanoseconds.
  double time(opencl::Executable& program, const opencl::CacheFlusher& flusher);

 private:
  void reset_outputs();
  void run(opencl::Executable& program, cl_event* first = nullptr, cl_event* last = nullptr);
  void adopt_baseline();
  [[nodiscard]] std::optional<std::string> check_buffer(std::size_t which) const;

  const opencl::Queue& queue_;
  Workload workload_;
  std::vector<opencl::Memory> buffers_;
  opencl::Memory scratch_;
  std::int64_t scratch_bytes_ = 0;
  opencl::Bindings bindings_;
};

}  // namespace fusion_cache::tune
