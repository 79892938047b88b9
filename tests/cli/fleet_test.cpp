// Lists of misses, and warms of several devices.

#include "base/random.hpp"
#include "base/text.hpp"
#include "support/random_graph.hpp"
#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

using Json = nlohmann::json;

struct Missed : T1Kernel {
  /// A user's machine has missed `f` at 5 rows, though CI had warmed it for 1.
  Missed() {
    write("f.fuse", "def f(x: f32[N, 8]): return x * 2");
    json("warm f.fuse --dim N=1 --no-tune --cache user.db");
    json("run f.fuse --dim N=[1,5] --cache user.db");
    json("export user.misses --cache user.db");
    list = Json::parse(read("user.misses"));
  }

  void check_refused(const std::string& text, const std::string& cause) {
    write("bad.misses", text);
    const Ended ended = cli("warm bad.misses --no-tune");
    CHECK_MESSAGE(ended.status == 2, ended.err);
    CHECK_MESSAGE((ended.says(cause) && ended.says("bad.misses")), ended.err);
  }

  void check_refused_with(const std::string& place, const Json& value, const std::string& cause) {
    Json changed = list;
    changed[Json::json_pointer(place)] = value;
    check_refused(changed.dump(), cause);
  }

  Json list;
};

TEST_SUITE_BEGIN("fleet");

TEST_CASE_FIXTURE(Missed, "CI warms just what a machine missed, in its layout, with no file of its own") {
  CHECK(list["fusions"][0]["misses"] == Json::parse(R"([{"sizes": [5]}])"));
  const Fusion fusion = load_fusions(*this / "f.fuse").at(0);
  Cache user(queue().get(), {.path = *this / "other.db"});
  check_against_reference(fusion, {20}, Layout::Mixed, {}, user);
  json("export other.misses --cache other.db");
  write("saved.MISSES", "\xEF\xBB\xBF" + replace_all(read("user.misses"), "\n", "\r\n"));

  CHECK(json("warm user.misses other.misses saved.MISSES --no-tune")["results"].size() == 2);
  Cache next(queue().get(), {.path = *this / "cache.db", .on_miss = OnMiss::Fail});
  check_against_reference(fusion, {7}, Layout::Dense, {}, next);
  check_against_reference(fusion, {20}, Layout::Mixed, {}, next);
  CHECK(cli("run f.fuse --dim N=1 --on-miss fail").status == 1);
}

TEST_CASE_FIXTURE(Missed, "a list of misses carries no code, and takes no name from a warmed fusion") {
  describe("y[i] = x[i] + 1234;", {1});
  json("run k.json --cache user.db");
  json("export user.misses --cache user.db");
  const Fusion kernel = load_fusions(*this / "k.json").at(0);
  CHECK(read("user.misses").find(kernel.id()) != std::string::npos);
  CHECK(read("user.misses").find(hex_of("1234;")) == std::string::npos);
  check_refused_with(
      "/fusions/0",
      {{"id", kernel.id()}, {"descriptor", hex_of(kernel.serialize())}, {"misses", {{{"sizes", Json::array()}}}}},
      "holds a kernel's code");

  write("ours.fuse", "def f(x: f32[4]): return -x");
  json("warm ours.fuse --no-tune");
  const Ended warmed = cli("warm user.misses --no-tune");
  CHECK(warmed.status == 0);
  CHECK(warmed.says("is left out"));
  CHECK(Cache(queue().get(), {.path = *this / "cache.db"}).find("f").id() == load_fusions(*this / "ours.fuse")[0].id());
}

TEST_CASE_FIXTURE(Missed, "a hostile list of misses is refused by its place, or left out") {
  check_refused("", "parse error");
  check_refused(std::string(100'000, '['), "nested more than 8");
  check_refused_with("/format", 2, "newer release");
  check_refused_with("/fusions/0/id", std::string(32, '1'), "fusion 1: its descriptor has another ID");
  check_refused_with("/fusions/0/descriptor", "xyz", "not hexadecimal");
  for (const Json& size : {Json(-1), Json(0.5), Json("5"), Json(1ULL << 63U)})
    check_refused_with("/fusions/0/misses/0/sizes/0", size, "whole number");
  check_refused_with("/fusions/0/misses/0/sizes/1", 1, "cannot have the sizes");
  check_refused_with("/fusions/0/misses/0/layouts", {"dense"}, "a layout for each");
  check_refused_with("/fusions/0/misses", Json(10'001, {{"sizes", {1}}}), "the limit is 10000");
  CHECK(!std::filesystem::exists(*this / "cache.db"));

  const std::string body = bytes_from_hex(list["fusions"][0]["descriptor"].get<std::string>()).value();
  for (const std::uint64_t seed : test_seeds(30)) {
    Random random(seed);
    std::string changed = body;
    changed[random.below(changed.size())] = static_cast<char>(random.below(256));
    Json mutant = list;
    mutant["fusions"][0]["descriptor"] = hex_of(changed);
    write("mutant.misses", mutant.dump());
    const Ended ended = cli("warm mutant.misses --dry-run");
    CHECK_MESSAGE((ended.status == 0 || ended.status == 2), seed, ended.err);
  }

  list["fusions"][0]["misses"].push_back({{"sizes", {1LL << 40}}});
  write("huge.misses", list.dump());
  const Ended huge = cli("warm huge.misses --budget 1s");
  CHECK_MESSAGE(huge.status == 0, huge.err);
  CHECK(cli("run f.fuse --dim N=5 --on-miss fail").status == 0);
  CHECK(cli("warm --no-tune").status == 0);
}

TEST_CASE_FIXTURE(T1Kernel, "a warm of all devices does each kind once, and equal ones share its trials") {
  if (skips(!queue().device().target.needs_dry_run, "only PoCL can be given more devices")) return;
  describe(slow_unless("P == 3") + "y[i] = x[i];", {1, 2, 3, 4});
  const Variables three{{"POCL_DEVICES", "pthread pthread basic"}};
  const Json kinds = cli("warm k.json --device all --budget 60s --json", three).json()["devices"];
  REQUIRE(kinds.size() == 2);
  CHECK(kinds[0]["device_count"].get<int>() * kinds[1]["device_count"].get<int>() == 2);
  CHECK(kinds[0]["stats"]["trials"] == 4);
  for (const Json& kind : kinds) CHECK(kind["results"][0]["configs"][0]["P"] == 3);
  for (const std::string device : {"0", "1", "2"})
    CHECK(cli("run k.json --on-miss fail --device " + device, three).status == 0);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
