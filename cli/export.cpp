#include <fmt/chrono.h>

#include <numeric>

#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "misses.hpp"
#include "report.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

std::string as_json(const Contents& contents, store::Store& store) {
  return json_text(
      {{"fusions",
        mapped(contents.fusions, [&](const Contents::Fusion& fusion) { return contents.fusion_json(fusion, &store); })},
       {"tunings", mapped(contents.searches, [](const auto& entry) { return tuning_json(entry.second, true); })}});
}

std::string_view invalidity(store::Outcome outcome) {
  switch (outcome) {
    case store::Outcome::Right: return "correct";
    case store::Outcome::BuildFailed: return "compile";
    case store::Outcome::Wrong: return "correctness";
    case store::Outcome::TimedOut: return "timeout";
    default: return "runtime";
  }
}

std::string timestamp(std::int64_t milliseconds) {
  return fmt::format("{:%F %T}.{:03}+00:00", fmt::gmtime(milliseconds / 1000), milliseconds % 1000);
}

Json t4_result(const store::Tuning& tuning, const store::Trial& trial) {
  Json measurements = Json::array();
  if (trial.is_right()) measurements.push_back({{"name", "time"}, {"value", trial.time_ns() / 1e6}, {"unit", "ms"}});
  std::vector<double> runtimes = mapped(trial.samples_ns, [](double ns) { return ns / 1e6; });
  // KTT takes the first for the time, even of a trial that failed.
  if (runtimes.empty()) runtimes = {0};
  const auto distance = [&](double ms) { return std::abs(ms - trial.time_ns() / 1e6); };
  std::iter_swap(runtimes.begin(), std::ranges::min_element(runtimes, {}, distance));
  // Kernel Tuner writes `compilation`, and the schema has `compilation_time`. The times that are not measured apart are
  // 0, since their readers need them.
  const Json times{{"compilation", trial.compile_ms},
                   {"compilation_time", trial.compile_ms},
                   {"benchmark", std::reduce(runtimes.begin(), runtimes.end())},
                   {"framework", 0},
                   {"search_algorithm", 0},
                   {"validation", 0},
                   {"runtimes", runtimes}};
  return {{"kernel", tuning.name},
          {"model", tuning.device},
          {"timestamp", timestamp(trial.ended_ms)},
          {"configuration", config_json(trial.config)},
          {"objectives", Json::array({"time"})},
          {"times", times},
          {"invalidity", invalidity(trial.outcome)},
          {"correctness", trial.is_right() ? 1 : 0},
          {"measurements", measurements}};
}

/// T4 describes one search. With several in a cache, each result's `kernel` and `model` tell them apart.
std::string as_t4(const Contents& contents, store::Store& /*store*/) {
  Json results = Json::array();
  std::vector<std::string> devices;
  std::vector<std::string> drivers;
  std::int64_t last_ms = 0;
  for (const Contents::Search* search : contents.tuned()) {
    intern(devices, search->tuning->device);
    intern(drivers, search->tuning->verified.driver);
    for (const store::Trial& trial : search->trials) {
      results.push_back(t4_result(*search->tuning, trial));
      last_ms = std::max(last_ms, trial.ended_ms);
    }
  }
  if (contents.tuned().size() > 1)
    print_warning(
        fmt::format("other tuners will take these {} searches for one; warm one kernel into a cache of its own",
                    contents.tuned().size()));
  const Json metadata{{"timeunit", "milliseconds"}, {"autotuner", "fusion-cache"}, {"compute_api", "OpenCL"},
                      {"platform", join(drivers)},  {"device", join(devices)},     {"timestamp", timestamp(last_ms)}};
  return json_text({{"schema_version", "1.0.0"}, {"metadata", metadata}, {"results", results}});
}

/// Quoted, and never the start of a spreadsheet's formula.
std::string csv_text(std::string_view text) {
  const bool looks_like_formula = !text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos;
  return fmt::format("\"{}{}\"", looks_like_formula ? "'" : "", replace_all(std::string(text), "\"", "\"\""));
}

