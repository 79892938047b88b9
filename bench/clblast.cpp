#include <clblast.h>

#include "base/statistics.hpp"
#include "base/system.hpp"
#include "benchmarks.hpp"
#include "cases.hpp"
#include "fusion_cache/cache.hpp"
#include "opencl/timer.hpp"
#include "verify/rig.hpp"

namespace fusion_cache::bench {
namespace {

constexpr int kSamples = 9;
constexpr std::int64_t kReferenceWork = 3'000'000;

double median_of(const std::function<double()>& sample) {
  std::vector<double> samples(kSamples);
  std::ranges::generate(samples, sample);
  return median(samples);
}

double time_us(const opencl::Queue& queue, const build::Problem& problem, const std::string& config) {
  const program::Program program = problem.program(config);
  opencl::Executable built(opencl::build_from_source(queue, program.source), program.schedule);
  verify::Rig rig(queue, problem.test_case({.sizes = problem.identity().sizes, .work = kReferenceWork}));
  if (const auto fault = rig.check(built))
    fail(ErrorKind::Tuning, "{}, {}: {}", problem.identity().name, config, *fault);
  const opencl::CacheFlusher flusher(queue);
  return median_of([&] { return rig.time(built, flusher); }) / 1e3;
}

/// CLBlast as a program of its own would call it.
struct SquareProduct {
  explicit SquareProduct(std::size_t side) : size(side), bytes(static_cast<std::int64_t>(4 * side * side)) {
    while (matrices.size() < 3)
      queue.repeat(matrices.emplace_back(queue.allocate(bytes)).get(), bytes,
                   verify::random_pattern(DType::F32, bytes / 4, 0));
    queue.finish();
  }

  [[nodiscard]] double microseconds() const {
    cl_command_queue handle = queue.get();
    const Stopwatch clock;
    const auto status = clblast::Gemm<float>(clblast::Layout::kRowMajor, clblast::Transpose::kNo,
                                             clblast::Transpose::kNo, size, size, size, 1, matrices[0].get(), 0, size,
                                             matrices[1].get(), 0, size, 0, matrices[2].get(), 0, size, &handle);
    if (status != clblast::StatusCode::kSuccess)
      fail(ErrorKind::Device, "CLBlast failed with status {}", static_cast<int>(status));
    queue.finish();
    return clock.seconds() * 1e6;
  }

  opencl::Queue queue{opencl::select_device("")};
  std::size_t size;
  std::int64_t bytes;
  std::vector<opencl::Memory> matrices;
};

}  // namespace

Json clblast_with_epilogue(const std::string& file, const std::string& cache) {
  const opencl::Queue queue(opencl::select_device(""));
  store::Store store(cache, store::Store::Access::Read);
  Json result = Json::object();
  for (const runtime::Case& wanted : cases_of(file)) {
    runtime::Problems problems;
    const auto steps = runtime::Draft(wanted, queue.device(), problems).problems();
    const auto has_rival = [](const build::Problem* problem) { return problem->knows("family=clblast"); };
    if (std::ranges::none_of(steps, has_rival)) continue;
    double total = 0;
    for (const build::Problem* problem : steps) {
      const auto tuning = store.find<store::Tuning>(problem->identity().address());
      total += time_us(queue, *problem,
                       has_rival(problem) ? "family=clblast"
                       : tuning           ? tuning->config
                                          : problem->default_config());
    }
    result[wanted.label()] = total;
  }
  return result;
}

Json clblast_bare(std::size_t size, const std::string& cache) {
  const SquareProduct product(size);
  const auto multiply = [&] { return product.microseconds(); };
  Json result{{"device", product.queue.device().name}, {"default_us", median_of(multiply)}};
  if (Cache(product.queue.get(), {.path = "", .shipped = {cache}}).apply_clblast_parameters())
    result["tuned_us"] = median_of(multiply);
  return result;
}

Json clblast_first(std::size_t size) {
  const SquareProduct product(size);
  return {{"device", product.queue.device().name},
          {"ms", product.microseconds() / 1e3},
          {"digest", Hash::of(product.queue.read(product.matrices[2].get(), 0, product.bytes)).hex()}};
}

}  // namespace fusion_cache::bench
