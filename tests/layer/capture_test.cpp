#include "base/collections.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kBlendKernel = R"(
#include "types.h"
#ifndef UNROLL
#define UNROLL 1
#endif
kernel void blend(global real* y, global const float4* x, local int* spare, global int* none, int n, real gain, ulong big,
                float limit, pair p) {
  const size_t i = get_global_id(1) * 16 + get_global_id(0);
  for (int j = 0; j < UNROLL; ++j) spare[j] = n;
  y[i] = min(x[i].y * gain + spare[0] + p.first + p.second + (big & 1) + (none == 0) + MORE, limit);
})";
constexpr const char* kBlendLaunch =
    "blend/16,4/8,2/0,2/a,b,local,null,xfbffffff,x0000c03f,x0100000000000040,x0000807f,x0200000003000000";

constexpr const char* kImageAndAliasKernels = R"(
kernel void shift(read_only image2d_t from, sampler_t how, write_only image2d_t to) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(to, at, read_imagef(from, how, at + 1));
}
kernel void twice(global const float* x, global float* y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; })";

constexpr const char* kSpinKernel = R"(kernel void spin(global float* y, global float* other, int n) {
  for (volatile int j = 0; j < n; ++j) y[get_global_id(0)] += 1; })";

struct Capturing : Workspace {
  Capturing() { write("lib/types.h", "typedef float real;\ntypedef struct { int first, second; } pair;\n"); }

  /// Checks that the program prints what it prints by itself, and gives the report.
  nlohmann::json capture(const std::string& way, const std::string& source, const Words& launches) {
    write("k.cl", source);
    Words program{"foreign-launches", way, "k.cl", "-I lib -D MORE=1"};
    append(program, launches);
    Words command{"fusion-cache", "exec", "--json", "--capture", "out", "--", "sh", "-c", "\"$@\" > seen.txt", "sh"};
    append(command, program);
    const Ended captured = run(command);
    CHECK(!captured.says("fusion-cache: warning"));
    nlohmann::json report = captured.json()["capture"];
    CHECK(read("seen.txt") == run(program).out);
    return report;
  }

  nlohmann::json specification(const std::string& folder) {
    return nlohmann::json::parse(read("out/" + folder + "/kernel.json"))["KernelSpecification"];
  }

  std::vector<float> floats(const std::string& file) {
    const std::string bytes = read("out/" + file);
    std::vector<float> values(bytes.size() / sizeof(float));
    bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
    return values;
  }

  /// `run` gives the captured result, at the end of a .npy file.
  void check_replay(const std::string& file, const std::string& output) {
    const std::filesystem::path folder = std::filesystem::path(file).parent_path();
    json(fmt::format("run {} --repeat 1 --output-dir replayed", file));
    CHECK(read("replayed/" + output + ".npy").ends_with(read((folder / (output + ".expected.bin")).string())));
  }
};

TEST_SUITE_BEGIN("layer");

TEST_CASE_FIXTURE(Capturing, "a captured launch has its source, options, geometry, arguments and results") {
  write("out/1-blend/kernel.json", "the user's");
  const nlohmann::json report = capture("link", kBlendKernel, {kBlendLaunch, kBlendLaunch});
  REQUIRE(report["saved"].size() == 1);
  CHECK(report["saved"][0]["launches"] == 2);
  CHECK(read("out/1-blend/kernel.json") == "the user's");
  CHECK(std::distance(std::filesystem::directory_iterator(*this / "out"), {}) == 2);
  CHECK(specification("1-blend-2") == nlohmann::json::parse(R"({
    "Language": "OpenCL", "KernelName": "blend", "KernelFile": "kernel.cl", "CompilerOptions": ["-DMORE=1"],
    "GlobalSizeType": "OpenCL", "GlobalSize": {"X": "16", "Y": "4"}, "LocalSize": {"X": "8", "Y": "2"},
    "GlobalOffset": {"X": "0", "Y": "2"}, "WorkDimensions": 2,
    "Arguments": [
      {"Name": "y", "MemoryType": "Vector", "Type": "float", "Size": 1024, "AccessType": "ReadWrite",
       "FillType": "BinaryRaw", "DataSource": "y.bin"},
      {"Name": "x", "MemoryType": "Vector", "Type": "float", "Size": 1024, "AccessType": "ReadOnly",
       "FillType": "BinaryRaw", "DataSource": "x.bin"},
      {"Name": "spare", "MemoryType": "Local", "Type": "uint8", "Size": 64},
      {"Name": "none", "MemoryType": "Scalar", "Type": "custom", "TypeSize": 8, "FillType": "BinaryRaw",
       "DataSource": "none.bin"},
      {"Name": "n", "MemoryType": "Scalar", "Type": "int32", "FillType": "Constant", "FillValue": -5},
      {"Name": "gain", "MemoryType": "Scalar", "Type": "float", "FillType": "Constant", "FillValue": 1.5},
      {"Name": "big", "MemoryType": "Scalar", "Type": "custom", "TypeSize": 8, "FillType": "BinaryRaw",
       "DataSource": "big.bin"},
      {"Name": "limit", "MemoryType": "Scalar", "Type": "custom", "TypeSize": 4, "FillType": "BinaryRaw",
       "DataSource": "limit.bin"},
      {"Name": "p", "MemoryType": "Scalar", "Type": "custom", "TypeSize": 8, "FillType": "BinaryRaw",
       "DataSource": "p.bin"}],
    "ReferenceArguments": [
      {"Name": "y_expected", "TargetName": "y", "FillType": "BinaryRaw", "DataSource": "y.expected.bin"}]})"));
  CHECK(read("out/1-blend-2/kernel.cl").find("typedef float real;") != std::string::npos);
  CHECK(floats("1-blend-2/y.bin").at(40) == 40);
  CHECK(floats("1-blend-2/y.expected.bin").at(40) == 161 * 1.5F + 3);
}

