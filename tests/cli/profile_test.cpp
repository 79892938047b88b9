#include "onnx/models.hpp"
#include "plan/workload.hpp"
#include "store/store.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kTwoProducts = R"(def mlp(x: f32[T, 64], w: f32[64, 64]):
    h = x @ w
    g = relu(h)
    return g @ w

warm(mlp, T=48)
)";

/// Of all the rows that have an origin at this place.
Words rows_from(const nlohmann::json& result, const std::string& place) {
  Words names;
  for (const nlohmann::json& row : result["kernels"]) {
    for (const nlohmann::json& origin : row["origins"]) {
      if (origin["place"] == place) names.push_back(row["name"]);
    }
  }
  return names;
}

std::vector<nlohmann::json> kernel_events(const std::string& trace) {
  std::vector<nlohmann::json> events = nlohmann::json::parse(trace)["traceEvents"];
  std::erase_if(events, [](const nlohmann::json& event) { return event.value("cat", "") != "kernel"; });
  return events;
}

std::string square_weight(const std::string& name) {
  return tensor(name, 1, "64, 64", "float_data: [" + join(Words(64UL * 64, "0.01"), ",") + "]");
}

const std::string kTokens = input("x", 1, "dim { dim_value: 48 } dim { dim_value: 64 }");

TEST_SUITE_BEGIN("profile");

TEST_CASE_FIXTURE(Workspace, "a profile names each kernel's lines, and its parts add up") {
  write("m.fuse", kTwoProducts);
  const nlohmann::json all = json("profile m.fuse --repeat 3 --output-dir out");
  const nlohmann::json& result = all["results"].at(0);
  REQUIRE(result["kernels"].size() == 2);
  CHECK(rows_from(result, "m.fuse:2") == Words{"#1 product 48x64x64"});
  CHECK(rows_from(result, "m.fuse:4") == Words{"#2 product 48x64x64"});
  CHECK(rows_from(result, "m.fuse:3").size() == 1);
  CHECK(result["repeats"] == 3);
  CHECK(result["time_us"] > 0);
  CHECK(result["kernels"][0]["time_us"] >= result["kernels"][1]["time_us"]);

  const double total = result["kernels_us"].get<double>() + result["gaps_us"].get<double>();
  double sum = result["gaps_us"];
  for (const nlohmann::json& row : result["kernels"]) {
    const double time = row["time_us"];
    sum += time;
    CHECK(row["share"].get<double>() == doctest::Approx(time / total));
    CHECK(row["flops"] == 2 * 48 * 64 * 64);
    CHECK(row["bytes"] == 4 * (48 + 64 + 48) * 64);
    const double least = std::max(row["bytes"].get<double>() / all["limits"]["gb_per_s"].get<double>(),
                                  row["flops"].get<double>() / all["limits"]["gflop_per_s"]["f32"].get<double>());
    CHECK(row["share_of_limit"].get<double>() == doctest::Approx(least / 1e3 / time));
  }
  CHECK(sum == doctest::Approx(total));

  const std::vector<nlohmann::json> events = kernel_events(read("out/m.trace.json"));
  REQUIRE(events.size() == 2);
  const auto end_of = [](const nlohmann::json& event) {
    return event["ts"].get<double>() + event["dur"].get<double>();
  };
  CHECK(events[0]["ph"] == "X");
  CHECK(events[0]["args"]["origins"][0] == "m.fuse:2: h = x @ w");
  CHECK(end_of(events[0]) <= events[1]["ts"]);
  CHECK(std::abs(end_of(events[1]) - total) < 0.01);
}

TEST_CASE_FIXTURE(Workspace, "a profile tells tuned kernels, and stores none of its probes") {
  write("m.fuse", "def f(x: f32[N]): return x + 1");
  CHECK(cli("profile m.fuse --dim N=4096 --on-miss fail").status == 1);
  const nlohmann::json before = json("profile m.fuse --dim N=4096 --repeat 1")["results"][0];
  CHECK(before["kernels"][0]["tuned"] == false);
  REQUIRE(before["tune_command"] == "fusion-cache warm m.fuse --only f --dim N=4096");

  json("warm m.fuse --only f --dim N=4096 --budget 2s");
  const auto programs = [&] {
    return store::Store(*this / "cache.db", store::Store::Access::Write).list<store::SourceRecord>().size();
  };
  const std::size_t stored = programs();
  const nlohmann::json after = json("profile m.fuse --dim N=4096 --repeat 1 --on-miss fail")["results"][0];
  CHECK(after["kernels"][0]["tuned"] == true);
  CHECK(after["kernels"][0]["config"]["family"] == "stream");
  CHECK(after["tune_command"].is_null());
  CHECK(programs() == stored);
}

