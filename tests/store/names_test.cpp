#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kFirst = "def f(x: f32[4]): return x + 1";
constexpr const char* kSecond = "def f(x: f32[4]): return x + 2";

struct Edited : Workspace {
  Edited() {
    warm(kFirst);
    json("export first.db");
    warm(kSecond);
  }
  void warm(const std::string& text) {
    write("f.fuse", text);
    json("warm f.fuse --no-tune");
  }
  Cache open(const std::vector<std::filesystem::path>& shipped = {}) {
    return Cache(queue().get(), {.path = *this / "cache.db", .shipped = shipped, .log = [](std::string_view) {}});
  }
  void check_name_leads_to(const std::string& text) { CHECK(open().find("f").id() == fusion_of(text).id()); }
};

TEST_SUITE_BEGIN("names");

TEST_CASE_FIXTURE(Edited, "a name stays with the version that was warmed last") {
  check_name_leads_to(kSecond);
  CHECK(json("warm --no-tune")["results"].size() == 2);
  check_name_leads_to(kSecond);
  open().warm(fusion_of(kFirst), {}, {});
  check_name_leads_to(kFirst);
  CHECK(json("inspect")["fusions"].size() == 2);
  write("f.fuse", "def f(x: f32[4]): return x + 3");
  json("run f.fuse");
  CHECK(cli("warm f.fuse --shard 3/2").status == 2);
  check_name_leads_to(kFirst);
  json("warm f.fuse --no-tune");
  check_name_leads_to(read("f.fuse"));
}

TEST_CASE_FIXTURE(Edited, "a lost shipped cache is never answered from another version") {
  CHECK(open({*this / "first.db", *this / "missing.db"}).find("f").id() == fusion_of(kFirst).id());
  CHECK_REFUSED(open({*this / "missing.db"}).find("f"), "missing.db is missing or damaged");
  CHECK_REFUSED(open({write("empty.db", "")}).find("f"), "empty.db is missing or damaged");
  CHECK(open({*this / "missing.db"}).find(fusion_of(kFirst).id()).name() == "f");
}

TEST_CASE_FIXTURE(Edited, "removing fusions leaves exactly what the others need") {
  warm("def g(x: f32[4], unused: f32[4]): return x + 2");
  CHECK(cli("prune --remove g --remove h").status == 2);
  CHECK(json("prune --superseded --remove g --max-size 0")["removed"] == 2);
  json("export pruned.db");
  write("f.fuse", kSecond);
  const auto fresh = [&] {
    json("warm f.fuse --no-tune --cache fresh.db");
    return json("verify --cache fresh.db")["records"];
  };
  CHECK(json("verify")["records"] == fresh());
  CHECK(json("run f.fuse --cache empty.db --shipped pruned.db --on-miss fail")["stats"]["loads"] == 1);
}

TEST_CASE_FIXTURE(Edited, "the gate lets superseded versions go, and notices a name that only they have") {
  json("export both.db");
  json("prune --superseded");
  CHECK(json("diff both.db cache.db")["changes"].empty());
  json("prune --remove f --cache both.db");
  CHECK(cli("diff first.db both.db").status == 1);
}

TEST_CASE_FIXTURE(Edited, "a kernel that does not compile costs the others nothing") {
  write("scale.json", read_file(PROJECT_FOLDER "/tests/compatibility/scale.json", 10'000));
  write("scale.cl", "oops");
  write("g.fuse", "def g(x: f32[4]): return -x");
  CHECK(cli("warm scale.json g.fuse --no-tune").status == 1);
  CHECK(cli("run g.fuse --on-miss fail").status == 0);
  json("prune --remove scale");
  CHECK(cli("warm --no-tune").status == 0);
}

TEST_CASE_FIXTURE(Workspace, "where nothing was warmed, the version that was launched last keeps the name") {
  for (const char* text : {kFirst, kSecond, kFirst}) {
    write("f.fuse", text);
    json("run f.fuse");
  }
  json("warm --no-tune");
  CHECK(json("prune --superseded")["removed"] == 1);
  CHECK(cli("run f.fuse --on-miss fail").status == 0);
}

TEST_CASE_FIXTURE(Edited, "only a warm changes the scalar defaults of a warmed name") {
  const auto with_default = [](int value) { return fmt::format("def f(x: f32[N], s: f32 = {}): return x * s", value); };
  const auto stored_default = [&] {
    Cache opened = open();
    return compute(opened.find("f"), {{{4}, {1}}}, opened).at(0).at(0);
  };
  warm(with_default(2) + "\nwarm(f, N=4)");
  write("f.fuse", with_default(3));
  json("run f.fuse --dim N=100");
  CHECK(stored_default() == 2);
  json("warm f.fuse --dim N=100 --no-tune");
  CHECK(stored_default() == 3);
}

TEST_CASE_FIXTURE(T1Kernel, "a typo that was launched and mended does not break later warms") {
  describe("y[i] = x[i]", {1});
  CHECK(cli("run k.json").status == 1);
  describe("y[i] = x[i];", {1});
  CHECK(result(2) == 2);
  CHECK(json("warm --no-tune")["results"].size() == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
