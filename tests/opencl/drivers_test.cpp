// What other drivers do, imitated by programs/other_driver.cpp.

#include "base/archive.hpp"
#include "opencl/keys.hpp"
#include "opencl/log_lines.hpp"
#include "opencl/mesa.hpp"
#include "store/store.hpp"
#include "support/t1_kernel.hpp"

namespace fusion_cache::test {
namespace {

constexpr const char* kRadeon = "AMD Radeon RX 6800 (radeonsi, navi21, LLVM {}, DRM 3.57, 6.8.0-{}-generic)";

struct Drivers : T1Kernel {
  Drivers() { write("f.fuse", "def f(x: f32[65536]): return x + 1"); }

  /// Of tunings, and of binaries.
  std::pair<std::string, std::string> keys(const Variables& settings) {
    const nlohmann::json device = cli("devices --json", other_driver(settings)).json()["devices"][0];
    return {device["model"], device["architecture"]};
  }
  static Variables radeon(std::string_view llvm, int linux_release) {
    return {{"OTHER_DRIVER_NAME", fmt::format(kRadeon, llvm, linux_release)}, {"OTHER_DRIVER_UNITS", "30"}};
  }
};

TEST_SUITE_BEGIN("other drivers");

TEST_CASE("a name under Mesa keeps the hardware, and loses the versions") {
  for (const auto& [name, hardware] : std::vector<std::pair<std::string, std::string>>{
           {"AMD Radeon RX 570 Series (POLARIS10, DRM 3.27.0, 4.20.10-arch1-1-ARCH, LLVM 7.0.1)",
            "AMD Radeon RX 570 Series (polaris10)"},
           {"AMD Radeon RX 570 Series (radeonsi, polaris10, LLVM 18.1.8, DRM 3.57, 6.10.2)",
            "AMD Radeon RX 570 Series (polaris10)"},
           {"AMD Radeon RX 570 Series (radeonsi, polaris10, ACO, DRM 3.64)", "AMD Radeon RX 570 Series (polaris10)"},
           {"AMD CAICOS (DRM 2.50.0 / 4.19.0-amd64-desktop, LLVM 7.0.1)", "AMD CAICOS"},
           {"llvmpipe (LLVM 19.1.7, 256 bits)", "llvmpipe (256 bits)"},
           {"zink Vulkan 1.4(llvmpipe (LLVM 21.1.8, 256 bits) (MESA_LLVMPIPE))",
            "zink (llvmpipe (256 bits) (MESA_LLVMPIPE))"},
           {"Mesa Intel(R) Xe Graphics (TGL GT2)", "Mesa Intel(R) Xe Graphics (TGL GT2)"},
           {"V3D 7.1.10.2", "V3D 7.1.10.2"},
           {"cut (DRM 3, 6", "cut ("}})
    CHECK(opencl::without_versions(name) == hardware);
}

TEST_CASE_FIXTURE(Drivers, "a tuning's key names the hardware, and a binary's all that changes the code") {
  const auto [model, architecture] = keys(radeon("19.1.7", 51));
  CHECK(keys(radeon("19.1.7", 52)) == std::pair(model, architecture));
  CHECK(keys(radeon("20.1.0", 51)).first == model);
  CHECK(keys(radeon("20.1.0", 51)).second != architecture);
  CHECK(keys({{"OTHER_DRIVER_UNITS", "30"}}).first != keys({{"OTHER_DRIVER_UNITS", "40"}}).first);
  CHECK(keys({{"OTHER_DRIVER_WIDTH", "16"}}).first != keys({}).first);
  CHECK(keys({{"OTHER_DRIVER_WIDTH", "16"}}).second != keys({}).second);

  for (const auto& [platform, variable] : Variables{{"AMD Accelerated Parallel Processing", "AMD_OCL_LINK_OPTIONS"},
                                                    {"Intel(R) OpenCL", "CL_CONFIG_CPU_TARGET_ARCH"},
                                                    {"Intel(R) OpenCL Graphics", "IGC_DisableLoopUnroll"},
                                                    {"rusticl", "RUSTICL_FEATURES"}}) {
    const Variables plain{{"OTHER_DRIVER_PLATFORM", platform}};
    const auto changed = keys({{"OTHER_DRIVER_PLATFORM", platform}, {variable, "1"}});
    CHECK(changed.second != keys(plain).second);
    CHECK((changed.first != keys(plain).first) == (variable == "CL_CONFIG_CPU_TARGET_ARCH"));
  }
}

TEST_CASE_FIXTURE(Drivers, "only a release's binary serves under a variable that its key left out") {
  Variables card = other_driver({{"OTHER_DRIVER_PLATFORM", "AMD"}, {"OTHER_DRIVER_UNITS", "8"}});
  REQUIRE(cli("warm f.fuse --no-tune", card).status == 0);
  card["AMD_OCL_LINK_OPTIONS"] = "-w";
  CHECK(cli("run f.fuse --on-miss fail", card).status == 1);
  {
    store::Store cache(*this / "cache.db", store::Store::Access::Write);
    for (store::BinaryRecord& record : cache.list<store::BinaryRecord>()) {
      record.has_former_key = true;
      cache.put(record);
    }
  }
  CHECK(cli("run f.fuse --on-miss fail", card).status == 0);
}

TEST_CASE_FIXTURE(Drivers, "a tuning survives updates of Linux and LLVM") {
  describe(slow_unless("P == 2") + "y[i] = x[i];", {1, 2});
  REQUIRE(winner("", other_driver(radeon("19.1.7", 51))) == 2);
  CHECK(result(3, "--on-miss fail", other_driver(radeon("19.1.7", 52))) == 3);
  CHECK(winner("", other_driver(radeon("20.1.0", 52))) == 2);
  CHECK(last.json()["stats"]["trials"] == 0);
}

TEST_CASE_FIXTURE(Drivers, "a kernel's own limit on its group is kept, with a search and without") {
  const Variables limited = other_driver({{"OTHER_DRIVER_UNITS", "8"}, {"OTHER_DRIVER_GROUP", "64"}});
  for (const char* how :
       {"warm f.fuse --no-tune", "warm f.fuse --budget 1s --cache tuned.db", "run f.fuse --cache missed.db"})
    CHECK(cli(how, limited).status == 0);
  CHECK(cli("run f.fuse --on-miss fail", limited).status == 0);

  // The default is the reference here, so another has to stand in for it.
  more = {{"LocalSize", {{"X", "P"}}}};
  describe("y[i] = x[i];", {256, 128, 32, 16});
  CHECK(result(3, "", limited) == 3);
  CHECK(last.says("P=32 stands in for the default"));
  CHECK(winner("", limited) <= 32);
}

TEST_CASE_FIXTURE(Drivers, "a device that takes one process is tuned by one worker, or by the program that holds it") {
  const Variables exclusive = other_driver({{"OTHER_DRIVER_LOCK", *this / "lock"}});
  describe(slow_unless("P == 3") + "y[i] = x[i];", {1, 2, 3});
  CHECK(winner("", exclusive) == 3);
  CHECK(last.json()["stats"]["trials"] == 3);
  CHECK(result(3, "--cache other.db", exclusive) == 3);

  const Ended holder = run({"example-scan", "warm", "scan.db", "1"}, exclusive);
  CHECK(holder.status == 0);
  CHECK(holder.says("candidates run in this one"));
  CHECK(run({"example-scan", "run", "scan.db"}, exclusive).says("3000000, after 0 compiles"));
}

TEST_CASE_FIXTURE(Drivers, "the host's clock stands in for a timer that is useless") {
  describe(slow_unless("P == 2") + "y[i] = x[i];", {1, 2});
  for (const char* reading : {"1", "5000"})
    CHECK(winner("--retune", other_driver({{"OTHER_DRIVER_TIMER", reading}})) == 2);
}

TEST_CASE_FIXTURE(Drivers, "one broken device leaves the others usable") {
  Variables broken = other_driver({{"OTHER_DRIVER_BROKEN", "1"}, {"POCL_DEVICES", "basic pthread"}});
  const Ended listed = cli("devices --json", broken);
  CHECK(listed.json()["devices"].size() == 1);
  CHECK(listed.says("is left out"));
  CHECK(cli("warm f.fuse --no-tune", broken).status == 0);
  broken.erase("POCL_DEVICES");
  CHECK(cli("devices", broken).says("no OpenCL device works"));
}

TEST_CASE("Mesa's entries are written only where they are missing, and only under its own names") {
  Workspace here;
  const std::string name = "ab/" + std::string(38, 'c');
  const std::string taken = "ab/" + std::string(38, 'd');
  here.write("mesa_shader_cache/" + taken, "kept");
  const Words entries{name, "code", taken, "other", "../" + std::string(38, 'c'), "outside"};
  std::string bytes = encode(std::uint32_t{3});
  for (const std::string& text : entries) bytes += encode(text).substr(encode().size());
  setenv("MESA_SHADER_CACHE_DIR", (here / "").c_str(), 1);
  opencl::fill_shader_cache({{}, "", bytes});
  opencl::fill_shader_cache({{}, "", "damaged"});
  unsetenv("MESA_SHADER_CACHE_DIR");
  CHECK(here.read("mesa_shader_cache/" + name) == "code");
  CHECK(here.read("mesa_shader_cache/" + taken) == "kept");
  CHECK(!std::filesystem::exists(here / std::string(38, 'c')));
}

TEST_CASE("NVIDIA's errors get the lines of the user's own file") {
  const std::string source = "#define A 1\n#line 1 \"blur\"\none\nheader\n#line 3\noops\n";
  CHECK(opencl::with_line_directives_applied("<kernel>:1:9: a\n<kernel>:3:1: b\n<kernel>:6:1: c\noops\n^", source) ==
        "<kernel>:1:9: a\nblur:1:1: b\nblur:3:1: c\noops\n^");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
