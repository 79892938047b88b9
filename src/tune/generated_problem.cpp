#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "reference/evaluator.hpp"
#include "tune/problem.hpp"

namespace fusion_cache::tune {
namespace {

/// Configurations that the rules of thumb put further than this behind the default are not worth a trial.
constexpr double kHopelessPenalty = 4.5;
constexpr std::int64_t kRunLength = 48;
constexpr std::int64_t kRandomRuns = 40;
/// Past this many evaluated elements, only the first and last element of each output are still computed.
constexpr std::int64_t kReferenceWork = 3'000'000;

/// Where to sample an output: its ends, the ends of its first and last row, and random places.
std::vector<std::int64_t> sample_starts(std::int64_t count, std::int64_t row) {
  std::vector<std::int64_t> starts;
  Random random(static_cast<std::uint64_t>(count));
  for (std::int64_t first = 0; count <= kRunLength * kRandomRuns && first < count; first += kRunLength)
    starts.push_back(first);
  if (!starts.empty()) return starts;
  starts = {0, count - kRunLength, row - kRunLength / 2, count - row - kRunLength / 2};
  while (std::ssize(starts) < kRandomRuns) starts.push_back(random.between(0, count - kRunLength));
  return mapped(starts, [&](std::int64_t first) { return std::clamp<std::int64_t>(first, 0, count - kRunLength); });
}

class GeneratedProblem : public Problem {
 public:
  GeneratedProblem(definition::SharedDefinition kernel, store::Tuning tuning, const program::Target& target)
      : Problem(std::move(kernel), std::move(tuning)),
        spec_(definition().fusion()->descriptor, identity().variant, target),
        configs_(codegen::search_space(spec_)),
        rivals_(codegen::rivals(spec_)) {
    const double limit = configs_.front().penalty + kHopelessPenalty;
    std::erase_if(configs_, [&](const codegen::Config& config) { return config.penalty > limit; });
  }

  [[nodiscard]] std::string default_config() const override { return configs_.front().text(); }
  [[nodiscard]] bool knows(const std::string& config) const override { return find(config) != nullptr; }
  [[nodiscard]] bool is_bound_by_memory() const override { return spec_.domain().kind != plan::Domain::Kind::Product; }

  [[nodiscard]] bool has_slow_reference() const override {
    return spec_.domain().columns.evaluate(identity().sizes) > kReferenceWork;
  }

  [[nodiscard]] Candidates candidates() const override {
    const auto text = [](const codegen::Config& config) { return config.text(); };
    return {search::Space::of_texts(mapped(configs_, text)),
            mapped(configs_,
                   [&](const codegen::Config& config) {
                     return static_cast<float>(std::max(config.penalty - configs_.front().penalty, 0.0));
                   }),
            mapped(rivals_, text)};
  }

  [[nodiscard]] program::Program program(const std::string& config) const override {
    const codegen::Config* found = find(config);
    if (found == nullptr) refuse("'{}' is not a configuration of {}", config, identity().name);
    return codegen::generate(spec_, *found);
  }

  [[nodiscard]] Workload workload(std::span<const std::int64_t> sizes, const RandomValues& values) const override {
    const ir::Descriptor& kernel = spec_.descriptor;
    Workload workload = Workload::shaped(definition().signature(), sizes);
    RandomValues suited = values;
    for (const ir::Node& node : kernel.nodes) {
      if (node.op == ir::Op::Take)
        suited.integer_limit = std::max(suited.integer_limit, kernel.operand(node).shape[node.axis()].evaluate(sizes));
    }
    std::vector<std::string> contents;
    auto buffer = workload.buffers.begin();
    for (std::uint32_t i = 0; i < kernel.parameter_count; ++i) {
      const DType type = kernel.nodes[i].type;
      if (kernel.nodes[i].op == ir::Op::Tensor) {
        buffer->pattern = contents.emplace_back(random_pattern(type, buffer->elements, i, suited));
        ++buffer;
      } else {
        workload.scalars.push_back(
            ir::load_element(contents.emplace_back(random_pattern(type, 1, i, {0.5, 7})).data(), type));
      }
    }
    reference::Evaluator evaluator(kernel, {sizes.begin(), sizes.end()}, {contents.begin(), contents.end()});
    for (std::size_t which = 0; which < kernel.outputs.size(); ++which, ++buffer) {
      const ir::Shape& shape = kernel.output(which).shape;
      buffer->samples = sample(evaluator, which, buffer->elements, shape.empty() ? 1 : shape.back().evaluate(sizes));
    }
    return workload;
  }

 private:
  [[nodiscard]] const codegen::Config* find(const std::string& text) const {
    codegen::Config wanted;
    for (const auto& [name, value] : search::settings_of(text)) {
      if (name == "family") wanted.family = value;
      if (const auto number = parse_number<std::int64_t>(value)) wanted.values[name] = *number;
    }
    for (const auto* configs : {&configs_, &rivals_}) {
      for (const codegen::Config& config : *configs) {
        if (config.family == wanted.family && config.values == wanted.values) return &config;
      }
    }
    return nullptr;
  }

  static std::vector<Workload::Sample> sample(reference::Evaluator& evaluator, std::size_t which, std::int64_t count,
                                              std::int64_t row) {
    if (count == 0) return {};
    const std::int64_t limit = evaluator.work() + kReferenceWork;
    std::vector<Workload::Sample> samples{{0, {evaluator.output(which, 0)}},
                                          {count - 1, {evaluator.output(which, count - 1)}}};
    for (const std::int64_t first : sample_starts(count, row)) {
      Workload::Sample run{first, {}};
      for (std::int64_t i = first; i < std::min(first + kRunLength, count) && evaluator.work() < limit; ++i)
        run.values.push_back(evaluator.output(which, i));
      if (!run.values.empty()) samples.push_back(std::move(run));
    }
    return samples;
  }

  codegen::KernelSpec spec_;
  std::vector<codegen::Config> configs_;
  std::vector<codegen::Config> rivals_;
};

}  // namespace

std::unique_ptr<Problem> generated_problem(definition::SharedDefinition definition, store::Tuning identity,
                                           const program::Target& target) {
  return std::make_unique<GeneratedProblem>(std::move(definition), std::move(identity), target);
}

}  // namespace fusion_cache::tune
