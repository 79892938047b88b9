#include <cmath>

#include "base/collections.hpp"
#include "profile_formats.hpp"

namespace fusion_cache::cli {
namespace {

constexpr int kModelTrack = 1;
constexpr int kKernelTrack = 2;

/// Perfetto drops a slice that overlaps the one before, as rounding to its nanoseconds could make one do.
Json complete_event(const std::string& name, std::size_t process, int track, double start_ns, double time_ns) {
  const double start = std::ceil(start_ns);
  return {{"name", name},
          {"cat", track == kKernelTrack ? "kernel" : "model"},
          {"ph", "X"},
          {"pid", process},
          {"tid", track},
          {"ts", start / 1e3},
          {"dur", std::max(std::floor(start_ns + time_ns) - start - 1, 0.0) / 1e3}};
}

void add_events(const Profile& profile, std::size_t process, Json& events) {
  const auto add_name = [&](const char* kind, int track, const std::string& name) {
    events.push_back({{"name", kind}, {"ph", "M"}, {"pid", process}, {"tid", track}, {"args", {{"name", name}}}});
  };
  add_name("process_name", kModelTrack, profile.label());
  add_name("thread_name", kModelTrack, "an ordinary launch");
  add_name("thread_name", kKernelTrack, "kernels");
  events.push_back(complete_event(profile.label(), process, kModelTrack, 0, profile.model_ns));
  for (const Profile::Call& call : profile.calls) {
    const Profile::Row& row = profile.rows[call.row];
    events.push_back(complete_event(row.name, process, kKernelTrack, call.start_ns, call.time_ns));
    events.back()["args"] = {
        {"origins", mapped(call.origins, [](const ir::Origin& origin) { return origin.place + ": " + origin.text; })},
        {"config", row.config},
        {"tuned", row.is_tuned},
        {"limit", row.describe_limit()},
        {"bytes", row.bytes},
        {"flops", row.flops}};
  }
}

}  // namespace

Json profile_trace(const Profiles& profiles) {
  Json events = Json::array();
  for (std::size_t i = 0; i < profiles.sections.size(); ++i) add_events(profiles.sections[i], i + 1, events);
  return {{"traceEvents", events},
          {"displayTimeUnit", "ns"},
          {"otherData", {{"file", profiles.file}, {"device", profiles.device}}}};
}

}  // namespace fusion_cache::cli
