#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "profile_formats.hpp"
#include "run_setup.hpp"
#include "selection.hpp"

namespace fusion_cache::cli {
namespace {

constexpr std::size_t kMostSizesOfFusion = 4;
constexpr double kUntunedWorthMention = 0.1;

/// Of a fusion's many sizes, the first, the last, and some between.
std::vector<runtime::Case> few_of_each(const std::vector<runtime::Case>& cases) {
  std::vector<runtime::Case> chosen;
  for (std::size_t first = 0, end = 0; first < cases.size(); first = end) {
    const std::string& title = cases[first].definition->title();
    while (end < cases.size() && cases[end].definition->title() == title) ++end;
    const std::size_t count = std::min(end - first, kMostSizesOfFusion);
    for (std::size_t i = 0; i < count; ++i)
      chosen.push_back(cases[first + i * (end - first - 1) / std::max<std::size_t>(count - 1, 1)]);
    if (count < end - first) {
      print_warning(fmt::format("{} has {} sets of sizes, of which {} are profiled; choose others with --dim",
                                printable(title), end - first, count));
    }
  }
  return chosen;
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(std::string_view("_-+=.,:/"), c);
  };
  return std::ranges::all_of(word, is_plain) ? word : "'" + replace_all(word, "'", R"('\'')") + "'";
}

std::string command_that_tunes(const runtime::Case& wanted, const GivenArrays& arrays, const Arguments& arguments) {
  const definition::Definition& definition = *wanted.definition;
  const ir::Signature& signature = definition.signature();
  std::vector<std::string> words{"fusion-cache", "warm", arguments.files[0]};
  const auto add = [&](const char* option, const std::vector<std::string>& values) {
    for (const std::string& value : values) {
      if (!value.empty()) append(words, {option, value});
    }
  };
  if (arguments.files[0].ends_with(".fuse")) add("--only", {definition.title()});
  // A model may take axes or a shape from a small input.
  constexpr std::size_t kSmallInputBytes = 256;
  for (const auto& [name, path] : assignments("--input", arguments.inputs)) {
    if (arguments.files[0].ends_with(".onnx") && arrays.contains(name) &&
        arrays.at(name).bytes.size() <= kSmallInputBytes)
      add("--input", {fmt::format("{}={}", name, path)});
  }
  add("--dim", tabulated(wanted.sizes.size(), [&](std::size_t i) {
        return fmt::format("{}={}", signature.dimensions[i], wanted.sizes[i]);
      }));
  // A model has its sizes compiled in. Those of a stand-in are in its name.
  if (wanted.sizes.empty()) {
    const bool is_stand_in = !definition.stands_in_for.empty() && arguments.files[0].ends_with(".onnx");
    add("--dim", is_stand_in ? split(signature.name.substr(definition.title().size() + 1), ',') : arguments.dimensions);
  }
  add("--cache", {arguments.cache});
  add("--device", {arguments.device});
  return join(mapped(words, shell_word), " ");
}

LaunchTimes time_case(Cache& cache, const opencl::Timer& timer, const runtime::Case& wanted, const GivenArrays& arrays,
                      const Arguments& arguments) {
  const std::shared_ptr<runtime::Engine> engine = detail::Access::engine(cache);
  const Fusion fusion = detail::Access::fusion(wanted.definition);
  const std::vector<Scalar> scalars = scalars_for(wanted.definition->signature(), arguments);
  DeviceData data(engine->queue(), wanted, arrays);
  const auto launch = [&](cl_event* first, cl_event* last) { data.launch(cache, fusion, {scalars, {}, last, first}); };
  // The first launch handles a miss, and the second prepares the weights for a plan from the background.
  for (int round = 0; round < 2; ++round) {
    launch(nullptr, nullptr);
    engine->queue().finish();
    cache.wait_for_background(std::chrono::duration<double>::max());
  }
  return time_launches(*engine, timer, launch, arguments.rounds);
}

}  // namespace

int profile_command(const Arguments& arguments) {
  GivenArrays arrays;
  const std::vector<runtime::Case> cases = few_of_each(cases_to_run(arguments, arrays));
  const std::filesystem::path file = arguments.files[0];
  const std::filesystem::path folder = arguments.output_folder;
  if (!folder.empty()) create_folder(folder);

  const opencl::Queue queue(opencl::select_device(arguments.device));
  const opencl::Timer timer(queue);
  DeviceLimits limits(queue, timer);
  Cache cache(queue.get(), cache_options(arguments));
  Profiles profiles{file.filename(), queue.device().name};
  for (const runtime::Case& wanted : cases) {
    LaunchTimes times = time_case(cache, timer, wanted, arrays, arguments);
    if (times.has_extra_events()) times.discount_events(limits.event_cost());
    Profile profile = Profile::of(times, detail::Access::engine(cache)->catalog(), queue.device(), limits);
    if (profile.untuned_share() > kUntunedWorthMention)
      profile.tune_command = command_that_tunes(wanted, arrays, arguments);
    profiles.sections.push_back(std::move(profile));
  }
  profiles.bandwidth = limits.known_bandwidth();
  profiles.peaks = limits.known_peaks();

  const std::string page = folder / (file.stem().string() + ".profile.html");
  const std::string trace = folder / (file.stem().string() + ".trace.json");
  write_file(page, profile_page(profiles));
  write_file(trace, json_text(profile_trace(profiles)));
  if (arguments.json) {
    Json json = profiles_json(profiles);
    json["files"] = {{"page", page}, {"trace", trace}};
    print_json(json);
  } else {
    print_profiles(profiles);
    fmt::print("Wrote {}, and {} for Perfetto.\n", printable(page), printable(trace));
  }
  return 0;
}

}  // namespace fusion_cache::cli
