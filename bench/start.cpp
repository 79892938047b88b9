#include <unistd.h>

#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "benchmarks.hpp"
#include "cases.hpp"
#include "fusion_cache/cache.hpp"
#include "opencl/executable.hpp"

namespace fusion_cache::bench {
namespace {

double resident_megabytes() {
  const double pages = parse_number<double>(split(read_file("/proc/self/statm", 4096), ' ').at(1)).value_or(0);
  return pages * static_cast<double>(getpagesize()) / 1e6;
}

}  // namespace

Json plain_start(const std::string& file) {
  const opencl::Queue queue(opencl::select_device(""));
  runtime::Problems problems;
  for (const runtime::Case& wanted : cases_of(file))
    static_cast<void>(runtime::Draft(wanted, queue.device(), problems));
  double ready_ms = 0;
  for (const auto& [key, problem] : problems) {
    // A plain program has its source and its data already, so neither is timed.
    const program::Program program = problem->program(problem->default_config());
    const verify::TestCase data = problem->test_case({problem->identity().sizes});
    std::vector<opencl::Memory> buffers;
    for (const verify::TestCase::Tensor& buffer : data.tensors) {
      queue.repeat(buffers.emplace_back(queue.allocate(buffer.bytes())).get(), buffer.bytes(),
                   buffer.is_output ? std::string(4096, 0) : buffer.pattern);
    }
    const opencl::Bindings bindings{data.symbols(),
                                    mapped(buffers, [](const opencl::Memory& memory) { return memory.get(); }),
                                    std::vector<std::int64_t>(buffers.size()), data.scalars};
    queue.finish();

    const Stopwatch clock;
    opencl::Executable kernel(opencl::build_from_source(queue, program.source), program.schedule);
    opencl::CommandChain sequence(queue, {}, kernel.commands(), nullptr, nullptr);
    kernel.enqueue(sequence, bindings);
    queue.finish();
    ready_ms += clock.milliseconds();
  }
  return {{"device", queue.device().name}, {"kernels", problems.size()}, {"ready_ms", ready_ms}};
}

Json preload_cost(const std::string& cache, const std::string& file, std::size_t count) {
  std::vector<Fusion> fusions = load_fusions(file);
  if (count < fusions.size()) fusions = part_of(fusions, 0, count);
  const opencl::Queue queue(opencl::select_device(""));
  const double megabytes = resident_megabytes();
  const Stopwatch clock;
  Cache opened(queue.get(), {.path = "", .shipped = {cache}, .on_miss = OnMiss::Fail});
  opened.preload(fusions);
  return {{"device", queue.device().name},
          {"programs", opened.stats().loads},
          {"ms", clock.milliseconds()},
          {"megabytes", resident_megabytes() - megabytes}};
}

}  // namespace fusion_cache::bench
