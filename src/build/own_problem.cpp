#include <algorithm>

#include "build/own_data.hpp"

namespace fusion_cache::build {
namespace {

using definition::OwnKernel;

class OwnProblem : public Problem {
 public:
  OwnProblem(definition::SharedDefinition kernel, store::Tuning tuning)
      : Problem(std::move(kernel), std::move(tuning)),
        template_(*definition().own_kernel()),
        kernel_(template_.description),
        space_(template_.space(identity().sizes)) {}

  [[nodiscard]] std::size_t config_count() const override { return space_.size(); }
  [[nodiscard]] std::string config(std::size_t position) const override { return space_.text(position); }
  [[nodiscard]] Candidates candidates() const override { return {space_}; }
  [[nodiscard]] bool knows(const std::string& config) const override { return space_.find({config})[0].has_value(); }
  [[nodiscard]] program::Program program(const std::string& config) const override {
    return template_.program(kernel_.entry, config);
  }
  [[nodiscard]] bool is_bound_by_memory() const override { return false; }

  [[nodiscard]] std::size_t random_inputs() const override {
    return static_cast<std::size_t>(std::ranges::count_if(kernel_.arguments, &OwnKernel::Argument::is_random));
  }

  [[nodiscard]] verify::TestCase test_case(const Recipe& recipe) const override {
    verify::TestCase test = own_data(definition(), recipe);
    const auto lacks_answer = [](const verify::TestCase::Tensor& buffer) {
      return buffer.is_output && buffer.is_compared && buffer.expected.empty();
    };
    if (definition().reference) {
      call_reference(definition(), test);
    } else if (std::ranges::any_of(test.tensors, lacks_answer)) {
      test.baseline = template_.program(kernel_.reference ? *kernel_.reference : kernel_.entry,
                                        recipe.baseline.empty() ? default_config() : recipe.baseline);
    }
    return test;
  }

 private:
  const definition::KernelTemplate& template_;
  const OwnKernel& kernel_;
  search::Space space_;
};

}  // namespace

std::unique_ptr<Problem> own_problem(definition::SharedDefinition definition, store::Tuning identity) {
  return std::make_unique<OwnProblem>(std::move(definition), std::move(identity));
}

}  // namespace fusion_cache::build
