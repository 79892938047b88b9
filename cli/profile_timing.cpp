#include "profile_timing.hpp"

#include <numeric>

#include "base/collections.hpp"
#include "base/system.hpp"

namespace fusion_cache::cli {
namespace {

constexpr int kFewestRounds = 8;
constexpr int kMostRounds = 400;
constexpr double kProfilingSeconds = 2;

/// The parts of one launch's time.
using Sample = std::vector<double>;

double total_of(const Sample& sample) { return std::reduce(sample.begin(), sample.end()); }

/// The mean of the middle half, by their totals. That resists outliers as a median does, but the parts still add up.
Sample interquartile_mean(std::vector<Sample> samples) {
  std::ranges::sort(samples, {}, total_of);
  const std::size_t dropped = (samples.size() + 1) / 4;
  const std::span kept = std::span(samples).subspan(dropped, samples.size() - 2 * dropped);
  Sample mean(kept[0].size());
  for (const Sample& sample : kept) {
    for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += sample.at(i) / static_cast<double>(kept.size());
  }
  return mean;
}

/// 0 where the driver does not say.
cl_ulong timestamp(const opencl::Event& event, cl_profiling_info which) {
  cl_ulong time = 0;
  return clGetEventProfilingInfo(event.get(), which, sizeof time, &time, nullptr) == CL_SUCCESS ? time : 0;
}

/// The gap before each kernel, and its time, in turn.
Sample sample_of(const runtime::Recording& recording) {
  Sample sample;
  cl_ulong now = 0;
  // The next kernel may start before the last has drained, and no time must count twice.
  const auto advance = [&](cl_ulong to) {
    sample.push_back(now > 0 && to > now ? static_cast<double>(to - now) : 0);
    now = std::max(now, to);
  };
  for (const runtime::Recording::Kernel& kernel : recording.kernels) {
    if (recording.waits || kernel.events.empty()) {
      append(sample, {0, kernel.host_ns});
      continue;
    }
    advance(timestamp(kernel.events.front(), CL_PROFILING_COMMAND_START));
    advance(timestamp(kernel.events.back(), CL_PROFILING_COMMAND_END));
  }
  return sample;
}

}  // namespace

void LaunchTimes::discount_events(double cost) {
  for (std::size_t i = 1; i + 1 < kernels.size(); ++i) {
    const double in_gap = std::min(cost, gaps[i]);
    gaps[i] -= in_gap;
    kernels[i] -= std::min(cost - in_gap, kernels[i] / 2);
  }
}

LaunchTimes time_launches(runtime::Engine& engine, const opencl::Timer& timer, const opencl::Timer::Work& launch,
                          std::optional<int> rounds) {
  const opencl::CacheFlusher flusher(engine.queue());
  LaunchTimes times;
  runtime::Recording& recording = times.recording;
  const auto record = [&] {
    flusher.flush();
    if (recording.waits) engine.queue().finish();
    engine.record(recording, [&] { launch(nullptr, nullptr); });
    engine.queue().finish();
    return sample_of(recording);
  };
  // A driver may time its copies well, and its kernels badly.
  const Stopwatch host;
  const double device_ns = total_of(record());
  recording.waits = !timer.trusts_events() || opencl::believed_time(device_ns, host.seconds() * 1e9) != device_ns;
  if (recording.kernels.empty()) return times;

  std::vector<Sample> ordinary;
  std::vector<Sample> recorded;
  const Stopwatch clock;
  for (int round = 0; round < rounds.value_or(kMostRounds); ++round) {
    if (!rounds && round >= kFewestRounds && clock.seconds() > kProfilingSeconds) break;
    flusher.flush();
    ordinary.push_back({timer.time(launch)});
    recorded.push_back(record());
  }
  times.rounds = recorded.size();
  times.model = interquartile_mean(std::move(ordinary))[0];
  const Sample parts = interquartile_mean(std::move(recorded));
  for (std::size_t i = 0; i < parts.size(); ++i) (i % 2 == 0 ? times.gaps : times.kernels).push_back(parts[i]);
  return times;
}

}  // namespace fusion_cache::cli
