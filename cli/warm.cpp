#include "runtime/warm.hpp"

#include <unistd.h>

#include <cmath>
#include <set>

#include "api/recorded.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "output.hpp"
#include "selection.hpp"
#include "store/names.hpp"

namespace fusion_cache::cli {
namespace {

/// A warm that is expected to take longer says so first.
constexpr double kLongWarmSeconds = 3600;

/// One line that rewrites itself on a terminal, and a line every few seconds in a log.
class ProgressLine {
 public:
  explicit ProgressLine(double budget_seconds) : budget_seconds_(budget_seconds) {}

  void show(const tune::Progress& progress) {
    constexpr double kLogSeconds = 10;
    if (!is_terminal_ && progress.seconds < shown_at_ + kLogSeconds) return;
    shown_at_ = progress.seconds;
    const std::string state = progress.stored > 0
                                  ? fmt::format("stored {} of {}", progress.stored, counted(progress.kernels, "kernel"))
                                  : fmt::format("tuning, {:.0f} of {:.0f} s, {}", progress.seconds, budget_seconds_,
                                                counted(progress.trials, "trial"));
    clear();
    fmt::print(stderr, "{}: {:.44}{}", state, progress.kernel, is_terminal_ ? "" : "\n");
  }

  void clear() const {
    if (is_terminal_) fmt::print(stderr, "\r\033[K");
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  double budget_seconds_;
  double shown_at_ = 0;
};

std::vector<runtime::Case> own_shard(const std::vector<runtime::Case>& cases, const std::string& text) {
  const auto numbers =
      mapped(split(text, '/'), [](const std::string& part) { return parse_number<std::size_t>(part).value_or(0); });
  if (numbers.size() != 2 || numbers[0] < 1 || numbers[0] > numbers[1])
    refuse("--shard needs I/N with I from 1 to N, not '{}'", text);
  return runtime::shard(cases, numbers[0] - 1, numbers[1]);
}

std::vector<runtime::Case> recorded(store::Catalog& catalog, const Arguments& arguments) {
  if (!arguments.dimensions.empty()) refuse("--dim needs a file; recorded requests have their own sizes");
  check_only(arguments, mapped(catalog.list<store::DefinitionRecord>(), std::mem_fn(&store::DefinitionRecord::name)));
  std::vector<runtime::Case> cases = api::recorded_cases(catalog, arguments.only);
  if (cases.empty())
    print_warning(catalog.path() + " has recorded nothing; name a file, or run a program with this cache first");
  return cases;
}

/// Throws the first failure, unless it is that of a version which another has superseded.
void excuse_superseded(store::Catalog& catalog, const std::vector<runtime::Case>& cases,
                       const runtime::Warmed& warmed) {
  for (std::size_t i = 0; i < cases.size(); ++i) {
    try {
      if (warmed.failures[i]) std::rethrow_exception(warmed.failures[i]);
    } catch (const Error& error) {
      const auto is_old = [](const store::DefinitionRecord& record) {
        return store::is_superseded(record.name, record.id);
      };
      if (error.kind() == ErrorKind::Storage ||
          !std::ranges::all_of(catalog.list<store::DefinitionRecord>(cases[i].definition->id()), is_old))
        throw;
      print_warning(fmt::format("a superseded version is left out; `prune --superseded` removes it: {}", error.what()));
    }
  }
}

std::string described(const runtime::Forecast& forecast) {
  const double minutes = std::ceil(forecast.seconds / 60);
  return fmt::format("this warm makes {} of {}, {} of them new, and takes about {}", counted(forecast.plans, "plan"),
                     counted(forecast.programs, "program"), forecast.missing,
                     minutes < 120 ? counted(static_cast<std::size_t>(std::max(minutes, 1.0)), "minute")
                                   : fmt::format("{:.0f} hours", minutes / 60));
}

int print_forecast(const runtime::Forecast& forecast, const opencl::Device& device, const Arguments& arguments) {
  if (arguments.json) {
    print_json({{"device", device.name},
                {"plans", forecast.plans},
                {"programs", forecast.programs},
                {"new_programs", forecast.missing},
                {"seconds", forecast.seconds}});
  } else {
    fmt::print("On {}, {}.\n", device.name, described(forecast));
  }
  return 0;
}

}  // namespace

int warm_command(const Arguments& arguments) {
  const double budget = parse_duration("--budget", arguments.budget);
  ProgressLine progress(budget);
  const tune::Options options{arguments.no_tune ? 0 : budget, arguments.retune,
                              parse_duration("--deadline", arguments.deadline),
                              [&](const tune::Progress& state) { progress.show(state); }};
  std::vector<runtime::Case> given;
  if (!arguments.files.empty()) given = cases_to_warm(arguments);

  const Stopwatch context_clock;
  const opencl::Device device = opencl::select_device(arguments.device);
  const double context_ms = context_clock.milliseconds();
  const Stopwatch clock;
  const std::string path = required_cache_path(arguments);
  store::Catalog catalog = store::Catalog(path, {}, print_warning).strict();

  const std::vector<runtime::Case> cases =
      own_shard(arguments.files.empty() ? recorded(catalog, arguments) : given, arguments.shard);
  runtime::Warm warm(device, catalog, cases, options);
  const runtime::Forecast forecast = warm.forecast();
  if (arguments.dry_run) return print_forecast(forecast, device, arguments);
  if (forecast.seconds > kLongWarmSeconds) print_warning(described(forecast) + "; narrow the sizes, or use --shard");
  if (!arguments.files.empty()) record_warm(catalog, cases);
  const runtime::Warmed warmed = warm.run();
  progress.clear();
  arguments.files.empty() ? excuse_superseded(catalog, cases, warmed) : warmed.require_success();
  // Only now, so that a version that fails leaves the name to one that works. Other shards' names count too.
  runtime::claim_names(catalog, given);

  Table table({"fusion", "sizes", "kernels>", "time>", "gain>", "trials>", "failed>"});
  Json results = Json::array();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (warmed.failures[i]) continue;
    const store::Plan& plan = warmed.plans[i];
    std::set<Hash> searches;
    std::size_t kernels = 0;
    std::vector<store::Trial> trials;
    double default_ns = 0;
    for (const store::PlanStep& step : plan.steps) {
      kernels += step.schedule.launches.size();
      if (const auto tuning = catalog.find<store::Tuning>({step.kernel, step.tuning})) default_ns += tuning->default_ns;
    }
    for (const store::PlanStep* step : plan.needed_steps()) {
      if (searches.insert(step->tuning).second) append(trials, catalog.list<store::Trial>(step->tuning));
    }
    const auto failed = std::ranges::count(trials, false, &store::Trial::is_right);
    const ir::Signature& signature = cases[i].definition->signature();
    table.add({signature.name, cases[i].describe_sizes(), std::to_string(kernels),
               plan.time_ns > 0 ? format_duration(plan.time_ns) : "untuned", speedup(default_ns, plan.time_ns),
               std::to_string(trials.size()), std::to_string(failed)});
    results.push_back(
        {{"name", signature.name},
         {"id", plan.fusion.hex()},
         {"sizes", sizes_json(signature.dimensions, cases[i].sizes)},
         {"variant", plan.variant.describe(signature.dimensions)},
         {"kernels", kernels},
         {"tuned", plan.time_ns > 0},
         {"time_us", microseconds(plan.time_ns)},
         {"default_us", microseconds(default_ns)},
         {"trials", trials.size()},
         {"failed", failed},
         {"configs", mapped(plan.steps, [](const store::PlanStep& step) { return config_json(step.config); })}});
  }
  if (arguments.json) {
    print_json(
        {{"device", device.name},
         {"results", results},
         {"stats", stats_json({warmed.totals.compiles, 0, warmed.totals.trials}, context_ms, clock.milliseconds())}});
    return 0;
  }
  if (!table.is_empty()) table.print();
  if (cases.empty()) return 0;
  fmt::print("\nWarmed {} for {} in {}: {}, {}.\n", path, device.name, format_duration(clock.seconds() * 1e9),
             counted(warmed.totals.trials, "trial"), counted(warmed.totals.compiles, "compile"));
  return 0;
}

}  // namespace fusion_cache::cli
