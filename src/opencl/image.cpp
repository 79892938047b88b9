#include "opencl/image.hpp"

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace fusion_cache::opencl {
namespace {

constexpr std::array<std::size_t, 3> kOrigin{};

}  // namespace

ImageLayout ImageLayout::of(const program::ImageFormat& format, std::span<const std::int64_t> shape) {
  ImageLayout layout{format};
  const std::size_t axes = format.axes();
  for (std::size_t i = 0; i < axes; ++i) layout.region.at(i) = static_cast<std::size_t>(shape[axes - 1 - i]);
  return layout;
}

std::optional<ImageLayout> ImageLayout::of(cl_mem memory) {
  const auto type = info<cl_mem_object_type>(clGetMemObjectInfo, memory, cl_mem_info{CL_MEM_TYPE});
  if (!contains(program::Constants::image_types().values, type)) return std::nullopt;
  const auto format = info<cl_image_format>(clGetImageInfo, memory, cl_image_info{CL_IMAGE_FORMAT});
  ImageLayout layout{{type, format.image_channel_order, format.image_channel_data_type}};
  std::array<cl_image_info, 3> extents{CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH};
  const std::size_t axes = layout.format.axes();
  if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
    extents.at(axes - 1) = CL_IMAGE_ARRAY_SIZE;
  for (std::size_t i = 0; i < axes; ++i) layout.region.at(i) = info<std::size_t>(clGetImageInfo, memory, extents.at(i));
  return layout;
}

std::string ImageLayout::describe() const {
  const auto extents = tabulated(format.axes(), [&](std::size_t i) { return std::to_string(region.at(i)); });
  return fmt::format("{} image of {}", format.describe(), join(extents, " x "));
}

Image::Image(const Queue& queue, const ImageLayout& layout, bool is_written) : queue_(&queue), region_(layout.region) {
  const program::ImageFormat& format = layout.format;
  const cl_mem_flags flags = is_written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
  // PoCL aborts on a format that it lacks.
  cl_uint count = 0;
  clGetSupportedImageFormats(queue.context(), flags, format.type, 0, nullptr, &count);
  std::vector<cl_image_format> supported(count);
  if (count > 0) clGetSupportedImageFormats(queue.context(), flags, format.type, count, supported.data(), nullptr);
  const auto found = std::ranges::find(supported, format, [&](const cl_image_format& one) {
    return program::ImageFormat{format.type, one.image_channel_order, one.image_channel_data_type};
  });
  if (found == supported.end()) fail(ErrorKind::Device, "{} has no {} images", queue.device().name, format.describe());

  cl_image_desc description{};
  description.image_type = format.type;
  description.image_width = region_[0];
  description.image_height = format.axes() > 1 && format.type != CL_MEM_OBJECT_IMAGE1D_ARRAY ? region_[1] : 0;
  description.image_depth = format.type == CL_MEM_OBJECT_IMAGE3D ? region_[2] : 0;
  if (format.type == CL_MEM_OBJECT_IMAGE1D_ARRAY || format.type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
    description.image_array_size = region_.at(format.axes() - 1);
  if (format.type == CL_MEM_OBJECT_IMAGE1D_BUFFER) {
    storage_ = queue.allocate(static_cast<std::int64_t>(region_[0] * size_of(format.element())) * format.channels());
    description.buffer = storage_.get();
  }
  image_ = Memory::make("allocating a " + layout.describe(), clCreateImage, queue.context(), flags, &*found,
                        &description, nullptr);
}

void Image::copy_from(cl_mem buffer) const {
  check(
      clEnqueueCopyBufferToImage(queue_->get(), buffer, get(), 0, kOrigin.data(), region_.data(), 0, nullptr, nullptr),
      "filling an image");
}

void Image::copy_to(cl_mem buffer) const {
  check(
      clEnqueueCopyImageToBuffer(queue_->get(), get(), buffer, kOrigin.data(), region_.data(), 0, 0, nullptr, nullptr),
      "reading an image");
}

}  // namespace fusion_cache::opencl
