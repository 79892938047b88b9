#pragma once

#include "codegen/runs.hpp"
#include "runtime/draft.hpp"

namespace fusion_cache::runtime {

/// Steps of a draft that one persistent kernel could do.
struct Run {
  std::uint32_t first;
  std::uint32_t end;
  std::vector<plan::Range> ranges;
  /// For each size of group, the steps in the configurations that suit it.
  std::vector<std::vector<codegen::RunStep>> candidates;
  /// The same steps as the plan launches them.
  std::vector<codegen::RunStep> separate;
};

/// Finds the long stretches of small kernels in a plan, and cuts them into runs.
class RunFinder {
 public:
  /// The plan is the draft's, and `built` has its configurations. All must outlive this.
  RunFinder(const Case& wanted, const Draft& draft, const store::Plan& plan, const std::map<Hash, build::Built>& built,
            const program::Target& target, const std::vector<std::int64_t>& group_sizes);

  /// They are valid while this is.
  [[nodiscard]] std::vector<Run> runs() const;
  [[nodiscard]] const codegen::RunTensors& tensors() const { return tensors_; }
  /// Random data for all that the run reads or writes, at sizes in its ranges.
  [[nodiscard]] verify::TestCase test_case(const Run& run) const;

 private:
  /// A kernel's own configuration, then one for each size of group. None where it cannot be in a run.
  struct Forms {
    codegen::KernelSpec spec;
    std::vector<codegen::RunStep> steps = {};
  };

  /// Where the run that starts at `first` ends.
  [[nodiscard]] std::size_t end_of_run(std::size_t first) const;
  [[nodiscard]] std::vector<codegen::RunStep> steps_of(std::size_t first, std::size_t end, std::size_t form) const;

  const Case& wanted_;
  const Draft& draft_;
  const store::Plan& plan_;
  codegen::RunTensors tensors_;
  std::map<const build::Problem*, Forms> forms_;
  std::vector<std::vector<codegen::RunStep>> wired_;  // each step's forms
};

}  // namespace fusion_cache::runtime
