#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

/// Stands in for Slurm, and runs each job at once.
constexpr const char* kSbatch = R"(#!/bin/bash
tasks=1
for option; do
  case $option in --array=*) tasks=${option##*-} ;; --wrap=*) job=${option#*=} ;; esac
done
for task in $(seq $tasks); do SLURM_ARRAY_TASK_ID=$task sh -c "$job" >&2 || exit; done
echo 17
)";

Ended start_from_shipped_cache(const std::string& file, const std::string& program) {
  Workspace here;
  REQUIRE(here.run({"fusion-cache", "warm", file, "--budget", "3s", "--cache", "ci.db"}).status == 0);
  here.json("export shipped.db --cache ci.db");
  Ended ended = here.run({program, "shipped.db"}, here.on_a_new_machine());
  CHECK(!ended.compiled());
  CHECK(!std::filesystem::exists(here / "cache.db"));
  return ended;
}

TEST_SUITE_BEGIN("examples");

TEST_CASE("the application's builder meets the shipped cache of the .fuse file") {
  CHECK(start_from_shipped_cache(PROJECT_FOLDER "/examples/model.fuse", "example-application").out ==
        "gelu(2) / 2 = 0.97725, after 0 compiles\n");
}

TEST_CASE("a T1 kernel goes from its file to an application with no compile") {
  CHECK(start_from_shipped_cache(PROJECT_FOLDER "/examples/blur/blur.json", "example-blur").out ==
        "100 / 25 = 4, after 0 compiles\n");
}

TEST_CASE("an image filter with a sampler is tuned, shipped, and starts with no compile") {
  CHECK(start_from_shipped_cache(PROJECT_FOLDER "/examples/sharpen/sharpen.json", "example-sharpen").out ==
        "Across the edge: 64 52 84 172 204 192, after 0 compiles\n");
}

TEST_CASE("a scan of three kernels is tuned, shipped, and starts with no compile") {
  Workspace here;
  REQUIRE(here.run({"example-scan", "warm", "ci.db", "2"}).status == 0);
  CHECK(here.json("export shipped.db --cache ci.db")["bytes"] > 0);
  const Ended ended = here.run({"example-scan", "run", "shipped.db"}, here.on_a_new_machine());
  CHECK(!ended.compiled());
  CHECK(ended.out == "3, 6, ..., 3000000, after 0 compiles\n");
}

TEST_CASE("the CI scripts shard, merge and gate") {
  Workspace here;
  std::filesystem::permissions(here.write("bin/sbatch", kSbatch), std::filesystem::perms::owner_all);
  here.write("my kernels.fuse", "def f(x: f32[8]): return x + 1\ndef g(x: f32[8]): return -x");
  const Variables cluster{{"PATH", fmt::format("{}:{}:{}", here / "bin", build_folder().string(), environment("PATH"))},
                          {"SHARDS", "3"},
                          {"BUDGET", "0s"}};
  REQUIRE(here.run({PROJECT_FOLDER "/examples/ci/slurm", "my kernels.fuse"}, cluster).status == 0);
  CHECK(here.json("inspect --cache shipped.db")["fusions"].size() == 2);

  const Words gate{PROJECT_FOLDER "/examples/ci/merge-and-gate", "shards", "next.db"};
  CHECK(here.run(gate, {{"BASELINE", "shipped.db"}}).status == 0);
  CHECK(here.run(gate, {{"BASELINE", "misspelt.db"}}).status == 2);

  here.write("my kernels.fuse", "def f(x: f32[8]): return x + 2\ndef g(x: f32[8]): return -x");
  REQUIRE(here.run({PROJECT_FOLDER "/examples/ci/slurm", "my kernels.fuse"}, cluster).status == 0);
  CHECK(here.json("inspect --cache shipped.db")["fusions"].size() == 2);
  CHECK(here.json("diff next.db shipped.db")["changes"].at(0)["edited"] == true);
  for (const char* file : {"shards/shard-1.db", "shards/shard-2.db"}) std::filesystem::remove(here / file);
  CHECK(here.run(gate, {{"BASELINE", "shipped.db"}}).status == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
