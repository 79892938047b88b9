// What happens to stored winners and failures when the driver, the deadline or the judge changes.

#include "base/text.hpp"
#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

using namespace std::chrono_literals;

/// The winner under the first driver is 256. Under a driver with a quirk, it runs `quirk` as well.
struct Tuned : T1Kernel {
  Tuned() { more["LocalSize"] = {{"X", "P"}}; }

  void describe_with(const std::string& quirk) {
    describe(slow_unless("P == 256") + fmt::format("y[i] = x[i];\n#if defined(QUIRK) && P == 256\n{}\n#endif", quirk),
             {8, 256});
  }
};

TEST_SUITE_BEGIN("pipeline");

TEST_CASE_FIXTURE(Tuned, "a stored winner that fails under a new driver gives way to the default") {
  const std::vector<std::pair<const char*, const char*>> quirks{
      {"this does not compile;", "does not compile"},
      {"y[i] += 1;", "y[0] is"},
      {"*(volatile global int*)(size_t)(8 + i) = 1;", "Segmentation fault"},
      {"", "launching a kernel"}};
  for (const auto& [quirk, cause] : quirks) {
    describe_with(quirk);
    REQUIRE(winner("", other_driver()) == 256);
    Variables updated = other_driver({{"OTHER_DRIVER_VERSION", "2"}, {"OTHER_DRIVER_QUIRK", "-DQUIRK"}});
    if (std::string_view(quirk).empty()) updated["OTHER_DRIVER_GROUP"] = "64";
    CHECK(result(5, "", updated) == 5);
    CHECK(last.err.c_str() == doctest::Contains("gives way to the default"));
    CHECK(last.err.c_str() == doctest::Contains(cause));
    CHECK(result(6, "--on-miss fail", updated) == 6);
    CHECK(last.err == "");
    // The failure belongs to the second driver alone.
    CHECK(winner("--no-tune", other_driver()) == 256);
    CHECK(winner("", updated) == 8);
  }
}

TEST_CASE_FIXTURE(Tuned, "a stored binary that the same driver no longer launches gives way too") {
  describe_with("");
  REQUIRE(winner("", other_driver()) == 256);
  CHECK(result(5, "", other_driver({{"OTHER_DRIVER_GROUP", "64"}})) == 5);
  CHECK(last.says("gives way to the default"));
}

TEST_CASE_FIXTURE(Tuned, "what failed under another driver is tried again, and not under the same one") {
  describe_with("");
  const Variables limited = other_driver({{"OTHER_DRIVER_GROUP", "64"}});
  CHECK(winner("", limited) == 8);
  json("export trials.json");
  CHECK(read("trials.json").c_str() == doctest::Contains("Other platform 1"));
  CHECK(winner("", limited) == 8);
  CHECK(last.json()["stats"]["trials"] == 0);
  CHECK(winner("", other_driver({{"OTHER_DRIVER_VERSION", "2"}})) == 256);
}

TEST_CASE_FIXTURE(Tuned, "what failed under other flags is tried again") {
  describe_with("y[i] += 1;");
  CHECK(winner("", {{"POCL_EXTRA_BUILD_FLAGS", "-DQUIRK"}}) == 8);
  CHECK(winner() == 256);
}

TEST_CASE_FIXTURE(Tuned, "what missed a short deadline is tried again under a longer one") {
  describe_with("");
  cli("warm k.json --budget 60s --deadline 1ms");
  json("export trials.json");
  REQUIRE(read("trials.json").c_str() == doctest::Contains("no answer within"));
  CHECK(winner() == 256);
}

TEST_CASE_FIXTURE(Tuned, "a shipped tuning without its binary is compiled, though a local default is there") {
  // The results differ within the tolerance, and so show which configuration ran.
  describe(slow_unless("P == 256") + "y[i] = x[i] * (P == 256 ? 1 + 0x1p-20f : 1);", {8, 256});
  CHECK(result(1) == 1);
  REQUIRE(winner("--cache ci.db") == 256);
  json("export shipped.db --no-binaries --cache ci.db");
  CHECK(result(1, "--shipped shipped.db") == 1 + 0x1p-20);
  CHECK(result(1, "--shipped shipped.db --on-miss fail") == 1 + 0x1p-20);
}

TEST_CASE("a tuning that was judged by a wrong default is checked again by a callback") {
  const auto triple = [] {
    KernelBuilder kernel("triple", "kernel void triple(global const float* x, global float* y) {\n" +
                                       T1Kernel::slow_unless("P == 0") +
                                       "y[get_global_id(0)] = x[get_global_id(0)] * (P == 0 ? 2 : 3); }");
    kernel.parameter("P", {0, 1}).input("x", DType::F32, {"64"}).output("y", DType::F32, {"64"}).geometry({"64"});
    return kernel;
  };
  const auto on_host = [](auto inputs, auto outputs, auto /*dimensions*/) {
    for (int i = 0; i < 64; ++i)
      reinterpret_cast<float*>(outputs[0].data())[i] = 3 * reinterpret_cast<const float*>(inputs[0].data())[i];
  };
  for (const bool warms : {false, true}) {
    Workspace here;
    const auto open = [&] { return Cache(queue().get(), {.path = here / "cache.db", .log = [](std::string_view) {}}); };
    Cache unjudged = open();
    unjudged.warm(triple().finish(), {}, 60s);
    REQUIRE(compute(triple().finish(), {{{64}, {2}}}, unjudged).at(0) == Numbers(64, 4));

    Cache judged = open();
    const Fusion with_callback = triple().reference(on_host).finish();
    if (warms) judged.warm(with_callback, {}, 60s);
    CHECK(compute(with_callback, {{{64}, {2}}}, judged).at(0) == Numbers(64, 6));
    if (!warms) continue;

    // A warm that has no callback must not undo its verdict.
    here.json("warm --budget 60s");
    Cache later = open();
    CHECK(compute(later.find("triple"), {{{64}, {2}}}, later).at(0) == Numbers(64, 6));
  }
}

TEST_CASE_FIXTURE(Workspace, "under a driver that miscompiles everything, a miss and a warm both fail") {
  write("f.fuse", "def f(x: f32[8, 256]): return sum(log(x), axis=1)");
  // Each kernel then takes every run for a dry one.
  const Variables broken{{"POCL_EXTRA_BUILD_FLAGS", "-Dif(condition)=if(1)"}};
  for (const char* command : {"run f.fuse", "warm f.fuse --no-tune"}) {
    const Ended ended = cli(fmt::format("{} --cache {}.db", command, *command), broken);
    CHECK(ended.status == 1);
    CHECK(ended.err.c_str() == doctest::Contains("and should be"));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
