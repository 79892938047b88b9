#pragma once

#include "definition/own_kernel.hpp"
#include "frontend/python/value.hpp"

namespace fusion_cache::frontend {

using definition::OwnKernel;

/// The names in the shapes of the kernel's buffers.
std::vector<std::string> dimensions_of(const OwnKernel& kernel);

/// The dimensions, as symbols.
PythonScope symbolic_scope(const OwnKernel& kernel);
ir::Shape sizes_of(const std::string& place, const std::vector<std::string>& texts, const PythonScope& scope);

/// The run-time scalars that an argument is, or has as members, each with its offset.
std::vector<std::pair<ir::ScalarType, std::uint32_t>> scalars_of(const OwnKernel::Argument& argument);
/// The positions of the declared arguments that a stage passes. Refuses a name that means none, or several.
std::vector<std::size_t> arguments_of(const OwnKernel& kernel, const OwnKernel::Stage& stage);

/// As `KernelTemplate::generate`.
std::string generated(const OwnKernel& kernel, const OwnKernel::Argument& argument, const std::string& generator,
                      std::int64_t count, std::span<const std::int64_t> sizes);

/// The constraint that groups of one size fill the other.
std::string dividing(const std::string& global, const std::string& local);
/// Whether a legal configuration has groups that divide the kernel's `exact_global`.
bool has_dividing_group(const OwnKernel& kernel);
/// Whether any configuration is legal, for a kernel without named dimensions.
bool has_configuration(const OwnKernel& kernel);
/// Whether the size of its groups can make a difference to what the source computes.
bool knows_its_groups(const program::Source& source);

/// Reads a hand-written kernel's sizes and constraints as Python-style expressions.
class ParsedKernel : public definition::KernelTemplate {
 public:
  using KernelTemplate::KernelTemplate;

  [[nodiscard]] ir::Signature signature() const override;
  [[nodiscard]] std::vector<bool> constrained_dimensions() const override;
  [[nodiscard]] search::Space space(std::span<const std::int64_t> sizes) const override;
  [[nodiscard]] program::Program program(const OwnKernel::Entry& which, const std::string& config) const override;
  [[nodiscard]] std::string generate(const OwnKernel::Argument& argument, const std::string& generator,
                                     std::int64_t count, std::span<const std::int64_t> sizes) const override {
    return generated(description, argument, generator, count, sizes);
  }
};

}  // namespace fusion_cache::frontend
