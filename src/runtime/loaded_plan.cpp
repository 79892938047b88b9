#include "runtime/loaded_plan.hpp"

#include "build/problem.hpp"

namespace fusion_cache::runtime {

LoadedPlan::LoadedPlan(const store::Plan& plan)
    : variant(plan.variant),
      time_ns(plan.time_ns),
      temporaries(plan.temporaries),
      in_place(plan.in_place),
      in_place_by_copy(plan.in_place_by_copy),
      appended(plan.appended),
      preparation(plan),
      judge_(plan.judge) {
  labels.reserve(plan.steps.size());
  for (const store::PlanStep& step : plan.steps)
    labels.push_back({labels.size(), labels.size() + 1, step.kernel, step.tuning, step.config});
}

void LoadedPlan::add(const store::Substitute& substitute, opencl::Executable kernel) {
  const auto& [first, end, ranges, step] = substitute;
  substitutes_.emplace(first,
                       Substitute{{first, end, step.kernel, step.tuning, step.config}, ranges, std::move(kernel)});
}

const KernelLabel& LoadedPlan::label_of(const opencl::Executable& kernel) const {
  for (const auto& [first, substitute] : substitutes_) {
    if (&substitute.kernel == &kernel) return substitute.label;
  }
  return labels.at(static_cast<std::size_t>(&kernel - steps.data()));
}

void LoadedPlan::choose(std::span<const std::int64_t> symbols, bool prepared, const Views* views,
                        std::vector<opencl::Executable*>& kernels) {
  const std::span<const std::int64_t> sizes = symbols.first(variant.dimensions.size());
  const std::size_t first_copy = preparation.steps.size();
  kernels.clear();
  for (std::size_t step = prepared ? first_copy : 0; step < steps.size();) {
    const bool is_copy = step >= first_copy && step - first_copy < appended.size();
    if (is_copy && views != nullptr && views->is_appended_in_place(appended[step - first_copy])) {
      ++step;
      continue;
    }
    auto [found, end] = substitutes_.equal_range(step);
    while (found != end && !plan::holds(found->second.ranges, sizes)) ++found;
    kernels.push_back(found != end ? &found->second.kernel : &steps[step]);
    step = found != end ? found->second.label.end : step + 1;
  }
}

bool LoadedPlan::needs_rebuilding_for(const definition::Definition& definition) const {
  const std::size_t first_weight = definition.signature().inputs.size() - definition.weight_count;
  if (definition.weight_count > 0 && preparation.least_tensor < first_weight) return true;
  return judge_.kind != store::Judge::Kind::Unknown && !judge_.satisfies(build::judge_of(definition));
}

}  // namespace fusion_cache::runtime
