#include "store/records.hpp"

#include <cmath>

#include "base/collections.hpp"
#include "base/statistics.hpp"
#include "definition/definition.hpp"

namespace fusion_cache::store {
namespace {

bool is_time(double value) { return value >= 0 && std::isfinite(value); }

bool is_range(const plan::Range& range) { return range.multiple > 0 && range.low >= 0 && range.low <= range.high; }

bool holds_its_slots(const program::Value& value) {
  return std::ranges::all_of(value.slots, [&](const program::Value::Slot& slot) {
    return ir::is_known(slot.type) && slot.offset + size_of(slot.type) <= value.bytes.size();
  });
}

bool is_sound(const program::Launch& launch) {
  using Kind = program::Argument::Kind;
  const auto is_per_axis = [&](const ir::Shape& sizes) {
    return sizes.empty() || sizes.size() == launch.global.size();
  };
  return !launch.global.empty() && launch.global.size() <= 3 && is_per_axis(launch.local) &&
         is_per_axis(launch.offset) && std::ranges::all_of(launch.values, holds_its_slots) &&
         std::ranges::all_of(launch.arguments, [](const program::Argument& argument) {
           return argument.kind >= Kind::Tensor && argument.kind <= Kind::Sampler && ir::is_known(argument.type);
         });
}

}  // namespace

bool is_sound(const DefinitionRecord& record) {
  try {
    return definition::Definition::id_of(record.body) == record.id;
  } catch (const Error&) {
    return false;
  }
}

bool is_sound(const Request& request) {
  const plan::Variant& variant = request.variant;
  return request.sizes.size() == variant.dimensions.size() && std::ranges::all_of(variant.dimensions, is_range) &&
         (!variant.is_region() || variant.holds(request.sizes));
}

bool is_sound(const Plan& plan) {
  const auto fits = [&](const Substitute& one) {
    return one.first >= plan.prepared_steps && one.first < one.end && one.end <= plan.steps.size() &&
           one.ranges.size() == plan.variant.dimensions.size() && std::ranges::all_of(one.ranges, is_range);
  };
  return is_time(plan.time_ns) && plan.rivals.size() == plan.steps.size() &&
         plan.prepared_steps + plan.appended.size() <= plan.steps.size() &&
         std::ranges::all_of(plan.variant.dimensions, is_range) && std::ranges::all_of(plan.choices, fits) &&
         std::ranges::all_of(plan.runs, fits) && std::ranges::all_of(plan.all_steps(), [](const PlanStep* step) {
           return std::ranges::all_of(step->schedule.launches, [](const auto& launch) { return is_sound(launch); });
         });
}

bool is_sound(const Tuning& tuning) {
  return std::ranges::all_of(
      std::array{tuning.time_ns, tuning.noise, tuning.default_ns, tuning.rival_ns, tuning.wider_ns}, is_time);
}

bool is_sound(const Trial& trial) {
  return trial.outcome >= Outcome::Right && trial.outcome <= Outcome::TimedOut &&
         std::ranges::all_of(trial.samples_ns, is_time);
}

bool is_sound(const BinaryRecord& record) {
  const opencl::Format format = record.binary.needs.format;
  return format >= opencl::Format::Native && format <= opencl::Format::MesaEntries && !record.binary.bytes.empty();
}

std::vector<const PlanStep*> Plan::needed_steps() const {
  auto all = mapped(steps, [](const PlanStep& step) { return &step; });
  for (const Substitute& choice : choices) all.push_back(&choice.step);
  return all;
}

std::vector<const PlanStep*> Plan::all_steps() const {
  std::vector<const PlanStep*> all = needed_steps();
  for (const Substitute& run : runs) all.push_back(&run.step);
  return all;
}

std::vector<const PlanStep*> Plan::steps_and_rivals() const {
  std::vector<const PlanStep*> all = all_steps();
  for (const std::optional<PlanStep>& rival : rivals) {
    if (rival) all.push_back(&*rival);
  }
  return all;
}

std::string_view name_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::Right: return "ok";
    case Outcome::BuildFailed: return "build failed";
    case Outcome::LaunchFailed: return "launch failed";
    case Outcome::Wrong: return "wrong";
    case Outcome::Crashed: return "crashed";
    case Outcome::TimedOut: return "timed out";
  }
  return "unknown";
}

std::string_view Judge::name() const {
  switch (kind) {
    case Kind::Evaluator: return "evaluator";
    case Kind::Default: return "default configuration";
    case Kind::Given: return "given reference";
    case Kind::Callback: return "callback";
    default: return "unknown";
  }
}

double Trial::time_ns() const { return median(samples_ns); }

bool Trial::still_fails(const Provenance& here, double deadline) const {
  if (outcome == Outcome::Wrong && provenance.judge.outranks(here.judge)) return true;
  if (is_right() || !provenance.has_compiler_of(here)) return false;
  if (outcome == Outcome::Wrong) return provenance.judge == here.judge;
  return outcome != Outcome::TimedOut || deadline == deadline_seconds || (deadline > 0 && deadline < deadline_seconds);
}

}  // namespace fusion_cache::store
