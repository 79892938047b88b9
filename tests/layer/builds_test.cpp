#include <csignal>

#include "base/collections.hpp"
#include "definition/includes.hpp"
#include "store/store.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

struct ForeignBuilds : Workspace {
  ForeignBuilds() { write("k.cl", kernel_with("1")); }

  static std::string kernel_with(const std::string& value, const std::string& preamble = "") {
    return fmt::format(
        "{}\nkernel __attribute__((reqd_work_group_size(1, 1, 1))) void k(global int* restrict y) {{ *y = {}; }}\n",
        preamble, value);
  }

  static Words under_exec(const Words& words) {
    Words command{"fusion-cache", "exec", "--json", "--", "sh", "-c", "exec \"$@\" > seen.txt", "sh", "foreign-builds"};
    append(command, words);
    return command;
  }

  /// With an empty driver cache. NVIDIA's log is empty when a build comes from there.
  Variables fresh_settings() {
    Variables variables = on_a_new_machine();
    variables.insert(settings.begin(), settings.end());
    return variables;
  }

  nlohmann::json exec(const Words& words) {
    last = run(under_exec(words), fresh_settings());
    CHECK(!last.says("fusion-cache: warning"));
    return last.json()["stats"];
  }

  /// What the program prints by itself.
  std::string plain(Words words) {
    words.insert(words.begin(), "foreign-builds");
    const Ended ended = run(words, queue().device().is_nvidia() ? fresh_settings() : settings);
    REQUIRE_MESSAGE(ended.status == 0, ended.err);
    return ended.out;
  }

  /// The first start compiles so many times, the second not at all, and both see what the program sees by itself.
  void check_cached(const Words& words, int compiles) {
    const std::string right = plain(words);
    CHECK(exec(words)["compiles"] == compiles);
    CHECK(read("seen.txt") == right);
    CHECK(exec(words)["compiles"] == 0);
    CHECK(read("seen.txt") == right);
    CHECK(!last.compiled());
  }

  bool gave(int value) { return read("seen.txt").ends_with(fmt::format("value {}\n", value)); }
  std::vector<store::BinaryRecord> binaries() {
    return store::Store(*this / "cache.db", store::Store::Access::Read).list<store::BinaryRecord>();
  }

  Variables settings;
  Ended last{};
};

bool is_pocl() { return queue().device().target.needs_dry_run; }

TEST_SUITE_BEGIN("layer");

TEST_CASE_FIXTURE(ForeignBuilds, "a hit answers as a build from source does, also after a rebuild or a compile") {
  check_cached({"last", "build:k.cl:null", "ask", "rebuild:-DA  -cl-kernel-arg-info", "ask", "recompile:-DB", "ask"},
               3);
}

TEST_CASE_FIXTURE(ForeignBuilds, "a binary with no answers serves, and a query that it cannot answer compiles once") {
  exec({"last", "build:k.cl:", "run"});
  for (store::BinaryRecord& record : binaries()) {
    record.answers.clear();
    store::Store(*this / "cache.db", store::Store::Access::Write).put(record);
  }
  CHECK(exec({"last", "build:k.cl:", "run"})["compiles"] == 0);
  CHECK(!last.compiled());
  check_cached({"last", "build:k.cl:", "ask", "run"}, 1);
}

TEST_CASE_FIXTURE(ForeignBuilds, "objects, embedded headers and libraries are cached, and each is part of the key") {
  write("k.cl", kernel_with("10 * part() + VALUE", "#include \"value.h\"\nint part(void);"));
  write("embedded/value.h", "#define VALUE 1");
  write("part.cl", "int part(void) { return 2; }");
  const Words words{
      "last", "compile:part.cl:", "link:-create-library", "ask", "compile:k.cl::value.h", "ask", "link:null", "ask",
      "run"};
  check_cached(words, 4);
  CHECK(gave(21));
  // The library is served, and has to be made from source after all.
  write("embedded/value.h", "#define VALUE 3");
  CHECK(exec(words)["loads"] == 2);
  CHECK(gave(23));
}

TEST_CASE_FIXTURE(ForeignBuilds, "an object that is compiled again does not get into an earlier link's record") {
  write("k.cl", kernel_with("VALUE"));
  exec({"last", "compile:k.cl:-DVALUE=1", "link:", "recompile:-DVALUE=2", "run"});
  CHECK(exec({"last", "compile:k.cl:-DVALUE=1", "link:", "run"})["compiles"] == 0);
  CHECK(gave(1));
}

TEST_CASE_FIXTURE(ForeignBuilds, "a served object links after its header has gone, and with one that is not cached") {
  write("part.cl", "#include \"value.h\"\nint part(void) { return VALUE; }");
  write("value.h", "#define VALUE 4");
  write("k.cl", kernel_with("part() + 0 * sizeof __DATE__", "int part(void);"));
  exec({"last", "compile:part.cl:"});
  const nlohmann::json stats = exec({"last", "compile:part.cl:", "remove:value.h", "compile:k.cl:", "link:", "run"});
  CHECK(stats["loads"] == 1);
  CHECK(stats["passed"]["links a program that is not cached"] == 1);
  CHECK(gave(4));
}

