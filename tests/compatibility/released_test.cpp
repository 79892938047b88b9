// What releases have stored and offered. If a test here fails, mend the code: the files beside it only ever gain
// others.

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/npy.hpp"
#include "store/store.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using Json = nlohmann::json;

constexpr const char* kFolder = PROJECT_FOLDER "/tests/compatibility/";

std::string fixture(const std::string& name) { return read_file(kFolder + name, 1'000'000); }

/// Later releases may add keys.
void check_holds_all_of(const Json& now, const Json& then) {
  const Json flat = now.flatten();
  const Json expected = then.flatten();
  for (const auto& item : expected.items()) {
    CHECK_MESSAGE(flat.value(item.key(), Json("missing")) == item.value(), item.key());
  }
}

Words lines_of(const std::string& name) {
  Words lines = split(fixture(name), '\n');
  std::erase_if(lines, [](const std::string& line) { return line.empty() || line[0] == '#'; });
  return lines;
}

bool are_close(const Workspace& here, const std::string& one, const std::string& other) {
  const auto values = [&](const std::string& name) {
    return numbers_of(DType::F32, frontend::parse_npy(here.read(name), name).bytes);
  };
  return std::ranges::equal(values(one), values(other),
                            [](double a, double b) { return a == doctest::Approx(b).epsilon(1e-5); });
}

struct Released : Workspace {
  Released() { write("cache.db", fixture("0.1.0.db")); }
  Json contents(const std::string& cache) {
    json("export contents.json --cache " + cache);
    return Json::parse(read("contents.json"));
  }
};

TEST_SUITE_BEGIN("released");

TEST_CASE_FIXTURE(Released, "a released cache opens whole, in place and imported") {
  const Json expected = Json::parse(fixture("0.1.0.json"));
  REQUIRE(!expected["tunings"].at(0)["trials"].empty());
  CHECK(json("verify")["damaged"] == 0);
  check_holds_all_of(contents("cache.db"), expected);
  CHECK(json("import cache.db --cache imported.db")["records"] == json("verify")["records"]);
  check_holds_all_of(contents("imported.db"), expected);
  CHECK(json("prune")["damaged"] == 0);
  check_holds_all_of(contents("cache.db"), expected);
}

