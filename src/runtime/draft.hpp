#pragma once

#include "build/pipeline.hpp"
#include "plan/partition.hpp"
#include "store/catalog.hpp"

namespace fusion_cache::runtime {

/// A fusion at some sizes, in one layout.
struct Case {
  definition::SharedDefinition definition;
  std::vector<std::int64_t> sizes;
  plan::Variant variant;

  static Case of(definition::SharedDefinition definition, std::vector<std::int64_t> sizes, bool dense = true);
  /// "gelu T=128".
  [[nodiscard]] std::string label() const;
  /// The variants that can serve it, the fastest first.
  [[nodiscard]] std::vector<plan::Variant> usable_variants() const;
  // Each stores the definition and the request.
  void record_launch(store::Store& store) const;
  void record_warm(store::Store& store) const;
};

/// A plan with nothing but its address.
store::Plan plan_key(const Hash& fusion, const plan::Variant& variant, const opencl::Device& device);

/// Equal kernels are one problem, whichever fusions they come from.
using Problems = std::map<std::pair<Hash, plan::Variant>, std::unique_ptr<build::Problem>>;

/// A case cut into kernels, whose configurations are still open.
class Draft {
 public:
  Draft(const Case& wanted, const opencl::Device& device, Problems& problems);

  [[nodiscard]] std::vector<build::Problem*> problems() const;
  /// `built` is by the problems' keys.
  [[nodiscard]] store::Plan finish(const std::map<Hash, build::Built>& built, store::Catalog& catalog) const;

 private:
  struct Part {
    build::Problem* problem;
    plan::Wiring wiring;
    ir::Shape symbols;  // each of the kernel's, in terms of the fusion's
  };

  static store::PlanStep step_of(const Part& part, const std::string& config);

  store::Plan plan_;
  std::vector<Part> parts_;
};

}  // namespace fusion_cache::runtime
