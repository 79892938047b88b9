#include "base/collections.hpp"
#include "profile_formats.hpp"

namespace fusion_cache::cli {
namespace {

Json null_if_zero(double figure) { return figure > 0 ? Json(figure) : Json(); }

Json row_json(const Profile& profile, const Profile::Row& row) {
  Json origins = Json::array();
  for (const auto& [place, text] : row.origins) origins.push_back({{"place", place}, {"text", text}});
  return {{"name", row.name},
          {"calls", row.calls},
          {"time_us", row.time_ns / 1e3},
          {"share", profile.share(row.time_ns)},
          {"bytes", null_if_zero(row.bytes)},
          {"flops", null_if_zero(row.flops)},
          {"bound", row.bound.empty() ? Json() : Json(row.bound)},
          {"share_of_limit", null_if_zero(row.share_of_limit())},
          {"tuned", row.is_tuned},
          {"config", config_json(row.config)},
          {"origins", origins}};
}

Json section_json(const Profile& profile) {
  const definition::Definition& definition = *profile.launched.definition;
  return {{"name", definition.title()},
          {"id", definition.id().hex()},
          {"sizes", sizes_json(definition.signature().dimensions, profile.launched.sizes)},
          {"time_us", microseconds(profile.model_ns)},
          {"kernels_us", profile.kernels_ns / 1e3},
          {"gaps_us", profile.gaps_ns / 1e3},
          {"repeats", profile.rounds},
          {"clock", profile.is_by_host ? "host" : "device"},
          {"untuned_share", profile.untuned_share()},
          {"tune_command", profile.tune_command.empty() ? Json() : Json(profile.tune_command)},
          {"caveats", profile.caveats()},
          {"kernels", mapped(profile.rows, [&](const Profile::Row& row) { return row_json(profile, row); })}};
}

}  // namespace

Json profiles_json(const Profiles& profiles) {
  Json peaks = Json::object();
  for (const auto& [type, peak] : profiles.peaks) peaks[std::string(name_of(type))] = null_if_zero(peak);
  return {{"device", profiles.device},
          {"limits", {{"gb_per_s", null_if_zero(profiles.bandwidth)}, {"gflop_per_s", peaks}}},
          {"results", mapped(profiles.sections, section_json)}};
}

}  // namespace fusion_cache::cli
