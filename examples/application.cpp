// An application that starts from a shipped cache:
//
//   fusion-cache warm examples/model.fuse --cache ci.db
//   fusion-cache export shipped.db --cache ci.db
//   example-application shipped.db

#include <fusion_cache/fusion_cache.hpp>
#include <iostream>

namespace fc = fusion_cache;

/// The same as `bias_gelu` in model.fuse, so it has the same ID. `cache.find("bias_gelu")` would do as well.
fc::Fusion bias_gelu() {
  fc::Builder builder("bias_gelu");
  const fc::Value x = builder.input("x", fc::DType::F32, {builder.dimension("T"), 1024});
  const fc::Value b = builder.input("b", fc::DType::F32, {1024});
  const fc::Value gain = builder.scalar("gain", fc::DType::F32, 1.0);
  return builder.finish({{"y", gelu(x + b) * gain}});
}

int main(int count, char** words) try {
  fc::Cache cache({.shipped = {words + 1, words + count}});
  cache.preload();

  std::vector<float> ones(std::size_t{128} * 1024, 1);
  const auto buffer = [&](std::size_t floats) {
    return clCreateBuffer(cache.context(), CL_MEM_COPY_HOST_PTR, floats * sizeof(float), ones.data(), nullptr);
  };
  cl_mem x = buffer(ones.size());
  cl_mem b = buffer(1024);
  // The output is the input: an update in place.
  cache.launch(bias_gelu(), {{x, {128, 1024}}, {b, {1024}}}, {{x, {128, 1024}}}, {.scalars = {0.5}});

  float first = 0;
  clEnqueueReadBuffer(cache.queue(), x, CL_TRUE, 0, sizeof first, &first, 0, nullptr, nullptr);
  std::cout << "gelu(2) / 2 = " << first << ", after " << cache.stats().compiles << " compiles\n";
  clReleaseMemObject(x);
  clReleaseMemObject(b);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
