#pragma once

#include "definition/definition.hpp"
#include "opencl/device.hpp"
#include "store/catalog.hpp"
#include "tune/workload.hpp"

namespace fusion_cache::tune {

/// One kernel to tune, in one variant, on one device. A configuration is known by its text.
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
  /// A tuning with nothing but what the problem is: its address, name and sizes.
  [[nodiscard]] const store::Tuning& identity() const { return identity_; }
  [[nodiscard]] Hash key() const { return identity_.address().key; }
  [[nodiscard]] Workload shape() const { return Workload::shaped(definition_->signature(), identity_.sizes); }
  /// Nothing where its winner is no longer a candidate.
  [[nodiscard]] std::optional<store::Tuning> stored_tuning(store::Catalog& catalog) const;
  /// Both ends of the bucket, and a prime size in it.
  [[nodiscard]] std::vector<std::vector<std::int64_t>> other_sizes() const;

  [[nodiscard]] virtual std::string default_config() const = 0;
  [[nodiscard]] virtual Candidates candidates() const = 0;
  /// Whether a stored configuration is still one of the candidates.
  [[nodiscard]] virtual bool knows(const std::string& config) const = 0;
  [[nodiscard]] virtual program::Program program(const std::string& config) const = 0;
  [[nodiscard]] virtual Workload workload(std::span<const std::int64_t> sizes, const RandomValues& values) const = 0;
  /// Whether it can be no faster than a copy of its tensors, and is usually not much slower.
  [[nodiscard]] virtual bool is_bound_by_memory() const = 0;
  /// Whether even one of its results takes the reference about a second or more.
  [[nodiscard]] virtual bool has_slow_reference() const { return false; }

 protected:
  Problem(definition::SharedDefinition definition, store::Tuning identity)
      : definition_(std::move(definition)), identity_(std::move(identity)) {}

 private:
  definition::SharedDefinition definition_;
  store::Tuning identity_;
};

std::unique_ptr<Problem> generated_problem(definition::SharedDefinition definition, store::Tuning identity,
                                           const program::Target& target);
std::unique_ptr<Problem> own_problem(definition::SharedDefinition definition, store::Tuning identity);

}  // namespace fusion_cache::tune
