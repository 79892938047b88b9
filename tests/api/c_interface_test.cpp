#include <cstring>

#include "fusion_cache/fusion_cache.h"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("C interface");

TEST_CASE("C callers parse, launch and build, and get each failure as a status with a message") {
  fc_options options{};
  fc_cache* opened = nullptr;
  CHECK(fc_open(queue().get(), &options, &opened) == FC_BAD_INPUT);
  options.size = sizeof options;
  options.path = "";
  REQUIRE(fc_open(queue().get(), &options, &opened) == FC_OK);
  CHECK(fc_queue(opened) == queue().get());

  const char* text = "def f(x: i64[N], by: i64, scale: f32 = 2): return cast(x + by, f32) * scale";
  fc_fusion* fusion = nullptr;
  CHECK(fc_parse("def f(x: f32[N]): return y", nullptr, &fusion) == FC_BAD_INPUT);
  CHECK(fc_last_message() == doctest::Contains(":1:26"));
  CHECK(fc_parse(nullptr, nullptr, &fusion) == FC_BAD_INPUT);
  CHECK(fc_find(opened, "f", &fusion) == FC_MISS);
  CHECK(fusion == nullptr);
  REQUIRE(fc_parse(text, "f", &fusion) == FC_OK);
  CHECK(fc_fusion_id(fusion) == fusion_of(text).id());

  const opencl::Memory x = queue().upload(bytes_of(DType::I64, {1, 2, 3}));
  const opencl::Memory y = queue().allocate(12);
  const std::int64_t size = 3;
  const std::int64_t backwards = -1;
  const fc_tensor input{x.get(), 1, &size, 2, &backwards};
  const fc_tensor output{y.get(), 1, &size, 0, nullptr};
  const std::array<fc_scalar, 2> scalars{{{.integer = -2}, {.real = 0.5}}};
  CHECK(fc_launch(opened, fusion, &input, 1, &output, 1, nullptr, 0, nullptr, 0, nullptr) == FC_BAD_INPUT);
  CHECK(fc_last_message() == doctest::Contains("scalar 'by'"));
  CHECK(fc_launch(opened, fusion, &input, 1, &output, 1, scalars.data(), 2, nullptr, 0, nullptr) == FC_OK);
  CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, 12)) == Numbers{0.5, 0, -0.5});
  CHECK(fc_preload(opened, &fusion, 1) == FC_OK);

  opencl::ProgramHandle program;
  CHECK(fc_build(opened, "kernel void f() { oops; }", nullptr, program.out()) == FC_DEVICE_ERROR);
  CHECK(fc_last_message() == doctest::Contains("oops"));
  CHECK(fc_build(opened, "kernel void f() {}", nullptr, program.out()) == FC_OK);
  fc_stats stats{};
  stats.size = sizeof stats;
  CHECK(fc_get_stats(opened, &stats) == FC_OK);
  CHECK(stats.compiles == 3);
  CHECK(stats.launches == 1);
  fc_fusion_free(fusion);
  fc_close(opened);
}

TEST_CASE("a number that is no policy for misses is refused") {
  for (const int number : {4, -1}) {
    fc_options options{};
    options.size = sizeof options;
    options.path = "";
    std::memcpy(&options.on_miss, &number, sizeof number);
    fc_cache* opened = nullptr;
    CHECK(fc_open(queue().get(), &options, &opened) == FC_BAD_INPUT);
    CHECK(fc_last_message() == doctest::Contains("on_miss"));
  }
}

TEST_CASE("C callers name a remote, and options of the first release's size have none") {
  const char* key = "missing.pub";
  for (const std::size_t size : {sizeof(fc_options), offsetof(fc_options, remote)}) {
    std::string warnings;
    fc_options options{};
    options.size = size;
    options.path = "";
    options.on_miss = FC_ON_MISS_TUNE_IN_BACKGROUND;
    options.log = [](const char* warning, void* data) { *static_cast<std::string*>(data) += warning; };
    options.log_data = &warnings;
    options.remote = "http://127.0.0.1:1";
    options.trust = &key;
    options.trust_count = 1;
    fc_cache* opened = nullptr;
    REQUIRE(fc_open(queue().get(), &options, &opened) == FC_OK);
    fc_fusion* fusion = nullptr;
    REQUIRE(fc_parse("def f(x: f32[4]): return -x", nullptr, &fusion) == FC_OK);
    CHECK(fc_preload_in_background(opened, &fusion, 1) == FC_OK);
    CHECK(fc_preload(opened, &fusion, 1) == FC_OK);
    fc_fusion_free(fusion);
    fc_close(opened);
    CHECK((warnings.find(key) != std::string::npos) == (size == sizeof(fc_options)));
  }
}

TEST_CASE("a C program starts from the cache that its build embedded") {
  Workspace here;
  const Ended ended = here.run({"example-embedded"}, here.on_a_new_machine());
  CHECK(ended.out == "gelu(2) / 2 = 0.97725, after 0 compiles\n");
  CHECK(!ended.compiled());
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
