#include "runtime/views.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "opencl/image.hpp"
#include "runtime/case.hpp"

namespace fusion_cache::runtime {
namespace {

using Tensor = Views::Tensor;

/// An axis in bytes: up to `last` steps of `stride`.
struct Axis {
  std::int64_t stride;
  std::int64_t last;
};

std::vector<Axis> axes_of(const Tensor& tensor) {
  std::vector<Axis> axes{{1, tensor.element_bytes - 1}};
  const auto shape = tensor.view->shape.values();
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1) axes.push_back({std::abs(tensor.strides.at(i)) * tensor.element_bytes, shape[i] - 1});
  }
  return axes;
}

/// Whether steps along the axes, the longest first, can add up to `distance`. True also where finding out takes too
/// long.
bool can_reach(std::span<const Axis> axes, std::int64_t distance, int& patience) {
  if (axes.empty() || axes[0].stride == 0) return distance == 0;
  std::int64_t rest = 0;
  for (const Axis& axis : axes.subspan(1)) rest += axis.stride * axis.last;
  for (std::int64_t steps = std::min(distance / axes[0].stride, axes[0].last);
       steps >= 0 && distance - steps * axes[0].stride <= rest; --steps) {
    if (--patience < 0 || can_reach(axes.subspan(1), distance - steps * axes[0].stride, patience)) return true;
  }
  return false;
}

/// Columns of one matrix interleave without touching, so ranges alone do not tell.
bool share_a_byte(const Tensor& a, const Tensor& b) {
  std::map<std::int64_t, std::int64_t, std::greater<>> steps;
  for (const Tensor* tensor : {&a, &b}) {
    for (const Axis& axis : axes_of(*tensor)) steps[axis.stride] += axis.last;
  }
  int patience = 10'000;
  return can_reach(mapped(steps,
                          [](const auto& entry) {
                            return Axis{entry.first, entry.second};
                          }),
                   b.end - 1 - a.begin, patience);
}

bool are_identical(const Tensor& a, const Tensor& b) {
  return a.begin == b.begin && a.element_bytes == b.element_bytes && a.strides == b.strides &&
         std::ranges::equal(a.view->shape.values(), b.view->shape.values());
}

bool overlaps_itself(const Tensor& tensor) {
  std::vector<Axis> axes = axes_of(tensor);
  std::ranges::sort(axes, {}, &Axis::stride);
  std::int64_t covered = 0;
  for (const Axis& axis : axes) {
    if (axis.last > 0 && axis.stride <= covered) return true;
    covered += axis.stride * axis.last;
  }
  return false;
}

template <class T>
T buffer_property(cl_mem buffer, cl_mem_info name) {
  return opencl::info<T>(clGetMemObjectInfo, buffer, name);
}

}  // namespace

std::string Views::describe(std::size_t which) const {
  return fmt::format("{} '{}'", which < signature_->inputs.size() ? "input" : "output", signature_->tensor(which).name);
}

void Views::bind(const ir::Signature& signature, std::span<const TensorView> inputs,
                 std::span<const TensorView> outputs, std::size_t weights) {
  if (inputs.size() != signature.inputs.size() || outputs.size() != signature.outputs.size()) {
    refuse("{} takes {} and {}, but got {} and {}", signature.name, counted(signature.inputs.size(), "input"),
           counted(signature.outputs.size(), "output"), inputs.size(), outputs.size());
  }
  signature_ = &signature;
  const auto given = [&](std::size_t which) -> const TensorView& {
    return which < inputs.size() ? inputs[which] : outputs[which - inputs.size()];
  };
  tensors_.resize(signature.tensor_count());
  shapes_.resize(tensors_.size());
  for (std::size_t i = 0; i < tensors_.size(); ++i) shapes_[i] = given(i).shape.values();
  sizes_.assign(signature.dimensions.size(), -1);
  signature.bind(shapes_, sizes_);
  for (std::size_t i = 0; i < tensors_.size(); ++i)
    place(i, given(i), i < inputs.size() && i + weights >= inputs.size());
}

void Views::place(std::size_t which, const TensorView& view, bool is_weight) {
  const auto shape = view.shape.values();
  const auto strides = view.strides.values();
  if (!strides.empty() && strides.size() != shape.size())
    refuse("{}: {} has {} axes but {} strides", signature_->name, describe(which), shape.size(), strides.size());
  Tensor& tensor = tensors_[which] = {&view, {}, ir::bytes_of(signature_->tensor(which).type), true, nullptr, 0, 0};
  if (contains(shape, 0)) return;

  // In 128 bits and clamped, so that no stride can wrap its way back into the buffer.
  constexpr ir::Wide kFar = ir::Wide{1} << 62;
  ir::Wide first = view.offset;
  ir::Wide last = view.offset;
  ir::Wide dense = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; dense = std::min(dense * shape[axis], kFar)) {
    if (shape[axis] == 1) continue;
    const std::int64_t stride = tensor.strides.at(axis) =
        strides.empty() ? static_cast<std::int64_t>(dense) : strides[axis];
    tensor.is_row_major = tensor.is_row_major && stride == dense;
    (stride < 0 ? first : last) += std::clamp(ir::Wide{stride} * (shape[axis] - 1), -kFar, kFar);
  }
  if (is_weight) return;
  if (view.buffer == nullptr) refuse("{}: {} has no buffer", signature_->name, describe(which));
  const auto size = buffer_property<std::size_t>(view.buffer, CL_MEM_SIZE);
  if (first < 0 || (last + 1) * tensor.element_bytes > size) {
    refuse("{}: {} spans elements {} to {} of {}, but its buffer holds {}", signature_->name, describe(which), first,
           last, name_of(signature_->tensor(which).type), size / static_cast<std::size_t>(tensor.element_bytes));
  }
  auto* const parent = buffer_property<cl_mem>(view.buffer, CL_MEM_ASSOCIATED_MEMOBJECT);
  const std::size_t origin = parent == nullptr ? 0 : buffer_property<std::size_t>(view.buffer, CL_MEM_OFFSET);
  tensor.root = parent == nullptr ? view.buffer : parent;
  tensor.begin = static_cast<std::int64_t>(origin + first * tensor.element_bytes);
  tensor.start = static_cast<std::int64_t>(origin) + view.offset * tensor.element_bytes;
  tensor.end = static_cast<std::int64_t>(origin + (last + 1) * tensor.element_bytes);
}

