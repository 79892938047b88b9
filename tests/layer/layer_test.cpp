#include "base/collections.hpp"
#include "base/installation.hpp"
#include "store/store.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

struct Foreign : Workspace {
  void write_kernel(const std::string& body, const std::string& preamble = "") {
    write(
        "f.cl",
        fmt::format("{}\nkernel void f(global float* data, local float* shared, constant float* table, float gain) {{\n"
                    "const size_t i = get_global_id(0), j = get_local_id(0);\n{}\n}}",
                    preamble, body));
  }

  /// Runs the program under `exec` with an empty driver cache, and checks that it sees what it sees without.
  nlohmann::json exec(const std::string& options = "", const Words& launches = {"64,16,0"}, const Words& flags = {}) {
    Words program{"foreign-program", "f.cl", options};
    append(program, launches);
    Words command{"fusion-cache", "exec", "--json"};
    append(command, flags);
    append(command, {"--", "sh", "-c", "\"$@\" > seen.txt", "sh"});
    append(command, program);
    const Ended plain = run(program, on_a_new_machine());
    last = run(command, on_a_new_machine());
    INFO(options, read("seen.txt"), last.err.substr(last.err.size() - std::min<std::size_t>(last.err.size(), 1000)));
    REQUIRE(plain.status == 0);
    REQUIRE(last.status == 0);
    CHECK(read("seen.txt") == plain.out);
    CHECK(!last.says("ignores layers"));
    return last.json()["stats"];
  }

  /// Gives the formats that served the second start.
  nlohmann::json check_second_start(const std::string& options, const Words& launches) {
    CHECK(exec(options, launches)["loads"] == 0);
    const nlohmann::json stats = exec(options, launches);
    CHECK(stats["compiles"] == 0);
    CHECK(!last.compiled());
    return stats["formats"];
  }

  Ended last{};
};

nlohmann::json served_as(const char* on_nvidia, int count = 1) {
  return {{queue().device().is_nvidia() ? on_nvidia : "native", count}};
}

TEST_SUITE_BEGIN("layer");

TEST_CASE_FIXTURE(Foreign, "local and constant memory, offsets and every shape of launch work from stored code") {
  write_kernel(R"(local float own[1024];
    shared[j] = data[i];
    own[j] = kWeights[i % 3] * get_group_id(0) + get_num_groups(0) + get_global_size(0) + get_global_offset(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    data[i] = shared[get_local_size(0) - 1 - j] * gain + own[0] + *table * get_work_dim();)",
               "#warning look here\nconstant float kWeights[] = {1, 2, 3};");
  CHECK(check_second_start("", {"64,16,0", "64,8,5", "70000,100,0", "48,0,0"}) == served_as("cubin"));
}

TEST_CASE_FIXTURE(Foreign, "build options give the same bits from stored code") {
  write_kernel(
      "const float x = data[i]; data[i] = sqrt(x * gain + 0.1) / (x - *table * gain) + exp(-x) + x * 1e-30f * 1e-10f * "
      "1e38f;");
  CHECK(check_second_start("-cl-mad-enable|-cl-fast-relaxed-math|-cl-denorms-are-zero -cl-single-precision-constant|-w",
                           {"256,64,0"}) == served_as("cubin", 4));
  CHECK(check_second_start("-cl-opt-disable", {"256,64,0"}) == served_as("ptx"));
}

TEST_CASE_FIXTURE(Foreign, "printf prints from stored code") {
  write_kernel(R"(if (i == 3) printf("%s %.2f\n", "hello", data[i]);)");
  CHECK(check_second_start("", {"8,8,0"}) == served_as("ptx"));
  CHECK(read("seen.txt").c_str() == doctest::Contains("hello 1.48"));
}

TEST_CASE_FIXTURE(Foreign, "a launch that is new on a later start is stored too") {
  write_kernel("data[i] *= gain;");
  exec("", {"64,16,0"});
  CHECK(exec("", {"64,32,0"})["new_launches"] == (queue().device().target.needs_dry_run ? 1 : 0));
  CHECK(exec("", {"64,16,0", "64,32,0"})["new_launches"] == 0);
  CHECK(!last.compiled());
}

