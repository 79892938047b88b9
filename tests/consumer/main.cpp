// With an argument, tunes a fusion through the library's worker. Without, starts from what that stored.

#include <fusion_cache/fusion_cache.hpp>
#include <iostream>

namespace fc = fusion_cache;

int main(int count, char** /*arguments*/) try {
  const fc::Fusion twice = fc::parse_fusions("def twice(x: f32[64]): return x * 2").at(0);
  fc::Cache cache({.path = "cache.db", .on_miss = fc::OnMiss::Fail});
  if (count > 1) cache.warm(twice, {}, std::chrono::seconds(3));
  const fc::Tensor x = fc::Stream(cache).tensor({64}, std::vector<float>(64, 21));
  const float result = call(twice, {x})[0].read<float>()[0];
  std::cout << result << " after " << cache.stats().compiles << " compiles\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
