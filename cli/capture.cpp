#include "capture.hpp"

#include "base/collections.hpp"
#include "base/text.hpp"
#include "layer/capture_staging.hpp"

namespace fusion_cache::cli {

Capture::Capture(const std::filesystem::path& folder) : folder_(folder), staging_(folder.string()) {
  write_file(staging_.path() / layer::kCaptureLog, "");
}

std::vector<Capture::Launches> Capture::read_log() const {
  std::map<std::string, Launches> by_id;
  for (const std::string& text : split(read_file(staging_.path() / layer::kCaptureLog, SIZE_MAX), '\n')) {
    const Json line = Json::parse(text, nullptr, false);
    if (!line.is_object()) continue;
    Launches& launches = by_id[line.at("id")];
    line.at("kernel").get_to(launches.kernel);
    line.at("global").get_to(launches.global);
    line.at("local").get_to(launches.local);
    launches.count += line.at("launches").get<std::size_t>();
    launches.ns += line.at("ns").get<double>();
    if (const std::string reason = line.at("reason"); !reason.empty()) launches.reason = reason;
    // One that was pushed out has gone.
    if (const std::string name = line.at("folder"); !name.empty() && exists(staging_.path() / name))
      launches.folder = staging_.path() / name;
  }
  auto all = mapped(by_id, [](const auto& entry) { return entry.second; });
  // Some drivers' timers give only zeros.
  std::ranges::stable_sort(all, std::greater(), [](const Launches& one) { return std::pair(one.ns, one.count); });
  return all;
}

void Capture::move_out(Launches& launches) const {
  const std::string name = fmt::format("{}-{}", saved_.size() + 1, layer::file_name_for(launches.kernel));
  std::filesystem::path target = folder_ / name;
  for (int copy = 2; exists(symlink_status(target)) || !create_directory(target); ++copy)
    target = folder_ / fmt::format("{}-{}", name, copy);
  rename(launches.folder, target);
  launches.folder = target;
}

void Capture::collect() {
  std::uintmax_t total = 0;
  for (Launches& launches : read_log()) {
    if (!launches.folder.empty()) {
      for (const auto& file : std::filesystem::directory_iterator(launches.folder)) launches.bytes += file.file_size();
      launches.reason = saved_.size() == layer::kCapturedLaunches
                            ? fmt::format("is not among the {} costliest", layer::kCapturedLaunches)
                        : total + launches.bytes > layer::kLargestCapture ? layer::kNoRoom
                                                                          : "";
    }
    if (launches.reason.empty()) {
      move_out(launches);
      total += launches.bytes;
    }
    (launches.reason.empty() ? saved_ : left_out_).push_back(launches);
  }
}

Json Capture::report() const {
  const auto describe = [](const Launches& launches) {
    Json fields{{"kernel", launches.kernel},
                {"global", launches.global},
                {"local", launches.local},
                {"launches", launches.count},
                {"total_ns", launches.ns}};
    fields.update(launches.reason.empty()
                      ? Json{{"file", launches.folder / layer::kCapturedT1File}, {"bytes", launches.bytes}}
                      : Json{{"reason", launches.reason}});
    return fields;
  };
  return {{"saved", mapped(saved_, describe)}, {"left_out", mapped(left_out_, describe)}};
}

std::string Capture::summary() const {
  std::string text = saved_.empty() ? "fusion-cache: no launch was captured.\n"
                                    : fmt::format("fusion-cache: captured in {}, which now holds the program's data:\n",
                                                  folder_.string());
  const auto times = [](std::size_t count, double ns) {
    return fmt::format("{} launch{}, {} in all", count, count == 1 ? "" : "es", format_duration(ns));
  };
  for (const Launches& launches : saved_) {
    text += fmt::format("  {}: {} work-items, {}, {}\n", (launches.folder / layer::kCapturedT1File).string(),
                        join(mapped(launches.global, [](std::size_t size) { return std::to_string(size); }), " x "),
                        times(launches.count, launches.ns), format_bytes(static_cast<double>(launches.bytes)));
  }
  std::map<std::string, Launches> by_reason;
  for (const Launches& launches : left_out_) {
    by_reason[launches.reason].count += launches.count;
    by_reason[launches.reason].ns += launches.ns;
  }
  for (const auto& [reason, sum] : by_reason)
    text += fmt::format("  left out: {} ({})\n", times(sum.count, sum.ns), reason);
  return text;
}

}  // namespace fusion_cache::cli
