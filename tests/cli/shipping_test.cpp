#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

TEST_SUITE_BEGIN("shipping");

TEST_CASE("a shipped cache starts maps, reductions and products with no compile, by the driver's own log") {
  Workspace here;
  here.write("model.fuse", read_file(PROJECT_FOLDER "/examples/model.fuse", 10'000));
  const Ended cold = here.cli("run model.fuse --cache cold.db --json --output-dir cold", here.on_a_new_machine());
  CHECK(cold.json()["stats"]["compiles"] == 3);
  CHECK(cold.compiled() == queue().device().target.needs_dry_run);

  here.json("warm model.fuse --no-tune");
  here.json("export shipped.db");
  for (const char* cache : {"shipped.db", "cold.db"}) {
    const Ended start =
        here.cli(fmt::format("run model.fuse --cache {} --json --output-dir warm", cache), here.on_a_new_machine());
    CHECK(start.json()["stats"]["compiles"] == 0);
    CHECK(start.json()["stats"]["loads"] == 3);
    CHECK(!start.compiled());
    CHECK(here.read("warm/y.npy") == here.read("cold/y.npy"));
  }
  const Ended odd = here.cli("run model.fuse --cache shipped.db --dim T=67 --on-miss fail", here.on_a_new_machine());
  CHECK(odd.status == 0);
  CHECK(!odd.compiled());
}

TEST_CASE("a warm line covers the sizes that leave a slice empty") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[T]): return sum(x[6:])\nwarm(f, T=range(5, 9))");
  here.json("warm f.fuse --no-tune");
  for (const int size : {5, 6, 7})
    CHECK(here.cli(fmt::format("run f.fuse --dim T={} --on-miss fail", size)).status == 0);
}

TEST_CASE("shards merge to the same bytes in any order, and the gate notices what is lost") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[N]): return x + 1\ndef g(x: f32[16]): return -x\nwarm(f, N=[16, 64])\nwarm(g)");
  std::size_t warmed = 0;
  for (const int shard : {1, 2})
    warmed += here.json(fmt::format("warm f.fuse --budget 3s --shard {0}/2 --cache {0}.db", shard))["results"].size();
  CHECK(warmed == 3);
  here.json("import 1.db 2.db --cache forward.db");
  here.json("import 2.db 1.db 2.db --cache backward.db");
  here.json("export a.db --cache forward.db");
  here.json("export b.db --cache backward.db");
  CHECK(here.read("a.db") == here.read("b.db"));
  CHECK(here.json("run f.fuse --cache a.db --on-miss fail")["results"].size() == 3);

  CHECK(here.json("diff 1.db b.db")["regressions"] == 0);
  const Ended lost = here.cli("diff b.db 1.db --markdown");
  CHECK(lost.status == 1);
  CHECK(lost.says("| lost |"));
  here.json("export bare.db --cache b.db --no-binaries");
  CHECK(here.cli("diff b.db bare.db").says("lost machine code"));
  CHECK(here.json("inspect --why f.fuse --cache bare.db")["results"][0]["reason"] == "no binary");
  CHECK(here.json("warm f.fuse --budget 3s --cache bare.db")["stats"]["compiles"] > 0);
  CHECK(here.json("diff b.db bare.db --max-slowdown 1000%")["regressions"] == 0);
}

TEST_CASE("bad usage exits with 2 and a failed job with 1, each with its cause") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[N]): return x\nwarm(f, N=4)");
  here.write("bad.fuse", "def f(x: f32[N]):\n    return gleu(x)");
  const std::vector<std::tuple<const char*, int, const char*>> cases{
      {"frobnicate", 2, "subcommand"},
      {"id missing.fuse", 2, "cannot read missing.fuse"},
      {"id bad.fuse", 2, "bad.fuse:2:12"},
      {"warm f.fuse --budget soon", 2, "--budget needs a time"},
      {"warm f.fuse --shard 0/2", 2, "--shard needs I/N"},
      {"warm f.fuse --only g", 2, "there is no fusion 'g'"},
      {"run f.fuse --dim M=3", 2, "there is no dimension 'M'"},
      {"run f.fuse --device nonesuch", 2, "no device matches 'nonesuch'"},
      {"run f.fuse --on-miss fail", 1, "new fusion"},
      {"export out.txt", 2, "cannot tell what out.txt should be"},
      {"import f.fuse", 2, "f.fuse is not a fusion-cache file"}};
  for (const auto& [line, status, cause] : cases) {
    const Ended ended = here.cli(line);
    CHECK(ended.status == status);
    CHECK(ended.err.c_str() == doctest::Contains(cause));
    CHECK(nlohmann::json::parse(here.cli(fmt::format("{} --json", line)).out).contains("error"));
  }
}

TEST_CASE("with no device, IDs still print and the message says what to install") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[4]): return x");
  here.write("vendors/none", "");
  const Variables no_drivers{{"OCL_ICD_VENDORS", here / "vendors"}};
  CHECK(here.cli("id f.fuse --json", no_drivers).json()["fusions"][0]["id"] == fusion_of(here.read("f.fuse")).id());
  const Ended devices = here.cli("devices", no_drivers);
  CHECK(devices.status == 1);
  CHECK(devices.says("apt install pocl-opencl-icd"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