std::string as_csv(const Contents& contents, store::Store& /*store*/) {
  std::string csv = "name,kernel,model,variant,trial,config,outcome,time_us,compile_ms,winner,detail\n";
  for (const Contents::Search* search : contents.tuned()) {
    const store::Tuning& tuning = *search->tuning;
    for (const store::Trial& trial : search->trials) {
      csv += fmt::format("{},{},{},{},{},{},{},{},{:.1f},{:d},{}\n", csv_text(tuning.name),
                         csv_text(tuning.kernel.hex()), csv_text(tuning.device), csv_text(tuning.variant.describe()),
                         trial.order + 1, csv_text(trial.config), name_of(trial.outcome),
                         trial.is_right() ? fmt::format("{:.3f}", trial.time_ns() / 1e3) : "", trial.compile_ms,
                         trial.config == tuning.config, csv_text(trial.detail));
    }
  }
  return csv;
}

std::string as_misses(const Contents& /*contents*/, store::Store& store) { return misses_text(store); }

/// Defines the bytes under the name of the file, for C and C++.
std::string as_source(store::Store& store, const std::filesystem::path& out, bool with_binaries) {
  constexpr std::size_t kBytesInLine = 28;
  std::string name = out.stem();
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0) name.insert(0, "cache_");
  const TemporaryFolder folder;
  store.export_to(folder.path() / "cache.db", with_binaries);
  const std::string bytes = read_file(folder.path() / "cache.db", SIZE_MAX);
  std::string text =
      fmt::format(R"(// Exported by fusion-cache. Open it with `CacheOptions{{.embedded = {{{{{0}, {0}_size}}}}}}`.
#include <cstddef>
#pragma GCC diagnostic ignored "-Woverlength-strings"
extern "C" {{
extern const unsigned char {0}[];
extern const std::size_t {0}_size;
}}
const std::size_t {0}_size = {1};
const unsigned char {0}[] =)",
                  name, bytes.size());
  for (std::size_t at = 0; at < bytes.size(); at += kBytesInLine) {
    text += "\n  \"";
    for (const char byte : bytes.substr(at, kBytesInLine))
      text += fmt::format("\\{:o}", static_cast<unsigned char>(byte));
    text += '"';
  }
  return text + ";\n";
}

}  // namespace

int export_command(const Arguments& arguments) {
  using Format = std::pair<std::string_view, std::string (*)(const Contents&, store::Store&)>;
  const std::vector<Format> formats{{".db", nullptr},          {".cpp", nullptr}, {".t4.json", as_t4},
                                    {".json", as_json},        {".csv", as_csv},  {".html", html_report},
                                    {kMissesEnding, as_misses}};
  const std::string& out = arguments.subject;
  const auto format =
      std::ranges::find_if(formats, [&](const Format& candidate) { return lowercase(out).ends_with(candidate.first); });
  if (format == formats.end())
    refuse("cannot tell what {} should be; end it in .db, .json, .t4.json, .csv, .html, .cpp or .misses", out);
  const auto store = open_existing(required_cache_path(arguments));
  if (std::error_code ignored; std::filesystem::equivalent(out, store->path(), ignored))
    refuse("{} is the cache itself; export to another file", out);

  if (format->second != nullptr) {
    write_file(out, format->second(Contents(*store), *store));
  } else {
    format->first == ".db" ? store->export_to(out, !arguments.no_binaries)
                           : write_file(out, as_source(*store, out, !arguments.no_binaries));
    warn_of_damage(*store);
    warn_of_ambiguous_names(*store);
  }
  const std::uintmax_t bytes = std::filesystem::file_size(out);
  arguments.json ? print_json({{"path", out}, {"bytes", bytes}})
                 : fmt::print("Wrote {} ({}).\n", out, format_bytes(static_cast<double>(bytes)));
  return 0;
}

}  // namespace fusion_cache::cli