void Views::find_appends_in_place(std::span<const plan::Append> appends) {
  for (const plan::Append& one : appends) {
    const Tensor& input = tensors_[one.input];
    Tensor& output = tensors_[signature_->inputs.size() + one.output];
    bool is_at_start = input.root != nullptr && input.root == output.root && input.start == output.start;
    for (std::size_t axis = 0; const std::int64_t extent : input.view->shape.values()) {
      is_at_start = is_at_start && (extent == 1 || input.strides.at(axis) == output.strides.at(axis));
      ++axis;
    }
    if (is_at_start) output.old = one.input;
  }
}

std::span<const plan::Layout> Views::layouts(bool needs_alignment) {
  const auto layout_of = [&](const Tensor& tensor) {
    if (needs_alignment && tensor.start % plan::kAlignedBytes != 0) return plan::Layout::Strided;
    // A plan for a dense output would write all of it.
    if (tensor.is_row_major) return tensor.old ? sliced_layout(signature_->tensor(*tensor.old)) : plan::Layout::Dense;
    const auto shape = tensor.view->shape.values();
    const auto is_aligned = [&](std::int64_t stride) {
      return stride * tensor.element_bytes % plan::kAlignedBytes == 0;
    };
    const bool has_dense_rows = shape.back() == 1 || tensor.strides.at(shape.size() - 1) == 1;
    return has_dense_rows && std::ranges::all_of(std::span(tensor.strides).first(shape.size() - 1), is_aligned)
               ? plan::Layout::Pitched
               : plan::Layout::Strided;
  };
  layouts_.resize(tensors_.size());
  std::ranges::transform(tensors_, layouts_.begin(), layout_of);
  return layouts_;
}

void Views::expect_image(std::size_t which, const program::ImageFormat& format) const {
  if (tensors_[which].root == nullptr) return;
  const opencl::ImageLayout wanted = opencl::ImageLayout::of(format, view(which).shape.values());
  if (const auto found = opencl::ImageLayout::of(view(which).buffer); found != wanted)
    refuse("{}: {} must be a {}, and is a {}", signature_->name, describe(which), wanted.describe(),
           found ? found->describe() : "buffer");
}

void Views::expect_plain(const definition::OwnKernel& kernel) const {
  std::size_t input = 0;
  std::size_t output = signature_->inputs.size();
  for (const definition::OwnKernel::Argument& argument : kernel.arguments) {
    if (!argument.is_tensor()) continue;
    const std::size_t which = argument.is_written() ? output++ : input++;
    if (argument.details.image) expect_image(which, *argument.details.image);
  }
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].is_row_major && view(i).offset == 0) continue;
    refuse(
        "{}: a hand-written kernel gets no offsets or strides, so {} must be contiguous from the start of its buffer",
        signature_->name, describe(i));
  }
}

void Views::check_access(cl_context context) const {
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].root == nullptr) continue;
    if (buffer_property<cl_context>(view(i).buffer, CL_MEM_CONTEXT) != context)
      refuse("{}: the buffer of {} belongs to another context than the cache", signature_->name, describe(i));
    const bool is_input = i < signature_->inputs.size();
    const cl_mem_flags forbidden = is_input ? CL_MEM_WRITE_ONLY : CL_MEM_READ_ONLY;
    if ((buffer_property<cl_mem_flags>(view(i).buffer, CL_MEM_FLAGS) & forbidden) != 0)
      refuse("{}: the buffer of {} is {}", signature_->name, describe(i),
             is_input ? "CL_MEM_WRITE_ONLY" : "CL_MEM_READ_ONLY");
  }
}

std::vector<std::size_t> Views::check_overlaps(const InputsOfOutputs& in_place, const InputsOfOutputs& by_copy,
                                               std::span<const std::uint32_t> appended) const {
  std::vector<std::size_t> copied;
  const std::size_t inputs = signature_->inputs.size();
  for (std::size_t which = inputs; which < tensors_.size(); ++which) {
    const Tensor& output = tensors_[which];
    if (!output.is_row_major && overlaps_itself(output))
      refuse("{}: the strides of {} put several elements in one place", signature_->name, describe(which));
    for (std::size_t earlier = 0; earlier < which; ++earlier) {
      const Tensor& other = tensors_[earlier];
      if (other.root != output.root || other.end <= output.begin || output.end <= other.begin) continue;
      if (earlier == output.old) {
        if (!contains(appended, which - inputs)) copied.push_back(earlier);
        continue;
      }
      if (earlier < inputs && are_identical(other, output)) {
        if (contains(in_place.at(which - inputs), earlier)) continue;
        if (which - inputs < by_copy.size() && contains(by_copy[which - inputs], earlier)) {
          copied.push_back(earlier);
          continue;
        }
        refuse("{}: {} cannot be written in place over {}, whose elements are also read for other indices or later",
               signature_->name, describe(which), describe(earlier));
      }
      if (share_a_byte(other, output))
        refuse("{}: {} overlaps {}; only the very same view of an input can be written in place, or appended to",
               signature_->name, describe(which), describe(earlier));
    }
  }
  return copied;
}

}  // namespace fusion_cache::runtime
