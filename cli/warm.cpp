#include "runtime/warm.hpp"

#include <unistd.h>

#include <cmath>
#include <set>

#include "api/recorded.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "misses.hpp"
#include "output.hpp"
#include "runtime/fetch.hpp"
#include "selection.hpp"
#include "store/names.hpp"

namespace fusion_cache::cli {
namespace {

/// A warm that is expected to take longer says so first.
constexpr double kLongWarmSeconds = 3600;

/// One line that rewrites itself on a terminal, and a line every few seconds in a log.
class ProgressLine {
 public:
  void show(const tune::Progress& progress) {
    constexpr double kLogSeconds = 10;
    if (!is_terminal_ && progress.seconds < shown_at_ + kLogSeconds) return;
    shown_at_ = progress.seconds;
    clear();
    fmt::print(stderr, "{}{}", progress.describe(), is_terminal_ ? "" : "\n");
  }

  void clear() const {
    if (is_terminal_) fmt::print(stderr, "\r\033[K");
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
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

/// What a warm's files ask for.
struct Wishes {
  std::vector<runtime::Case> given;
  std::vector<std::string> lists;  ///< the paths of lists of misses
};

Wishes read_wishes(Arguments arguments) {
  Wishes wishes;
  const auto is_list = [](const std::string& path) { return lowercase(path).ends_with(kMissesEnding); };
  std::ranges::copy_if(arguments.files, std::back_inserter(wishes.lists), is_list);
  std::erase_if(arguments.files, is_list);
  if (!arguments.files.empty()) wishes.given = cases_to_warm(arguments);
  if (arguments.files.empty() && !wishes.lists.empty() && !(arguments.dimensions.empty() && arguments.only.empty()))
    refuse("--dim and --only do not apply to a list of misses");
  return wishes;
}

/// In seconds: what each T1 file allows, and a fixed time for all the rest.
double default_budget(const Wishes& wishes) {
  constexpr double kForTheRest = 30;
  double seconds = 0;
  bool has_rest = wishes.given.empty() || !wishes.lists.empty();
  for (const runtime::Case& wanted : wishes.given) {
    seconds += wanted.definition->budget.seconds.value_or(0);
    has_rest = has_rest || !wanted.definition->budget.seconds;
  }
  return seconds + (has_rest ? kForTheRest : 0);
}

/// Those that no given case covers, each once.
std::vector<runtime::Case> listed_cases(const Wishes& wishes, store::Catalog& catalog) {
  std::map<std::pair<Hash, plan::Variant>, runtime::Case> distinct;
  for (const std::string& path : wishes.lists) {
    for (const runtime::Case& wanted : read_misses(path, wishes.given, catalog)) {
      const auto covers = [&](const runtime::Case& given) {
        return given.definition == wanted.definition && given.variant.holds(wanted.variant) &&
               runtime::Preference(wanted).rank(given.variant, true);
      };
      if (std::ranges::none_of(wishes.given, covers))
        distinct.try_emplace({wanted.definition->id(), wanted.variant}, wanted);
    }
  }
  return mapped(distinct, [](const auto& entry) { return entry.second; });
}

/// What other machines ask for must not fail the warm of a team's own files, now or later.
void record_listed(store::Catalog& catalog, const runtime::Case& wanted, const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Storage) throw;
    return print_warning(fmt::format("a listed miss is left out: {}", error.what()));
  }
  catalog.write([&](store::Store& store) { wanted.record_listed(store); });
}

Json forecast_json(const runtime::Forecast& forecast, const opencl::Device& device) {
  return {{"device", device.name},
          {"plans", forecast.plans},
          {"programs", forecast.programs},
          {"new_programs", forecast.missing},
          {"seconds", forecast.seconds}};
}

/// Prints them too, unless the report is JSON.
Json report_plans(store::Catalog& catalog, const std::vector<runtime::Case>& cases, const runtime::Warmed& warmed,
                  const Arguments& arguments) {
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
  if (!arguments.json && !table.is_empty()) table.print();
  return results;
}

/// One command's warms, one for each kind of device.
class Warmer {
 public:
  Warmer(const Arguments& arguments, const Wishes& wishes)
      : arguments_(arguments), catalog_(store::Catalog(required_cache_path(arguments), {}, print_warning).strict()) {
    cases_ = own_shard(arguments.files.empty() ? recorded(catalog_, arguments) : wishes.given, arguments.shard);
    trusted_ = cases_.size();
    append(cases_, own_shard(listed_cases(wishes, catalog_), arguments.shard));
  }

