#include <algorithm>

#include "base/collections.hpp"
#include "build/problem.hpp"

namespace fusion_cache::build {
namespace {

using definition::OwnKernel;
using Role = OwnKernel::Argument::Role;

using verify::TestCase;

/// Random integers may serve as indices, so they stay small.
constexpr std::int64_t kIntegerLimit = 256;

bool is_random(const OwnKernel::Argument& argument) {
  return (argument.role == Role::Input || argument.role == Role::InOut) && argument.sample.empty();
}

std::string written_out(const TestCase::Tensor& buffer) {
  const auto size = static_cast<std::size_t>(buffer.bytes());
  std::string bytes = buffer.pattern.empty() ? std::string(size, 0) : buffer.pattern;
  while (bytes.size() < size) bytes += bytes.substr(0, size - bytes.size());
  bytes.resize(size);
  return bytes;
}

class OwnProblem : public Problem {
 public:
  OwnProblem(definition::SharedDefinition kernel, store::Tuning tuning)
      : Problem(std::move(kernel), std::move(tuning)),
        template_(*definition().own_kernel()),
        kernel_(template_.description),
        space_(template_.space(identity().sizes)) {}

  [[nodiscard]] std::vector<std::string> first_configs(std::size_t count) const override {
    return tabulated(std::min(count, space_.size()), [&](std::size_t point) { return space_.text(point); });
  }
  [[nodiscard]] Candidates candidates() const override { return {space_}; }
  [[nodiscard]] bool knows(const std::string& config) const override { return space_.find({config})[0].has_value(); }
  [[nodiscard]] program::Program program(const std::string& config) const override {
    return template_.program(kernel_.entry, config);
  }
  [[nodiscard]] bool is_bound_by_memory() const override { return false; }

  [[nodiscard]] std::size_t random_inputs() const override {
    return static_cast<std::size_t>(std::ranges::count_if(kernel_.arguments, is_random));
  }

  [[nodiscard]] TestCase test_case(const Recipe& recipe) const override {
    const ir::Signature& signature = definition().signature();
    TestCase test = TestCase::shaped(signature, recipe.sizes);
    test.tolerance = kernel_.thresholds.empty() ? kernel_.tolerance : OwnKernel::kDefaultTolerance;
    for (const ir::ScalarType& scalar : signature.scalars) test.scalars.push_back(*scalar.default_value);
    std::size_t input = 0;
    std::size_t output = signature.inputs.size();
    std::size_t random = 0;
    for (std::uint32_t i = 0; i < kernel_.arguments.size(); ++i) {
      const OwnKernel::Argument& argument = kernel_.arguments[i];
      if (argument.role > Role::InOut) continue;
      TestCase::Tensor& buffer = test.tensors[argument.is_written() ? output++ : input++];
      buffer.expected = argument.expected;
      for (const definition::Threshold& threshold : kernel_.thresholds) {
        if (threshold.argument == i) buffer.threshold = threshold;
      }
      if (argument.role != Role::Output) buffer.pattern = argument.sample;
      if (!is_random(argument)) continue;
      verify::ValueRange range = random < recipe.ranges.size() ? recipe.ranges[random++] : verify::ValueRange{};
      range.integer_limit = std::min(range.integer_limit, kIntegerLimit);
      buffer.pattern =
          random_pattern(buffer.type, buffer.place.count(), recipe.seed * kernel_.arguments.size() + i, range);
    }
    const auto lacks_answer = [](const TestCase::Tensor& buffer) {
      return buffer.is_output && buffer.expected.empty();
    };
    if (definition().reference) {
      call_reference(test);
    } else if (std::ranges::any_of(test.tensors, lacks_answer)) {
      test.baseline = template_.program(kernel_.reference ? *kernel_.reference : kernel_.entry,
                                        recipe.baseline.empty() ? default_config() : recipe.baseline);
    }
    return test;
  }

 private:
  void call_reference(TestCase& test) const {
    std::vector<std::string> contents;
    contents.reserve(test.tensors.size());
    std::vector<std::span<const std::byte>> inputs;
    std::vector<std::span<std::byte>> outputs;
    for (TestCase::Tensor& buffer : test.tensors) {
      if (buffer.is_output) {
        outputs.push_back(std::as_writable_bytes(std::span(buffer.expected = written_out(buffer))));
      } else {
        inputs.push_back(std::as_bytes(std::span(contents.emplace_back(written_out(buffer)))));
      }
    }
    definition().reference(inputs, outputs, test.sizes);
  }

  const definition::KernelTemplate& template_;
  const OwnKernel& kernel_;
  search::Space space_;
};

}  // namespace

std::unique_ptr<Problem> own_problem(definition::SharedDefinition definition, store::Tuning identity) {
  return std::make_unique<OwnProblem>(std::move(definition), std::move(identity));
}

}  // namespace fusion_cache::build
