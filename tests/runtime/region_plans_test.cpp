// Plans for ranges of sizes, from the warm to the launch.

#include <csignal>

#include "base/collections.hpp"
#include "runtime/loader.hpp"
#include "runtime/miss.hpp"
#include "runtime/warm.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kLayer = "def f(x: f32[T, 24], w: f32[24, N]): return softmax(x @ w)\n";
constexpr const char* kRows = "def f(x: f32[8, N]): return sum(x * x, axis=1)\n";

struct Ranges : Workspace {
  Cache opened(OnMiss on_miss = OnMiss::Fail) {
    return Cache(queue().get(), {.path = *this / "cache.db", .on_miss = on_miss});
  }
  store::Catalog catalog() { return {*this / "cache.db", {}, store::print_warning}; }
  store::Plan plan_for(const std::string& text, const Sizes& sizes) {
    store::Catalog stored = catalog();
    return stored_plans(stored, queue().device(), runtime::Case::of(definition_of(text), sizes)).at(0);
  }
};

TEST_SUITE_BEGIN("region plans");

TEST_CASE_FIXTURE(Ranges, "every size of a warmed range is a hit, and right, in any layout") {
  const Fusion fusion = fusion_of(kLayer);
  opened().warm_sizes(fusion, {{"T", "range(0, 20)"}, {"N", "range(1, 70)"}}, {});
  for (const bool preloads : {false, true}) {
    Cache warmed = opened();
    if (preloads) warmed.preload();
    for (const std::int64_t rows : {0, 1, 2, 16, 17, 19}) {
      for (const std::int64_t columns : {1, 2, 16, 17, 64, 69})
        check_against_reference(fusion, {rows, columns}, (rows + columns) % 3 == 0 ? Layout::Strided : Layout::Dense,
                                {}, warmed);
    }
    CHECK(warmed.stats().compiles == 0);
    CHECK_REFUSED(check_against_reference(fusion, {33, 8}, Layout::Dense, {}, warmed), "new bucket");
  }
}

TEST_CASE_FIXTURE(Ranges, "a dry run says what a warm makes, and makes nothing") {
  write("f.fuse", kRows);
  const nlohmann::json forecast = json("warm f.fuse --dim N=range(1,5000) --no-tune --dry-run");
  CHECK(!std::filesystem::exists(*this / "cache.db"));
  CHECK(json("warm f.fuse --dim N=range(1,5000) --no-tune")["stats"]["compiles"] == forecast["programs"]);
  CHECK(catalog().list<store::Plan>().size() == forecast["plans"]);
  CHECK(json("warm f.fuse --dim N=range(1,5000) --no-tune --dry-run")["new_programs"] == 0);
  CHECK(json("warm f.fuse --dim N=range(1,500000) --no-tune --dry-run")["programs"] == forecast["programs"]);
  // The request keeps its ranges, for a warm without files.
  CHECK(json("warm --no-tune")["results"][0]["variant"] == "N=1..8192, dense");
}

TEST_CASE_FIXTURE(Ranges, "a warm that would take hours says so before it starts") {
  write("f.fuse", kRows);
  const Process warm = start({"fusion-cache", "warm", "f.fuse", "--dim", "N=range(1, 5000)", "--budget", "3h"});
  CHECK(eventually(
      [&] { return read_file(warm.output_stem + ".err", 10'000).find("about 3 hours") != std::string::npos; }));
  kill(warm.id, SIGKILL);
  static_cast<void>(warm.wait());
}

TEST_CASE_FIXTURE(Ranges, "bad sizes on the command line are refused with their place") {
  write("f.fuse", kLayer);
  const auto error = [&](const std::string& sizes) {
    const Ended ended = run({"fusion-cache", "warm", "f.fuse", "--dim", "T=4", "--dim", "N=" + sizes, "--dry-run"});
    CHECK(ended.status == 2);
    return doctest::String(ended.err.c_str());
  };
  CHECK(error("range(1, 5") == doctest::Contains("--dim N:1:"));
  CHECK(error("range(5, 5)") == doctest::Contains("holds no size"));
  CHECK(error("U + 1") == doctest::Contains("'U'"));
  CHECK(error("T - 5") == doctest::Contains("negative"));
  CHECK(error("-3") == doctest::Contains("is not a size"));
  CHECK(error("") == doctest::Contains("--dim N"));
}

TEST_CASE_FIXTURE(Ranges, "a tuned region outranks what a miss compiled, and a tuned bucket outranks the region") {
  const Fusion fusion = fusion_of(kRows);
  {
    Cache first = opened(OnMiss::Compile);
    check_against_reference(fusion, {100}, Layout::Dense, {}, first);
    first.warm_sizes(fusion, {{"N", "range(65, 200)"}}, std::chrono::seconds(1));
    first.warm(fusion, {{"N", 200}}, std::chrono::seconds(1));
  }
  CHECK(plan_for(kRows, {100}).variant.is_region());
  CHECK(!plan_for(kRows, {200}).variant.is_region());

  // That holds once the region is loaded too, and its buckets share it.
  store::Catalog stored = catalog();
  const CacheOptions options{.on_miss = OnMiss::Fail};
  const tune::Activity activity;
  runtime::Loader loader(queue(), stored, options, activity);
  const auto loaded = [&](std::int64_t size) {
    return loader.prepare(runtime::Case::of(definition_of(kRows), {size}));
  };
  const auto region = loaded(100);
  CHECK(loaded(131) == region);
  CHECK(!loaded(200)->variant.is_region());

  // Without its machine code, the region is compiled again with its tunings.
  json("export bare.db --no-binaries");
  const nlohmann::json ran = json("run " + write("f.fuse", kRows) + " --dim N=100 --cache bare.db");
  CHECK(ran["stats"]["compiles"] == 1 + plan_for(kRows, {100}).choices.size());
  CHECK(json("run f.fuse --dim N=131 --cache bare.db")["stats"]["compiles"] == 0);
}

TEST_CASE_FIXTURE(Ranges, "a range is split only where a narrower kernel was measured to gain") {
  write("f.fuse", std::string(kRows) + "warm(f, N=range(17, 30000))");
  json("warm f.fuse --no-tune");
  // A GPU has a kernel for odd rows from the start.
  const std::size_t unmeasured = plan_for(kRows, {100}).choices.size();
  json("warm f.fuse --budget 6s");
  std::vector<store::Tuning> narrower = catalog().list<store::Tuning>();
  std::erase_if(narrower, [](const store::Tuning& tuning) { return tuning.wider_ns == 0; });
  REQUIRE(!narrower.empty());
  for (const double gain : {1.0, 3.0}) {
    for (store::Tuning& tuning : narrower) {
      tuning.wider_ns = tuning.time_ns * gain;
      tuning.noise = 0;
      catalog().write([&](store::Store& store) { store.put(tuning); });
    }
    json("warm f.fuse --no-tune");
    CHECK(plan_for(kRows, {100}).choices.size() == unmeasured + (gain > 1 ? narrower.size() : 0));
  }
  Cache warmed = opened();
  for (const std::int64_t size : {17, 512, 513, 1025, 29999})
    check_against_reference(fusion_of(kRows), {size}, Layout::Dense, {}, warmed);
}

TEST_CASE_FIXTURE(Ranges, "a region that takes the place of buckets loses no coverage") {
  write("f.fuse", kRows);
  json("warm f.fuse --dim N=[40,100] --no-tune --cache old.db");
  json("warm f.fuse --dim N=range(1,200) --no-tune --cache new.db");
  CHECK(json("diff old.db new.db")["regressions"] == 0);
  CHECK(cli("diff new.db old.db").status == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
