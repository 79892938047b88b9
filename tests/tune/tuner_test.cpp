#include "tune/tuner.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "build/candidate.hpp"
#include "runtime/draft.hpp"
#include "store/store.hpp"
#include "support/workspace.hpp"
#include "tune/timing.hpp"

namespace fusion_cache::test {
namespace {

using namespace std::chrono_literals;

TEST_SUITE_BEGIN("tuner");

TEST_CASE("tuning on a miss never touches the caller's data") {
  Cache tuning(queue().get(), {.path = "", .on_miss = OnMiss::Tune, .tune_budget = 20s});
  const opencl::Memory x = queue().upload(bytes_of(DType::F32, Numbers(100, 5)));
  tuning.launch(fusion_of("def f(x: f32[N]): return x + 1"), {{x.get(), {100}}}, {{x.get(), {100}}});
  CHECK(tuning.stats().trials > 1);
  CHECK(numbers_of(DType::F32, queue().read(x.get(), 0, 400)) == Numbers(100, 6));
}

TEST_CASE("a warmed bucket serves all its sizes and layouts, and its winner is no slower than the default") {
  Workspace here;
  const Fusion fusion = fusion_of("def f(x: f32[N]): return x * 3");
  here.write("f.fuse", fusion.text() + "\nwarm(f, N=range(1000, 1201))");
  here.json("warm f.fuse --budget 4s");
  const auto tunings = store::Store(here / "cache.db", store::Store::Access::Read).list<store::Tuning>();
  CHECK(tunings.size() <= 2);
  for (const store::Tuning& tuning : tunings) CHECK(tuning.time_ns <= tuning.default_ns);

  Cache warmed(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
  const auto ramp = [](std::int64_t size, std::int64_t step) {
    return tabulated(size, [&](std::int64_t i) { return static_cast<double>(i * step); });
  };
  for (std::int64_t size = 1000; size <= 1200; ++size)
    CHECK(compute(fusion, {{{size}, ramp(size, 1)}}, warmed).at(0) == ramp(size, 3));
  const opencl::Memory x = queue().upload(bytes_of(DType::F32, ramp(4000, 1)));
  warmed.launch(fusion, {{x.get(), {1009}, 1, {3}}}, {{x.get(), {1009}, 2, {3}}});
  const Numbers after = numbers_of(DType::F32, queue().read(x.get(), 0, 16000));
  for (std::size_t i = 0; i < after.size(); ++i) CHECK(after[i] == (i % 3 == 2 && i < 3 * 1009UL ? 3 * (i - 1) : i));
}

TEST_CASE("a model's budget goes by each kernel's share of its time") {
  store::Catalog catalog("", {}, store::print_warning);
  runtime::Problems problems;
  std::deque<tune::Job> jobs;
  for (const auto& [body, time_ns] : {std::pair("x + 1", 2e3), std::pair("x + 2", 20e3)}) {
    const auto wanted = runtime::Case::of(definition_of(fmt::format("def f(x: f32[4096]): return {}", body)), {});
    tune::Job& job = jobs.emplace_back(*runtime::Draft(wanted, queue().device(), problems).problems().at(0),
                                       queue().device(), catalog, true, 0);
    job.end_trial(store::Trial{.tuning = {}, .config = job.start_trial(false).value(), .samples_ns = {time_ns}});
  }
  // The quick kernel is a step of each of thirty layers.
  std::vector<const build::Problem*> steps(30, &jobs[0].problem());
  steps.push_back(&jobs[1].problem());
  const auto priority = [&](std::size_t job, const std::vector<tune::Contest>& contests) {
    return jobs[job].priority(HUGE_VAL, stakes_of(contests, jobs).at(&jobs[job].problem()));
  };
  CHECK(priority(0, {{{steps}}}) == doctest::Approx(3 * priority(1, {{{steps}}})));
  CHECK(priority(0, {}) < priority(1, {}));
}

TEST_CASE("kernels that share a budget are each credited with their share, and a repeated kernel counts once") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[32, 32]): return x @ x @ x @ x\ndef g(x: f32[64, 64]): return softmax(x)");
  const auto warmed = here.json("warm f.fuse --budget 6s");
  CHECK(warmed["results"][0]["trials"].get<int>() + warmed["results"][1]["trials"].get<int>() ==
        warmed["stats"]["trials"]);
  double credited = 0;
  for (const store::Tuning& tuning : store::Store(here / "cache.db", store::Store::Access::Read).list<store::Tuning>())
    credited += tuning.budget_seconds;
  CHECK(credited > 0);
  CHECK(credited <= 6.001);
}

TEST_CASE("a search that goes on at another size of its bucket is timed at the first one") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[N]): return x * 3");
  here.json("warm f.fuse --dim N=1001 --budget 1s");
  // A busy machine can spend a short budget before the first trial.
  REQUIRE(std::ranges::any_of(std::array{"3s", "10s", "30s"}, [&](const std::string& budget) {
    return here.json("warm f.fuse --dim N=1023 --budget " + budget)["stats"]["trials"] > 0;
  }));
  for (const store::Trial& trial : store::Store(here / "cache.db", store::Store::Access::Read).list<store::Trial>())
    CHECK(trial.sizes == Sizes{1001});
}

