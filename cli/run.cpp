#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/installation.hpp"
#include "base/statistics.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "opencl/timer.hpp"
#include "output.hpp"
#include "run_setup.hpp"
#include "selection.hpp"
#include "verify/test_case.hpp"

namespace fusion_cache::cli {
namespace {

class Runner {
 public:
  Runner(const opencl::Queue& queue, const Arguments& arguments) : queue_(queue), arguments_(arguments) {
    const Stopwatch clock;
    cache_.emplace(queue.get(), cache_options(arguments));
    ready_ms_ = clock.milliseconds();
  }

  /// Its outputs go to `folder`, unless that is empty.
  void run(const runtime::Case& wanted, const GivenArrays& arrays, const std::filesystem::path& folder) {
    const ir::Signature& signature = wanted.definition->signature();
    const Fusion fusion = detail::Access::fusion(wanted.definition);
    const std::vector<Scalar> scalars = scalars_for(signature, arguments_);
    DeviceData data(queue_, wanted, arrays);
    std::vector<double> wall_times;
    const auto launch = [&] {
      const Stopwatch wall;
      opencl::Event first;
      opencl::Event last;
      data.launch(*cache_, fusion, {scalars, {}, last.out(), first.out()});
      const double elapsed = opencl::elapsed_ns(first.get(), last.get());
      wall_times.push_back(wall.seconds() * 1e6);
      return opencl::believed_time(elapsed, wall_times.back() * 1e3);
    };

    const std::size_t launches_before = cache_->stats().launches;
    const Stopwatch clock;
    std::vector<double> times{launch()};
    ready_ms_ += clock.milliseconds();
    const std::size_t kernels = cache_->stats().launches - launches_before;
    const Json files = folder.empty() ? Json::object() : Json(data.write_outputs(folder));
    // The rest are timed as an application would see them in the end.
    if (arguments_.repeat > 1) cache_->wait_for_background(std::chrono::duration<double>::max());
    if (!flusher_ && arguments_.repeat > 1) flusher_.emplace(queue_);
    while (std::ssize(times) < arguments_.repeat) {
      flusher_->flush();
      times.push_back(launch());
    }
    const double time_ns = median(times);
    const auto bytes = static_cast<double>(verify::TestCase::shaped(signature, wanted.sizes).bytes());
    table_.add({fusion.name(), signature.describe(wanted.sizes), std::to_string(kernels), duration_or_dash(time_ns),
                time_ns > 0 ? format_bytes(bytes / time_ns * 1e9) + "/s" : "-"});
    results_.push_back({{"name", fusion.name()},
                        {"id", fusion.id()},
                        {"sizes", sizes_json(signature.dimensions, wanted.sizes)},
                        {"kernels", kernels},
                        {"time_us", time_ns / 1e3},
                        {"wall_us", median(wall_times)},
                        {"bytes", static_cast<std::int64_t>(bytes)},
                        {"files", files}});
  }

  void report(double context_ms) const {
    const Stats stats = cache_->stats();
    if (arguments_.json)
      return print_json({{"device", queue_.device().name},
                         {"results", results_},
                         {"stats", stats_json(stats, context_ms, ready_ms_)}});
    table_.print();
    const auto misses =
        mapped(stats.misses, [](const auto& entry) { return fmt::format("{} {}", entry.second, entry.first); });
    fmt::print("\nFirst results after {} on {}: {}, {} loaded.{}\n", format_duration(ready_ms_ * 1e6),
               queue_.device().name, counted(stats.compiles, "compile"), counted(stats.loads, "program"),
               misses.empty() ? "" : " Misses: " + join(misses) + ".");
  }

 private:
  const opencl::Queue& queue_;
  const Arguments& arguments_;
  std::optional<Cache> cache_;
  std::optional<opencl::CacheFlusher> flusher_;
  double ready_ms_ = 0;
  Table table_{{"fusion", "sizes", "kernels>", "time>", "traffic>"}};
  Json results_ = Json::array();
};

}  // namespace

int run_command(const Arguments& arguments) {
  GivenArrays arrays;
  const std::vector<runtime::Case> cases = cases_to_run(arguments, arrays);
  // The loader reads its variables at the first OpenCL call.
  if (arguments.clblast) {
    for (const auto& [name, value] : layer_variables(cache_path(arguments))) setenv(name.c_str(), value.c_str(), 1);
  }
  const Stopwatch clock;
  const opencl::Queue queue(opencl::select_device(arguments.device));
  const double context_ms = clock.milliseconds();
  Runner runner(queue, arguments);
  for (const runtime::Case& wanted : cases) {
    // Outputs of different cases may share names, so all but the last get a folder each.
    std::filesystem::path folder = arguments.output_folder;
    if (!folder.empty() && &wanted != &cases.back())
      folder /= replace_all(replace_all(replace_all(wanted.label(), ",", ""), " ", "-"), "/", "_");
    runner.run(wanted, arrays, folder);
  }
  runner.report(context_ms);
  return 0;
}

}  // namespace fusion_cache::cli
