// An image filter that uses a sampler, from a T1 file to an application that needs nothing but the shipped cache:
//
//   fusion-cache warm examples/sharpen/sharpen.json --cache ci.db
//   fusion-cache export shipped.db --cache ci.db
//   example-sharpen shipped.db

#include <array>
#include <fusion_cache/fusion_cache.hpp>
#include <iostream>

namespace fc = fusion_cache;

namespace {

constexpr std::size_t kWidth = 320;
constexpr std::size_t kHeight = 256;
constexpr std::size_t kChannels = 4;

cl_mem make_image(cl_context context, std::size_t scale, std::uint8_t* pixels) {
  const cl_image_format format{CL_RGBA, CL_UNORM_INT8};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE2D;
  description.image_width = scale * kWidth;
  description.image_height = scale * kHeight;
  return clCreateImage(context, pixels != nullptr ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_WRITE_ONLY,
                       &format, &description, pixels, nullptr);
}

}  // namespace

int main(int count, char** words) try {
  fc::Cache cache({.shipped = {words + 1, words + count}});

  // Dark on the left, and light on the right.
  std::vector<std::uint8_t> pixels(kWidth * kHeight * kChannels);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = i / kChannels % kWidth < kWidth / 2 ? 64 : 192;
  cl_mem source = make_image(cache.context(), 1, pixels.data());
  cl_mem target = make_image(cache.context(), 2, nullptr);
  cache.launch(cache.find("sharpen"), {{source, {kHeight, kWidth, kChannels}}},
               {{target, {2 * kHeight, 2 * kWidth, kChannels}}});

  const std::array<std::size_t, 3> origin{kWidth - 3, 0, 0};
  const std::array<std::size_t, 3> region{6, 1, 1};
  clEnqueueReadImage(cache.queue(), target, CL_TRUE, origin.data(), region.data(), 0, 0, pixels.data(), 0, nullptr,
                     nullptr);
  std::cout << "Across the edge:";
  for (std::size_t x = 0; x < region[0]; ++x) std::cout << ' ' << int{pixels[x * kChannels]};
  std::cout << ", after " << cache.stats().compiles << " compiles\n";
  clReleaseMemObject(source);
  clReleaseMemObject(target);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
