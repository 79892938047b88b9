#include "base/collections.hpp"
#include "base/text.hpp"
#include "contents.hpp"
#include "runtime/miss.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

int explain(const Arguments& arguments) {
  const std::vector<runtime::Case> cases = select_cases(select_definitions({arguments.why}, arguments), arguments);
  const opencl::Device device = opencl::select_device(arguments.device);
  const std::string path = cache_path(arguments);
  std::vector<store::Shipped> caches(arguments.shipped.begin(), arguments.shipped.end());
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) caches.insert(caches.begin(), path);
  store::Catalog catalog("", caches, print_warning);
  Table table({"fusion", "sizes", "result", "why"});
  Json results = Json::array();
  for (const runtime::Case& wanted : cases) {
    const std::optional<runtime::Miss> miss = explain_miss(catalog, device, wanted);
    const ir::Signature& signature = wanted.definition->signature();
    std::string why = miss ? miss->reason + ": " + miss->detail : "";
    if (!miss) {
      const store::Plan plan = stored_plans(catalog, device, wanted).at(0);
      why = fmt::format("stored {} for '{}'", plan.time_ns > 0 ? "tuned" : "untuned",
                        plan.variant.describe(signature.dimensions));
    }
    table.add({signature.name, signature.describe(wanted.sizes), miss ? "miss" : "hit", why});
    results.push_back({{"name", signature.name},
                       {"id", wanted.definition->id().hex()},
                       {"sizes", sizes_json(signature.dimensions, wanted.sizes)},
                       {"hit", !miss},
                       {"reason", miss ? Json(miss->reason) : Json()},
                       {"detail", miss ? miss->detail : why}});
  }
  arguments.json ? print_json({{"device", device.name}, {"results", results}}) : table.print();
  return 0;
}

void print_overview(const Contents& contents, store::Store& store, const std::string& path) {
  struct Counts {
    std::size_t variants = 0;
    std::size_t tuned = 0;
    std::size_t compiled = 0;
  };
  Table table({"fusion", "id", "device", "variants>", "tuned>", "compiled>"});
  for (const Contents::Fusion& fusion : contents.fusions) {
    std::map<std::string, Counts> devices;
    for (const store::Plan& plan : fusion.plans) {
      Counts& counts = devices[plan.device];
      ++counts.variants;
      counts.tuned += plan.time_ns > 0 ? 1 : 0;
      counts.compiled +=
          std::ranges::all_of(plan.needed_steps(),
                              [&](const store::PlanStep* step) { return store.has<store::BinaryRecord>(step->source); })
              ? 1U
              : 0U;
    }
    if (devices.empty()) devices["(only recorded)"] = {};
    for (const auto& [device, counts] : devices)
      table.add({fusion.name, fusion.id.short_hex(), device, std::to_string(counts.variants),
                 std::to_string(counts.tuned), std::to_string(counts.compiled)});
  }
  std::size_t trials = 0;
  for (const auto& [key, search] : contents.searches) trials += search.trials.size();
  if (!table.is_empty()) table.print();
  std::error_code absent;
  const std::uintmax_t bytes = std::filesystem::file_size(path, absent);
  fmt::print("{}{} ({}): {}, {}, {}.\n", table.is_empty() ? "" : "\n", path,
             format_bytes(absent ? 0 : static_cast<double>(bytes)), counted(contents.fusions.size(), "fusion"),
             counted(contents.tuned().size(), "tuning"), counted(trials, "trial"));
}

void print_plan(const Contents& contents, const store::Plan& plan, store::Store& store,
                const std::vector<std::string>& dimensions, bool with_source) {
  Table table({"step>", "kernel", "launches>", "time>", "gain>", "machine code", "configuration"});
  const auto add = [&](const std::string& number, const store::PlanStep& step, const std::string& note) {
    const store::Tuning* tuning = contents.tuning_of(step);
    std::vector<std::string> formats;
    for (const store::BinaryRecord& record : store.list<store::BinaryRecord>(step.source))
      intern(formats, std::string(record.binary.needs.format_name()));
    table.add({number, step.kernel.short_hex(), std::to_string(step.schedule.launches.size()),
               tuning != nullptr ? format_duration(tuning->time_ns) : "untuned",
               tuning != nullptr ? speedup(tuning->default_ns, tuning->time_ns) : "-",
               formats.empty() ? "none" : join(formats), step.config + note});
  };
  for (std::size_t i = 0; i < plan.steps.size(); ++i) add(std::to_string(i + 1), plan.steps[i], "");
  for (const auto* substitutes : {&plan.choices, &plan.runs}) {
    for (const auto& [first, end, ranges, step] : *substitutes) {
      add(end == first + 1 ? std::to_string(end) : fmt::format("{}-{}", first + 1, end), step,
          ranges.empty() ? "" : ", for " + plan::Variant{ranges}.describe_ranges(dimensions));
    }
  }
  table.print("  ");
  for (const store::PlanStep* step : plan.all_steps()) {
    if (with_source) fmt::print("\n{}", source_text(store, step->source));
  }
}

}  // namespace

int inspect_command(const Arguments& arguments) {
  if (!arguments.why.empty()) return explain(arguments);
  const std::string path = required_cache_path(arguments);
  std::error_code ignored;
  // The default cache is simply empty until something is stored.
  const auto store = arguments.cache.empty() && !std::filesystem::exists(path, ignored)
                         ? std::make_unique<store::Store>("", store::Store::Access::Write)
                         : open_existing(path);
  Contents contents(*store);
  const std::string& subject = arguments.subject;
  if (!subject.empty()) {
    const auto names = mapped(contents.fusions, [](const Contents::Fusion& fusion) { return fusion.name; });
    const bool is_name = contains(names, subject);
    std::erase_if(contents.fusions, [&](const Contents::Fusion& fusion) {
      return is_name ? fusion.name != subject : !fusion.id.is_spelt_by(subject);
    });
    if (contents.fusions.empty())
      refuse("{} has no fusion with the name or ID '{}'{}", path, subject,
             subject.ends_with(".db") ? "; name a cache with --cache" : suggestion(subject, names));
  }

  if (arguments.json) {
    Json json{{"fusions", mapped(contents.fusions, [&](const Contents::Fusion& fusion) {
                 return contents.fusion_json(fusion, arguments.source ? store.get() : nullptr);
               })}};
    if (subject.empty())
      json["tunings"] =
          mapped(contents.tuned(), [](const Contents::Search* search) { return tuning_json(*search, false); });
    print_json(json);
  } else if (subject.empty() && !arguments.source) {
    print_overview(contents, *store, path);
  } else {
    for (const Contents::Fusion& fusion : contents.fusions) {
      fmt::print("# {}\n{}", fusion.id.hex(), fusion.text);
      for (const store::Plan& plan : fusion.plans) {
        fmt::print("\n{} on {}\n", plan.variant.describe(fusion.dimensions), plan.device);
        print_plan(contents, plan, *store, fusion.dimensions, arguments.source);
      }
    }
  }
  return 0;
}

}  // namespace fusion_cache::cli