TEST_CASE_FIXTURE(ForeignBuilds, "a header that macros name is followed, and never stale") {
  write("k.cl", kernel_with("VALUE", "#define FILE QUOTE(FOLDER/3value.h)\n#include FILE"));
  const Words words{"last", "build:k.cl:-D FOLDER=lib -D TEXT(x)=#x -D QUOTE(x)=TEXT(x)", "run"};
  write("lib/3value.h", "#define VALUE 1");
  check_cached(words, 1);
  write("lib/3value.h", "#define VALUE 2");
  CHECK(exec(words)["misses"].size() == 1);
  CHECK(gave(2));

  // The driver reads other/value.h in each.
  write("lib/value.h", "#define VALUE 1");
  write("other/value.h", "#define VALUE 2");
  for (const char* macros : {"#if 0\n#define other lib\n#endif\n#define F <other/value.h>",
                             "#if 0\n#define F <lib/value.h>\n#else\n#define F <other/value.h>\n#endif"}) {
    write("k.cl", kernel_with("VALUE", fmt::format("{}\n#include F", macros)));
    CHECK(exec({"last", "build:k.cl:-I."})["passed"].size() == 1);
  }
  for (const char* options : {"-D \"F=<a.h>\"", "-D\"F=<a.h>\"", "\"-DF=<a.h>\"", "-Wp,-DF=<a.h>"})
    CHECK(!definition::as_the_driver_reads({"#ifndef F\n#define F <b.h>\n#endif\n#include F", options}, {}));
}

// PoCL 3.1 cannot read such a folder, so only the key can be tested.
TEST_CASE_FIXTURE(Workspace, "a folder in the options may be quoted") {
  write("my headers/value.h", "#define VALUE 7");
  for (const char* options : {"-I\"my headers\" -DA", "-DA -I \"my headers\""}) {
    const auto contained = definition::self_contained({"#include <value.h>", options}, *this / "");
    CHECK(contained->text.starts_with("#define VALUE 7"));
    CHECK(contained->options == "-DA");
  }
}

TEST_CASE_FIXTURE(ForeignBuilds, "builds for sub-devices, and for one or all of several devices, are cached") {
  if (skips(!is_pocl(), "only PoCL can be given more devices")) return;
  check_cached({"sub", "build:k.cl:", "ask", "run"}, 1);
  CHECK(exec({"subs", "build:k.cl:", "run"})["compiles"] == 0);
  settings["POCL_DEVICES"] = "basic pthread";
  check_cached({"last", "build:k.cl:-DLAST", "ask", "run"}, 1);
  check_cached({"all", "build:k.cl:-DALL", "ask", "run"}, 1);
  CHECK(exec({"last", "build:k.cl:-DLAST", "extend:"})["passed"] ==
        nlohmann::json{{"is built for its devices one by one", 1}});
}

TEST_CASE_FIXTURE(ForeignBuilds,
                  "a build in a callback is stored after it, and a program that never blocks loses nothing") {
  const Words words{"last", "callback:k.cl", "poll"};
  CHECK(exec(words)["compiles"] == 1);
  CHECK(last.says("cache untouched"));
  CHECK(exec(words)["compiles"] == 0);
  CHECK(!last.compiled());
}

TEST_CASE_FIXTURE(ForeignBuilds, "a build with a callback returns before it has ended, if the driver's own does") {
  settings = other_driver({{"OTHER_DRIVER_LATER", *this / "go"}});
  const Words words{"last", "build:k.cl:", "create:go", "notified", "run"};
  CHECK(exec(words)["compiles"] == 1);
  CHECK(read("seen.txt") == "status 0\nnotified\nvalue 1\n");
  CHECK(exec(words)["compiles"] == 0);
  CHECK(gave(1));
}

TEST_CASE_FIXTURE(ForeignBuilds, "a non-blocking read stores nothing, and a killed program's launches are kept") {
  if (skips(!is_pocl(), "only PoCL compiles at a launch")) return;
  const auto has_launch = [&] {
    return std::filesystem::exists(*this / "cache.db") && !binaries().empty() && !binaries()[0].launches.empty();
  };
  exec({"last", "build:k.cl:"});
  std::optional<Process> program;
  // While the cache is locked, a read that tried to store would wait, and then warn.
  store::Store(*this / "cache.db", store::Store::Access::Write).transaction([&] {
    program = start(under_exec({"last", "build:k.cl:", "poll", "await:stored", "kill"}));
    CHECK(eventually([&] { return std::filesystem::exists(*this / "seen.txt") && gave(1); }));
  });
  CHECK(eventually(has_launch));
  write("stored", "");
  last = program->wait();
  CHECK(last.status == 128 + SIGKILL);
  CHECK(!last.says("warning"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
