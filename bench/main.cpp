#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "benchmarks.hpp"
#include "fusion_cache/error.hpp"
#include "search_replay.hpp"

namespace fusion_cache::bench {
namespace {

Json search(const std::string& file, std::size_t seeds, std::size_t trials, bool with_runs) {
  const Replay replay = replay_search(file, seeds, trials);
  Json json{{"median_trials", replay.median_trials ? Json(*replay.median_trials) : Json()},
            {"random_trials", replay.random_trials},
            {"mean_choice_ms", replay.mean_choice_ms},
            {"worst_choice_ms", replay.worst_choice_ms}};
  if (with_runs) json["runs"] = replay.runs;
  return json;
}

int run(int count, char** words) {
  CLI::App app("Benchmarks of fusion-cache. FUSION_CACHE_DEVICE chooses the device.", "fusion-cache-bench");
  std::string file;
  std::string cache;
  std::size_t number = 1024;
  std::size_t seeds = 15;
  std::size_t trials = 200;
  std::size_t threads = 8;
  double hit_pause = 0.001;
  double budget = 10;
  double pause = 0.25;
  bool is_json = false;
  Json result;
  const auto add = [&](const std::string& name, const std::string& description,
                       const std::function<Json()>& benchmark) {
    CLI::App* command = app.add_subcommand(name, description)->callback([&result, benchmark] { result = benchmark(); });
    command->add_flag("--json", is_json, "Print one JSON object");
    return command;
  };
  CLI::App* replay =
      add("search", "Replay the search on a measured space", [&] { return search(file, seeds, trials, is_json); });
  replay->add_option("--seeds", seeds)->check(CLI::Range(1, 100'000))->capture_default_str();
  replay->add_option("--trials", trials)->check(CLI::Range(1, 10'000'000))->capture_default_str();
  CLI::App* plain =
      add("plain-start", "Build and launch a file's kernels with no cache", [&] { return plain_start(file); });
  CLI::App* preload =
      add("preload", "Preload some of a file's fusions", [&] { return preload_cost(cache, file, number); });
  CLI::App* clblast = add("clblast", "Time a file's cases with CLBlast and an epilogue",
                          [&] { return clblast_with_epilogue(file, cache); });
  CLI::App* gemm = add("gemm", "Time CLBlast's bare product", [&] { return clblast_bare(number, cache); });
  CLI::App* first = add("first-gemm", "Time CLBlast's first product", [&] { return clblast_first(number); });
  CLI::App* fill = add("fill", "Fill a cache, and time one look-up", [&] { return fill_and_look_up(cache, number); });
  CLI::App* hits = add("hits", "Time hits beside a miss", [&] { return hits_beside_misses(threads, hit_pause); });
  hits->add_option("--threads", threads)->check(CLI::Range(1, 1000))->capture_default_str();
  hits->add_option("--pause", hit_pause, "In seconds")->capture_default_str();
  CLI::App* background = add("background", "Launch a file's cases while they are tuned",
                             [&] { return tuning_in_background(file, budget, pause); });
  background->add_option("--budget", budget, "In seconds")->capture_default_str();
  background->add_option("--pause", pause, "In seconds")->capture_default_str();
  add("overhead", "Time a cache hit beside a launch by hand", launch_overhead);
  add("stream", "Time the lazy stream", stream_costs);
  add("plan", "Time the planner on long chains", planning_time);
  for (CLI::App* command : {replay, plain, preload, clblast, background}) command->add_option("FILE", file)->required();
  for (CLI::App* command : {preload, clblast, gemm, fill}) command->add_option("--cache", cache)->required();
  for (CLI::App* command : {preload, fill}) command->add_option("--count", number)->required();
  for (CLI::App* command : {gemm, first}) command->add_option("--size", number)->capture_default_str();
  try {
    app.require_subcommand(1)->parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (is_json) fmt::print("{}\n", result.dump());
  for (const auto& entry : result.items()) {
    if (!is_json) fmt::print("{}: {}\n", entry.key(), entry.value().dump());
  }
  return 0;
}

}  // namespace
}  // namespace fusion_cache::bench

int main(int count, char** words) try {
  return fusion_cache::bench::run(count, words);
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "fusion-cache-bench: error: %s\n", error.what()));
  const auto* own = dynamic_cast<const fusion_cache::Error*>(&error);
  return own != nullptr && own->kind() == fusion_cache::ErrorKind::BadInput ? 2 : 1;
}
