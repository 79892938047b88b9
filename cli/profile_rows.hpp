#pragma once

// What a profile says. The table, the page and the trace all show this.

#include "device_limits.hpp"
#include "output.hpp"
#include "profile_timing.hpp"

namespace fusion_cache::cli {

/// One fusion at one set of sizes. Times are in nanoseconds.
struct Profile {
  /// Equal kernels.
  struct Row {
    std::string name;  ///< "#3 product 128x384x1536", after its first step in the plan
    std::string config;
    bool is_tuned = false;
    // Of one call. They are 0 where they are not known.
    double bytes = 0;
    double flops = 0;
    double least_ns = 0;     ///< by the roofline
    std::string bound = {};  ///< "memory" or "compute"

    std::size_t calls = 0;
    double time_ns = 0;  ///< of all calls
    std::vector<ir::Origin> origins = {};

    /// Empty for a hand-written kernel.
    [[nodiscard]] std::string family() const;
    [[nodiscard]] double share_of_limit() const {
      return time_ns > 0 ? least_ns * static_cast<double>(calls) / time_ns : 0;
    }
    /// "62% of memory", or "-".
    [[nodiscard]] std::string describe_limit() const;
  };

  /// One kernel of the launch.
  struct Call {
    std::size_t row;
    double start_ns;
    double time_ns;
    std::vector<ir::Origin> origins;
  };

  /// Whatever was measured, with each kernel's origins, limit and tuning.
  static Profile of(const LaunchTimes& times, store::Catalog& catalog, const opencl::Device& device,
                    DeviceLimits& limits);

  [[nodiscard]] double total_ns() const { return kernels_ns + gaps_ns; }
  [[nodiscard]] double share(double time_ns) const { return total_ns() > 0 ? time_ns / total_ns() : 0; }
  /// "gelu T=128".
  [[nodiscard]] std::string label() const;
  /// One sentence on how the parts compare with the model's time.
  [[nodiscard]] std::string summary() const;
  /// What a reader must know to judge the figures.
  [[nodiscard]] std::vector<std::string> caveats() const;
  [[nodiscard]] double untuned_share() const;

  runtime::Case launched;
  std::vector<Row> rows = {};    ///< the slowest first
  std::vector<Call> calls = {};  ///< in their order
  double kernels_ns = 0;
  double gaps_ns = 0;
  double model_ns = 0;
  std::size_t rounds = 0;
  bool is_by_host = false;
  bool knows_origins = true;
  std::string tune_command = {};  ///< where much of the time is untuned
};

/// All that one command has found.
struct Profiles {
  std::string file;
  std::string device;
  double bandwidth = 0;
  std::map<DType, double> peaks = {};
  std::vector<Profile> sections = {};

  /// "21.3 GB/s, 180 GFLOP/s in f32".
  [[nodiscard]] std::string describe_limits() const;
};

/// "12.3%".
std::string percent_of(double share);

}  // namespace fusion_cache::cli
