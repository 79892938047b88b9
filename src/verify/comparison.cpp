#include "verify/comparison.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <queue>
#include <utility>

#include "base/statistics.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::verify {
namespace {

using Method = definition::Threshold::Method;

/// KTT's relative comparison lets a smaller difference pass, whatever the threshold.
constexpr double kNegligibleDifference = 1e-4;

double value_at(std::string_view bytes, std::size_t at, DType type) {
  return ir::load_element(&bytes[at], type).as_double(type);
}

/// The upper quartile of the finite magnitudes, from a sample.
double typical_magnitude(std::string_view bytes, DType type) {
  const std::size_t width = size_of(type);
  std::vector<double> magnitudes;
  for (std::size_t at = 0; at < bytes.size(); at += (bytes.size() / width / 1000 | 1U) * width) {
    if (std::isfinite(value_at(bytes, at, type))) magnitudes.push_back(std::abs(value_at(bytes, at, type)));
  }
  return quantile(magnitudes, 0.75);
}

double allowed_error(const TestCase::Tensor& output, double right, double typical, double tolerance) {
  if (!output.threshold) return tolerance * (std::abs(right) + typical);
  const double limit = output.threshold->limit;
  return output.threshold->method == Method::EachRelativeDifference
             ? std::max(limit * std::abs(right), kNegligibleDifference)
             : limit;
}

/// Two right kernels may round a pixel's channel to neighbouring integers.
bool is_within_a_step(const TestCase::Tensor& output, const char* actual, const char* right) {
  return output.image && output.image->is_normalized() && !(output.threshold && output.threshold->limit == 0) &&
         std::abs(ir::load_element(actual, output.type).bits - ir::load_element(right, output.type).bits) <= 1;
}

/// One member of each struct, side by side. `bytes` repeat through the tensor.
std::string member_of(const TestCase::Tensor& structs, const definition::Member& member, std::string_view bytes) {
  const auto stride = static_cast<std::size_t>(structs.place.shape.back()) * size_of(structs.type);
  const std::size_t width = member.count * size_of(member.type);
  std::string values;
  for (std::size_t start = member.offset; std::cmp_less(start, structs.bytes()); start += stride) {
    for (std::size_t at = start; at < start + width; ++at) values += bytes[at % bytes.size()];
  }
  return values;
}

TestCase::Tensor member_of(const TestCase::Tensor& structs, const definition::Member& member) {
  return {.name = structs.name + "." + member.name,
          .type = member.type,
          .expected = member_of(structs, member, structs.expected),
          .threshold = structs.threshold};
}

}  // namespace

std::optional<std::string> compare_element(const TestCase::Tensor& output, std::int64_t index, const char* actual,
                                           const reference::Estimate& right) {
  // Any byte but 0 reads as true, and poison must not.
  const DType type = output.type == DType::Bool ? DType::U8 : output.type;
  const ir::Number found = ir::load_element(actual, type);
  if (agrees(found, right, type)) return std::nullopt;
  return fmt::format("{}[{}] is {}, and should be {}", output.name, index, to_string(found, type),
                     to_string(right.value, type));
}

std::optional<std::string> compare_with_expected(const TestCase::Tensor& output, std::string_view actual,
                                                 double tolerance) {
  if (actual == output.expected) return std::nullopt;
  for (const definition::Member& member : output.members) {
    if (auto fault = compare_with_expected(member_of(output, member), member_of(output, member, actual), tolerance))
      return fault;
  }
  if (!output.members.empty()) return std::nullopt;
  const DType type = output.type == DType::Bool ? DType::U8 : output.type;
  const std::size_t width = size_of(type);
  const double typical = typical_magnitude(output.expected, type);
  double total = 0;
  for (std::size_t at = 0, wanted = 0; at < actual.size();
       at += width, wanted = wanted + width == output.expected.size() ? 0 : wanted + width) {
    if (is_within_a_step(output, &actual[at], &output.expected[wanted])) continue;
    reference::Estimate right{ir::load_element(&output.expected[wanted], type)};
    if (ir::is_float(type) && std::isfinite(right.value.real())) {
      right.error = allowed_error(output, right.value.real(), typical, tolerance);
      total += std::abs(value_at(actual, at, type) - right.value.real());
    }
    if (auto fault = compare_element(output, static_cast<std::int64_t>(at / width), &actual[at], right)) return fault;
  }
  if (!output.threshold || output.threshold->method != Method::SumOfDifferences || total <= output.threshold->limit)
    return std::nullopt;
  return fmt::format("the differences in {} add up to {:.6g}, and may add up to {}", output.name, total,
                     output.threshold->limit);
}

std::vector<std::int64_t> greatest_differences(DType type, std::string_view a, std::string_view b, std::size_t most) {
  constexpr std::size_t kBlockBytes = 256;
  using Difference = std::pair<double, std::int64_t>;
  const std::size_t width = size_of(type);
  const double typical = typical_magnitude(b, type);
  std::priority_queue<Difference, std::vector<Difference>, std::greater<>> greatest;
  for (std::size_t block = 0; block < a.size(); block += kBlockBytes) {
    if (a.substr(block, kBlockBytes) == b.substr(block, kBlockBytes)) continue;
    for (std::size_t at = block; at < std::min(block + kBlockBytes, a.size()); at += width) {
      const double x = value_at(a, at, type);
      const double y = value_at(b, at, type);
      if (std::memcmp(&a[at], &b[at], width) == 0 || (std::isnan(x) && std::isnan(y))) continue;
      double difference = x == y ? 0 : std::abs(x - y) / (std::abs(x) + std::abs(y) + typical);
      if (std::isnan(difference) || !ir::is_float(type)) difference = 1;
      if (greatest.size() == most && difference <= greatest.top().first) continue;
      greatest.emplace(difference, at / width);
      if (greatest.size() > most) greatest.pop();
    }
  }
  std::vector<std::int64_t> indices(greatest.size());
  for (; !greatest.empty(); greatest.pop()) indices[greatest.size() - 1] = greatest.top().second;
  return indices;
}

std::optional<double> evidence_of_change(const TestCase::Tensor& output, std::string_view before) {
  constexpr std::size_t kMostSamples = 4096;
  std::optional<double> least;
  for (const definition::Member& member : output.members) {
    if (const auto found = evidence_of_change(member_of(output, member), member_of(output, member, before)))
      least = std::min(least.value_or(1), *found);
  }
  if (!output.members.empty()) return least;
  const DType type = output.type;
  const std::string& after = output.expected;
  const std::size_t width = size_of(type);
  std::vector<std::size_t> changed;
  // Each time that there are too many, every other one is dropped, and later ones are taken as sparsely.
  for (std::size_t at = 0, seen = 0, step = 1; at < after.size(); at += width) {
    if (std::memcmp(&after[at], &before[at % before.size()], width) == 0 || seen++ % step != 0) continue;
    changed.push_back(at);
    if (changed.size() < kMostSamples) continue;
    for (std::size_t i = 0; i < kMostSamples / 2; ++i) changed[i] = changed[2 * i + i % 2];
    changed.resize(kMostSamples / 2);
    step = 2 * step + 1;
  }
  if (changed.empty()) return std::nullopt;
  std::vector<reference::Estimate> answers;
  answers.reserve(changed.size());
  for (const std::size_t at : changed) answers.push_back({ir::load_element(&after[at], type)});
  return evidence_of(answers, type);
}

}  // namespace fusion_cache::verify
