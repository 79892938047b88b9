#pragma once

#include <algorithm>
#include <map>

#include "codegen/emit/config.hpp"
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
  [[nodiscard]] bool uses_f64() const { return std::ranges::count(descriptor.nodes, DType::F64, &ir::Node::type) > 0; }
  /// The most that a size can be.
  [[nodiscard]] std::int64_t most(const ir::Size& size) const { return variant.greatest(size); }
  [[nodiscard]] bool divides(std::int64_t step, const ir::Size& size) const {
    return (size.is_constant() ? size.constant() : variant.alignment(size)) % step == 0;
  }
  /// Whether an axis can be walked in vectors: on a GPU they must fit exactly, and on a CPU the last one overlaps.
  [[nodiscard]] bool can_vectorise(const ir::Size& extent, std::int64_t width) const;
  /// Whether the tensor's rows start at aligned addresses, where their lengths allow that.
  [[nodiscard]] bool is_aligned(std::size_t tensor) const { return variant.layout_of(tensor) != plan::Layout::Strided; }
  /// Whether vectors pay: some tensor of about the largest size has contiguous rows.
  [[nodiscard]] bool suits_vectors() const;
  /// Whether the input is large, and has about an element for each point of the loops.
  [[nodiscard]] bool is_streamed(std::size_t input) const;
  /// The values of the parameter `once`, with which streamed inputs leave the cache to the data that is there.
  [[nodiscard]] Choices once_choices() const;
  /// Whether its outputs are so large that they may be quicker to store past a CPU's caches.
  [[nodiscard]] bool may_stream_stores() const;
  /// The vector width that should suit the kernel's tensors.
  [[nodiscard]] std::int64_t natural_width() const;
};

}  // namespace fusion_cache::codegen
