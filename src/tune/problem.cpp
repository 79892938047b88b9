#include "tune/problem.hpp"

#include "base/collections.hpp"
#include "codegen/generator.hpp"

namespace fusion_cache::tune {
namespace {

bool is_prime(std::int64_t number) {
  for (std::int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

/// A prime number of the range's multiples, near its middle.
std::int64_t awkward_size(const plan::Range& range) {
  for (std::int64_t count = (range.low + range.high) / 2 / range.multiple; count * range.multiple >= range.low;
       --count) {
    if (is_prime(count)) return count * range.multiple;
  }
  return range.high;
}

}  // namespace

std::unique_ptr<Problem> Problem::make(definition::SharedDefinition definition, plan::Variant variant,
                                       std::vector<std::int64_t> sizes, const opencl::Device& device,
                                       std::string name) {
  const bool is_own = definition->own_kernel() != nullptr;
  store::Tuning identity{definition->id(), std::move(variant), device.model, is_own ? 0 : codegen::kSpaceVersion,
                         std::move(name),  std::move(sizes),   device.driver};
  return is_own ? own_problem(std::move(definition), std::move(identity))
                : generated_problem(std::move(definition), std::move(identity), device.target);
}

std::optional<store::Tuning> Problem::stored_tuning(store::Catalog& catalog) const {
  const auto tuning = catalog.find<store::Tuning>(identity_.address());
  return tuning && knows(tuning->config) ? tuning : std::nullopt;
}

std::vector<std::vector<std::int64_t>> Problem::other_sizes() const {
  const std::vector<plan::Range>& ranges = identity_.variant.dimensions;
  const auto least =
      mapped(ranges, [](const plan::Range& range) { return divide_up(range.low, range.multiple) * range.multiple; });
  const auto greatest = mapped(ranges, [](const plan::Range& range) { return range.high; });
  std::vector<std::vector<std::int64_t>> all;
  for (const auto& sizes : {least, mapped(ranges, awkward_size), greatest}) {
    if (sizes == identity_.sizes || !definition_->signature().accepts(sizes)) continue;
    // Sizes that empty a tensor are planned apart.
    if (definition_->classify(sizes, false).dimensions == identity_.variant.ragged().dimensions) intern(all, sizes);
  }
  return all;
}

}  // namespace fusion_cache::tune
