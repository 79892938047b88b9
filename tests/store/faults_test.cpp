// Whatever is wrong with the cache, the program gets its result.

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "runtime/miss.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;
using store::BinaryRecord;
using store::Store;

constexpr const char* kText = "def triple(x: f32[64]): return x * 3";

struct Warmed : Workspace {
  Warmed() {
    write("f.fuse", kText);
    start_program();
  }

  /// Opens the cache as a new program would, and checks its result.
  Stats start_program() {
    warnings.clear();
    Cache opened(queue().get(), {.path = path, .log = [&](std::string_view text) { warnings += text; }});
    CHECK(compute(fusion_of(kText), {{{64}, {2}}}, opened).at(0) == Numbers(64, 6));
    return opened.stats();
  }

  void check_rebuilt_once(const std::string& reason) {
    const Stats first = start_program();
    CHECK(first.compiles == 1);
    CHECK(first.misses == std::map<std::string, std::size_t>{{reason, 1}});
    CHECK(start_program().compiles == 0);
  }

  void change_binaries(const std::function<void(opencl::Binary&)>& change) {
    Store store(path, Store::Access::Write);
    const std::vector<BinaryRecord> records = store.list<BinaryRecord>();
    for (const BinaryRecord& record : records) store.erase<BinaryRecord>(record.source);
    for (BinaryRecord record : records) {
      change(record.binary);
      store.put(record);
    }
  }

  void sql(const std::string& statement) { store::Database(path, store::Access::Write).run_script(statement); }
  nlohmann::json why() { return json("inspect --why f.fuse")["results"][0]; }

  std::string path = *this / "cache.db";
  std::string warnings;
};

/// Even root is then held to the files' permissions.
Words unprivileged(const Words& command) {
  Words words = geteuid() == 0 ? Words{"setpriv", "--bounding-set=-dac_override", "--"} : Words{};
  append(words, command);
  return words;
}

std::int64_t resident_kilobytes() {
  return parse_number<std::int64_t>(split(read_file("/proc/self/statm", 4096), ' ').at(1)).value() * getpagesize() /
         1024;
}

TEST_SUITE_BEGIN("cache faults");

TEST_CASE_FIXTURE(Warmed, "after a driver update, the tuning is verified again and the old binary is left alone") {
  json("warm f.fuse --budget 3s");
  change_binaries([](opencl::Binary& binary) {
    binary = {{binary.needs.format, binary.needs.architecture, "old"}, "old", "would crash"};
  });
  store::Tuning tuning = Store(path, Store::Access::Read).list<store::Tuning>().at(0);
  tuning.verified.driver = "old";
  Store(path, Store::Access::Write).put(tuning);
  CHECK(why()["detail"].get<std::string>().starts_with("it was built by 'old'"));
  check_rebuilt_once("driver changed");
  const store::Tuning after = Store(path, Store::Access::Read).list<store::Tuning>().at(0);
  CHECK(after.config == tuning.config);
  CHECK(after.verified.driver == queue().device().driver);
}

TEST_CASE_FIXTURE(Warmed, "a binary for another architecture never reaches the driver") {
  change_binaries([](opencl::Binary& binary) { binary.needs.architecture = binary.bytes = "vax"; });
  CHECK(why()["reason"] == "other architecture");
  check_rebuilt_once("other architecture");
  CHECK(warnings == "");
}

TEST_CASE_FIXTURE(Warmed, "a binary that the driver refuses is replaced") {
  change_binaries([](opencl::Binary& binary) { binary.bytes = std::string(1000, 'x'); });
  check_rebuilt_once("binary refused");
}

TEST_CASE_FIXTURE(Warmed, "an empty, cut or flipped entry is caught, reported by verify, and rebuilt") {
  for (const char* damaged :
       {"x''", "substr(entry, 1, length(entry) - 1)", "substr(entry, 1, 40) || 'flip' || substr(entry, 45)"}) {
    CHECK(cli("verify").status == 0);
    sql(fmt::format("UPDATE binaries SET entry = {}", damaged));
    CHECK(cli("verify").status == 1);
    CHECK(why()["reason"] == "damaged entry");
    check_rebuilt_once("damaged entry");
  }
  sql("UPDATE sources SET entry = 7");
  CHECK(json("prune")["damaged"] == 1);
  CHECK(cli("verify").status == 0);
}

