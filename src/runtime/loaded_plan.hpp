#pragma once

#include "runtime/views.hpp"
#include "runtime/weights.hpp"

namespace fusion_cache::runtime {

/// What a loaded kernel is, for a profile. It does the plan's steps from `first` up to `end`.
struct KernelLabel {
  std::size_t first;
  std::size_t end;
  Hash kernel;
  Hash tuning;
  std::string config;
};

/// A plan with its programs built.
class LoadedPlan {
 public:
  /// Without its kernels.
  explicit LoadedPlan(const store::Plan& plan);

  /// Of those for the same first step, the one that was added first is preferred.
  void add(const store::Substitute& substitute, opencl::Executable kernel);
  /// Lists the kernels of a launch whose symbols start with these sizes. It leaves out the steps that prepare weights
  /// where those are `prepared`, and those that would copy what the `views`, if any, have in place.
  void choose(std::span<const std::int64_t> symbols, bool prepared, const Views* views,
              std::vector<opencl::Executable*>& kernels);
  /// For one that `choose` has listed.
  [[nodiscard]] const KernelLabel& label_of(const opencl::Executable& kernel) const;
  /// Whether a better judge is at hand than the one that accepted it, or it takes more of a model's inputs for weights
  /// than are. Neither is part of the ID. A plan of format 1 is trusted as it was.
  [[nodiscard]] bool needs_rebuilding_for(const definition::Definition& definition) const;
  /// Itself, or the last of its successors.
  LoadedPlan& latest() { return successor ? successor->latest() : *this; }

  plan::Variant variant;
  double time_ns;
  std::vector<opencl::Executable> steps;
  std::vector<KernelLabel> labels;  ///< of the steps
  std::vector<ir::Size> temporaries;
  std::vector<std::vector<std::uint32_t>> in_place;
  std::vector<std::vector<std::uint32_t>> in_place_by_copy;
  std::vector<std::uint32_t> appended;
  Preparation preparation;
  // The engine's lock guards these, and the launches of the kernels. The rest never changes once it is loaded.
  bool was_launched = false;
  bool was_reexamined = false;
  /// Takes its launches. It has the same `in_place`, on which holders rely.
  std::shared_ptr<LoadedPlan> successor;

 private:
  struct Substitute {
    KernelLabel label;
    std::vector<plan::Range> ranges;
    opencl::Executable kernel;
  };

  store::Judge judge_;
  std::multimap<std::size_t, Substitute> substitutes_;  // by their first steps
};

}  // namespace fusion_cache::runtime
