#include "program/image.hpp"

#include <fmt/core.h>

#include <array>

#include "base/collections.hpp"

namespace fusion_cache::program {
namespace {

struct ImageType {
  const char* name;
  cl_uint value;
  std::size_t axes;
};

struct ChannelOrder {
  const char* name;
  cl_uint value;
  std::int64_t channels;
};

struct ChannelType {
  enum class Holds : std::uint8_t { Number, Fraction, Pixel };
  const char* name;
  cl_uint value;
  DType element;
  Holds holds = Holds::Number;
};

constexpr auto kImageTypes = std::to_array<ImageType>({{"1D", CL_MEM_OBJECT_IMAGE1D, 1},
                                                       {"1D_BUFFER", CL_MEM_OBJECT_IMAGE1D_BUFFER, 1},
                                                       {"1D_ARRAY", CL_MEM_OBJECT_IMAGE1D_ARRAY, 2},
                                                       {"2D", CL_MEM_OBJECT_IMAGE2D, 2},
                                                       {"2D_ARRAY", CL_MEM_OBJECT_IMAGE2D_ARRAY, 3},
                                                       {"3D", CL_MEM_OBJECT_IMAGE3D, 3}});

// The headers of OpenCL 1.2 lack the last three.
constexpr auto kChannelOrders = std::to_array<ChannelOrder>({{"R", CL_R, 1},
                                                             {"A", CL_A, 1},
                                                             {"INTENSITY", CL_INTENSITY, 1},
                                                             {"LUMINANCE", CL_LUMINANCE, 1},
                                                             {"DEPTH", CL_DEPTH, 1},
                                                             {"RG", CL_RG, 2},
                                                             {"RA", CL_RA, 2},
                                                             {"RGB", CL_RGB, 3},
                                                             {"RGBA", CL_RGBA, 4},
                                                             {"BGRA", CL_BGRA, 4},
                                                             {"ARGB", CL_ARGB, 4},
                                                             {"sRGBA", 0x10C1, 4},
                                                             {"sBGRA", 0x10C2, 4},
                                                             {"ABGR", 0x10C3, 4}});

constexpr auto kChannelTypes =
    std::to_array<ChannelType>({{"SNORM_INT8", CL_SNORM_INT8, DType::I8, ChannelType::Holds::Fraction},
                                {"SNORM_INT16", CL_SNORM_INT16, DType::I16, ChannelType::Holds::Fraction},
                                {"UNORM_INT8", CL_UNORM_INT8, DType::U8, ChannelType::Holds::Fraction},
                                {"UNORM_INT16", CL_UNORM_INT16, DType::U16, ChannelType::Holds::Fraction},
                                {"UNORM_SHORT_565", CL_UNORM_SHORT_565, DType::U16, ChannelType::Holds::Pixel},
                                {"UNORM_SHORT_555", CL_UNORM_SHORT_555, DType::U16, ChannelType::Holds::Pixel},
                                {"UNORM_INT_101010", CL_UNORM_INT_101010, DType::U32, ChannelType::Holds::Pixel},
                                {"SIGNED_INT8", CL_SIGNED_INT8, DType::I8},
                                {"SIGNED_INT16", CL_SIGNED_INT16, DType::I16},
                                {"SIGNED_INT32", CL_SIGNED_INT32, DType::I32},
                                {"UNSIGNED_INT8", CL_UNSIGNED_INT8, DType::U8},
                                {"UNSIGNED_INT16", CL_UNSIGNED_INT16, DType::U16},
                                {"UNSIGNED_INT32", CL_UNSIGNED_INT32, DType::U32},
                                {"HALF_FLOAT", CL_HALF_FLOAT, DType::F16},
                                {"FLOAT", CL_FLOAT, DType::F32}});

Constants constants_of(const auto& table) {
  return {mapped(table, [](const auto& row) { return std::string(row.name); }),
          mapped(table, [](const auto& row) { return row.value; })};
}

const ChannelType& channel_type_of(const ImageFormat& format) {
  return kChannelTypes.at(position_of(Constants::channel_types().values, format.channel_type));
}

}  // namespace

const Constants& Constants::image_types() {
  static const Constants kAll = constants_of(kImageTypes);
  return kAll;
}

const Constants& Constants::channel_orders() {
  static const Constants kAll = constants_of(kChannelOrders);
  return kAll;
}

const Constants& Constants::channel_types() {
  static const Constants kAll = constants_of(kChannelTypes);
  return kAll;
}

const Constants& Constants::addressing_modes() {
  static const Constants kAll{
      {"NONE", "CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT"},
      {CL_ADDRESS_NONE, CL_ADDRESS_CLAMP_TO_EDGE, CL_ADDRESS_CLAMP, CL_ADDRESS_REPEAT, CL_ADDRESS_MIRRORED_REPEAT}};
  return kAll;
}

const Constants& Constants::filter_modes() {
  static const Constants kAll{{"NEAREST", "LINEAR"}, {CL_FILTER_NEAREST, CL_FILTER_LINEAR}};
  return kAll;
}

std::string Constants::name_of(cl_uint value) const {
  const std::size_t position = position_of(values, value);
  return position < names.size() ? names[position] : "";
}

bool ImageFormat::is_known() const {
  return contains(Constants::image_types().values, type) && contains(Constants::channel_orders().values, order) &&
         contains(Constants::channel_types().values, channel_type);
}

std::size_t ImageFormat::axes() const {
  return kImageTypes.at(position_of(Constants::image_types().values, type)).axes;
}

DType ImageFormat::element() const { return channel_type_of(*this).element; }

std::int64_t ImageFormat::channels() const {
  return channel_type_of(*this).holds == ChannelType::Holds::Pixel
             ? 1
             : kChannelOrders.at(position_of(Constants::channel_orders().values, order)).channels;
}

bool ImageFormat::is_normalized() const { return channel_type_of(*this).holds == ChannelType::Holds::Fraction; }

std::string ImageFormat::describe() const {
  return fmt::format("{} {} {}", Constants::image_types().name_of(type), Constants::channel_orders().name_of(order),
                     Constants::channel_types().name_of(channel_type));
}

}  // namespace fusion_cache::program
