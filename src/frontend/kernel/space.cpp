// The legal configurations of a hand-written kernel.

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "frontend/kernel/template.hpp"
#include "frontend/python/value.hpp"

namespace fusion_cache::frontend {
namespace {

constexpr std::size_t kMaxPoints = 8'000'000;
constexpr std::size_t kMaxCombinationsTried = 200'000'000;

/// Walks the combinations, and tests each constraint as soon as its last parameter has a value.
class Enumeration {
 public:
  Enumeration(const OwnKernel& kernel, const std::vector<std::string>& constraints, std::span<const std::int64_t> sizes)
      : kernel_(kernel), due_(kernel.parameters.size() + 1) {
    for (const std::string& name : dimensions_of(kernel))
      scope_.emplace(name, PythonValue{ir::Size(sizes[scope_.size()])});
    std::vector<search::Parameter> sorted;
    for (const auto& [name, values] : kernel.parameters) {
      std::vector<std::string>& ordered = sorted.emplace_back(search::Parameter{name, values}).values;
      std::ranges::stable_sort(ordered, {},
                               [](const std::string& value) { return parse_number<double>(value).value_or(0); });
      std::map<std::string, search::Space::Choice> ranks;
      for (const std::string& value : ordered) ranks.emplace(value, ranks.size());
      values_.push_back(mapped(
          values, [&](const std::string& value) { return std::pair(PythonValue::from_text(value), ranks.at(value)); }));
    }
    const auto names = mapped(kernel.parameters, [](const OwnKernel::Parameter& parameter) { return parameter.name; });
    for (const std::string& text : constraints) {
      Formula formula("a constraint of " + kernel.entry.name, text);
      std::size_t depth = 0;
      for (const std::string& name : formula.names())
        depth = std::max(depth, (position_of(names, name) + 1) % (names.size() + 1));
      due_[depth].push_back(std::move(formula));
    }
    space_ = search::Space(std::move(sorted));
  }

  search::Space run() {
    if (is_plainly_too_large()) refuse_size();
    descend();
    if (space_.size() == 0) refuse("no configuration of {} meets its constraints", kernel_.entry.name);
    return std::move(space_);
  }

  bool has_any() {
    enough_ = 1;
    descend();
    return space_.size() > 0;
  }

 private:
  [[noreturn]] void refuse_size() const {
    refuse("{} has more than {} configurations; constrain them", kernel_.entry.name, kMaxPoints);
  }

  [[nodiscard]] bool meets_constraints(std::size_t depth) const {
    return std::ranges::all_of(due_[depth], [&](const Formula& formula) { return formula.evaluate(scope_).is_true(); });
  }

  /// A sample tells at once what the walk would take many seconds to find.
  bool is_plainly_too_large() {
    constexpr int kSamples = 5000;
    constexpr int kEnoughHits = 50;
    double combinations = 1;
    for (const auto& values : values_) combinations *= static_cast<double>(values.size());
    if (combinations <= kMaxPoints) return false;
    Random random(0);
    int hits = 0;
    for (int sample = 0; sample < kSamples; ++sample) {
      std::size_t depth = 0;
      for (; depth < values_.size() && meets_constraints(depth); ++depth)
        scope_[kernel_.parameters[depth].name] = values_[depth][random.below(values_[depth].size())].first;
      hits += depth == values_.size() && meets_constraints(depth) ? 1 : 0;
    }
    return hits >= kEnoughHits && combinations * hits / kSamples > 2 * kMaxPoints;
  }

  void descend() {
    const std::size_t depth = choices_.size();
    if (space_.size() > kMaxPoints) refuse_size();
    if (++tried_ > kMaxCombinationsTried)
      refuse(
          "listing the configurations of {} takes more than {} steps; put the parameters that constrain each other "
          "first",
          kernel_.entry.name, kMaxCombinationsTried);
    if (!meets_constraints(depth)) return;
    if (depth == values_.size()) return space_.add(choices_);
    PythonValue& slot = scope_[kernel_.parameters[depth].name];
    for (const auto& [value, choice] : values_[depth]) {
      slot = value;
      choices_.push_back(choice);
      descend();
      choices_.pop_back();
      if (space_.size() == enough_) return;
    }
  }

  const OwnKernel& kernel_;
  std::vector<std::vector<Formula>> due_;
  std::vector<std::vector<std::pair<PythonValue, search::Space::Choice>>> values_;
  PythonScope scope_;
  std::vector<search::Space::Choice> choices_;
  search::Space space_;
  std::size_t tried_ = 0;
  std::size_t enough_ = SIZE_MAX;
};

std::vector<std::string> with_dividing_groups(const OwnKernel& kernel) {
  std::vector<std::string> constraints = kernel.constraints;
  for (std::size_t axis = 0; axis < kernel.exact_global.size(); ++axis)
    constraints.push_back(dividing(kernel.exact_global[axis], kernel.entry.local.at(axis)));
  return constraints;
}

/// An expression may fail on values that other constraints rule out.
bool may_have_any(const OwnKernel& kernel, const std::vector<std::string>& constraints) try {
  return Enumeration(kernel, constraints, {}).has_any();
} catch (const Error&) {
  return true;
}

}  // namespace

std::string dividing(const std::string& global, const std::string& local) {
  return fmt::format("({1}) > 0 and ({0}) % ({1}) == 0", global, local);
}

bool has_dividing_group(const OwnKernel& kernel) {
  if (!dimensions_of(kernel).empty()) return false;
  // The few parameters of the geometry usually tell that there is none, with no walk of the whole space.
  OwnKernel geometry{.entry = {kernel.entry.name, {}, {}, kernel.entry.local}};
  geometry.exact_global = kernel.exact_global;
  const std::vector<std::string> constraints = with_dividing_groups(geometry);
  std::vector<std::string> names;
  for (const std::string& text : constraints) append(names, Formula("the geometry", text).names());
  std::ranges::copy_if(kernel.parameters, std::back_inserter(geometry.parameters),
                       [&](const OwnKernel::Parameter& parameter) { return contains(names, parameter.name); });
  return may_have_any(geometry, constraints) && Enumeration(kernel, with_dividing_groups(kernel), {}).has_any();
}

bool has_configuration(const OwnKernel& kernel) { return Enumeration(kernel, kernel.constraints, {}).has_any(); }

search::Space ParsedKernel::space(std::span<const std::int64_t> sizes) const {
  const bool must_divide = !description.exact_global.empty() && has_dividing_group(description);
  return Enumeration(description, must_divide ? with_dividing_groups(description) : description.constraints, sizes)
      .run();
}

}  // namespace fusion_cache::frontend
