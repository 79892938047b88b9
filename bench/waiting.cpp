// What a program feels of a miss, and of tuning behind it.

#include <numeric>
#include <random>
#include <thread>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/statistics.hpp"
#include "base/system.hpp"
#include "benchmarks.hpp"
#include "cases.hpp"
#include "fusion_cache/cache.hpp"

namespace fusion_cache::bench {
namespace {

using Seconds = std::chrono::duration<double>;

/// A fusion of `f32` tensors, with seeded inputs and room for its outputs.
class Work {
 public:
  Work(const opencl::Queue& queue, const runtime::Case& wanted)
      : queue_(&queue), fusion_(Fusion::deserialize(wanted.definition->encoded())) {
    Random random(0);
    const auto view_of = [&](const ir::TensorType& tensor) {
      if (tensor.type != DType::F32) refuse("{}: this benchmark takes only f32", tensor.name);
      const auto shape = mapped(tensor.shape, [&](const ir::Size& size) { return size.evaluate(wanted.sizes); });
      std::vector<float> values(std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
      for (float& value : values) value = static_cast<float>(random.uniform(-1, 1));
      bytes_ = std::ssize(values) * 4;
      buffers_.push_back(queue.upload({reinterpret_cast<const char*>(values.data()), values.size() * 4}));
      return TensorView{buffers_.back().get(), shape};
    };
    inputs_ = mapped(wanted.definition->signature().inputs, view_of);
    outputs_ = mapped(wanted.definition->signature().outputs, view_of);
  }

  [[nodiscard]] const Fusion& fusion() const { return fusion_; }

  /// In microseconds.
  struct Times {
    double call;
    double done;
  };

  Times launch(Cache& cache) const {
    opencl::Event done;
    const Stopwatch clock;
    cache.launch(fusion_, inputs_, outputs_, {.done = done.out()});
    const double call = clock.seconds();
    opencl::check(clWaitForEvents(1, std::array{done.get()}.data()), "waiting for a launch");
    return {call * 1e6, clock.seconds() * 1e6};
  }

  /// The last output. It is then overwritten, so that a launch that did nothing would show.
  [[nodiscard]] std::vector<float> take_result() const {
    const std::string bytes = queue_->read(buffers_.back().get(), 0, bytes_);
    queue_->repeat(buffers_.back().get(), bytes_, std::string(4096, '\xFF'));
    const auto* values = reinterpret_cast<const float*>(bytes.data());
    return {values, values + bytes.size() / 4};
  }

  /// The largest difference, as a share of the largest value. Fails unless that is only rounding.
  [[nodiscard]] double compare_result(const std::vector<float>& expected) const {
    constexpr double kTolerance = 1024 * 0x1p-24;
    const std::vector<float> actual = take_result();
    const double scale = std::abs(std::ranges::max(expected, {}, [](float value) { return std::abs(value); }));
    double worst = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double error = std::abs(actual[i] - expected[i]) / scale;
      if (!(error <= kTolerance)) fail(ErrorKind::Device, "{} gave {} for {}", fusion_.name(), actual[i], expected[i]);
      worst = std::max(worst, error);
    }
    return worst;
  }

