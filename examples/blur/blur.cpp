// A hand-written kernel, from a T1 file to an application that needs nothing but the shipped cache:
//
//   fusion-cache warm examples/blur/blur.json --cache ci.db
//   fusion-cache export shipped.db --cache ci.db
//   example-blur shipped.db

#include <fusion_cache/fusion_cache.hpp>
#include <iostream>

namespace fc = fusion_cache;

int main(int count, char** words) try {
  constexpr std::int64_t kSize = 1024;
  constexpr std::int64_t kPitch = kSize + 4;
  fc::Cache cache({.shipped = {words + 1, words + count}});

  std::vector<float> pixels(kPitch * kPitch);
  pixels[2 * kPitch + 2] = 100;
  cl_mem image =
      clCreateBuffer(cache.context(), CL_MEM_COPY_HOST_PTR, pixels.size() * sizeof(float), pixels.data(), nullptr);
  cl_mem blurred = clCreateBuffer(cache.context(), CL_MEM_READ_WRITE, kSize * kSize * sizeof(float), nullptr, nullptr);
  cache.launch(cache.find("blur"), {{image, {kPitch * kPitch}}}, {{blurred, {kSize * kSize}}});

  float corner = 0;
  clEnqueueReadBuffer(cache.queue(), blurred, CL_TRUE, 0, sizeof corner, &corner, 0, nullptr, nullptr);
  std::cout << "100 / 25 = " << corner << ", after " << cache.stats().compiles << " compiles\n";
  clReleaseMemObject(image);
  clReleaseMemObject(blurred);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