TEST_CASE_FIXTURE(Models, "a profile names a model's nodes, also those that the planner joins or absorbs") {
  save(kTokens + square_weight("wq") + square_weight("wk") + square_weight("wv") + node("MatMul", {"x", "wq"}, "q") +
       node("MatMul", {"x", "wk"}, "k") + node("MatMul", {"x", "wv"}, "v") + node("Transpose", {"k"}, "kt") +
       node("MatMul", {"q", "kt"}, "scores") + node("Softmax", {"scores"}, "p", "name: '/attention/Softmax'") +
       node("MatMul", {"p", "v"}, "y") + kY);
  const nlohmann::json result = json("profile model.onnx --repeat 1")["results"][0];
  const Words attention = rows_from(result, "y");
  REQUIRE(attention.size() == 1);
  CHECK(attention[0].find("attention") != std::string::npos);
  for (const char* place : {"scores", "/attention/Softmax"}) CHECK(rows_from(result, place) == attention);
  for (const char* place : {"q", "k", "v"}) {
    REQUIRE(rows_from(result, place).size() == 1);
    CHECK(rows_from(result, place)[0].find("product") != std::string::npos);
  }
  for (const nlohmann::json& row : result["kernels"])
    CHECK(row["name"].get<std::string>().find("map") == std::string::npos);
}

TEST_CASE_FIXTURE(Models, "a profile has one row for equal layers, and the trace has each") {
  save(kTokens + square_weight("a") + square_weight("b") + node("MatMul", {"x", "a"}, "first") +
       node("MatMul", {"first", "b"}, "y") + kY);
  const nlohmann::json rows = json("profile model.onnx --repeat 1")["results"][0]["kernels"];
  REQUIRE(rows.size() == 1);
  CHECK(rows[0]["calls"] == 2);
  CHECK(rows[0]["origins"].dump() == R"([{"place":"first","text":"MatMul"},{"place":"y","text":"MatMul"}])");
  const std::vector<nlohmann::json> events = kernel_events(read("model.trace.json"));
  REQUIRE(events.size() == 2);
  CHECK(events[1]["args"]["origins"].dump() == R"(["y: MatMul"])");
}

TEST_CASE_FIXTURE(Models, "names stay text in a profile's table, page and trace") {
  const std::string markup = "<img src=x onerror=\"f()\">";
  save(kTokens + node("Relu", {"x"}, "y", "name: '</script>" + markup + R"(\n\377\033\302\233')") + kY,
       markup + ".onnx");
  write(markup + ".fuse", "def f(x: f32[48, 64]): return -x  # </script>" + markup + "\n");
  for (const char* ending : {".fuse", ".onnx"}) {
    const Ended ended = run({"fusion-cache", "profile", markup + ending, "--repeat", "1"});
    REQUIRE(ended.status == 0);
    for (const char* control : {"\033", "\377", "\302\233"}) CHECK(!ended.says(control));
    const std::string page = read(markup + ".profile.html");
    for (const char* raw : {"<img", "</script", "\"f()", "\377", "\033"}) CHECK(page.find(raw) == std::string::npos);
    CHECK(page.find("&lt;/script&gt;&lt;img src=x onerror=&quot;f()&quot;&gt;") != std::string::npos);
    const std::string origin = kernel_events(read(markup + ".trace.json")).at(0)["args"]["origins"][0];
    CHECK(origin.find("</script>" + markup) != std::string::npos);
  }
}

TEST_CASE_FIXTURE(Workspace, "a profile copes with no kernel, many sizes and useless events") {
  write("m.fuse", "def f(x: f32[N]): return x + 1");
  const Ended many = cli("profile m.fuse --dim N=[0,1,2,4,8,16] --repeat 1 --json");
  CHECK(many.says("of which 4 are profiled"));
  const nlohmann::json results = many.json()["results"];
  REQUIRE(results.size() == 4);
  CHECK(results[0]["sizes"]["N"] == 0);
  CHECK(results[0]["kernels"].empty());
  CHECK(results[3]["sizes"]["N"] == 16);

  const nlohmann::json by_host =
      cli("profile m.fuse --dim N=16 --repeat 1 --json", other_driver({{"OTHER_DRIVER_TIMER", "1"}}))
          .json()["results"][0];
  CHECK(by_host["clock"] == "host");
  CHECK(by_host["kernels_us"] > 0.1);
}

TEST_CASE_FIXTURE(Workspace, "a profile of a plan whose kernels the planner no longer makes has no origins") {
  write("m.fuse", "def f(x: f32[8]): return x + 1");
  json("run m.fuse");
  {
    store::Store store(*this / "cache.db", store::Store::Access::Write);
    for (store::Plan& plan : store.list<store::Plan>()) {
      plan.steps.at(0).kernel = Hash::of("older");
      store.put(plan);
    }
  }
  const Ended ended = cli("profile m.fuse --repeat 1 --on-miss fail");
  CHECK(ended.status == 0);
  CHECK(ended.says("another release made this plan"));
  CHECK(!ended.says("m.fuse:1"));
}

TEST_CASE("a roofline counts only what a gather or a slice picks") {
  const auto bytes = [](const std::string& text) {
    return plan::Workload::of(definition_of(text)->fusion()->descriptor, {}).bytes;
  };
  CHECK(bytes("def f(t: f32[1000, 8], i: i32[2]): return take(t, i, axis=0)") == 2 * 4 + 2 * 2 * 8 * 4);
  CHECK(bytes("def f(t: f32[1000, 8]): return sum(t[:10], axis=1)") == (80 + 10) * 4);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
