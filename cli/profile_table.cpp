#include "base/collections.hpp"
#include "base/text.hpp"
#include "profile_formats.hpp"

namespace fusion_cache::cli {
namespace {

/// The end of a path says the most.
std::string last_part(const std::string& place) {
  constexpr std::size_t kLongest = 36;
  if (place.size() <= kLongest) return place;
  std::size_t first = place.size() - kLongest + 3;
  while (first < place.size() && (static_cast<unsigned char>(place[first]) & 0xC0U) == 0x80) ++first;
  return "..." + place.substr(first);
}

/// As many as fit a narrow column. Further lines of one file are just numbers.
std::string few_origins(const std::vector<ir::Origin>& origins) {
  constexpr std::size_t kWidth = 44;
  if (origins.empty()) return "unknown";
  const std::string file = origins[0].place.substr(0, origins[0].place.rfind(':') + 1);
  std::string text = last_part(origins[0].place);
  for (std::size_t i = 1; i < origins.size(); ++i) {
    const std::string& place = origins[i].place;
    const std::string next = place.substr(place.starts_with(file) ? file.size() : 0);
    if (text.size() + next.size() > kWidth) return fmt::format("{} +{}", text, origins.size() - i);
    text += ", " + next;
  }
  return text;
}

void print_section(const Profile& profile) {
  fmt::print("{}\n", printable(profile.label()));
  Table table({"share>", "time>", "calls>", "kernel", "family", "limit>", "tuned", "from"});
  for (const Profile::Row& row : profile.rows) {
    table.add({percent_of(profile.share(row.time_ns)), format_duration(row.time_ns), std::to_string(row.calls),
               row.name, row.family().empty() ? "-" : row.family(), row.describe_limit(), row.is_tuned ? "yes" : "no",
               few_origins(row.origins)});
  }
  if (profile.gaps_ns > 0)
    table.add({percent_of(profile.share(profile.gaps_ns)), format_duration(profile.gaps_ns), "", "gaps"});
  if (!table.is_empty()) table.print("  ");
  fmt::print("{}\n", profile.summary());
  for (const std::string& caveat : profile.caveats()) fmt::print("{}\n", caveat);
  if (!profile.tune_command.empty()) {
    fmt::print("{} of the time is in untuned kernels. To tune them: {}\n", percent_of(profile.untuned_share()),
               printable(profile.tune_command));
  }
  fmt::print("\n");
}

}  // namespace

void print_profiles(const Profiles& profiles) {
  std::ranges::for_each(profiles.sections, print_section);
  fmt::print("The limits of {}: {}.\n", printable(profiles.device), profiles.describe_limits());
}

}  // namespace fusion_cache::cli
