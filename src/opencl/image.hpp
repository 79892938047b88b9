#pragma once

#include <array>
#include <optional>

#include "opencl/queue.hpp"
#include "program/image.hpp"

namespace fusion_cache::opencl {

/// An image's format and size.
struct ImageLayout {
  program::ImageFormat format;
  /// As OpenCL's copies take it: the width, then the other axes, then ones.
  std::array<std::size_t, 3> region{1, 1, 1};

  /// `shape` is that of the tensor, with the channels last.
  static ImageLayout of(const program::ImageFormat& format, std::span<const std::int64_t> shape);
  /// Nothing for a memory object that is no image.
  static std::optional<ImageLayout> of(cl_mem memory);

  /// "2D RGBA UNORM_INT8 image of 640 x 480".
  [[nodiscard]] std::string describe() const;
  bool operator==(const ImageLayout&) const = default;
};

/// An image that is filled from a buffer of its pixels, and read back through one.
class Image {
 public:
  /// Refuses a format that the device lacks. The queue must outlive it.
  Image(const Queue& queue, const ImageLayout& layout, bool is_written);

  [[nodiscard]] cl_mem get() const { return image_.get(); }
  void copy_from(cl_mem buffer) const;
  void copy_to(cl_mem buffer) const;

 private:
  const Queue* queue_;
  std::array<std::size_t, 3> region_;
  Memory storage_;  // of an image that is a view of a buffer
  Memory image_;
};

}  // namespace fusion_cache::opencl