TEST_CASE_FIXTURE(Released, "a released cache can be shipped, embedded and warmed again") {
  const std::string bytes = fixture("0.1.0.db");
  const std::span image(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  for (const CacheOptions& options :
       {CacheOptions{.path = "", .shipped = {*this / "cache.db"}}, CacheOptions{.path = "", .embedded = {image}}}) {
    Cache opened(queue().get(), options);
    CHECK(compute(opened.find("shifted"), {{{8, 4}, {1, 1, 1, 1, 4, 4, 4, 4}}}, opened).at(0).at(0) == 6);
    CHECK(compute(opened.find("scores"), {{{4, 8}, {1}}, {{8, 8}, {1}}}, opened).at(0) == Numbers(32, 0.125));
  }
  CHECK(read("cache.db") == bytes);
  CHECK(json("warm --no-tune")["results"].size() == 3);
}

TEST_CASE("a cache that a release shipped starts with no compile, and gives what a new compile does") {
  for (const std::string file :
       {"format-1.db", "format-2.db", "format-3.db", "format-4.db", "format-5.db", "format-6.db"}) {
    Workspace here;
    here.write("shipped.db", fixture(file));
    const auto start = [&](const Words& flags) {
      Words command{"fusion-cache", "run", "--json"};
      for (const char* source : {"fusions.fuse", "rows.fuse", "scale.json"})
        command.push_back(std::string(kFolder) + source);
      append(command, flags);
      return here.run(command, other_driver());
    };
    const Ended shipped = start({"--shipped", "shipped.db"});
    CHECK(!shipped.compiled());
    CHECK(shipped.json()["stats"]["misses"].empty());
    CHECK(shipped.json()["results"].size() == 5);

    CHECK(!start({"--only", "shifted", "--shipped", "shipped.db", "--output-dir", "stored"}).compiled());
    CHECK(start({"--only", "shifted", "--output-dir", "compiled"}).compiled());
    CHECK(here.read("stored/y.npy") == here.read("compiled/y.npy"));

    // It may also be the writable cache, and be warmed again.
    CHECK(!start({"--cache", "shipped.db"}).compiled());
    CHECK(here.cli("warm --no-tune --cache shipped.db", other_driver()).status == 0);
    CHECK(!start({"--cache", "shipped.db"}).compiled());
    CHECK(here.json("verify --cache shipped.db")["damaged"] == 0);
  }
}

TEST_CASE("a region that a release shipped serves all its sizes with no compile") {
  Workspace here;
  here.write("shipped.db", fixture("format-5.db"));
  const std::string file = std::string(kFolder) + "ranges.fuse";
  for (const char* size : {"P=1", "P=15", "P=63"}) {
    const auto start = [&](const Words& flags) {
      Words command{"fusion-cache", "run", file, "--dim", size};
      append(command, flags);
      return here.run(command, other_driver());
    };
    REQUIRE(start({"--shipped", "shipped.db", "--on-miss", "fail", "--cache", "other.db", "--output-dir", "stored"})
                .status == 0);
    CHECK(start({"--output-dir", "compiled"}).compiled());
    CHECK(here.read("stored/present.npy") == here.read("compiled/present.npy"));
    CHECK(are_close(here, "stored/y.npy", "compiled/y.npy"));
  }
}

TEST_CASE("kernels that a release built in packs start with no compile") {
  Workspace here;
  here.write("shipped.db", fixture("format-6.db"));
  here.write("packed.fuse", fixture("packed.fuse"));
  const Ended shipped = here.cli("run packed.fuse --shipped shipped.db --output-dir stored", other_driver());
  REQUIRE(shipped.status == 0);
  CHECK(!shipped.compiled());
  CHECK(here.cli("run packed.fuse --output-dir compiled", other_driver()).compiled());
  for (const std::string file : {"out0.npy", "out1.npy", "out2.npy", "out3.npy"})
    CHECK(are_close(here, "stored/" + file, "compiled/" + file));
}

TEST_CASE("a pipeline keeps its ID, and it and a program's build start from a release's cache with no compile") {
  Workspace here;
  here.write("shipped.db", fixture("format-7.db"));
  const Variables card = other_driver({{"OTHER_DRIVER_UNITS", "4"}});
  const std::string file = std::string(kFolder) + "stages.json";
  CHECK(here.run({"fusion-cache", "id", file}).says("a83c5ee1644fe1ad51e60f0b88db2d4a"));
  const Ended pipeline = here.run({"fusion-cache", "run", file, "--shipped", "shipped.db", "--output-dir", "."}, card);
  REQUIRE(pipeline.status == 0);
  CHECK(!pipeline.compiled());
  CHECK(numbers_of(DType::F32, frontend::parse_npy(here.read("y.npy"), "y.npy").bytes) == Numbers{9, 17, 25, 25});

  here.write("k.cl", "kernel void k(global int* y) { *y = 7; }\n");
  const Ended program =
      here.cli("exec --shipped shipped.db -- foreign-builds last build:k.cl:-cl-kernel-arg-info ask run", card);
  CHECK(!program.compiled());
  CHECK(program.says("int*"));
  CHECK(program.says("value 7"));
}

TEST_CASE("a model keeps its ID, and a cache that a release shipped for it starts with no compile") {
  const std::string model = std::string(kFolder) + "model.onnx";
  CHECK(Workspace().run({"fusion-cache", "id", model}).says("cdc815512f9fc8e53df0dc5414d0e226"));
  for (const std::string file : {"model-1.db", "model-3.db", "model-4.db"}) {
    Workspace here;
    here.write("shipped.db", fixture(file));
    const auto start = [&](const Words& flags) {
      Words command{"fusion-cache", "run", model, "--dim", "tokens=7"};
      append(command, flags);
      return here.run(command, other_driver());
    };
    const Ended shipped = start({"--shipped", "shipped.db", "--on-miss", "fail", "--output-dir", "stored"});
    REQUIRE(shipped.status == 0);
    CHECK(!shipped.compiled());
    CHECK(start({"--output-dir", "compiled"}).compiled());
    CHECK(are_close(here, "stored/y.npy", "compiled/y.npy"));
  }
}

TEST_CASE_FIXTURE(Released, "the files that made a released cache keep their IDs") {
  const Cache opened(queue().get(), {.path = *this / "cache.db"});
  for (const std::string file : {"fusions.fuse", "scale.json"}) {
    for (const Fusion& fusion : load_fusions(kFolder + file)) CHECK(fusion.id() == opened.find(fusion.name()).id());
  }
}

TEST_CASE("a described kernel keeps its ID, and a binary its bytes and its address") {
  const std::array<std::byte, 2> sample{};
  const Fusion kernel = KernelBuilder("k", "kernel void k() {}\r\n", "-DA=1")
                            .parameter("P", {2, 1})
                            .text_parameter("T", {"half"})
                            .constraint("P < N")
                            .input("x", DType::F16, {"N", "4"}, sample)
                            .output("y", DType::I8, {"N"})
                            .in_out("z", DType::U8, {})
                            .scalar("s", DType::F64, 0.5)
                            .size(DType::I32, "N")
                            .local_memory("4 * P")
                            .geometry({"N"}, {"P"})
                            .reference("r", "kernel void r() {}", {"1"})
                            .tolerance(0.25)
                            .finish();
  CHECK(kernel.id() == "1b69dc6c137de9f21785b75c7bf3d184");

  // Real machine code would tie the fixture to one processor.
  const store::BinaryRecord record{
      {1, 2}, {{opencl::Format::Cubin, "sm_90", "580"}, "580.1", "code"}, "log", "k", {{3, 4}}, {}, {}, true};
  const std::string released =
      encode(record.source, record.binary, record.build_log, record.kernel_names, record.launches);
  CHECK(Hash::of(released).hex() == "94850a8532b232f8cb257cf23c9f75b2");
  CHECK(encode(decode<store::BinaryRecord>(released)) == encode(record));
  CHECK(record.address().key.hex() == "ae7caa05d8a1d2d4862f80768e4bf117");
}

TEST_CASE("every released symbol is still exported") {
  const Ended symbols = Workspace().run({"nm", "--dynamic", "--defined-only", build_folder() / "libfusion_cache.so",
                                         build_folder() / "libfusion_cache_onnx.so"});
  for (const std::string& symbol : lines_of("symbols.txt")) CHECK_MESSAGE(symbols.says(" " + symbol + "\n"), symbol);
}

TEST_CASE("every released command still has its options") {
  for (const std::string& line : lines_of("options.txt")) {
    const Words words = split(line, ' ');
    const Ended help = Workspace().cli(words[0] + " --help");
    for (const std::string& option : words) CHECK_MESSAGE(help.says(" " + option + " "), line);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
