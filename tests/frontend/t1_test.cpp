// T1 files as KTT and Kernel Tuner read them.

#include "base/collections.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "build/own_data.hpp"
#include "frontend/definitions.hpp"
#include "frontend/kernel/template.hpp"
#include "store/store.hpp"
#include "support/random_graph.hpp"
#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

/// A T1 file to change, and to read without a device.
struct T1File : Workspace {
  T1File() { write("k.cl", "kernel void k(global float* x, global float* y) { y[get_global_id(0)] = 1; }"); }

  const definition::Definition& load() {
    loaded = frontend::read_definitions(write("k.json", file.dump())).at(0);
    return *loaded;
  }
  std::string remarks() { return join(load().remarks, "\n"); }
  std::vector<std::string> configs() {
    const search::Space space = load().own_kernel()->space({});
    return tabulated(space.size(), [&](std::size_t point) { return space.text(point); });
  }
  program::Program program() {
    const std::string config = configs().at(0);
    return loaded->own_kernel()->program(loaded->own_kernel()->description.entry, config);
  }
  std::vector<std::int64_t> global() { return evaluate(program().schedule.launches.at(0).global, {}); }
  verify::TestCase::Tensor tensor(std::size_t which) { return build::own_data(load(), {}).tensors.at(which); }
  Numbers input() { return numbers_of(tensor(0).type, tensor(0).pattern); }

