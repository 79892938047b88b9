#include "build/own_data.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/random.hpp"

namespace fusion_cache::build {
namespace {

using Argument = definition::OwnKernel::Argument;
using verify::TestCase;

/// Random integers may serve as indices, so they stay small.
constexpr std::int64_t kIntegerLimit = 256;

std::string written_out(const TestCase::Tensor& buffer) {
  const auto size = static_cast<std::size_t>(buffer.bytes());
  std::string bytes = buffer.pattern.empty() ? std::string(size, 0) : buffer.pattern;
  while (bytes.size() < size) bytes += bytes.substr(0, size - bytes.size());
  bytes.resize(size);
  return bytes;
}

verify::ValueRange range_for(const Argument& argument, DType type, verify::ValueRange chosen) {
  // Rounding to the type must not reach the limit.
  const double short_of_limit = ir::is_narrow_float(type) ? 1 - 0x1p-8 : 1 - 0x1p-23;
  if (const std::optional<double> limit = argument.draw.limit) {
    const double most = ir::is_integer(type) ? std::min(static_cast<double>(ir::greatest_value(type)) + 1, 0x1p62) : 2;
    return {0, *limit * short_of_limit, static_cast<std::int64_t>(std::min(std::ceil(*limit), most))};
  }
  const bool is_fraction = argument.details.image && argument.details.image->is_normalized();
  chosen.integer_limit = is_fraction ? static_cast<std::int64_t>(ir::greatest_value(type)) + 1
                                     : std::min(chosen.integer_limit, kIntegerLimit);
  return chosen;
}

std::string random_contents(const Argument& argument, const TestCase::Tensor& buffer, std::uint64_t seed,
                            const verify::ValueRange& chosen) {
  constexpr std::int64_t kMostStructs = 4093;
  if (buffer.members.empty())
    return random_pattern(buffer.type, buffer.place.count(), seed, range_for(argument, buffer.type, chosen));
  const std::int64_t count =
      std::clamp<std::int64_t>(buffer.place.count() / buffer.place.shape.back(), 1, kMostStructs);
  const auto stride = static_cast<std::size_t>(buffer.place.shape.back()) * size_of(buffer.type);
  std::string structs(static_cast<std::size_t>(count) * stride, 0);
  for (const auto& [name, type, offset, lanes] : buffer.members) {
    const std::string values =
        random_pattern(type, count * lanes, scramble(seed) + offset, range_for(argument, type, chosen));
    std::size_t next = 0;
    for (std::size_t start = offset; start < structs.size(); start += stride) {
      for (std::size_t at = start; at < start + lanes * size_of(type); ++at)
        structs[at] = values[next++ % values.size()];
    }
  }
  return structs;
}

void call_data(const definition::Definition& definition, TestCase& test) {
  std::vector<std::span<std::byte>> buffers;
  buffers.reserve(test.tensors.size());
  for (TestCase::Tensor& buffer : test.tensors)
    buffers.push_back(std::as_writable_bytes(std::span(buffer.pattern = written_out(buffer))));
  const std::size_t inputs = definition.signature().inputs.size();
  definition.data(std::span(buffers).first(inputs), std::span(buffers).subspan(inputs), test.sizes);
}

}  // namespace

TestCase own_data(const definition::Definition& definition, const Recipe& recipe) {
  const definition::KernelTemplate& parsed = *definition.own_kernel();
  const definition::OwnKernel& kernel = parsed.description;
  TestCase test = TestCase::shaped(definition.signature(), recipe.sizes);
  test.tolerance = kernel.thresholds.empty() ? kernel.tolerance : definition::OwnKernel::kDefaultTolerance;
  for (const ir::ScalarType& scalar : definition.signature().scalars) test.scalars.push_back(*scalar.default_value);
  // As in KTT, a file that gives answers says with them which outputs matter.
  const bool has_answers = std::ranges::any_of(kernel.arguments, &Argument::has_answer);
  const std::vector<std::size_t> positions = kernel.tensors();
  for (std::size_t i = 0, random = 0; i < kernel.arguments.size(); ++i) {
    const Argument& argument = kernel.arguments[i];
    if (!argument.is_tensor()) continue;
    const Argument::Details& details = argument.details;
    TestCase::Tensor& buffer = test.tensors[position_of(positions, i)];
    const auto contents = [&](const std::string& generator, const std::string& given) {
      return generator.empty() ? given : parsed.generate(argument, generator, buffer.place.count(), recipe.sizes);
    };
    buffer.image = details.image;
    buffer.members = details.members;
    buffer.is_compared = details.is_compared && has_answers == argument.has_answer();
    if (buffer.is_compared) buffer.expected = contents(details.expected_generator, argument.expected);
    for (const definition::Threshold& threshold : kernel.thresholds) {
      if (threshold.argument == i) buffer.threshold = threshold;
    }
    if (argument.role != Argument::Role::Output) buffer.pattern = contents(details.generator, argument.sample);
    if (!argument.is_random()) continue;
    // Two buffers with one seed hold the same values, as they do in KTT.
    const std::uint64_t seed =
        recipe.seed * kernel.arguments.size() + (argument.draw.seed != 0 ? argument.draw.seed : i);
    buffer.pattern = random_contents(argument, buffer, seed,
                                     random < recipe.ranges.size() ? recipe.ranges[random++] : verify::ValueRange{});
  }
  if (definition.data) call_data(definition, test);
  return test;
}

void call_reference(const definition::Definition& definition, TestCase& test) {
  std::vector<std::string> contents;
  contents.reserve(test.tensors.size());
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
  for (TestCase::Tensor& buffer : test.tensors) {
    std::string& bytes = buffer.is_output && buffer.is_compared ? buffer.expected : contents.emplace_back();
    bytes = written_out(buffer);
    if (buffer.is_output) outputs.push_back(std::as_writable_bytes(std::span(bytes)));
    if (!buffer.is_output) inputs.push_back(std::as_bytes(std::span(bytes)));
  }
  definition.reference(inputs, outputs, test.sizes);
}

}  // namespace fusion_cache::build
