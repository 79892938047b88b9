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
  /// The same with these layouts, for each tensor.
  [[nodiscard]] Case laid_out(std::span<const plan::Layout> layouts) const;
  /// The same for any slices of larger tensors whose rows are whole aligned vectors, and any layout of the rest.
  [[nodiscard]] Case pitched() const;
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

/// The planner's two ways to cut a fusion. Most fusions are cut alike in both.
enum class Cut : std::uint8_t { Fused, Plain };

/// A case cut into kernels, whose configurations are still open.
class Draft {
 public:
  Draft(const Case& wanted, const opencl::Device& device, Problems& problems, Cut cut = Cut::Fused);
  /// The fused cut, unless the stored tunings favour the plain one.
  static Draft preferred(const Case& wanted, const opencl::Device& device, Problems& problems, store::Catalog& catalog);

  [[nodiscard]] std::vector<build::Problem*> problems() const;
  /// Whether the plain cut is another one, which can stand in for this.
  [[nodiscard]] bool has_fallback() const { return has_fallback_; }
  /// Whether it also stores so little that it might be faster.
  [[nodiscard]] bool has_contender() const { return has_contender_; }
  [[nodiscard]] bool has_attention() const { return has_attention_; }
  /// How many of the first problems run only once for a model's weights.
  [[nodiscard]] std::size_t prepared_steps() const { return plan_.prepared_steps; }
  /// `built` is by the problems' keys.
  [[nodiscard]] store::Plan finish(const std::map<Hash, build::Built>& built, store::Catalog& catalog) const;

 private:
  struct Part {
    build::Problem* problem;
    plan::Wiring wiring;
    ir::Shape symbols;  // each of the kernel's, in terms of the fusion's
  };

  static store::PlanStep step_of(const Part& part, const std::string& config);
  /// 0 unless every kernel is tuned.
  [[nodiscard]] double tuned_ns(store::Catalog& catalog) const;

  bool has_fallback_ = false;
  bool has_contender_ = false;
  bool has_attention_ = false;
  store::Plan plan_;
  std::vector<Part> parts_;
};

}  // namespace fusion_cache::runtime
