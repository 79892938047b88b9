// Shapes, offsets and sizes that fusion compilers are known to get wrong.

#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("shape faults");

TEST_CASE("lengths 1 to 33 at offsets 0 to 3 are right, and leave the bytes around them alone") {
  constexpr std::size_t kRoom = 64;
  const Fusion fusion = fusion_of("def f(x: f32[N]): return x + 100, cast(x, u8)");
  Numbers ramp(kRoom);
  for (std::size_t i = 0; i < kRoom; ++i) ramp[i] = static_cast<double>(i);
  const opencl::Memory x = queue().upload(bytes_of(DType::F32, ramp));
  for (std::int64_t length = 1; length <= 33; ++length) {
    for (std::int64_t offset = 16; offset < 20; ++offset) {
      INFO("length ", length, " at ", offset);
      Numbers sums(kRoom, 255);
      Numbers bytes(kRoom, 255);
      const opencl::Memory y = queue().upload(bytes_of(DType::F32, sums));
      const opencl::Memory z = queue().upload(bytes_of(DType::U8, bytes));
      cache().launch(fusion, {{x.get(), {length}, offset}}, {{y.get(), {length}, offset}, {z.get(), {length}, offset}});
      for (auto i = static_cast<std::size_t>(offset); i < static_cast<std::size_t>(offset + length); ++i) {
        sums[i] = ramp[i] + 100;
        bytes[i] = ramp[i];
      }
      CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, 4 * kRoom)) == sums);
      CHECK(numbers_of(DType::U8, queue().read(z.get(), 0, kRoom)) == bytes);
    }
  }
}

TEST_CASE("where broadcasts a scalar, a row and a column, even where a named dimension is 1") {
  const Fusion fusion = fusion_of(
      "def f(k: bool[M, 1], row: f32[N], s: f32 = -1): return where(k, row, s), where(row > 1, s, cast(k, f32))");
  CHECK(compute(fusion, {{{2, 1}, {1, 0}}, {{3}, {1, 2, 3}}}) ==
        std::vector<Numbers>{{1, 2, 3, -1, -1, -1}, {1, -1, -1, 0, -1, -1}});
  CHECK(compute(fusion, {{{1, 1}, {1}}, {{3}, {1, 2, 3}}}) == std::vector<Numbers>{{1, 2, 3}, {1, -1, -1}});
  CHECK(compute(fusion, {{{3, 1}, {1, 0, 1}}, {{1}, {1}}}) == std::vector<Numbers>{{1, -1, 1}, {1, 0, 1}});
  CHECK_REFUSED(fusion_of("def f(a: f32[N], b: f32[N]): return a + b").output_shapes({{3}, {1}}), "N=3");
}

TEST_CASE("nothing is launched for an empty output") {
  const std::size_t before = cache().stats().launches;
  CHECK(compute("def f(x: f32[M, N]): return x + 1, softmax(x), sum(x, axis=1)", {{{0, 5}, {1}}}) ==
        std::vector<Numbers>(3));
  CHECK(compute("def f(x: f32[N]): return x[5:]", {{{5}, {1}}}) == std::vector<Numbers>(1));
  CHECK(cache().stats().launches == before);
}

TEST_CASE("an empty sum is 0, and the other empty reductions give their identities") {
  const auto y =
      compute("def f(x: f32[2, N]): return sum(x, 1), prod(x, 1), any(x, 1), all(x, 1), logsumexp(x, 1), mean(x, 1)",
              {{{2, 0}, {1}}});
  CHECK(std::vector(y.begin(), y.end() - 1) ==
        std::vector<Numbers>{{0, 0}, {1, 1}, {0, 0}, {1, 1}, {-HUGE_VAL, -HUGE_VAL}});
  CHECK(identical(y.back(), {NAN, NAN}));
}

TEST_CASE("a slice that is empty at one size of a bucket is right at the others") {
  const std::string text = "def f(x: f32[N]): return sum(x[6:])";
  CHECK(compute(text, {{{8}, {1}}})[0] == Numbers{2});
  CHECK(compute(text, {{{6}, {1}}})[0] == Numbers{0});
  CHECK(compute(text, {{{7}, {1}}})[0] == Numbers{1});
}

TEST_CASE("positions past 2^31 are right") {
  const auto y = compute(R"(
def f(x: i64[N]):
    positions = arange(N * N)
    return argmax(positions), reshape(positions, [N, N])[-1, -2:] + x[0], take(positions, x[:1] - 8)
)",
                         {{{46'400}, {7}}});
  CHECK(y == std::vector<Numbers>{{2'152'959'999}, {2'152'960'005, 2'152'960'006}, {2'152'959'999}});
}

TEST_CASE("addresses past 2^31 are right, where the device has such buffers") {
  constexpr std::int64_t kLength = (std::int64_t{1} << 31) + 100;
  cl_ulong largest = 0;
  cl_device_id device = nullptr;
  clGetCommandQueueInfo(queue().get(), CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, nullptr);
  clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof largest, &largest, nullptr);
  if (largest < kLength) return;
  // Only its last page is ever touched.
  const opencl::Memory x = queue().allocate(kLength);
  const opencl::Memory y = queue().allocate(3);
  queue().write(x.get(), kLength - 3, "abc");
  cache().launch(fusion_of("def f(x: u8[N]): return x[-3:] + 1"), {{x.get(), {kLength}}}, {{y.get(), {3}}});
  CHECK(queue().read(y.get(), 0, 3) == "bcd");
}

TEST_CASE("600 inputs are cut into several kernels") {
  std::vector<std::string> parameters;
  std::vector<std::string> names;
  std::vector<Input> inputs;
  for (int i = 1; i <= 600; ++i) {
    names.push_back(fmt::format("x{}", i));
    parameters.push_back(names.back() + ": i32[N]");
    inputs.push_back({{2}, {1, static_cast<double>(i)}});
  }
  const std::size_t before = cache().stats().launches;
  CHECK(compute(fmt::format("def f({}): return {}", join(parameters), join(names, " + ")), inputs)[0] ==
        Numbers{600, 180'300});
  CHECK(cache().stats().launches > before + 1);

  const Numbers joined =
      compute(fmt::format("def f({}): return concat([{}])", join(parameters), join(names)), inputs)[0];
  Numbers expected;
  for (const Input& input : inputs) expected.insert(expected.end(), input.values.begin(), input.values.end());
  CHECK(joined == expected);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