TEST_CASE_FIXTURE(Foreign, "other source, options or headers miss, and a failure is never cached") {
  write("headers/value.h", "#define VALUE 1");
  write_kernel("data[i] = VALUE + MORE;", "#include <value.h>");
  CHECK(exec("-I headers -DMORE=1|-I headers -DMORE=2")["compiles"] == 2);
  CHECK(exec("-I headers -DMORE=1")["compiles"] == 0);
  write("headers/value.h", "#define VALUE 2");
  CHECK(exec("-I headers -DMORE=1")["compiles"] == 1);
  write_kernel("data[i] = VALUE - MORE;", "#include <value.h>");
  CHECK(exec("-I headers -DMORE=1")["compiles"] == 1);
  write_kernel("", "#error look here");
  for (int start = 0; start < 2; ++start) CHECK(exec()["compiles"] == 1);
}

TEST_CASE_FIXTURE(Foreign, "a header that changes between a build and its launch is not stored under the old key") {
  write_kernel("data[i] = VALUE;", "#include \"value.h\"");
  write("value.h", "#define VALUE 1");
  write("next.h", "#define VALUE 2");
  const Words program{"fusion-cache", "exec", "--", "foreign-program", "f.cl", "", "next.h>value.h", "64,16,0"};
  REQUIRE(run(program).status == 0);
  write("value.h", "#define VALUE 1");
  CHECK(exec()["loads"] == 1);
}

TEST_CASE_FIXTURE(Foreign, "what cannot be keyed is left to the driver, with its reason") {
  write_kernel("data[i] = sizeof __DATE__;");
  CHECK(exec()["passed"] == nlohmann::json{{"uses the date or an unclear include", 1}});
  write_kernel("data[i] = 1;", "#include \"twice.h\"");
  write("twice.h", "");
  write("headers/twice.h", "");
  CHECK(exec("-I headers")["passed"].size() == 1);
  CHECK(!std::filesystem::exists(*this / "cache.db"));
}

TEST_CASE_FIXTURE(Foreign, "the layer works by its variable alone, from a shipped cache, and past a broken one") {
  write_kernel("data[i] += 2;");
  CHECK(run({"foreign-program", "f.cl", "", "64,16,0"}, {{"OPENCL_LAYERS", find_layer()}}).status == 0);
  json("export shipped.db");
  write("cache.db", "This is no database, and it is long enough to show that.");
  CHECK(exec("", {"64,16,0"}, {"--shipped", "shipped.db"})["compiles"] == 0);
  CHECK(exec()["compiles"] == 1);
}

TEST_CASE_FIXTURE(Foreign, "where CLBlast won, it runs only on request, and the layer keeps its programs") {
  write("f.fuse", "def f(a: f32[32, 32], w: f32[32, 32]): return relu(a @ w)");
  json("warm f.fuse --budget 1s");
  store::Store store(*this / "cache.db", store::Store::Access::Write);
  store::Tuning tuning = store.list<store::Tuning>().at(0);
  tuning.rival_config = "family=clblast";
  tuning.rival_ns = 1;
  store.put(tuning);
  json("warm f.fuse --no-tune");

  CHECK(cli("run f.fuse --clblast --on-miss fail").says("stands in for CLBlast"));
  CHECK(json("run f.fuse --on-miss fail")["stats"]["compiles"] == 0);
  const std::size_t binaries = store.list<store::BinaryRecord>().size();
  CHECK(json("run f.fuse --clblast")["stats"]["compiles"] == 1);
  CHECK(store.list<store::BinaryRecord>().size() >= binaries + 2);
  last = cli("run f.fuse --clblast --json", on_a_new_machine());
  CHECK(last.json()["stats"]["compiles"] == 0);
  CHECK(!last.compiled());
  CHECK(Cache(queue().get(), {.path = store.path()}).apply_clblast_parameters());
}

TEST_CASE_FIXTURE(Foreign, "exec gives its program's status, and says when the layer was not loaded") {
  const Ended ended = run({"fusion-cache", "exec", "--", "sh", "-c", "echo \"$@\"; exit 7", "sh", "--json", "[a,b]"});
  CHECK(ended.status == 7);
  CHECK(ended.out == "--json [a,b]\n");
  CHECK(ended.says("ignores layers"));
  CHECK(cli("exec -- no-such-program").status == 2);
  CHECK(run({"env", "--ignore-signal=CHLD", "fusion-cache", "exec", "--", "false"}).status == 1);
  CHECK(cli("exec --json -- echo noise").json()["layer_loaded"] == false);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
