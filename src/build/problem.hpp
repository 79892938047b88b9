#pragma once

#include "definition/definition.hpp"
#include "opencl/device.hpp"
#include "store/catalog.hpp"
#include "verify/answers.hpp"

namespace fusion_cache::build {

/// What the kernel's results are compared with, as far as the definition at hand allows.
store::Judge judge_of(const definition::Definition& definition);
/// What a verdict would now be stamped with.
store::Provenance provenance_of(const opencl::Device& device, const store::Judge& judge);

/// How to make one test case.
struct Recipe {
  std::vector<std::int64_t> sizes;
  verify::Layout layout = verify::Layout::Plain;
  std::vector<verify::ValueRange> ranges = {};  ///< for each random input
  std::uint64_t seed = 0;
  verify::Spikes spikes = verify::Spikes::None;
  std::int64_t work = 0;      ///< that the evaluator may spend on each output
  std::string baseline = {};  ///< the configuration to trust where there is no other judge; else the default
};

/// One kernel to build, in one variant, on one device. A configuration is known by its text.
class Problem {
 public:
  struct Candidates {
    search::Space space;
    std::vector<float> prior = {};         ///< where there is one, the points are in its order
    std::vector<std::string> rivals = {};  ///< calls of CLBlast
  };

  /// `definition` is a single kernel: one that the planner cut, or a hand-written one.
  static std::unique_ptr<Problem> make(definition::SharedDefinition definition, plan::Variant variant,
                                       std::vector<std::int64_t> sizes, const opencl::Device& device, std::string name);
  virtual ~Problem() = default;

  [[nodiscard]] const definition::Definition& definition() const { return *definition_; }
  [[nodiscard]] const definition::SharedDefinition& shared_definition() const { return definition_; }
  [[nodiscard]] bool is_generated() const { return definition_->fusion() != nullptr; }
  /// A tuning with nothing but what the problem is: its address, name, sizes and provenance.
  [[nodiscard]] const store::Tuning& identity() const { return identity_; }
  [[nodiscard]] const store::Provenance& provenance() const { return identity_.verified; }
  [[nodiscard]] Hash key() const { return identity_.address().key; }
  /// Its tensors, without contents.
  [[nodiscard]] verify::TestCase shape() const {
    return verify::TestCase::shaped(definition_->signature(), identity_.sizes);
  }

  /// Nothing where its winner is no longer a candidate. It may be one that is stored under a former key of the device.
  [[nodiscard]] std::optional<store::Tuning> stored_tuning(store::Catalog& catalog) const;
  /// Takes the sizes at which its bucket was timed before, so that new times can be compared with the stored ones.
  void adopt_stored_sizes(store::Catalog& catalog);
  /// A prime size in the bucket, and both its ends.
  [[nodiscard]] std::vector<std::vector<std::int64_t>> other_sizes() const;
  /// Up to 64 sizes in the bucket, which between them end each axis at every place in a tile or an unrolled loop.
  [[nodiscard]] std::vector<std::vector<std::int64_t>> edge_sizes() const;

  [[nodiscard]] virtual std::size_t config_count() const = 0;
  /// In its own order of preference. The first is the default.
  [[nodiscard]] virtual std::string config(std::size_t position) const = 0;
  [[nodiscard]] std::vector<std::string> first_configs(std::size_t count) const;
  [[nodiscard]] std::string default_config() const { return config(0); }
  /// What the kernel's own file allows a search.
  [[nodiscard]] std::size_t most_trials() const;
  /// The first few whose groups have at most this many work-items.
  [[nodiscard]] std::vector<std::string> configs_within(std::int64_t group_limit) const;
  /// The default, and the few that are the most likely to work or to win in its place.
  [[nodiscard]] virtual std::vector<std::string> leading_configs() const { return first_configs(kLeadingConfigs); }
  [[nodiscard]] virtual Candidates candidates() const = 0;
  /// Whether a stored configuration is still one of the candidates.
  [[nodiscard]] virtual bool knows(const std::string& config) const = 0;
  [[nodiscard]] virtual program::Program program(const std::string& config) const = 0;

  [[nodiscard]] virtual std::size_t random_inputs() const = 0;
  [[nodiscard]] virtual verify::TestCase test_case(const Recipe& recipe) const = 0;
  /// Whether it can be no faster than a copy of its tensors, and is usually not much slower.
  [[nodiscard]] virtual bool is_bound_by_memory() const = 0;
  /// Whether a result depends on a whole row, of which random data can hide an element.
  [[nodiscard]] virtual bool reduces() const { return false; }
  /// Whether even one of its results takes the evaluator about a second or more.
  [[nodiscard]] virtual bool has_slow_reference() const { return false; }

 protected:
  static constexpr std::size_t kLeadingConfigs = 4;

  Problem(definition::SharedDefinition definition, store::Tuning identity)
      : definition_(std::move(definition)), identity_(std::move(identity)) {}
  void set_families(std::vector<std::string> families) { identity_.families = std::move(families); }

 private:
  [[nodiscard]] bool covers(const std::vector<std::int64_t>& sizes) const;

  [[nodiscard]] std::optional<store::Tuning> find_tuning(store::Catalog& catalog) const;

  definition::SharedDefinition definition_;
  store::Tuning identity_;
  std::string former_model_;
};

std::unique_ptr<Problem> generated_problem(definition::SharedDefinition definition, store::Tuning identity,
                                           const program::Target& target);
std::unique_ptr<Problem> own_problem(definition::SharedDefinition definition, store::Tuning identity);

}  // namespace fusion_cache::build
