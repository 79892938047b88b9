#include "codegen/emit/kernel_spec.hpp"

#include "base/fail.hpp"

namespace fusion_cache::codegen {
namespace {

plan::Nest lowered(const ir::Descriptor& kernel, bool dense) {
  std::optional<plan::Nest> nest = plan::lower(kernel, dense);
  if (!nest) refuse("this descriptor is not a single kernel");
  return std::move(*nest);
}

}  // namespace

KernelSpec::KernelSpec(ir::Descriptor kernel, plan::Variant assumptions, const Target& device)
    : descriptor(std::move(kernel)),
      variant(std::move(assumptions)),
      target(device),
      nest(lowered(descriptor, variant.dense)),
      dense_nest(variant.dense ? nest : lowered(descriptor, true)),
      index_type(target.has_fast_wide_indices() || !variant.dense ? DType::I64 : DType::U32) {
  for (const ir::Node& node : descriptor.nodes) {
    // Below 2^31, an unsigned index has room to overshoot by a tile, and a negative one compares as too large.
    if (variant.greatest(element_count(node.shape)) > INT32_MAX) index_type = DType::I64;
    if (node.type == DType::F64 && !target.has_f64) fail(ErrorKind::Device, "this device has no f64");
  }
}

bool KernelSpec::can_vectorise(const ir::Size& extent, std::int64_t width) const {
  return divides(width, extent) || (target.has_unaligned_vectors() && variant.least(extent) >= width);
}

bool KernelSpec::is_streamed(std::size_t input) const {
  constexpr std::int64_t kLargeBytes = 4 << 20;
  for (const ir::Node& node : descriptor.nodes) {
    if (node.op != ir::Op::Tensor || input-- > 0) continue;
    const std::int64_t elements = variant.greatest(element_count(node.shape));
    return elements >= kLargeBytes / ir::bytes_of(node.type) &&
           elements >= variant.greatest(domain().rows * domain().columns) / 2;
  }
  return false;
}

Choices KernelSpec::once_choices() const {
  for (std::size_t input = 0; input < nest.input_count && target.has_streaming_loads() && variant.dense; ++input) {
    if (is_streamed(input)) return {0, 1};
  }
  return {0};
}

std::int64_t KernelSpec::natural_width() const {
  // Small tensors that are broadcast have no say.
  std::int64_t most = 0;
  std::int64_t bytes = 4;
  std::int64_t widest = 4;
  const auto consider = [&](const ir::Node& node) {
    const std::int64_t traffic = variant.greatest(element_count(node.shape)) / 8 * ir::bytes_of(node.type);
    if (traffic > most) bytes = ir::bytes_of(node.type);
    most = std::max(most, traffic);
    if (ir::is_float(node.type)) widest = std::max(widest, ir::bytes_of(node.type));
  };
  for (std::size_t i = 0; i < descriptor.parameter_count; ++i) consider(descriptor.nodes[i]);
  for (std::size_t i = 0; i < descriptor.outputs.size(); ++i) consider(descriptor.output(i));
  return std::clamp<std::int64_t>(target.vector_bytes / (target.has_vector_registers() ? widest : bytes), 1, 16);
}

bool is_consecutive(const plan::Index& address, plan::Variable variable) {
  return std::ranges::any_of(address.terms(), [&](const plan::Index::Term& term) {
    const plan::Atom& atom = *term.atom;
    if (term.coefficient != 1 || (atom.variables & only(variable)) == 0) return false;
    return atom.kind == plan::Atom::Kind::Variable || (atom.divisor == 1 && is_consecutive(atom.inner, variable));
  });
}

}  // namespace fusion_cache::codegen
