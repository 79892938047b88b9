#include "runtime/miss_builder.hpp"

#include <list>
#include <numeric>

#include "base/collections.hpp"
#include "program/pack.hpp"
#include "tune/tuner.hpp"

namespace fusion_cache::runtime {
namespace {

// A GPU's compile takes about as long as its source is, so these times are in bytes of source.
constexpr std::size_t kCostOfBuild = 5'000;
constexpr std::size_t kCostOfWorker = 40'000;
/// One thread can assemble PTX while another runs the front end, which takes them in turns.
constexpr std::size_t kLocalBesideWorkers = 2;

/// A longer source takes so long that a build's fixed time, which is much greater on PoCL, does not matter.
std::size_t longest_in_pack(const opencl::Device& device) { return device.target.needs_dry_run ? 30'000 : 8'000; }

/// How many lanes compile in this process, and how many in their workers.
struct Staffing {
  std::size_t local;
  std::size_t workers;
};

/// `costs` are those of the builds that compile. Where the cache `is_shared`, other threads may be launching.
Staffing staffing_for(const opencl::Device& device, std::size_t width, const std::vector<std::size_t>& costs,
                      bool is_shared) {
  // PoCL holds up every launch of a process while it compiles there.
  if (device.target.needs_dry_run) return {0, width};
  // Other drivers let threads overlap only in part. A worker is slow to start, and slower beside others.
  const std::size_t longest = costs.empty() ? 0 : std::ranges::max(costs);
  const std::size_t rest = std::accumulate(costs.begin(), costs.end(), std::size_t{0}) - longest;
  const std::size_t worth_starting = 1 + rest / std::max(longest, kCostOfWorker);
  // NVIDIA's driver holds up launches too, for a part of each compile.
  if (is_shared) return {0, std::min(width, worth_starting + 1)};
  if (rest < 2 * kCostOfWorker || width <= kLocalBesideWorkers) return {width, 0};
  return {kLocalBesideWorkers, std::min(width - kLocalBesideWorkers, worth_starting)};
}

}  // namespace

void MissBuilder::build_pack(const std::vector<Kernel*>& pack, tune::Worker& worker, build::Pipeline::Options options) {
  build::LocalRunner local(queue_.beside());
  options.local = &local;
  build::Pipeline pipeline(queue_.device(), catalog_, worker, std::move(options));
  const auto problems = mapped(pack, [](const Kernel* kernel) { return kernel->problem; });
  std::vector<build::Built> built =
      pack.size() > 1 ? pipeline.build_packed(problems) : std::vector{pipeline.build(*problems[0])};
  counters_.add(pipeline.compiles());
  for (std::size_t i = 0; i < pack.size(); ++i) {
    programs_.keep(built[i]);
    pack[i]->built = {.config = built[i].config, .judge = built[i].judge, .is_stored = built[i].is_stored};
  }
}

void MissBuilder::build_claimed(const std::vector<Kernel*>& kernels, bool is_suspicious) {
  const opencl::Device& device = queue_.device();
  const auto has_binary = [this](const Hash& source) { return programs_.load(source).get() != nullptr; };
  std::int64_t largest = 0;
  for (const Kernel* kernel : kernels) largest = std::max(largest, kernel->problem->shape().bytes());
  const auto width = static_cast<std::size_t>(std::min(tune::most_workers(), tune::room_for_workers(device, largest)));
  std::vector<std::size_t> costs;
  const std::vector<bool> may_share = mapped(kernels, [&](const Kernel* kernel) {
    if (!may_compile_ || is_suspicious || !kernel->problem->is_generated() || has_binary(hash_of(kernel->source)))
      return false;
    costs.push_back(kCostOfBuild + kernel->source.text.size());
    return kernel->source.text.size() <= longest_in_pack(device) &&
           build::Pipeline::can_share(*kernel->problem, device, catalog_);
  });
  const Staffing staffing = staffing_for(device, width, costs, activity_.has_several_threads());
  const std::vector<std::vector<std::size_t>> packs =
      program::deal_into_packs(mapped(kernels, [](const Kernel* kernel) { return kernel->source; }), may_share, width);

  std::atomic<std::size_t> next = 0;
  const auto lane = [&](std::size_t number) -> Lanes::Job {
    return [&, prefers_worker = number >= staffing.local](tune::Worker& worker) {
      // Meanwhile this process takes the longest builds.
      if (prefers_worker && staffing.local > 0 && !worker.try_start()) return;
      for (std::size_t pack = next++; pack < packs.size(); pack = next++) {
        tune::throw_if_interrupted();
        build_pack(mapped(packs[pack], [&](std::size_t i) { return kernels[i]; }), worker,
                   {.prefers_worker = prefers_worker,
                    .has_binary = has_binary,
                    .is_hurried = true,
                    .may_compile = may_compile_,
                    .is_suspicious = is_suspicious});
      }
    };
  };
  lanes_.run(tabulated(std::min(staffing.local + staffing.workers, packs.size()), lane));
}

std::map<Hash, build::Built> MissBuilder::build(const std::vector<build::Problem*>& problems, bool is_suspicious) {
  std::map<Hash, Kernel> kernels;
  std::vector<Kernel*> left;
  for (const build::Problem* problem : problems) {
    if (kernels.contains(problem->key())) continue;
    const std::optional<store::Tuning> tuning = problem->stored_tuning(catalog_);
    Kernel& kernel = kernels[problem->key()] = {problem, {}};
    try {
      kernel.source = problem->program(tuning ? tuning->config : problem->default_config()).source;
    } catch (const Error&) {
      // The pipeline says why, or finds another configuration.
      kernel.source = {problem->key().hex(), ""};
    }
    left.push_back(&kernel);
  }
  while (!left.empty()) {
    // It waits for another thread only while it holds nothing, so two threads never wait for each other.
    std::list<KeyedMutex<Hash>::Lock> claims;
    std::vector<Kernel*> claimed;
    for (Kernel* kernel : std::exchange(left, {}))
      (claims.emplace_back(in_flight_, hash_of(kernel->source), std::try_to_lock).is_held() ? claimed : left)
          .push_back(kernel);
    if (claimed.empty()) claims.emplace_back(in_flight_, hash_of(left[0]->source));
    build_claimed(claimed, is_suspicious);
  }
  std::map<Hash, build::Built> built;
  for (auto& [key, kernel] : kernels) built[key] = std::move(kernel.built);
  return built;
}

}  // namespace fusion_cache::runtime
