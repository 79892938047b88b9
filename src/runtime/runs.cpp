#include "runtime/runs.hpp"

#include <ranges>

#include "base/collections.hpp"
#include "codegen/generator.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::runtime {
namespace {

/// With fewer steps, too little is gained for a compile.
constexpr std::size_t kShortestRun = 8;
/// A step with a larger tensor takes far longer than a launch.
constexpr std::int64_t kLargestTensorInRun = 40 << 20;

bool is_small(const build::Problem& problem) {
  const ir::Descriptor& kernel = problem.definition().fusion()->descriptor;
  const plan::Variant& variant = problem.identity().variant;
  const plan::Domain domain = plan::Domain::of(kernel);
  if (domain.kind == plan::Domain::Kind::Product || domain.kind == plan::Domain::Kind::Sort) return false;
  // A table that is gathered from is not read whole.
  const std::int64_t points = variant.greatest(domain.batches * domain.rows * domain.columns * domain.keys);
  return std::ranges::all_of(kernel.nodes, [&](const ir::Node& node) {
    return node.op != ir::Op::Tensor || std::min(points, variant.greatest(element_count(node.shape))) <=
                                            kLargestTensorInRun / ir::bytes_of(node.type);
  });
}

/// Values that keep a chain of layers finite: a matrix is small, and a single number may be under a root.
verify::ValueRange tame_range(std::int64_t elements) {
  constexpr std::int64_t kMatrixElements = 4096;
  if (elements == 1) return {0.5, 1};
  return elements > kMatrixElements ? verify::ValueRange{-0.05, 0.05} : verify::ValueRange{-1, 1};
}

}  // namespace

RunFinder::RunFinder(const Case& wanted, const Draft& draft, const store::Plan& plan,
                     const std::map<Hash, build::Built>& built, const program::Target& target,
                     const std::vector<std::int64_t>& group_sizes)
    : wanted_(wanted), draft_(draft), plan_(plan), wired_(draft.parts().size()) {
  const ir::Signature& signature = wanted.definition->signature();
  tensors_.first_temporary = static_cast<std::uint32_t>(signature.tensor_count());
  if (group_sizes.empty() || wired_.size() < draft.skipped_steps() + kShortestRun) return;
  for (std::size_t output = 0; output < plan.in_place.size(); ++output) {
    for (const std::uint32_t input : plan.in_place[output])
      tensors_.aliases.emplace_back(static_cast<std::uint32_t>(signature.inputs.size() + output), input);
  }
  for (std::size_t step = draft.skipped_steps(); step < wired_.size(); ++step) {
    const Draft::Part& part = draft.parts()[step];
    const build::Problem& problem = *part.typical;
    if (!forms_.contains(&problem) && is_small(problem)) {
      const codegen::KernelSpec spec(problem.definition().fusion()->descriptor, problem.identity().variant, target);
      Forms& forms = forms_.emplace(&problem, Forms{spec}).first->second;
      for (const codegen::Config& config : codegen::configs_for_runs(spec, built.at(problem.key()).config, group_sizes))
        forms.steps.push_back({&forms.spec, config, generate(spec, config).schedule});
    }
    if (!forms_.contains(&problem)) continue;
    wired_[step] = forms_.at(&problem).steps;
    for (codegen::RunStep& form : wired_[step]) form.schedule = part.rewired(std::move(form.schedule));
  }
}

std::vector<codegen::RunStep> RunFinder::steps_of(std::size_t first, std::size_t end, std::size_t form) const {
  return tabulated(end - first, [&](std::size_t i) { return wired_[first + i][form]; });
}

std::size_t RunFinder::end_of_run(std::size_t first) const {
  std::size_t last = first;
  while (last < wired_.size() && !wired_[last].empty()) ++last;
  const auto fits = [&](std::size_t end) {
    for (std::size_t form = 1; form < wired_[first].size(); ++form) {
      if (!fits_one_kernel(steps_of(first, end, form), tensors_)) return false;
    }
    return true;
  };
  const auto ends = std::views::iota(first + 1, last + 1);
  const std::size_t most = first + static_cast<std::size_t>(std::ranges::partition_point(ends, fits) - ends.begin());
  if (most == last) return most;
  // Runs that all start with one kernel hold whole layers, and so share one program.
  const auto kernel_at = [&](std::size_t step) { return draft_.parts()[step].typical; };
  for (std::size_t start = first; start < most; ++start) {
    for (std::size_t end = most; end >= start + kShortestRun; --end) {
      if (kernel_at(end) == kernel_at(start) && (end + 1 == last || kernel_at(end + 1) == kernel_at(start + 1)))
        return end;
    }
  }
  return most;
}

std::vector<Run> RunFinder::runs() const {
  std::vector<Run> all;
  for (std::size_t first = 0; first < wired_.size();) {
    const std::size_t end = end_of_run(first);
    if (end >= first + kShortestRun) {
      Run& run = all.emplace_back(Run{static_cast<std::uint32_t>(first),
                                      static_cast<std::uint32_t>(end),
                                      plan_.variant.dimensions,
                                      {},
                                      steps_of(first, end, 0)});
      for (const Draft::Part& part : std::span(draft_.parts()).subspan(first, end - first))
        run.ranges = part.ranges_of(*part.typical, run.ranges);
      for (std::size_t form = 1; form < wired_[first].size(); ++form)
        run.candidates.push_back(steps_of(first, end, form));
    }
    first = std::max(end, first + 1);
  }
  return all;
}

verify::TestCase RunFinder::test_case(const Run& run) const {
  const ir::Signature& signature = wanted_.definition->signature();
  const plan::Variant& variant = plan_.variant;
  verify::TestCase test = verify::TestCase::shaped(
      signature, wanted_.sizes, variant.dense ? verify::Layout::Aligned : verify::Layout::Padded, variant);
  for (std::size_t i = 0; i < signature.scalars.size(); ++i) {
    const DType type = signature.scalars[i].type;
    test.scalars.push_back(ir::load_element(verify::random_pattern(type, 1, i, tame_range(1)).data(), type));
  }
  test.tensors.resize(signature.tensor_count() + plan_.temporaries.size(), {"a temporary", DType::U8});
  std::vector<bool> is_used(test.tensors.size());
  for (verify::TestCase::Tensor& tensor : test.tensors) tensor.is_output = false;
  for (const Draft::Part& part : std::span(draft_.parts()).subspan(run.first, run.end - run.first)) {
    const ir::Signature& kernel = part.typical->definition().signature();
    for (std::size_t i = 0; i < kernel.tensor_count(); ++i) {
      const std::uint32_t slot = part.wiring.tensors[i];
      verify::TestCase::Tensor& tensor = test.tensors[slot];
      tensor.is_output = tensor.is_output || i >= kernel.inputs.size();
      if (is_used[slot]) continue;
      is_used[slot] = true;
      if (slot >= signature.tensor_count()) {
        tensor.type = kernel.tensor(i).type;
        const std::int64_t bytes = plan_.temporaries[slot - signature.tensor_count()].evaluate(wanted_.sizes);
        tensor.place = verify::Placement::of({divide_up(bytes, ir::bytes_of(tensor.type))}, tensor.type,
                                             verify::Layout::Plain, slot);
      }
      tensor.pattern =
          verify::random_pattern(tensor.type, tensor.place.end + 1, slot, tame_range(tensor.place.count()));
    }
  }
  // The others keep only their strides, which are symbols.
  for (std::size_t slot = 0; slot < is_used.size(); ++slot) {
    if (!is_used[slot]) test.tensors[slot].place.end = 0;
  }
  return test;
}

}  // namespace fusion_cache::runtime