TEST_CASE_FIXTURE(Warmed, "a damaged database is set aside whole, and a new one takes its place") {
  const std::string sound = read("cache.db");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"cache.db.damaged", sound.substr(0, 4096) + std::string(sound.size() - 4096, '\xAB')},
      {"cache.db.damaged2", sound.substr(0, 5000)},
      {"cache.db.damaged3", "garbage" + sound.substr(7)},
      {"cache.db.damaged4", std::string(sound).replace(68, 4, 4, 0)}};
  for (const auto& [aside, bytes] : cases) {
    write("cache.db", bytes);
    CHECK(cli("verify").status == 1);
    CHECK(cli("import cache.db --cache other.db").status != 0);
    CHECK(start_program().compiles == 1);
    CHECK(warnings.c_str() == doctest::Contains("set aside"));
    CHECK(read(aside) == bytes);
    CHECK(start_program().compiles == 0);
  }
}

TEST_CASE_FIXTURE(Warmed, "a newer release's entry is not damage, and an emptied file is") {
  const std::string entry = "\77 in a later layout";
  const std::string digits = Hash::of(entry).hex() + hex_of(entry);
  sql(fmt::format("INSERT INTO trials VALUES (x'01', x'02', 0, x'{}')", digits));
  CHECK(json("prune")["damaged"] == 0);
  CHECK(store::Database(path, store::Access::Read).integer("SELECT count(*) FROM trials") == 1);
  write("cache.db", "");
  CHECK(cli("verify").status == 1);
}

TEST_CASE_FIXTURE(Warmed, "a stranger's file, or a newer release's, stays byte for byte") {
  const auto check_untouched = [&](const char* message) {
    const std::string before = read("cache.db");
    CHECK(start_program().compiles == 1);
    CHECK(warnings.c_str() == doctest::Contains(message));
    for (const char* command : {"warm f.fuse", "prune"}) CHECK(cli(command).status == 1);
    CHECK(read("cache.db") == before);
  };
  sql("PRAGMA user_version = 99");
  check_untouched("use a newer release");
  fs::remove(path);
  write("cache.db", "");
  sql("CREATE TABLE customers (name)");
  check_untouched("is not a fusion-cache file");
  write("cache.db", "Dear diary, today I wrote a long line of text that is no database at all.");
  check_untouched("is not a fusion-cache file");
}

TEST_CASE_FIXTURE(Warmed, "a file from elsewhere gives only its sound records") {
  Store(path, Store::Access::Write)
      .put(store::DefinitionRecord{Hash::of("forged"), "triple", definition_of(kText)->encoded()});
  CHECK(cli("import cache.db --cache merged.db").says("ignoring 1 damaged record"));
  CHECK(cli("verify --cache merged.db").status == 0);
  json("import merged.db --cache bare.db --no-binaries");
  CHECK(Store(*this / "bare.db", Store::Access::Read).list<BinaryRecord>().empty());
}

TEST_CASE("sixteen first users at once all succeed") {
  Workspace here;
  here.write("f.fuse", kText);
  std::vector<Process> users;
  while (users.size() < 16)
    users.push_back(here.start({"fusion-cache", "warm", "f.fuse", "--no-tune", "--cache", "new/c.db"}));
  for (const Ended& ended : mapped(users, std::mem_fn(&Process::wait))) {
    CHECK(ended.status == 0);
    CHECK(ended.err.find("warning") == std::string::npos);
  }
  CHECK(here.json("run f.fuse --cache new/c.db")["stats"]["compiles"] == 0);
}

TEST_CASE_FIXTURE(Warmed,
                  "in a read-only folder, on a full disk or with no home, hits are served and misses computed") {
  write("two.fuse", std::string(kText) + "\ndef other(x: f32[64]): return -x");
  const auto check = [&](Words prefix, int compiles) {
    append(prefix, {"fusion-cache", "run", "two.fuse", "--json"});
    CHECK(run(prefix).json()["stats"]["compiles"] == compiles);
    prefix[prefix.size() - 3] = "warm";
    CHECK(run(prefix).status == 1);
  };
  check({"env", "-u", "HOME", "-u", "XDG_CACHE_HOME", "-u", "FUSION_CACHE_PATH", "POCL_CACHE_DIR=" + *this / "pocl"},
        2);

  fs::create_directory(*this / "locked");
  fs::copy(path, *this / "locked/cache.db");
  fs::permissions(*this / "locked", fs::perms::owner_read | fs::perms::owner_exec);
  check(unprivileged({"env", "FUSION_CACHE_PATH=locked/cache.db"}), 1);
  fs::permissions(*this / "locked", fs::perms::owner_all);

  // Padded past the limit on the size of files, the cache has no room where the driver still has.
  sql("CREATE TABLE padding AS SELECT zeroblob(4000000)");
  check({"bash", "-c", "trap '' XFSZ; ulimit -f 3000; exec \"$@\"", "full"}, 1);
  CHECK(cli("verify").status == 0);
}

