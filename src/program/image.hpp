// OpenCL's images and samplers, as plain values.

#pragma once

#include <CL/cl.h>

#include <string>
#include <vector>

#include "fusion_cache/types.hpp"

namespace fusion_cache::program {

/// The constants of one OpenCL enumeration, named without their prefix, as in "UNORM_INT8".
struct Constants {
  std::vector<std::string> names;
  std::vector<cl_uint> values;

  static const Constants& image_types();
  static const Constants& channel_orders();
  static const Constants& channel_types();
  static const Constants& addressing_modes();
  static const Constants& filter_modes();

  /// Empty for a value that is not one of them.
  [[nodiscard]] std::string name_of(cl_uint value) const;
};

/// An image is a tensor whose axes are its layers or its depth, its height, its width, and last a pixel's channels.
struct ImageFormat {
  cl_mem_object_type type = CL_MEM_OBJECT_IMAGE2D;
  cl_channel_order order = CL_RGBA;
  cl_channel_type channel_type = CL_FLOAT;

  /// The other questions are only for a format that is known.
  [[nodiscard]] bool is_known() const;
  /// Without the channels.
  [[nodiscard]] std::size_t axes() const;
  [[nodiscard]] DType element() const;
  /// The elements in a pixel. That is 1 where all its channels are packed into one.
  [[nodiscard]] std::int64_t channels() const;
  /// Whether a kernel's floats are rounded to its integers, one for each channel.
  [[nodiscard]] bool is_normalized() const;
  /// "2D RGBA UNORM_INT8".
  [[nodiscard]] std::string describe() const;

  bool operator==(const ImageFormat&) const = default;
  static void fields(auto& self, auto& archive) { archive(self.type, self.order, self.channel_type); }
};

struct Sampler {
  bool has_normalized_coordinates = false;
  cl_addressing_mode addressing = CL_ADDRESS_NONE;
  cl_filter_mode filter = CL_FILTER_NEAREST;

  bool operator==(const Sampler&) const = default;
  static void fields(auto& self, auto& archive) {
    archive(self.has_normalized_coordinates, self.addressing, self.filter);
  }
};

}  // namespace fusion_cache::program
