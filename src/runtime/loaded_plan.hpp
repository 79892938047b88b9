#pragma once

#include "runtime/views.hpp"
#include "runtime/weights.hpp"

namespace fusion_cache::runtime {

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
  /// Whether a better judge is at hand than the one that accepted it. A plan of format 1 is trusted as it was.
  [[nodiscard]] bool needs_judging_by(const definition::Definition& definition) const;

  plan::Variant variant;
  double time_ns;
  std::vector<opencl::Executable> steps;
  std::vector<ir::Size> temporaries;
  std::vector<std::vector<std::uint32_t>> in_place;
  std::vector<std::vector<std::uint32_t>> in_place_by_copy;
  std::vector<std::uint32_t> appended;
  Preparation preparation;
  bool was_launched = false;
  bool was_reexamined = false;

 private:
  struct Substitute {
    std::size_t end;
    std::vector<plan::Range> ranges;
    opencl::Executable kernel;
  };

  store::Judge judge_;
  std::multimap<std::size_t, Substitute> substitutes_;  // by their first steps
};

}  // namespace fusion_cache::runtime
