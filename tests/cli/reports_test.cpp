#include "store/store.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kHostile = "=1+1,\"</script><b>x";

/// A cache with one tuned fusion whose kernel takes this long.
void write_cache(const std::string& path, double time_ns, double noise, const std::string& result = "-x") {
  const auto definition = definition_of("def f(x: f32[4]): return " + result);
  const store::SourceRecord source{{kHostile, ""}};
  const store::Tuning tuning{.kernel = definition->id(),
                             .variant = definition->classify({}, true),
                             .device = kHostile,
                             .name = kHostile,
                             .config = "A=1",
                             .source = source.address().owner,
                             .time_ns = time_ns,
                             .noise = noise,
                             .default_ns = 2 * time_ns};
  const Hash key = tuning.address().key;
  store::Store store(path, store::Store::Access::Write);
  store.put(store::DefinitionRecord{definition->id(), "f", definition->encoded()});
  store.put(store::Plan{.fusion = definition->id(),
                        .variant = tuning.variant,
                        .device = tuning.device,
                        .generator = {},
                        .steps = {{tuning.kernel, key, tuning.config, tuning.source, {}}},
                        .rivals = {std::nullopt},
                        .time_ns = time_ns});
  store.put(source);
  store.put(tuning);
  store.put(store::Trial{key, "A=1", 0, store::Outcome::Right, "", {time_ns}});
  store.put(store::Trial{key, "A=2", 1, store::Outcome::BuildFailed, kHostile});
}

TEST_SUITE_BEGIN("reports");

TEST_CASE("the gate fails on a slowdown only beyond the allowance and the noise") {
  Workspace here;
  write_cache(here / "old.db", 1000, 0.01);
  write_cache(here / "slower.db", 1200, 0.01);
  write_cache(here / "noisy.db", 1200, 0.15);
  CHECK(here.cli("diff old.db slower.db").status == 1);
  CHECK(here.cli("diff old.db slower.db --max-slowdown 25%").status == 0);
  CHECK(here.cli("diff old.db noisy.db").status == 0);
  write_cache(here / "wild.db", 8000, 20);
  CHECK(here.json("diff old.db wild.db")["changes"][0]["change"] == "too noisy to judge");
  CHECK(here.cli("diff old.db old.db --max-slowdown 0.1").status == 2);
  CHECK(here.json("diff slower.db old.db")["changes"][0]["change"] == "faster");
}

TEST_CASE("the gate follows an edited fusion by its name, and fails where that leads to two") {
  Workspace here;
  write_cache(here / "old.db", 1000, 0);
  write_cache(here / "edited.db", 1000, 0, "x + 1");
  write_cache(here / "slower.db", 2000, 0, "x + 1");
  CHECK(here.json("diff old.db edited.db")["changes"].at(0)["edited"] == true);
  CHECK(here.cli("diff old.db slower.db").says("edited, slower"));
  CHECK(here.cli("import old.db edited.db").says("2 fusions are named 'f'"));
  CHECK(here.cli("diff old.db cache.db").status == 1);
}

TEST_CASE("the gate compares what each cache would launch, and only times that were taken at the same sizes") {
  Workspace here;
  write_cache(here / "old.db", 1000, 0);
  write_cache(here / "both.db", 1000, 0);
  write_cache(here / "resized.db", 2000, 0);
  {
    store::Store both(here / "both.db", store::Store::Access::Write);
    store::Plan later = both.list<store::Plan>().at(0);
    later.generator = Hash::of("a later driver's limits");
    later.time_ns = 2000;
    both.put(later);
    store::Store resized(here / "resized.db", store::Store::Access::Write);
    store::Tuning tuning = resized.list<store::Tuning>().at(0);
    tuning.sizes = {8};
    resized.put(tuning);
  }
  CHECK(here.cli("diff old.db both.db").status == 1);
  CHECK(here.json("diff old.db resized.db")["changes"].at(0)["change"] == "timed at other sizes");
}

TEST_CASE("text from users stays text in every export") {
  Workspace here;
  write_cache(here / "cache.db", 1000, 0);
  for (const char* name : {"out.json", "out.t4.json", "out.csv", "out.html"}) here.json(fmt::format("export {}", name));
  CHECK(nlohmann::json::parse(here.read("out.json"))["tunings"][0]["name"] == kHostile);
  const auto t4 = nlohmann::json::parse(here.read("out.t4.json"))["results"];
  CHECK(t4[0]["measurements"][0]["value"] == 0.001);
  CHECK(t4[1]["invalidity"] == "compile");
  CHECK(here.read("out.csv").c_str() == doctest::Contains("\n\"'=1+1,\"\"</script><b>x\","));
  CHECK(here.read("out.html").c_str() == doctest::Contains("&lt;/script&gt;&lt;b&gt;x"));
  CHECK(here.read("out.html").find("<b>x") == std::string::npos);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
