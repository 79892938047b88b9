// Checks that can fail: telling data, fresh buffers, real strides, and thresholds.

#include "base/text.hpp"
#include "runtime/draft.hpp"
#include "store/store.hpp"
#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

/// Whether the fusion's default program passes its tests, with one piece of its source replaced.
bool passes(const std::string& text, const Sizes& sizes, const std::string& from, const std::string& to,
            build::Effort effort, bool dense = true) {
  runtime::Problems problems;
  const build::Problem& problem =
      *runtime::Draft(runtime::Case::of(definition_of(text), sizes, dense), queue().device(), problems)
           .problems()
           .at(0);
  program::Program program = problem.program(problem.default_config());
  REQUIRE(program.source.text.find(from) != std::string::npos);
  program.source.text = replace_all(program.source.text, from, to);
  build::LocalRunner runner(queue().beside());
  const build::Reply built =
      runner.ask({.kind = build::Command::Kind::Build, .program = program, .symbols = problem.shape().symbols()});
  REQUIRE(built.detail == "");
  build::Suite suite(problem, queue().device(), effort);
  const bool is_right = suite.verify(runner, 0).is_right();
  CHECK(!suite.is_blind());
  return is_right;
}

TEST_SUITE_BEGIN("checks");

TEST_CASE("data is found on which a wrong kernel shows, whatever the function's domain") {
  for (const char* result : {"sum(log(x), axis=1)", "sum(sqrt(-x), axis=1)", "sum(log(1 - x) + log(x), axis=1)",
                             "prod(x, axis=1)", "sum(sqrt(x - 5), axis=1)"}) {
    CAPTURE(std::string(result));
    const std::string text = fmt::format("def f(x: f32[8, 256]): return {}", result);
    CHECK(passes(text, {}, "out0 += out0_offset;", "out0 += out0_offset;", build::Effort::Quick));
    CHECK(!passes(text, {}, "out0 += out0_offset;", "return;", build::Effort::Quick));
    CHECK(!passes(text, {}, "in0 += in0_offset;", "in0 += in0_offset - 8;", build::Effort::Quick));
  }
}

TEST_CASE("a kernel that ignores an offset or a stride fails even the quick check") {
  const std::string text = "def f(x: f32[M, N]): return x + 1";
  CHECK(!passes(text, {9, 40}, "in0 += in0_offset;", "", build::Effort::Quick));
  CHECK(passes(text, {9, 40}, "* stride1", "* stride1", build::Effort::Quick, false));
  CHECK(!passes(text, {9, 40}, "* stride1", "* 1", build::Effort::Quick, false));
  CHECK(!passes(text, {9, 40}, "* stride0", "* D1", build::Effort::Quick, false));
}

TEST_CASE_FIXTURE(T1Kernel, "NaN does not hide a candidate that skips terms") {
  describe("float sum = 0; for (int j = 0; j < 1024; j += P) sum += sqrt(x[(i + j) % 1024]); y[i] = sum;", {1, 4});
  CHECK(winner() == 1);
  CHECK(result(4) == 2048);
}

TEST_CASE_FIXTURE(T1Kernel, "where no data gives finite results, a warm says so and crowns nothing") {
  describe(slow_unless("P") + "y[i] = P ? NAN : sqrt(x[i] - 1e9f);", {0, 1});
  CHECK(winner() == 0);
  CHECK(last.says("no test data was found"));
  CHECK(last.json()["results"][0]["tuned"] == false);
  CHECK(result(1e9) == 0);

  write("f.fuse", "def f(x: f32[64]): return sqrt(x - 1e9)");
  CHECK(cli("warm f.fuse --budget 20s").says("no test data was found"));
  CHECK(store::Store(*this / "cache.db", store::Store::Access::Read).list<store::Tuning>().empty());
}

TEST_CASE_FIXTURE(T1Kernel, "a kernel that failed its check is never launched") {
  input_fill = {{"FillValue", 3}};
  more["ReferenceArguments"] = {{{"TargetName", "y"}, {"FillValue", 6}}};
  describe("y[i] = x[i] + 2;", {1});
  for (const char* command : {"run k.json", "run k.json", "warm k.json --no-tune", "run k.json --on-miss tune"}) {
    const Ended ended = cli(command);
    CHECK(ended.status == 1);
    CHECK(ended.says("y[0] is 5"));
  }
}

TEST_CASE_FIXTURE(T1Kernel, "a T1 threshold means what it means in KTT") {
  // The fast candidate is off by 0.25 in each of 1024 elements of 1000.
  const auto accepts = [&](const char* method, double threshold) {
    input_fill = {{"FillValue", 1000}};
    more["ReferenceArguments"] = {
        {{"TargetName", "y"}, {"FillValue", 1000}, {"ValidationMethod", method}, {"ValidationThreshold", threshold}}};
    describe(slow_unless("P") + "y[i] = x[i] + 0.25f * P;", {0, 1});
    return winner() == 1;
  };
  CHECK(accepts("SideBySideComparison", 0.3));
  CHECK(!accepts("SideBySideComparison", 0.2));
  CHECK(accepts("AbsoluteDifference", 260));
  CHECK(!accepts("SideBySideRelativeComparison", 0.0002));
  CHECK(accepts("SideBySideRelativeComparison", 0.0003));
  // The method is no part of the ID, so the first winner must be judged again.
  CHECK(!accepts("AbsoluteDifference", 0.3));
}

TEST_CASE_FIXTURE(T1Kernel, "each timed launch gets fresh data, even in what a kernel calls an input") {
  input_fill = {{"FillValue", 100}};
  describe("for (volatile int work = 0; work < x[i] * P; ++work) {}\ny[i] = x[i]; x[i] = 0;", {50, 1});
  CHECK(winner() == 1);
  CHECK(last.json()["results"][0]["failed"] == 0);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
