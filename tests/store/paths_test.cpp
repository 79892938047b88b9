// Which file a cache's path names, and what lies beside it.

#include "store/store.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAddOne = "def f(x: f32[64]): return x + 1";

struct Paths : Workspace {
  Paths() { write("f.fuse", kAddOne); }

  static void launch(Cache& through, const std::string& text = kAddOne) {
    CHECK(compute(fusion_of(text), {{{64}, {2}}}, through).at(0).size() == 64);
  }

  /// Copies a cache as a writer that was killed would leave it: half changed, with the journal that undoes that.
  void copy_in_mid_write(const std::string& from, const std::string& to) const {
    store::Database writer(*this / from, store::Access::Write);
    writer.run_script("PRAGMA cache_size = 1; BEGIN; DELETE FROM binaries; CREATE TABLE t AS SELECT zeroblob(900000)");
    for (const std::string ending : {"", "-journal"}) fs::copy(*this / (from + ending), *this / (to + ending));
  }
};

TEST_SUITE_BEGIN("cache paths");

TEST_CASE_FIXTURE(Paths, "a relative path keeps naming one file when the working folder changes") {
  const fs::path before = fs::current_path();
  fs::create_directory(*this / "elsewhere");
  fs::current_path(*this / "");
  Cache opened(queue().get(), {.path = "relative.db"});
  fs::current_path(*this / "elsewhere");
  launch(opened);
  fs::current_path(before);
  CHECK(fs::exists(*this / "relative.db"));
  CHECK(fs::is_empty(*this / "elsewhere"));
}

TEST_CASE_FIXTURE(Paths, "a file that appears after the cache was opened is found at the next miss") {
  Cache own(queue().get(), {.path = *this / "cache.db", .on_miss = OnMiss::Fail});
  Cache shipped(queue().get(),
                {.path = "", .shipped = {*this / "late.db"}, .on_miss = OnMiss::Fail, .log = [](std::string_view) {}});
  CHECK_REFUSED(launch(shipped), "not in the cache");
  json("warm f.fuse --no-tune");
  json("export late.db");
  launch(own);
  launch(shipped);
}

TEST_CASE_FIXTURE(Paths, "a killed writer's journal is found beside the file that a link leads to") {
  json("warm f.fuse --no-tune");
  fs::create_directory(*this / "real");
  copy_in_mid_write("cache.db", "real/cache.db");
  fs::create_symlink("real/cache.db", *this / "link.db");
  CHECK(json("run f.fuse --cache link.db --on-miss fail")["stats"]["loads"] == 1);
  CHECK(!fs::exists(*this / "real/cache.db-journal"));
}

TEST_CASE_FIXTURE(Paths, "an export replaces a file that was left in a write") {
  json("warm f.fuse --no-tune");
  copy_in_mid_write("cache.db", "out.db");
  write("g.fuse", "def g(x: f32[64, 64]): return softmax(x @ x)");
  json("warm g.fuse --no-tune");
  json("export out.db");
  CHECK(cli("run g.fuse --cache out.db --on-miss fail").status == 0);
  CHECK(cli("verify --cache out.db").status == 0);
}

TEST_CASE_FIXTURE(Paths, "a negative cap erases nothing") {
  json("warm f.fuse --no-tune");
  std::string warnings;
  Cache capped(queue().get(),
               {.path = *this / "cache.db", .max_bytes = -1, .log = [&](std::string_view text) { warnings += text; }});
  launch(capped, "def g(x: f32[64]): return -x");
  CHECK(!warnings.empty());
  CHECK(cli("run f.fuse --on-miss fail").status == 0);
}

TEST_CASE_FIXTURE(Paths, "a launch after a warm does not wait for a lock as long as the warm would") {
  std::string warnings;
  Cache opened(queue().get(), {.path = *this / "cache.db", .log = [&](std::string_view text) { warnings += text; }});
  opened.warm(fusion_of(kAddOne), {}, {});
  store::Database holder(*this / "cache.db", store::Access::Write);
  holder.run_script("BEGIN IMMEDIATE");
  const Stopwatch clock;
  launch(opened, "def g(x: f32[64]): return -x");
  CHECK(clock.seconds() < 200);
  CHECK(warnings.c_str() == doctest::Contains("locked"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