TEST_CASE_FIXTURE(Warmed, "a cache is one file that only its owner can write, with no WAL for a network to break") {
  const mode_t mask = umask(0);
  fs::remove(path);
  start_program();
  umask(mask);
  CHECK((fs::status(path).permissions() & (fs::perms::group_write | fs::perms::others_write)) == fs::perms::none);
  CHECK(read("cache.db").substr(18, 2) == "\1\1");
}

TEST_CASE_FIXTURE(Warmed, "a forked child gets a clear error, and its parent goes on") {
  std::optional<Cache> opened(std::in_place, queue().get(), CacheOptions{.path = path});
  const pid_t child = fork();
  if (child == 0) {
    try {
      opened->preload();
    } catch (const Error& error) {
      opened.reset();
      _exit(std::string_view(error.what()).find("before a fork") != std::string_view::npos ? 0 : 1);
    }
    _exit(2);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(compute(fusion_of("def f(x: f32[4]): return -x"), {{{4}, {1}}}, *opened).at(0) == Numbers(4, -1));
  CHECK(json("inspect")["fusions"].size() == 2);
}

TEST_CASE_FIXTURE(Warmed, "twenty contexts in a row are all right, and memory stays flat") {
  std::int64_t settled = 0;
  for (int round = 0; round < 20; ++round) {
    Cache with_own_context({.path = path, .on_miss = OnMiss::Fail});
    CHECK(compute(fusion_of(kText), {{{64}, {2}}}, with_own_context).at(0) == Numbers(64, 6));
    if (round == 4) settled = resident_kilobytes();
  }
  CHECK(resident_kilobytes() - settled < 4000);
}

TEST_CASE_FIXTURE(Warmed, "a shipped tuning outranks a local default, and a local tuning outranks a shipped one") {
  json("warm f.fuse --budget 2s --cache shipped.db");
  const auto chosen_time = [&] {
    store::Catalog catalog(path, {*this / "shipped.db"}, store::print_warning);
    return stored_plans(catalog, queue().device(), runtime::Case::of(definition_of(kText), {})).at(0).time_ns;
  };
  CHECK(chosen_time() > 0);
  store::Plan local = Store(path, Store::Access::Read).list<store::Plan>().at(0);
  local.time_ns = 1e12;
  Store(path, Store::Access::Write).put(local);
  CHECK(chosen_time() == 1e12);
}

TEST_CASE_FIXTURE(Warmed, "a name finds what was shipped and warmed last, and one body can have two") {
  const std::string twins =
      "def triple(x: f32[64], by: f32 = 3): return x * by\ndef tenfold(x: f32[64], by: f32 = 10): return x * by";
  json("warm f.fuse --no-tune --cache ci.db");
  write("f.fuse", twins);
  json("warm f.fuse --no-tune --cache ci.db");
  Cache opened(queue().get(), {.path = path, .shipped = {*this / "ci.db"}});
  CHECK(opened.find("triple").id() == fusion_of(twins).id());
  CHECK(compute(opened.find("triple"), {{{64}, {2}}}, opened).at(0) == Numbers(64, 6));
  CHECK(compute(opened.find("tenfold"), {{{64}, {2}}}, opened).at(0) == Numbers(64, 20));
  CHECK(opened.find(fusion_of(kText).id()).scalars().empty());
}

TEST_CASE_FIXTURE(Warmed, "every miss has its reason") {
  write("g.fuse", "def g(x: f32[N]): return -x\nwarm(g, N=64)");
  CHECK(json("inspect --why g.fuse")["results"][0]["reason"] == "new fusion");
  json("run g.fuse --dim N=8");
  CHECK(json("inspect --why g.fuse")["results"][0]["detail"] ==
        "it needs 'N=33..64, dense', and is stored for 'N=5..8, dense'");
  CHECK(why()["hit"] == true);
  store::Plan plan = Store(path, Store::Access::Read).list<store::Plan>(definition_of(kText)->id()).at(0);
  const auto reason_after_replacing = [&] {
    sql("DELETE FROM plans");
    Store(path, Store::Access::Write).put(plan);
    return why()["reason"];
  };
  plan.generator = {};
  CHECK(reason_after_replacing() == "generator changed");
  plan.device = "abacus";
  CHECK(reason_after_replacing() == "other device");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
