#include "base/random.hpp"
#include "base/statistics.hpp"
#include "benchmarks.hpp"
#include "frontend/definitions.hpp"
#include "runtime/draft.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::bench {

Json fill_and_look_up(const std::string& cache, std::size_t entries) {
  constexpr std::size_t kTrials = 4;
  constexpr std::size_t kEntriesForEach = 6 + kTrials;
  std::vector<store::Address> plans;
  store::Catalog(cache, {}, store::print_warning, 0).write([&](store::Store& store) {
    for (std::size_t i = 0; i < entries / kEntriesForEach; ++i) {
      const std::string text = fmt::format("def f{0}(x: f32[64]): return x * {0}.5", i);
      const auto wanted = runtime::Case::of(frontend::parse_definitions(text, "f").at(0), {});
      const store::SourceRecord source{{text, ""}};
      const Hash code = source.address().owner;
      const store::Tuning tuning{wanted.definition->id(), wanted.variant, "device", 0, "f", {}, {}, "a=0", code, 1};
      const Hash key = tuning.address().key;
      const store::Plan plan{tuning.kernel, tuning.variant, "device", {}, {{tuning.kernel, key, "a=0", code, {}}},
                             {{}}};
      wanted.record_warm(store);
      store.put(source);
      store.put(tuning);
      store.put(plan);
      store.put(store::BinaryRecord{
          code, {{opencl::Format::Native, "", ""}, "", verify::random_pattern(DType::U8, 4000, i)}});
      for (std::size_t trial = 0; trial < kTrials; ++trial) store.put(store::Trial{key, fmt::format("a={}", trial)});
      plans.push_back(plan.address());
    }
  });
  std::vector<double> times;
  for (Random random(0); times.size() < 501 && !plans.empty();) {
    const Stopwatch clock;
    if (!store::Catalog(cache, {}, store::print_warning).find<store::Plan>(plans[random.below(plans.size())]))
      fail(ErrorKind::Storage, "a stored plan is missing");
    times.push_back(clock.milliseconds());
  }
  return {{"open_and_look_up_ms", median(times)}};
}

}  // namespace fusion_cache::bench
