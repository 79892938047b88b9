#pragma once

#include <algorithm>
#include <map>

#include "plan/nest.hpp"
#include "plan/variant.hpp"
#include "program/program.hpp"
#include "program/target.hpp"

namespace fusion_cache::codegen {

using program::Argument;
using program::Gemm;
using program::Launch;
using program::Program;
using program::Schedule;
using program::Target;

/// One point of a kernel's search space.
struct Config {
  std::string family;
  std::map<std::string, std::int64_t, std::less<>> values;
  /// How far the family's rules of thumb put it from the best. The default has the least.
  double penalty = 0;

  std::int64_t operator[](std::string_view name) const { return values.find(name)->second; }
  /// "family=stream group=256 vector=4".
  [[nodiscard]] std::string text() const;
};

using Choices = std::vector<std::int64_t>;

/// Each combination of the choices to which `judge` gives a penalty.
std::vector<Config> enumerate(const std::string& family, const std::vector<std::pair<std::string, Choices>>& parameters,
                              const std::function<std::optional<double>(const Config&)>& judge);

Choices powers_of_two(std::int64_t first, std::int64_t last);
/// How many doublings lie between the two.
double log2_distance(std::int64_t a, std::int64_t b);
/// How many doublings `value` lacks to reach `wanted`.
double log2_shortfall(std::int64_t value, std::int64_t wanted);

/// A kernel to generate, and the device that it is for.
struct KernelSpec {
  KernelSpec(ir::Descriptor kernel, plan::Variant assumptions, const Target& device);

  ir::Descriptor descriptor;
  plan::Variant variant;
  Target target;
  plan::Nest nest;
  /// As if the tensors were contiguous, which is the best guess at where strided ones are dense.
  plan::Nest dense_nest;
  DType index_type;

  [[nodiscard]] const plan::Domain& domain() const { return nest.domain; }
  [[nodiscard]] bool divides(std::int64_t power_of_two, const ir::Size& size) const {
    return variant.alignment(size) >= power_of_two;
  }
  /// Whether an axis can be walked in vectors: on a GPU they must fit exactly, and on a CPU the last one overlaps.
  [[nodiscard]] bool can_vectorise(const ir::Size& extent, std::int64_t width) const;
  /// Whether the input is large, and has about an element for each point of the loops.
  [[nodiscard]] bool is_streamed(std::size_t input) const;
  /// The values of the parameter `once`, with which streamed inputs leave the cache to the data that is there.
  [[nodiscard]] Choices once_choices() const;
  /// The vector width that should suit the kernel's tensors.
  [[nodiscard]] std::int64_t natural_width() const;
};

/// Whether consecutive values of the variable mostly give consecutive addresses.
bool is_consecutive(const plan::Index& address, plan::Variable variable);

}  // namespace fusion_cache::codegen