 private:
  const opencl::Queue* queue_;
  Fusion fusion_;
  std::vector<opencl::Memory> buffers_;
  std::int64_t bytes_ = 0;  // of the last
  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
};

Work work_of(const opencl::Queue& queue, const std::string& text) {
  return {queue, runtime::Case::of(frontend::parse_definitions(text, "benchmark").at(0), {})};
}

Json percentiles(const std::vector<Work::Times>& all) {
  const auto calls = mapped(all, [](const Work::Times& times) { return times.call; });
  const auto dones = mapped(all, [](const Work::Times& times) { return times.done; });
  return {{"hits", all.size()},
          {"call_median_us", median(calls)},
          {"call_p99_us", quantile(calls, 0.99)},
          {"call_longest_us", quantile(calls, 1)},
          {"done_median_us", median(dones)},
          {"done_p99_us", quantile(dones, 0.99)}};
}

}  // namespace

Json hits_beside_misses(std::size_t threads, double pause_seconds) {
  constexpr int kRounds = 12;
  const opencl::Queue queue(opencl::select_device(""));
  const TemporaryFolder folder;
  Cache cache(queue.get(), {.path = folder.path() / "cache.db"});
  const auto works = tabulated(threads, [&](std::size_t /*thread*/) {
    return work_of(queue, "def f(x: f32[16, 64], b: f32[64]): return relu(x + b) * 2");
  });
  works[0].launch(cache);
  const std::vector<float> expected = works[0].take_result();

  const auto hit_during = [&](const std::function<void()>& other, std::vector<Work::Times>& all) {
    std::vector<std::vector<Work::Times>> samples(threads);
    {
      const auto hitters = tabulated(threads, [&](std::size_t i) {
        return std::jthread([&, i](const std::stop_token& stop) {
          for (; !stop.stop_requested(); std::this_thread::sleep_for(Seconds(pause_seconds)))
            samples[i].push_back(works[i].launch(cache));
        });
      });
      other();
    }
    for (const std::vector<Work::Times>& more : samples) append(all, more);
    for (const Work& work : works) static_cast<void>(work.compare_result(expected));
  };

  std::vector<Work::Times> usual;
  std::vector<Work::Times> beside;
  double missed_seconds = 0;
  for (int round = 0; round < kRounds; ++round) {
    // No driver may have these in its own cache.
    const Work missing = work_of(queue, fmt::format("def f(x: f32[64, 96], w: f32[96, 80]):\n"
                                                    "  return softmax(gelu(x @ w + {0}e-9) * {0}e-9)",
                                                    std::random_device()()));
    double seconds = 0;
    hit_during([&] { seconds = missing.launch(cache).done / 1e6; }, beside);
    hit_during([&] { std::this_thread::sleep_for(Seconds(seconds)); }, usual);
    missed_seconds += seconds;
  }
  Json result{{"device", queue.device().name},
              {"miss_ms", 1e3 * missed_seconds / kRounds},
              {"usual", percentiles(usual)},
              {"beside_a_miss", percentiles(beside)}};
  for (const std::string time : {"call", "done"}) {
    result[time + "_p99_ratio"] =
        result["beside_a_miss"][time + "_p99_us"].get<double>() / result["usual"][time + "_p99_us"].get<double>();
  }
  return result;
}

Json tuning_in_background(const std::string& file, double budget_seconds, double pause_seconds) {
  constexpr int kRounds = 201;
  const opencl::Queue queue(opencl::select_device(""));
  Json result{{"device", queue.device().name}};
  for (const runtime::Case& wanted : cases_of(file)) {
    const Work work(queue, wanted);
    Cache untuned(queue.get(), {.path = ""});
    work.launch(untuned);
    const std::vector<float> expected = work.take_result();

    Cache behind(queue.get(),
                 {.path = "", .on_miss = OnMiss::TuneInBackground, .tune_budget = Seconds(budget_seconds)});
    const Stopwatch clock;
    std::vector<double> meanwhile;
    double difference = 0;
    for (bool is_tuned = false; !is_tuned; is_tuned = behind.wait_for_background(Seconds(pause_seconds))) {
      meanwhile.push_back(work.launch(behind).done);
      difference = std::max(difference, work.compare_result(expected));
    }
    const double seconds = clock.seconds();

    Cache warmed(queue.get(), {.path = "", .on_miss = OnMiss::Tune, .tune_budget = Seconds(budget_seconds)});
    const std::array sides{&untuned, &behind, &warmed};
    std::array<std::vector<double>, sides.size()> times;
    for (Cache* side : sides) {
      work.launch(*side);
      difference = std::max(difference, work.compare_result(expected));
    }
    for (std::size_t turn = 0; turn < kRounds * sides.size(); ++turn) {
      const std::size_t side = (turn + turn / sides.size()) % sides.size();
      times.at(side).push_back(work.launch(*sides.at(side)).done);
    }
    result[wanted.label()] = {{"seconds", seconds},
                              {"launches", meanwhile.size()},
                              {"largest_difference", difference},
                              {"trials", behind.stats().trials},
                              {"warmed_trials", warmed.stats().trials},
                              {"untuned_us", median(times[0])},
                              {"meanwhile_us", median(meanwhile)},
                              {"final_us", median(times[1])},
                              {"warmed_us", median(times[2])},
                              {"ratio", median(times[1]) / median(times[2])}};
  }
  return result;
}

}  // namespace fusion_cache::bench