TEST_CASE("an f16 product of depth 4096 finds a winner, and a larger budget adds to its trials") {
  Workspace here;
  here.write("f.fuse", "def f(a: f16[24, 4096], b: f16[4096, 40]): return a @ b");
  const auto first = here.json("warm f.fuse --budget 4s");
  CHECK(first["results"][0]["tuned"] == true);
  for (const store::Trial& trial : store::Store(here / "cache.db", store::Store::Access::Read).list<store::Trial>())
    CHECK(trial.detail == "");
  const auto second = here.json("warm f.fuse --budget 5s");
  CHECK(second["stats"]["trials"] > 0);
  CHECK(second["results"][0]["trials"] == first["stats"]["trials"].get<int>() + second["stats"]["trials"].get<int>());
}

TEST_CASE("neither a lucky sample nor a gain within the noise beats the default") {
  const std::vector<double> steady{100, 101, 99, 100, 100};
  CHECK(tune::winner_of({steady, {10, 120, 121, 119, 120}}) == 0);
  CHECK(tune::winner_of({steady, {60, 140, 98, 80, 120}}) == 0);
  CHECK(tune::winner_of({steady, {95, 96, 95, 94, 95}, {90, 91, 90, 89, 90}}) == 2);
}

TEST_CASE("a timer that reads next to nothing, or more than the host saw, is not believed") {
  for (const double broken : {0.0, 1.0, 1e9}) CHECK(opencl::believed_time(broken, 5000) == 5000);
  CHECK(opencl::believed_time(300, 5000) == 300);
}

TEST_CASE("the binary that will be stored is the one that is verified") {
  const auto definition = definition_of("def f(x: f32[64]): return x * 2");
  const auto other = definition_of("def f(x: f32[64]): return x * 3");
  const auto problem_of = [](const definition::SharedDefinition& kernel) {
    return build::Problem::make(kernel, kernel->classify({}, true), {}, queue().device(), "f");
  };
  const auto problem = problem_of(definition);
  const program::Program program = problem->program(problem->default_config());
  const build::Compiled built(queue(), program.source, std::nullopt);
  build::Candidate candidate(queue(), built, program, problem->shape().symbols());
  verify::Rig right(queue(), problem->test_case({.sizes = {}, .work = 1000}));
  CHECK(candidate.finish(&right).size() == opencl::Compatibility::of(queue().device()).size());
  // A cubin was loaded from its bytes in the first place.
  CHECK((candidate.executable().program() != built.program.get() || built.cubin.has_value()));
  verify::Rig wrong(queue(), problem_of(other)->test_case({.sizes = {}, .work = 1000}));
  CHECK_REFUSED(candidate.finish(&wrong), "binary, out0[0] is");
}

TEST_CASE("a missing worker is named, and a moved program is its own") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[8]): return -x");
  const Ended missing = here.cli("warm f.fuse", {{"FUSION_CACHE_WORKER", here / "nothing"}});
  CHECK(missing.status == 1);
  CHECK(missing.says("FUSION_CACHE_WORKER names"));
  std::filesystem::copy(build_folder() / "fusion-cache", here / "fusion-cache");
  CHECK(here.run({"./fusion-cache", "warm", "f.fuse", "--no-tune"}, {{"PATH", "/usr/bin"}}).status == 0);
}

TEST_CASE("no two workers share a folder for PoCL's cache, and none is left behind") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[8]): return -x\ndef g(x: f32[8]): return x + x");
  here.write("worker", "#!/bin/sh\necho \"$POCL_CACHE_DIR\" >>folders\nexec fusion-cache \"$@\"");
  std::filesystem::permissions(here / "worker", std::filesystem::perms::owner_all);
  for (const std::string cache : {"one.db", "two.db"}) {
    const Ended ended = here.cli("warm f.fuse --no-tune --cache " + cache,
                                 {{"FUSION_CACHE_WORKER", here / "worker"}, {"POCL_CACHE_DIR", here / "pocl"}});
    REQUIRE_MESSAGE(ended.status == 0, ended.err);
  }
  std::set<std::string> folders;
  for (const std::string& folder : split(here.read("folders"), '\n')) {
    CHECK(folders.insert(folder).second);
    CHECK(!std::filesystem::exists(folder));
  }
  CHECK(folders.size() >= 2);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
