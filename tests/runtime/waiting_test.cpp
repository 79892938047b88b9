// What a launch waits for. Whoever it must not wait for is held until it has returned.

#include <fcntl.h>
#include <unistd.h>

#include <future>
#include <latch>
#include <thread>

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "program/pack.hpp"
#include "store/catalog.hpp"
#include "support/random_graph.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

Fusion times(int factor) { return fusion_of(fmt::format("def times{0}(x: f32[64]): return x * {0}", factor)); }
double of_one(const Fusion& fusion, Cache& through) { return compute(fusion, {{{64}, {1}}}, through).at(0).at(0); }

TEST_SUITE_BEGIN("waiting");

TEST_CASE("a start from a file that others have locked misses nothing, and gives up nothing") {
  Workspace here;
  const std::string path = here / "cache.db";
  Cache(queue().get(), {.path = path}).warm(times(2), {}, {});
  store::Database other(path, store::Access::Write);
  other.run_script("UPDATE binaries SET used = used - 7200");
  for (const std::string locking : {"BEGIN; SELECT count(*) FROM plans", "BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"}) {
    INFO(locking);
    other.run_script(locking);
    Words warnings;
    const auto log = [&](std::string_view text) { warnings.emplace_back(text); };
    for (const CacheOptions& options :
         {CacheOptions{.path = path, .on_miss = OnMiss::Fail, .log = log},
          CacheOptions{.path = "", .shipped = {path}, .on_miss = OnMiss::Fail, .log = log}}) {
      Cache application(queue().get(), options);
      CHECK(application.preload() == 2);
      CHECK(of_one(application.find("times2"), application) == 2);
    }
    CHECK(warnings == Words{});
    other.run_script("ROLLBACK");
  }
}

TEST_CASE("threads read while another is in the middle of a write") {
  Workspace here;
  store::Catalog catalog(here / "cache.db", {}, store::print_warning);
  const store::SourceRecord first{{"first", ""}};
  const store::SourceRecord second{{"second", ""}};
  catalog.write([&](store::Store& store) { store.put(first); });
  catalog.write([&](store::Store& store) {
    store.put(second);
    std::async(std::launch::async, [&] {
      CHECK(catalog.find<store::SourceRecord>(first.address()).has_value());
      CHECK(!catalog.find<store::SourceRecord>(second.address()).has_value());
      catalog.record_uses();
    }).get();
  });
  CHECK(catalog.find<store::SourceRecord>(second.address()).has_value());
}

TEST_CASE("threads hit, load and miss while another's miss is stuck") {
  Workspace here;
  Cache(queue().get(), {.path = here / "cache.db"}).warm(times(3), {}, {});
  Cache shared(queue().get(), {.path = here / "cache.db"});
  REQUIRE(of_one(times(2), shared) == 2);
  std::latch is_stuck(1);
  std::latch may_go_on(1);
  std::once_flag first;
  const Fusion stuck =
      KernelBuilder("one", "kernel void one(global float* x, global float* y) { y[get_global_id(0)] = 1; }")
          .input("x", DType::F32, {"64"})
          .output("y", DType::F32, {"64"})
          .geometry({"64"})
          .reference([&](auto /*inputs*/, auto outputs, auto /*dimensions*/) {
            std::call_once(first, [&] { is_stuck.count_down(); });
            may_go_on.wait();
            std::fill_n(reinterpret_cast<float*>(outputs[0].data()), 64, 1.0F);
          })
          .finish();
  std::future<double> missing = std::async(std::launch::async, [&] { return of_one(stuck, shared); });
  is_stuck.wait();
  CHECK(of_one(times(2), shared) == 2);
  CHECK(of_one(times(3), shared) == 3);
  CHECK(shared.find("times3").id() == times(3).id());
  if (usable_cores() > 1) CHECK(of_one(times(4), shared) == 4);
  may_go_on.count_down();
  CHECK(missing.get() == 1);
}

TEST_CASE("threads that want one kernel share its build, even for different fusions") {
  const auto cost_of = [](const std::vector<Fusion>& fusions) {
    Cache shared(queue().get(), {.path = ""});
    auto results = mapped(fusions, [&](const Fusion& fusion) {
      return std::async(std::launch::async, [&] { return of_one(fusion, shared); });
    });
    for (std::future<double>& result : results) CHECK(result.get() == 5);
    return shared.stats().compiles;
  };
  const Fusion other = fusion_of("def other(x: f32[64]): return x * (cast(2, f32) + 3)");
  REQUIRE(other.id() != times(5).id());
  CHECK(cost_of({times(5), other, times(5), other, times(5), other, times(5), other}) == cost_of({times(5)}));
}

TEST_CASE("threads launch while a preload runs behind them, and nothing is loaded twice") {
  Workspace here;
  const std::vector<Fusion> fusions{times(2), times(3), times(4)};
  {
    Cache ci(queue().get(), {.path = here / "shipped.db"});
    for (const Fusion& fusion : fusions) of_one(fusion, ci);
  }
  const CacheOptions options{.path = "", .shipped = {here / "shipped.db"}, .on_miss = OnMiss::Fail};
  Cache(queue().get(), options).preload_in_background();
  Cache application(queue().get(), options);
  application.preload_in_background();
  CHECK(of_one(times(4), application) == 4);
  CHECK(application.wait_for_background(std::chrono::minutes(2)));
  CHECK(application.stats().loads == 3);
  std::filesystem::resize_file(here / "shipped.db", 0);
  CHECK(of_one(times(2), application) == 2);
  CHECK(of_one(times(3), application) == 3);
}

