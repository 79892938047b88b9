#include "codegen/emit/kernel_spec.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"

namespace fusion_cache::codegen {
namespace {

plan::Nest lowered(const ir::Descriptor& kernel, const plan::Variant& variant) {
  std::optional<plan::Nest> nest = plan::lower(kernel, variant);
  if (!nest) refuse("this descriptor is not a single kernel");
  return std::move(*nest);
}

}  // namespace

KernelSpec::KernelSpec(ir::Descriptor kernel, plan::Variant assumptions, const Target& device)
    : descriptor(std::move(kernel)),
      variant(std::move(assumptions)),
      target(device),
      nest(lowered(descriptor, variant)),
      dense_nest(variant.dense ? nest : lowered(descriptor, {})),
      index_type(target.has_fast_wide_indices() || !variant.dense ? DType::I64 : DType::U32) {
  // The scores of an attention are in no tensor, and are not counted through.
  const bool has_scores = domain().kind == plan::Domain::Kind::Attention;
  for (ir::NodeId id = 0; id < descriptor.nodes.size(); ++id) {
    const ir::Node& node = descriptor.nodes[id];
    const bool is_indexed =
        !has_scores || !(node.op == ir::Op::Scores || ir::is_elementwise(node.op)) || contains(descriptor.outputs, id);
    // Below 2^31, an unsigned index has room to overshoot by a tile, and a negative one compares as too large.
    if (is_indexed && most(element_count(node.shape)) > INT32_MAX) index_type = DType::I64;
  }
  if (uses_f64() && !target.has_f64) fail(ErrorKind::Device, "this device has no f64");
}

bool KernelSpec::can_vectorise(const ir::Size& extent, std::int64_t width) const {
  return divides(width, extent) || (target.has_unaligned_vectors() && variant.least(extent) >= width);
}

bool KernelSpec::suits_vectors() const {
  std::vector<std::int64_t> counts;
  for (const ir::Node& node : descriptor.nodes) {
    if (node.op == ir::Op::Tensor) counts.push_back(most(element_count(node.shape)));
  }
  for (const ir::NodeId id : descriptor.outputs) counts.push_back(most(element_count(descriptor.nodes[id].shape)));
  for (std::size_t tensor = 0; tensor < counts.size(); ++tensor) {
    if (is_aligned(tensor) && counts[tensor] >= std::ranges::max(counts) / 2) return true;
  }
  return false;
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

bool KernelSpec::may_stream_stores() const {
  constexpr double kLargeBytes = 8 << 20;
  double bytes = 0;
  for (const ir::NodeId id : descriptor.outputs) {
    const ir::Node& output = descriptor.nodes[id];
    bytes += static_cast<double>(most(element_count(output.shape))) * static_cast<double>(size_of(output.type));
  }
  return target.has_streaming_stores() && bytes >= kLargeBytes;
}

Choices KernelSpec::once_choices() const {
  for (std::size_t input = 0; input < nest.input_count && target.has_streaming_loads(); ++input) {
    if (is_streamed(input) && is_aligned(input)) return {0, 1};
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

}  // namespace fusion_cache::codegen