TEST_CASE_FIXTURE(Capturing, "captured launches replay to the same results, and are tuned once they have a parameter") {
  const nlohmann::json report = capture("build", std::string(kBlendKernel) + kImageAndAliasKernels,
                                        {kBlendLaunch, "shift/8,4///in,sampler,out", "twice/64/8//b,b"});
  REQUIRE(report["saved"].size() == 3);
  std::filesystem::remove_all(*this / "lib");
  const Variables outputs{{"blend", "y"}, {"shift", "to"}, {"twice", "x"}};
  for (const nlohmann::json& saved : report["saved"]) {
    const std::string file = saved["file"];
    check_replay(file, outputs.at(saved["kernel"]));
    if (saved["kernel"] != "blend") continue;
    nlohmann::json t1 = nlohmann::json::parse(read(file));
    t1["ConfigurationSpace"]["TuningParameters"].push_back({{"Name", "UNROLL"}, {"Type", "int"}, {"Values", "[1, 2]"}});
    write(file, t1.dump());
    CHECK(json("warm " + file)["stats"]["trials"] == 2);
  }
}

TEST_CASE_FIXTURE(Capturing, "images, samplers and a buffer that is passed twice are captured") {
  const nlohmann::json report =
      capture("build", kImageAndAliasKernels, {"shift/8,4///in,sampler,out", "twice/64/8//b,b"});
  REQUIRE(report["saved"].size() == 2);
  const bool shift_is_first = report["saved"][0]["kernel"] == "shift";
  const nlohmann::json shift = specification(shift_is_first ? "1-shift" : "2-shift");
  CHECK(!shift.contains("LocalSize"));
  CHECK(shift["Arguments"][0] == nlohmann::json::parse(R"({"Name": "from", "MemoryType": "Image",
    "AccessType": "ReadOnly", "ImageType": "2D", "ChannelOrder": "RGBA", "ChannelType": "UNORM_INT8", "Size": [8, 4],
    "FillType": "BinaryRaw", "DataSource": "from.bin"})"));
  CHECK(shift["Arguments"][1] == nlohmann::json::parse(R"({"Name": "how", "MemoryType": "Sampler",
    "NormalizedCoordinates": false, "AddressingMode": "CLAMP_TO_EDGE", "FilterMode": "NEAREST"})"));
  CHECK(shift["Arguments"][2]["AccessType"] == "WriteOnly");
  CHECK(floats(shift_is_first ? "1-shift/to.expected.bin" : "2-shift/to.expected.bin").at(0) == 9);
  const nlohmann::json twice = specification(shift_is_first ? "2-twice" : "1-twice");
  CHECK(twice["Arguments"].size() == 1);
  CHECK(twice["Stages"][0]["Arguments"] == nlohmann::json{"x", "x"});
}

TEST_CASE_FIXTURE(Capturing, "only the costliest launches are kept, and the others are counted with their reasons") {
  Words launches = tabulated(9, [](int i) { return fmt::format("spin/{}/1//a,b,x01000000", i + 1); });
  append(launches, {"spin/10/1//a,b,x00002000", "spin/11/1//a,b,x00000000", "spin/12/1//a,part,x01000000",
                    "spin/13/1//a,huge,x01000000", "spin/14/1//a,svm,x01000000"});
  const nlohmann::json report = capture("build", kSpinKernel, launches);
  CHECK(report["saved"].size() == 8);
  CHECK(report["saved"][0]["global"][0] == 10);
  std::map<std::string, int> reasons;
  for (const nlohmann::json& left : report["left_out"]) ++reasons[left["reason"]];
  CHECK(reasons == std::map<std::string, int>{{"is not among the 8 costliest", 2},
                                              {"changes nothing", 1},
                                              {"uses shared virtual memory", 1},
                                              {"has arguments that overlap", 1},
                                              {"has an argument of more than 200 MB", 1}});
  CHECK(capture("binary", kSpinKernel, {launches[0]})["left_out"][0]["reason"] == "is from a binary or IL");
  CHECK(cli("exec --capture more -- foreign-launches build k.cl -w " + launches[0]).says("holds the program's data"));
}

TEST_CASE_FIXTURE(Capturing, "once the cap is reached, a launch that proves costly pushes out a cheap one") {
  Words launches;
  for (int size = 2; size <= 502; ++size) append(launches, {fmt::format("spin/{}/1//a,b,x01000000", size), "wait"});
  append(launches, {"spin/1/1//b,a,x00004000", "wait", "spin/1/1//b,a,x00004000"});
  const nlohmann::json report = capture("build", kSpinKernel, launches);
  CHECK(report["saved"][0]["global"][0] == 1);
  CHECK(std::ranges::count_if(report["left_out"], [](const nlohmann::json& left) {
          return left["reason"] == "does not fit the cap of 1 GB";
        }) == 2);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