  nlohmann::json file = nlohmann::json::parse(R"({
    "ConfigurationSpace": {"TuningParameters": [{"Name": "G", "Type": "int", "Values": "[8, 4]"}]},
    "KernelSpecification": {
      "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl", "GlobalSize": {"X": "64"}, "LocalSize": {"X": "G"},
      "Arguments": [
        {"Name": "x", "Type": "float", "MemoryType": "Vector", "AccessType": "ReadOnly", "Size": 64, "FillType": "Random"},
        {"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 64, "FillType": "Constant", "FillValue": 0}]}})");
  nlohmann::json& parameter = file["ConfigurationSpace"]["TuningParameters"][0];
  nlohmann::json& spec = file["KernelSpecification"];
  nlohmann::json& x = spec["Arguments"][0];
  definition::SharedDefinition loaded;
};

std::string random_formula(Random& random, int depth) {
  if (depth == 0) return random.below(2) == 0 ? "i" : std::to_string(random.between(0, 9));
  const std::string a = random_formula(random, depth - 1);
  const std::string b = random_formula(random, depth - 1);
  const std::array forms{"({0} + {1})",
                         "({0} - {1})",
                         "({0} * {1})",
                         "({0} // (abs({1}) + 1))",
                         "({0} % (abs({1}) + 1))",
                         "({0} / (abs({1}) + 2))",
                         "min({0}, {1})",
                         "({0} < {1} <= 5)",
                         "({0} if {1} else 0.5)",
                         "({0} or {1})",
                         "(not {0})",
                         "(-int({0}))"};
  return fmt::format(fmt::runtime(forms.at(random.below(forms.size()))), a, b);
}

TEST_SUITE_BEGIN("T1 files");

TEST_CASE_FIXTURE(T1File, "what 0.1.0 read without its meaning leaves the ID as it was") {
  const Hash id = load().id();
  x.update({{"FillValue", 40}, {"RandomSeed", 7}});
  spec["SharedMemory"] = 0;
  file["Budget"] = {{{"Type", "ConfigurationCount"}, {"BudgetValue", 1}}};
  CHECK(load().id() == id);
  CHECK(remarks() == "");
  CHECK(frontend::decode_definition(loaded->encoded())->encoded() == loaded->encoded());
}

TEST_CASE_FIXTURE(T1File, "what 0.1.0 took is still taken") {
  write("k.cl", "kernel void\nk(global float* x, global float* y) { int grid_size_x = 1; *y = grid_size_x; }");
  spec.update({{"ProblemSize", {64, 1, 1, 5}}, {"GlobalSizeType", "cuda"}});
  const Hash id = load().id();
  spec["SharedMemory"] = 256;
  spec["Arguments"][1]["AccessType"] = "writeonly";
  file["Budget"] = {{{"Type", "TuningDuration"}, {"BudgetValue", 0}}, {{"Type", "Patience"}, {"BudgetValue", 1}}};
  CHECK(load().id() == id);
  for (const char* name : {"SharedMemory", "AccessType is writeonly", "Budget[0].BudgetValue", "Budget[1].Type"})
    CHECK(remarks().c_str() == doctest::Contains(name));
  CHECK(program().source.text.find("#define grid_size_x") == std::string::npos);
}

TEST_CASE_FIXTURE(T1File, "a buffer of another type and a parameter that nothing uses get warnings") {
  x["Type"] = "uint8";
  CHECK(remarks() == "");
  x["Type"] = "double";
  CHECK(remarks().c_str() == doctest::Contains("buffer 'x' is described as f64, but the kernel declares"));
  file["ConfigurationSpace"]["TuningParameters"].push_back({{"Name", "UNROLL"}, {"Values", "[1, 2]"}});
  CHECK(remarks().c_str() == doctest::Contains("nothing mentions UNROLL"));
}

TEST_CASE_FIXTURE(T1File,
                  "a struct by value takes a value for each member, and a generator may use the problem's size") {
  write("k.cl", "// The kernel is not compiled here.");
  spec["ProblemSize"] = {3};
  x.update({{"FillType", "Generator"}, {"Size", 4}, {"DataSource", "i % ProblemSize[0]"}});
  CHECK(input() == Numbers{0, 1, 2, 0});
  spec["Arguments"].push_back(nlohmann::json::parse(R"({"Name": "s", "MemoryType": "Scalar", "Type": "custom",
    "TypeSize": 8, "FillValue": [0.5, 3],
    "Members": [{"Name": "a", "Type": "float", "Offset": 4}, {"Name": "b", "Type": "int16", "Offset": 0}]})"));
  CHECK(program().schedule.launches.at(0).values.at(0).bytes ==
        bytes_of(DType::I16, {3, 0}) + bytes_of(DType::F32, {0.5}));
  spec["Arguments"][2]["FillValue"] = {1, 2, 3};
  CHECK_REFUSED(load(), "needs one value, or 2 for its Members");
}

TEST_CASE_FIXTURE(T1Kernel, "a default that differs from itself vouches for no other candidate") {
  describe(slow_unless("P == 1") + "y[i] = x[i];", {1, 2});
  REQUIRE(winner() == 1);
  {
    store::Store cache(*this / "cache.db", store::Store::Access::Write);
    for (store::Trial& trial : cache.list<store::Trial>()) {
      if (trial.config == "P=1") trial.outcome = store::Outcome::Wrong;
      cache.put(trial);
    }
  }
  const Ended warmed = cli("warm k.json");
  CHECK(warmed.status == 1);
  CHECK(warmed.says("no configuration of k works; the default, P=1"));
}

TEST_CASE_FIXTURE(T1File, "random data lies below its fill value, and follows its seed") {
  x["FillValue"] = 40;
  const Numbers values = input();
  CHECK(std::ranges::min(values) >= 0);
  CHECK(std::ranges::max(values) < 40);
  CHECK(std::ranges::max(values) > 30);
  x["RandomSeed"] = 1;
  CHECK(input() != values);
  x.update({{"Type", "int32"}, {"FillValue", 3}});
  CHECK(std::ranges::max(input()) == 2);
}

TEST_CASE_FIXTURE(T1File, "a generator fills an input or a reference, and only outputs with one are compared") {
  x.update({{"FillType", "Generator"}, {"Size", 4}, {"DataSource", "1 + i * 0.5 if i % 4 < 3 else -1"}});
  CHECK(input() == Numbers{1, 1.5, 2, -1});
  x["AccessType"] = "ReadWrite";
  CHECK(tensor(0).is_compared);
  spec["ReferenceArguments"] = {
      {{"Name", "r"}, {"TargetName", "y"}, {"FillType", "Generator"}, {"DataSource", "2 * i + 3"}}};
  CHECK(!tensor(0).is_compared);
  CHECK(remarks().c_str() == doctest::Contains("ReferenceArguments has nothing for x"));
  CHECK(numbers_of(DType::F32, tensor(1).expected).at(63) == 129);
  x["DataSource"] = "1 / (i - 2)";
  CHECK_REFUSED(input(), "division by zero at i = 2");
}

TEST_CASE_FIXTURE(T1File, "a generator computes what the same expression does as a size or a constraint") {
  for (const std::uint64_t seed : test_seeds(300)) {
    Random random(seed);
    const std::string text = random_formula(random, 3);
    const Numbers values = numbers_of(DType::F64, frontend::generated({}, {.type = DType::F64}, text, 6, {}));
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      CHECK_MESSAGE(
          values[static_cast<std::size_t>(i)] == frontend::Formula("", text).evaluate({{"i", {ir::Size(i)}}}).real(),
          text);
    }
  }
}

TEST_CASE_FIXTURE(T1File, "a data file must fill its buffer, and gives its size where there is none") {
  x.update({{"FillType", "BinaryRaw"}, {"DataSource", "x.bin"}});
  for (const std::size_t bytes : {0U, 252U}) {
    write("x.bin", std::string(bytes, 0));
    CHECK_REFUSED(load(), "and must fill 256");
  }
  write("x.bin", std::string(264, 0));
  CHECK(remarks().c_str() == doctest::Contains("only the first 256 are used"));
  x.erase("Size");
  CHECK(tensor(0).place.shape == Sizes{66});
  x.update({{"Type", "custom"}, {"TypeSize", 24}});
  CHECK(tensor(0).place.shape == Sizes{11, 24});
  x["TypeSize"] = 16;
  CHECK_REFUSED(load(), "whole items of 16 bytes");
}

TEST_CASE_FIXTURE(T1File, "values and conditions take what both tuners take of Python") {
  const auto values_of = [&](const std::string& text) {
    parameter["Values"] = text;
    return join(load().own_kernel()->description.parameters.at(0).values, " ");
  };
  CHECK(values_of("[a * b for a in (1, 2) for b in range(1, 9) if b % 2 if b > 3]") == "5 7 10 14");
  CHECK(values_of("sorted({4, 1, 4, 2})") == "1 2 4");
  CHECK(values_of("[sum(i for i in range(5)), len([0] * 3), sum(2 * [4])]") == "10 3 8");
  file["ConfigurationSpace"]["Conditions"] = {
      {{"Parameters", {"G"}}, {"Expression", "G in {2, 8} and all(G > n for n in [1, 2])"}}};
  parameter["Values"] = "[1, 2, 4, 8]";
  CHECK(configs() == Words{"G=8"});
  parameter["Values"] = "[0] * 10**9";
  CHECK_REFUSED(load(), "at most 65535 items");
}

TEST_CASE_FIXTURE(T1File, "a parameter may hold spaces, name the kernel, and size the problem") {
  file["ConfigurationSpace"]["TuningParameters"].push_back(
      {{"Name", "T"}, {"Type", "string"}, {"Values", "['unsigned int']"}});
  file["ConfigurationSpace"]["TuningParameters"].push_back(
      {{"Name", "NAME"}, {"Type", "string"}, {"Values", "['k', 'l']"}});
  write("k.cl", "kernel void k(global float* x, global float* y) { y[0] = grid_size_x; }");
  spec.erase("GlobalSize");
  spec.update({{"KernelName", "NAME"}, {"ProblemSize", {"G * 5 + 1", 3}}});
  CHECK(program().source.text.c_str() == doctest::Contains("#define T unsigned int\n"));
  CHECK(program().source.text.c_str() == doctest::Contains("#define grid_size_x 6\n"));
  CHECK(program().schedule.launches.at(0).entry == "k");
  CHECK(global() == Sizes{48, 3, 1});
}

TEST_CASE_FIXTURE(T1File, "no work-item is added to fill a group, where that can be helped") {
  spec["GlobalSize"]["X"] = "60";
  CHECK(configs() == Words{"G=4"});
  spec["GlobalSize"]["X"] = "61";
  CHECK(global() == Sizes{61, 1, 1});
  CHECK(remarks().c_str() == doctest::Contains("the driver chooses the groups"));
  write("k.cl", "kernel void k(global float* x, global float* y) { y[0] = get_local_id(0); }");
  CHECK(global() == Sizes{64, 1, 1});
  CHECK(remarks().c_str() == doctest::Contains("the kernel must check its bounds"));
  spec.update({{"GlobalSizeType", "CUDA"}, {"GlobalSize", {{"X", "20 / G"}}}});
  CHECK(global() == Sizes{16, 1, 1});
}

TEST_CASE_FIXTURE(T1File, "shared memory is a last argument, as in KTT") {
  spec["SharedMemory"] = 128;
  CHECK(remarks().c_str() == doctest::Contains("SharedMemory has no effect"));
  write("k.cl", "kernel void k(global float* x, global float* y, local float* shared) {}");
  CHECK(program().schedule.launches.at(0).arguments.at(2) ==
        program::Argument{program::Argument::Kind::Local, DType::I64, 0, 128});
}

TEST_CASE_FIXTURE(T1File, "stages share arguments, and a vector or a struct is passed by value") {
  write("k.cl", "// The kernels are not compiled here.");
  spec.erase("GlobalSize");
  spec.erase("LocalSize");
  spec["Arguments"].push_back({{"Name", "t"}, {"MemoryType", "Temporary"}, {"Type", "float2"}, {"Size", "64 // G"}});
  spec["Arguments"].push_back({{"Name", "n"}, {"MemoryType", "Scalar"}, {"Type", "int32"}, {"Expression", "64 // G"}});
  spec["Arguments"].push_back({{"Name", "v"}, {"MemoryType", "Scalar"}, {"Type", "uchar3"}, {"FillValue", {1, 2, 3}}});
  spec["Stages"] = {
      {{"KernelName", "a"}, {"Arguments", {"x", "t"}}, {"GlobalSize", {{"X", "60"}}}, {"LocalSize", {{"X", "G"}}}},
      {{"KernelName", "b"},
       {"Arguments", {"t", "n", "v", "y"}},
       {"GlobalSize", {{"X", "1"}}},
       {"GlobalOffset", {{"X", "5"}}},
       {"WorkDimensions", 1}}};
  CHECK(remarks() == "");
  CHECK(configs() == Words{"G=4"});
  const program::Launch second = program().schedule.launches.at(1);
  CHECK(second.arguments.at(0).size == 128);
  CHECK(second.arguments.at(1).size == 16);
  CHECK(second.values.at(0).bytes == std::string("\1\2\3\0", 4));
  CHECK(second.offset == ir::Shape{5});
  CHECK(second.local.empty());
}

TEST_CASE_FIXTURE(T1File, "a field without effect is named in a warning, and one that cannot be honoured in an error") {
  file.update({{"General", {{"FormatVersion", 1}, {"TimeUnit", "Seconds"}}}, {"Search", {{"Name", "MCMC"}}}});
  spec.update({{"Device", {{"DeviceId", 1}}}, {"CompilerOptions", {"-std=c++11"}}});
  x["MemType"] = "Constant";
  parameter["Type"] = "float";
  for (const char* name : {"General.TimeUnit", "Search has no effect", "KernelSpecification.Device",
                           "CompilerOptions[0]", "KernelSpecification.Arguments.MemType", "write 8.0 to get a float"})
    CHECK(remarks().c_str() == doctest::Contains(name));
  CHECK(cli("id k.json").err.c_str() == doctest::Contains("k.json: Search has no effect"));
  x["FillType"] = "BinaryHDF";
  CHECK_REFUSED(load(), "Arguments[0].FillType is BinaryHDF");
  x["MemoryType"] = "Symbol";
  CHECK_REFUSED(load(), "Arguments[0].MemoryType is Symbol");
}

TEST_CASE_FIXTURE(T1File, "an include folder may have a space in its name") {
  write("my headers/g.h", "#define FOUND 3");
  write("k.cl", "#include \"g.h\"\n" + read("k.cl"));
  spec["CompilerOptions"] = {"-I" + *this / "my headers"};
  CHECK(program().source.text.c_str() == doctest::Contains("#define FOUND 3"));
  CHECK(program().source.options == "");
}

TEST_CASE_FIXTURE(T1Kernel, "a file's budget ends its search, and the results are T4 as both tuners have it") {
  describe("y[i] = x[i] + (P == 2);", {1, 2, 3, 4, 5, 6});
  nlohmann::json file = nlohmann::json::parse(read("k.json"));
  const auto trials_with = [&](const char* type, double value) {
    file["Budget"] = {{{"Type", type}, {"BudgetValue", value}}};
    write("k.json", file.dump());
    return json("warm k.json")["stats"]["trials"];
  };
  CHECK(trials_with("ConfigurationCount", 2) == 2);
  CHECK(trials_with("ConfigurationCount", 2) == 0);
  CHECK(trials_with("ConfigurationFraction", 0.5) == 1);
  CHECK(trials_with("TuningDuration", 600) == 3);

  json("export out.t4.json");
  const nlohmann::json t4 = nlohmann::json::parse(read("out.t4.json"));
  for (const char* key : {"compute_api", "platform", "device", "timestamp", "timeunit"})
    CHECK(t4["metadata"].contains(key));
  REQUIRE(t4["results"].size() == 6);
  for (const nlohmann::json& result : t4["results"]) {
    CHECK(result["invalidity"] == (result["configuration"]["P"] == 2 ? "correctness" : "correct"));
    CHECK(result["times"]["compilation"] > 0);
    CHECK(result["times"]["runtimes"].at(0).is_number());
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