TEST_CASE("the threads of a miss build several small kernels to a program, and each then serves by itself") {
  if (skips(usable_cores() > 4, "there are cores enough for each kernel")) return;
  Workspace here;
  Words parameters;
  Words results;
  std::string singles;
  for (int i = 1; i <= 8; ++i) {
    parameters.push_back(fmt::format("x{}: f32[{}]", i, 64 + i));
    results.push_back(fmt::format("x{0} * {0}.5", i));
    singles += fmt::format("def f{}({}): return {}\n", i, parameters.back(), results.back());
  }
  const Fusion all = fusion_of(fmt::format("def all({}): return {}", join(parameters), join(results)));
  {
    Cache first(queue().get(), {.path = here / "cache.db"});
    check_against_reference(all, {}, Layout::Dense, {}, first);
    CHECK(first.stats().launches == 8);
    if (queue().device().target.is_cpu) CHECK(first.stats().compiles < 8);
  }
  here.write("singles.fuse", singles);
  const Ended second = here.cli("run singles.fuse --json", here.on_a_new_machine());
  CHECK(second.json()["stats"]["compiles"] == 0);
  CHECK(!second.compiled());
  Cache third(queue().get(), {.path = here / "cache.db", .on_miss = OnMiss::Fail});
  check_against_reference(all, {}, Layout::Dense, {}, third);
  for (const Fusion& single : parse_fusions(singles)) check_against_reference(single, {}, Layout::Dense, {}, third);
}

TEST_CASE("packs hold each program once, and only those that may share and have the same options") {
  for (const std::uint64_t seed : test_seeds(200)) {
    Random random(seed);
    const auto sources = tabulated(random.below(60), [&](std::size_t /*i*/) {
      return program::Source{std::string(1 + random.below(9000), ' '), random.below(5) == 0 ? "-w" : ""};
    });
    const auto may_share = mapped(sources, [&](const program::Source& /*source*/) { return random.below(5) > 0; });
    std::vector<int> counts(sources.size());
    for (const std::vector<std::size_t>& pack : program::deal_into_packs(sources, may_share, 1 + random.below(8))) {
      CHECK((!pack.empty() && pack.size() <= 8));
      for (const std::size_t i : pack) {
        ++counts[i];
        CHECK((pack.size() == 1 || (may_share[i] && sources[i].options == sources[pack[0]].options)));
      }
    }
    CHECK(counts == std::vector(sources.size(), 1));
  }
}

TEST_CASE("many tiny programs are not all dealt to one lane beside a long one") {
  std::vector sources(7, program::Source{std::string(100, ' '), ""});
  sources.push_back({std::string(9000, ' '), ""});
  const auto packs = program::deal_into_packs(sources, std::vector(sources.size(), true), 2);
  REQUIRE(packs.size() == 2);
  CHECK(std::max(packs[0].size(), packs[1].size()) == 5);
}

TEST_CASE("a miss's worker keeps none of the program's files open") {
  std::array<int, 2> ends{};
  REQUIRE(pipe2(ends.data(), O_NONBLOCK) == 0);
  Cache application(queue().get(), {.path = ""});
  CHECK(of_one(times(2), application) == 2);
  close(ends[1]);
  char byte = 0;
  CHECK(read(ends[0], &byte, 1) == 0);
  close(ends[0]);
}

TEST_CASE("a cancelled write to a locked file is dropped, and the file stays in use") {
  Workspace here;
  Words warnings;
  store::Catalog catalog(here / "cache.db", {}, [&](std::string_view text) { warnings.emplace_back(text); });
  const auto put = [](const char* text) {
    return [text](store::Store& store) { store.put(store::SourceRecord{{text, ""}}); };
  };
  catalog.write(put("first"));
  store::Database other(here / "cache.db", store::Access::Write);
  other.run_script("BEGIN IMMEDIATE");
  std::jthread writer([&](const std::stop_token& stop) { catalog.impatient_after(stop).write(put("dropped")); });
  writer.request_stop();
  writer.join();
  other.run_script("ROLLBACK");
  catalog.write(put("second"));
  CHECK(other.integer("SELECT count(*) FROM sources") == 2);
  CHECK(warnings == Words{});
}

TEST_CASE("a miss is built in the program itself where no worker starts") {
  Workspace here;
  here.write("f.fuse", "def f(x: f32[8], y: f32[9]): return -x, y * 2");
  const Ended ended = here.cli("run f.fuse --json", {{"FUSION_CACHE_WORKER", here / "nothing"}});
  CHECK(ended.json()["stats"]["compiles"] > 0);
  CHECK(ended.err.empty());
  CHECK(!here.cli("run f.fuse --on-miss fail", here.on_a_new_machine()).compiled());
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
