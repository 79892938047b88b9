#pragma once

#include "definition/own_kernel.hpp"

namespace fusion_cache::frontend {

using definition::OwnKernel;

/// The names in the shapes of the kernel's buffers.
std::vector<std::string> dimensions_of(const OwnKernel& kernel);

/// Reads a hand-written kernel's sizes and constraints as Python-style expressions.
class ParsedKernel : public definition::KernelTemplate {
 public:
  using KernelTemplate::KernelTemplate;

  [[nodiscard]] ir::Signature signature() const override;
  [[nodiscard]] std::vector<bool> constrained_dimensions() const override;
  [[nodiscard]] search::Space space(std::span<const std::int64_t> sizes) const override;
  [[nodiscard]] program::Program program(const OwnKernel::Entry& which, const std::string& config) const override;
};

}  // namespace fusion_cache::frontend
