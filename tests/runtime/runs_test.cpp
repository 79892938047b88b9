// Persistent kernels, which do many steps in one launch.

#include "runtime/runs.hpp"

#include <thread>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "codegen/generator.hpp"
#include "runtime/miss.hpp"
#include "support/workspace.hpp"
#include "verify/rig.hpp"

namespace fusion_cache::test {
namespace {

/// Layers of a small decoder, each with a key cache of its own.
std::string decoder(int layers) {
  const auto each = [&](const char* pattern, const char* separator) {
    return join(tabulated(layers, [&](int i) { return fmt::format(fmt::runtime(pattern), i); }), separator);
  };
  return fmt::format("def f(x: f32[1, 64], {}, gain: f32 = 0.5):\n{}  return x, {}\n",
                     each("past{0}: f32[4, P, 16], g{0}: f32[64], a{0}: f32[64, 64], b{0}: f32[64, 64]", ", "),
                     each("  q = reshape(rms_norm(x, g{0}) @ a{0}, [4, 1, 16])\n"
                          "  keys{0} = concat([past{0}, q[:, :, ::-1] * gain], axis=1)\n"
                          "  x = x + reshape(softmax(q @ transpose(keys{0}, [0, 2, 1])) @ keys{0}, [1, 64]) @ b{0}\n",
                          ""),
                     each("keys{}", ", "));
}

/// A decoder's runs for a target, from the default configurations.
struct Found {
  Found(int layers, const program::Target& target, std::int64_t past)
      : device(with_target(target)),
        wanted(runtime::Case{definition_of(decoder(layers)), {past}, {{{17, 1024}}}}.with_room()),
        draft(wanted, device, problems) {
    for (const build::Problem* problem : draft.problems()) built[problem->key()] = {problem->default_config(), {}};
    store::Catalog catalog("", {}, store::print_warning);
    plan = draft.finish(built, catalog);
    finder.emplace(wanted, draft, plan, built, target, Sizes{target.is_cpu ? 1 : 128});
    runs = finder->runs();
  }

  static opencl::Device with_target(const program::Target& target) {
    opencl::Device other = queue().device();
    other.target = target;
    return other;
  }
  [[nodiscard]] program::Program persistent(std::size_t run) const {
    return generate_persistent(runs.at(run).candidates.at(0), finder.value().tensors());
  }

  opencl::Device device;
  runtime::Case wanted;
  runtime::Problems problems;
  runtime::Draft draft;
  std::map<Hash, build::Built> built;
  store::Plan plan;
  std::optional<runtime::RunFinder> finder;
  std::vector<runtime::Run> runs;
};

opencl::Executable built_from(const program::Program& program) {
  return {opencl::build_from_source(queue(), program.source), program.schedule};
}

TEST_SUITE_BEGIN("runs");

TEST_CASE("a run gives the bits of its separate launches, again and again, and beside another") {
  if (skips(!queue().device().target.lets_groups_wait(), "this driver may not let groups wait for each other")) return;
  for (const program::Target& target : targets()) {
    // The portable form counts with a CPU's instructions.
    if (queue().device().is_nvidia() && target.compute_capability == 0) continue;
    for (const std::int64_t past : {17, 700}) {
      const Found found(4, target, past);
      REQUIRE(found.runs.size() == 1);
      const auto check = [&](std::string& fault) {
        const opencl::Queue own = queue().beside();
        opencl::Executable separate = built_from(generate_separate(found.runs[0].candidates.at(0)));
        opencl::Executable persistent = built_from(found.persistent(0));
        verify::Rig rig(own, found.finder.value().test_case(found.runs[0]), &separate);
        if (rig.evidence().value_or(0) < 0.5) fault = "the results are not finite";
        for (int launch = 0; launch < 20; ++launch) fault += rig.check(persistent, true).value_or("");
      };
      std::array<std::string, 3> faults;
      check(faults[0]);
      {
        const std::jthread other([&] { check(faults[1]); });
        check(faults[2]);
      }
      CHECK(join({faults.begin(), faults.end()}, "") == "");
    }
  }
}

TEST_CASE("a long model is a few runs, and those in its middle share a program") {
  const program::Target hopper{.compute_capability = 90, .compute_units = 132, .max_group = 1024, .local_bytes = 49152};
  for (const program::Target& target : {hopper, program::Target{.is_cpu = true}}) {
    const Found found(60, target, 100);
    std::set<Hash> sources;
    std::size_t steps = 0;
    for (std::size_t run = 0; run < found.runs.size(); ++run) {
      const program::Program program = found.persistent(run);
      sources.insert(hash_of(program.source));
      steps += found.runs[run].end - found.runs[run].first;
      CHECK(program.schedule.launches.at(0).arguments.size() * 8 <= 1024);
    }
    CHECK(found.runs.size() > 4);
    CHECK(found.runs.size() < 12);
    CHECK(sources.size() <= 3);
    CHECK(steps + 8 > found.plan.steps.size() - found.draft.skipped_steps());
  }
}

TEST_CASE("a warm keeps a run only if it wins, and separate launches stand in for one") {
  if (skips(!queue().device().target.lets_groups_wait(), "this driver may not let groups wait for each other")) return;
  Workspace here;
  const std::string steps = join(Words(12, "x = (concat([x[-1:], x[:-1]]) + x) / 2"), "; ");
  const std::string text = "def f(x: f32[64]): " + steps + "; return x";
  here.write("f.fuse", text);
  here.json("warm f.fuse --budget 5s");
  store::Catalog catalog(here / "cache.db", {}, store::print_warning);
  std::vector<store::Tuning> verdicts = catalog.list<store::Tuning>();
  std::erase_if(verdicts, [](const store::Tuning& one) { return !one.config.starts_with("family=persistent"); });
  REQUIRE(!verdicts.empty());
  REQUIRE(verdicts[0].time_ns > 0);

  const auto launches = [&] {
    Cache opened(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
    check_against_reference(fusion_of(text), {}, Layout::Dense, {}, opened);
    return opened.stats().launches;
  };
  const auto warm_with_ratio = [&](double separate) {
    for (store::Tuning& verdict : verdicts) {
      verdict.default_ns = verdict.time_ns * separate;
      catalog.write([&](store::Store& store) { store.put(verdict); });
    }
    CHECK(here.json("warm f.fuse --no-tune")["stats"]["compiles"] == 0);
  };
  warm_with_ratio(0.5);
  CHECK(launches() == 12);
  warm_with_ratio(2);
  CHECK(launches() == 1);
  CHECK(here.cli("inspect f").says("1-12"));
  for (const char* report : {"r.json", "r.csv", "r.html", "r.db"})
    CHECK(here.cli(std::string("export ") + report).status == 0);

  for (const store::Tuning& verdict : verdicts)
    catalog.write([&](store::Store& store) { store.erase<store::BinaryRecord>(verdict.source); });
  CHECK(launches() == 12);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