  /// Gives the report.
  Json warm(const std::vector<opencl::Device>& kind, tune::Options options, double context_ms) {
    const opencl::Device& device = kind[0];
    const Stopwatch clock;
    ProgressLine progress;
    options.on_progress = [&](const tune::Progress& state) { progress.show(state); };
    options.equals = part_of(kind, 1, kind.size());
    if (!arguments_.dry_run && !cases_.empty()) runtime::fetch(remote_, catalog_, device, runtime::ids_of(cases_));
    runtime::Warm warm(device, catalog_, cases_, options);
    const runtime::Forecast forecast = warm.forecast();
    if (arguments_.dry_run && !arguments_.json) fmt::print("On {}, {}.\n", device.name, described(forecast));
    if (arguments_.dry_run) return forecast_json(forecast, device);
    if (forecast.seconds > kLongWarmSeconds) print_warning(described(forecast) + "; narrow the sizes, or use --shard");
    if (!arguments_.files.empty()) record_warm(catalog_, part_of(cases_, 0, trusted_));
    const runtime::Warmed warmed = warm.run();
    progress.clear();
    for (std::size_t i = trusted_; i < cases_.size(); ++i) record_listed(catalog_, cases_[i], warmed.failures[i]);
    for (std::size_t i = 0; i < trusted_; ++i) {
      if (warmed.failures[i] && !arguments_.files.empty()) std::rethrow_exception(warmed.failures[i]);
    }
    if (arguments_.files.empty()) excuse_superseded(catalog_, cases_, warmed);

    const Json results = report_plans(catalog_, cases_, warmed, arguments_);
    if (!arguments_.json && !cases_.empty()) {
      fmt::print("\nWarmed {} for {}{} in {}: {}, {}.\n", catalog_.path(), device.name,
                 kind.size() > 1 ? fmt::format(", on {} of them,", kind.size()) : "",
                 format_duration(clock.seconds() * 1e9), counted(warmed.totals.trials, "trial"),
                 counted(warmed.totals.compiles, "compile"));
    }
    return {{"device", device.name},
            {"device_count", kind.size()},
            {"results", results},
            {"stats", stats_json({warmed.totals.compiles, 0, warmed.totals.trials}, context_ms, clock.milliseconds())}};
  }

  store::Catalog& catalog() { return catalog_; }

 private:
  const Arguments& arguments_;
  store::Catalog catalog_;
  remote::Remote remote_{remote::Settings::of(arguments_.remote, arguments_.trust), print_warning};
  std::vector<runtime::Case> cases_;
  std::size_t trusted_ = 0;  // the first cases; the others are from lists of misses
};

}  // namespace

int warm_command(const Arguments& arguments) {
  const Wishes wishes = read_wishes(arguments);
  const double budget = arguments.budget ? parse_duration("--budget", *arguments.budget) : default_budget(wishes);
  const tune::Options options{arguments.no_tune ? 0 : budget, arguments.retune,
                              parse_duration("--deadline", arguments.deadline)};
  const Stopwatch context_clock;
  const std::vector<std::vector<opencl::Device>> kinds = selected_kinds(arguments);
  const double context_ms = context_clock.milliseconds();

  Warmer warmer(arguments, wishes);
  Json reports = Json::array();
  std::vector<std::string> failed;
  for (const std::vector<opencl::Device>& kind : kinds) {
    try {
      reports.push_back(warmer.warm(kind, options, context_ms));
    } catch (const Error& error) {
      if (kinds.size() == 1 || error.kind() == ErrorKind::Storage) throw;
      print_warning(fmt::format("{}: {}", kind[0].name, error.what()));
      failed.push_back(kind[0].name);
    }
  }
  if (!failed.empty()) fail(ErrorKind::Tuning, "the warm failed on {}", join(failed));
  // Only now, so that a version that fails leaves the name to one that works. Other shards' names count too.
  if (!arguments.dry_run) runtime::claim_names(warmer.catalog(), wishes.given);
  if (arguments.json) print_json(arguments.device == kAllDevices ? Json{{"devices", reports}} : reports[0]);
  return 0;
}

}  // namespace fusion_cache::cli
