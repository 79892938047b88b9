#include "verify/answers.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/random.hpp"

namespace fusion_cache::verify {
namespace {

constexpr std::int64_t kRunLength = 48;
constexpr std::int64_t kRuns = 40;

/// Where to sample an output: its ends, the ends of its first and last row, and random places.
std::vector<std::int64_t> sample_starts(std::int64_t count, std::int64_t row, std::uint64_t seed) {
  if (count <= kRunLength * kRuns)
    return tabulated(divide_up(count, kRunLength), [](std::int64_t run) { return run * kRunLength; });
  std::vector<std::int64_t> starts{0, count - kRunLength, row - kRunLength / 2, count - row - kRunLength / 2};
  for (Random random(static_cast<std::uint64_t>(count) + seed); std::ssize(starts) < kRuns;)
    starts.push_back(random.between(0, count - kRunLength));
  return mapped(starts, [&](std::int64_t first) { return std::clamp<std::int64_t>(first, 0, count - kRunLength); });
}

/// `share` is between a half and 1, so that no two corners tie.
ir::Number spike_of(DType type, bool is_high, const ValueRange& range, double height, double share) {
  constexpr double kHighestInteger = 30000;
  double value = is_high ? range.high : range.low;
  if (ir::is_float(type)) {
    const double factor = 1 + (height - 1) * share;
    value = (value > 0) == is_high ? value * factor : value / factor;
  } else {
    const auto end = static_cast<double>(is_high ? ir::greatest_value(type) : ir::least_value(type));
    value = std::round(std::clamp(end, -kHighestInteger, kHighestInteger) * (0.9 + share / 10));
  }
  return ir::convert(ir::Number::of_real(value), DType::F64, type);
}

}  // namespace

void add_answers(TestCase& test, const ir::Descriptor& kernel, std::int64_t work, std::uint64_t seed) {
  reference::Evaluator evaluator = test.evaluator(kernel);
  for (std::size_t which = 0; which < kernel.outputs.size(); ++which) {
    TestCase::Tensor& output = test.tensors[test.tensors.size() - kernel.outputs.size() + which];
    const std::int64_t count = output.place.count();
    if (count == 0) continue;
    const std::int64_t limit = evaluator.work() + work;
    output.samples = {{0, {evaluator.output(which, 0)}}};
    if (count == 1) continue;
    output.samples.push_back({count - 1, {evaluator.output(which, count - 1)}});
    for (const std::int64_t first : sample_starts(count, output.place.shape.back(), seed)) {
      TestCase::Sample run{first, {}};
      for (std::int64_t i = first; i < std::min(first + kRunLength, count) && evaluator.work() < limit; ++i)
        run.values.push_back(evaluator.output(which, i));
      if (!run.values.empty()) output.samples.push_back(std::move(run));
    }
  }
}

double evidence_of(const TestCase& test) {
  double least = 1;
  for (const TestCase::Tensor& tensor : test.tensors) {
    std::vector<reference::Estimate> answers;
    for (const TestCase::Sample& sample : tensor.samples) append(answers, sample.values);
    least = std::min(least, evidence_of(answers, tensor.type));
  }
  return least;
}

void add_spikes(TestCase::Tensor& input, Spikes where, const ValueRange& range, double height) {
  if (where == Spikes::None || input.place.count() < 2) return;
  // Each corner's index, and whether it is an odd number of edges away from the first.
  std::vector<std::pair<std::int64_t, bool>> corners{{0, false}};
  std::int64_t stride = 1;
  for (std::size_t axis = input.place.shape.size(); axis-- > 0; stride *= input.place.shape[axis]) {
    if (input.place.shape[axis] == 1) continue;
    append(corners, mapped(corners, [&](const auto& corner) {
             return std::pair(corner.first + stride * (input.place.shape[axis] - 1), !corner.second);
           }));
  }
  // A bool can only stand out where all the others agree.
  if (input.type == DType::Bool) input.pattern.assign(input.pattern.size(), where == Spikes::HighAtEnd ? 0 : 1);
  for (std::size_t i = 0; i < corners.size(); ++i) {
    const double along = static_cast<double>(i) / static_cast<double>(corners.size() - 1);
    const bool is_high = (corners[i].second == corners.back().second) == (where == Spikes::HighAtEnd);
    const double share = where == Spikes::HighAtEnd ? 0.6 + 0.4 * along : 1 - 0.4 * along;
    input.spikes.push_back({corners[i].first, spike_of(input.type, is_high, range, height, share)});
  }
}

}  // namespace fusion_cache::verify
