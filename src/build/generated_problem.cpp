#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "build/problem.hpp"
#include "codegen/generator.hpp"

namespace fusion_cache::build {
namespace {

/// Configurations that the rules of thumb put further than this behind the default are not worth a trial.
constexpr double kHopelessPenalty = 4.5;
constexpr std::int64_t kLongestQuickRow = 3'000'000;
/// Scalars are often rates or scales, so they are positive unless the range is chosen otherwise.
constexpr verify::ValueRange kScalars{0.5, 2, 7};
/// Integers near the middle of a byte leave room for spikes on both sides.
constexpr std::int64_t kLeastQuietInteger = 16;
constexpr std::int64_t kQuietIntegerLimit = 48;

class GeneratedProblem : public Problem {
 public:
  GeneratedProblem(definition::SharedDefinition kernel, store::Tuning tuning, const program::Target& target)
      : Problem(std::move(kernel), std::move(tuning)),
        spec_(definition().fusion()->descriptor, identity().variant, target),
        configs_(codegen::search_space(spec_)),
        rivals_(codegen::rivals(spec_)) {
    set_families(codegen::family_versions(spec_, configs_));
  }

  [[nodiscard]] std::size_t config_count() const override { return configs_.size(); }
  [[nodiscard]] std::string config(std::size_t position) const override { return configs_.at(position).text(); }
  /// A driver that fails at one configuration of a family may fail at all, so each family's best comes early.
  [[nodiscard]] std::vector<std::string> leading_configs() const override {
    std::vector<std::string> texts = first_configs(2);
    std::vector<std::string> families;
    for (const codegen::Config& config : configs_) {
      if (!contains(families, config.family)) intern(texts, config.text());
      intern(families, config.family);
    }
    for (const std::string& text : first_configs(kLeadingConfigs)) intern(texts, text);
    return texts;
  }
  [[nodiscard]] bool knows(const std::string& config) const override { return find(config) != nullptr; }
  [[nodiscard]] bool is_bound_by_memory() const override {
    return !attends() && spec_.domain().kind != plan::Domain::Kind::Product;
  }

  [[nodiscard]] bool has_slow_reference() const override {
    return (attends() ? elements_of_keys(identity().sizes) : spec_.domain().columns.evaluate(identity().sizes)) >
           kLongestQuickRow;
  }
  [[nodiscard]] bool reduces() const override { return attends() || spec_.domain().kind == plan::Domain::Kind::Reduce; }
  [[nodiscard]] std::size_t random_inputs() const override { return spec_.descriptor.parameter_count; }

  [[nodiscard]] Candidates candidates() const override {
    const auto text = [](const codegen::Config& config) { return config.text(); };
    const double best = configs_.front().penalty;
    const std::span hopeful(configs_.begin(),
                            std::ranges::upper_bound(configs_, best + kHopelessPenalty, {}, &codegen::Config::penalty));
    return {search::Space::of_texts(mapped(hopeful, text)),
            mapped(hopeful, [&](const codegen::Config& config) { return static_cast<float>(config.penalty - best); }),
            mapped(rivals_, text)};
  }

  [[nodiscard]] program::Program program(const std::string& config) const override {
    const codegen::Config* found = find(config);
    if (found == nullptr) refuse("'{}' is not a configuration of {}", config, identity().name);
    return codegen::generate(spec_, *found);
  }

  [[nodiscard]] verify::TestCase test_case(const Recipe& recipe) const override {
    // The highest spikes that leave the results finite.
    for (double height = 4096;; height /= 16) {
      verify::TestCase test = filled(recipe, height);
      // The first and the last result of an attention each read all the keys of a batch, through a view or two.
      add_answers(test, spec_.descriptor, recipe.work + (attends() ? 5 * elements_of_keys(recipe.sizes) : 0),
                  recipe.seed);
      if (recipe.spikes == verify::Spikes::None || height == 1 || has_slow_reference() || has_finite_ends(test))
        return test;
    }
  }

 private:
  [[nodiscard]] bool attends() const { return spec_.domain().kind == plan::Domain::Kind::Attention; }
  [[nodiscard]] std::int64_t elements_of_keys(const std::vector<std::int64_t>& sizes) const {
    return (spec_.domain().keys * spec_.domain().depth).evaluate(sizes);
  }

  [[nodiscard]] verify::TestCase filled(const Recipe& recipe, double spike_height) const {
    const ir::Descriptor& kernel = spec_.descriptor;
    verify::TestCase test =
        verify::TestCase::shaped(definition().signature(), recipe.sizes, recipe.layout, identity().variant);
    test.descriptor = kernel.encoded();
    std::int64_t longest_table = 0;
    for (const ir::Node& node : kernel.nodes) {
      if (node.op == ir::Op::Take)
        longest_table = std::max(longest_table, kernel.operand(node).shape[node.axis()].evaluate(recipe.sizes));
    }
    auto input = test.tensors.begin();
    for (std::uint32_t i = 0; i < kernel.parameter_count; ++i) {
      const DType type = kernel.nodes[i].type;
      const std::uint64_t seed = recipe.seed * kernel.parameter_count + i;
      verify::ValueRange range = i < recipe.ranges.size() ? recipe.ranges[i] : verify::ValueRange{};
      if (kernel.nodes[i].op == ir::Op::Scalar) {
        // One value decides much, so it stays the one that the ranges were chosen with.
        const std::string value = verify::random_pattern(type, 1, i, range == verify::ValueRange{} ? kScalars : range);
        test.scalars.push_back(ir::load_element(value.data(), type));
        continue;
      }
      // With wider scores, a few keys decide each row, and its result is not lost among the roundings of all the
      // weights.
      if (attends() && range == verify::ValueRange{}) range = {2 * range.low, 2 * range.high, range.integer_limit};
      if (recipe.spikes != verify::Spikes::None)
        range = {range.low, range.high, kQuietIntegerLimit, kLeastQuietInteger};
      if (longest_table > 0) range = {range.low, range.high, std::max(range.integer_limit, longest_table)};
      input->pattern = random_pattern(type, input->place.end + 1, seed, range);
      add_spikes(*input++, recipe.spikes, range, spike_height);
    }
    return test;
  }

  static bool has_finite_ends(const verify::TestCase& test) {
    return std::ranges::all_of(test.tensors, [](const verify::TestCase::Tensor& tensor) {
      return std::ranges::all_of(std::span(tensor.samples).first(std::min<std::size_t>(tensor.samples.size(), 2)),
                                 [&](const verify::TestCase::Sample& end) {
                                   return std::isfinite(end.values[0].value.as_double(tensor.type)) &&
                                          std::isfinite(end.values[0].error);
                                 });
    });
  }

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

  codegen::KernelSpec spec_;
  std::vector<codegen::Config> configs_;
  std::vector<codegen::Config> rivals_;
};

}  // namespace

std::unique_ptr<Problem> generated_problem(definition::SharedDefinition definition, store::Tuning identity,
                                           const program::Target& target) {
  return std::make_unique<GeneratedProblem>(std::move(definition), std::move(identity), target);
}

}  // namespace fusion_cache::build
