#include <algorithm>

#include "tune/problem.hpp"

namespace fusion_cache::tune {
namespace {

using definition::OwnKernel;
using Role = OwnKernel::Argument::Role;

std::string written_out(const Workload::Buffer& buffer) {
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

  [[nodiscard]] std::string default_config() const override { return space_.text(0); }
  [[nodiscard]] Candidates candidates() const override { return {space_}; }
  [[nodiscard]] bool knows(const std::string& config) const override { return space_.find({config})[0].has_value(); }
  [[nodiscard]] program::Program program(const std::string& config) const override {
    return template_.program(kernel_.entry, config);
  }
  [[nodiscard]] bool is_bound_by_memory() const override { return false; }

  [[nodiscard]] Workload workload(std::span<const std::int64_t> sizes, const RandomValues& values) const override {
    const ir::Signature& signature = definition().signature();
    Workload workload = Workload::shaped(signature, sizes);
    workload.tolerance = kernel_.tolerance;
    for (const ir::ScalarType& scalar : signature.scalars) workload.scalars.push_back(*scalar.default_value);
    std::size_t input = 0;
    std::size_t output = signature.inputs.size();
    for (const OwnKernel::Argument& argument : kernel_.arguments) {
      if (argument.role > Role::InOut) continue;
      Workload::Buffer& buffer = workload.buffers[argument.is_written() ? output++ : input++];
      buffer.expected = argument.expected;
      if (argument.role == Role::Output) continue;
      buffer.pattern = argument.sample.empty() ? random_pattern(buffer.type, buffer.elements, input + output, values)
                                               : argument.sample;
    }
    if (definition().reference) {
      call_reference(workload, sizes);
    } else if (std::ranges::any_of(workload.buffers, [](const Workload::Buffer& buffer) {
                 return buffer.is_output && buffer.expected.empty();
               })) {
      workload.baseline = template_.program(kernel_.reference ? *kernel_.reference : kernel_.entry, default_config());
    }
    return workload;
  }

 private:
  void call_reference(Workload& workload, std::span<const std::int64_t> sizes) const {
    std::vector<std::string> contents;
    contents.reserve(workload.buffers.size());
    std::vector<std::span<const std::byte>> inputs;
    std::vector<std::span<std::byte>> outputs;
    for (Workload::Buffer& buffer : workload.buffers) {
      if (buffer.is_output) {
        outputs.push_back(std::as_writable_bytes(std::span(buffer.expected = written_out(buffer))));
      } else {
        inputs.push_back(std::as_bytes(std::span(contents.emplace_back(written_out(buffer)))));
      }
    }
    definition().reference(inputs, outputs, sizes);
  }

  const definition::KernelTemplate& template_;
  const OwnKernel& kernel_;
  search::Space space_;
};

}  // namespace

std::unique_ptr<Problem> own_problem(definition::SharedDefinition definition, store::Tuning identity) {
  return std::make_unique<OwnProblem>(std::move(definition), std::move(identity));
}

}  // namespace fusion_cache::tune
