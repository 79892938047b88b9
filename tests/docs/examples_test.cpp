// The manual's examples, as they stand there. The build copies each block of C++ into a file to include.

#include <google/protobuf/text_format.h>
#include <onnx/onnx_pb.h>

#include <cmath>

#include "base/collections.hpp"
#include "base/text.hpp"
#include "frontend/npy.hpp"
#include "fusion_cache/onnx.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

namespace fs = std::filesystem;

/// Looks each token up in a table of one row.
constexpr const char* kEmbedding = R"(opset_import { version: 20 } graph {
  input { name: 'input_ids' type { tensor_type { elem_type: 7 shape { dim { dim_param: 'batch_size' } dim { dim_param: 'sequence_length' } } } } }
  initializer { name: 'table' data_type: 1 dims: [1, 384] }
  node { op_type: 'Gather' input: ['table', 'input_ids'] output: 'y' }
  output { name: 'y' } })";

std::string page(const std::string& name) { return read_file(PROJECT_FOLDER "/" + name, 1'000'000); }

Words blocks(const std::string& name, const std::string& language) {
  const std::string text = page(name);
  const std::string fence = "```" + language + "\n";
  Words found;
  for (std::size_t at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
    at += fence.size();
    found.push_back(text.substr(at, text.find("```", at) - at));
  }
  return found;
}

Words pages() {
  Words names{"README.md"};
  for (const auto& entry : fs::directory_iterator(PROJECT_FOLDER "/docs")) {
    if (entry.path().extension() == ".md") names.push_back("docs/" + entry.path().filename().string());
  }
  return names;
}

/// The current folder, with the files that the examples name.
struct Reader : Workspace {
  Reader() {
    write("model.fuse", blocks("README.md", "python").back());
    write("kernels/one.fuse", "def one(x: f32[4]): return -x");
    write("ids.npy", frontend::print_npy({DType::I64, {1, 128}, std::string(1024, 0)}));
    fs::create_symlink(PROJECT_FOLDER "/examples", *this / "examples");
    ::onnx::ModelProto model;
    REQUIRE(google::protobuf::TextFormat::ParseFromString(kEmbedding, &model));
    model.mutable_graph()->mutable_initializer(0)->set_raw_data(bytes_of(DType::F32, Numbers(384, 5)));
    write("model.onnx", model.SerializeAsString());
    fs::current_path(*this / "");
    setenv("FUSION_CACHE_PATH", (*this / "cache.db").c_str(), 1);
  }
  ~Reader() {
    std::error_code ignored;
    fs::current_path(outside, ignored);
    unsetenv("FUSION_CACHE_PATH");
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  void succeed(const Words& command) {
    const Ended ended = run(command);
    REQUIRE_MESSAGE(ended.status == 0, join(command, " "), "\n", ended.out, ended.err);
  }
  cl_mem filled(DType type, std::size_t count, double value) {
    return buffers.emplace_back(queue().upload(bytes_of(type, Numbers(count, value)))).get();
  }
  static double first_of(cl_mem buffer) { return numbers_of(DType::F32, queue().read(buffer, 0, 4)).at(0); }

  fs::path outside = fs::current_path();
  std::vector<opencl::Memory> buffers;
};

double gelu(double x) { return x * (1 + std::erf(x / std::sqrt(2.0))) / 2; }

TEST_SUITE_BEGIN("the manual");

TEST_CASE("each block of C++ has a test here, and each link leads to a file") {
  const std::string self = page("tests/docs/examples_test.cpp");
  for (const std::string& name : pages()) {
    INFO(name);
    const std::size_t count = blocks(name, "cpp").size();
    CHECK(count <= 1);
    CHECK((self.find(fs::path(name).stem().string() + ".inc") != std::string::npos) == (count == 1));
    const std::string text = page(name);
    for (std::size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string target = text.substr(at + 2, text.find_first_of("#)", at) - at - 2);
      CHECK_MESSAGE(fs::exists(PROJECT_FOLDER / fs::path(name).parent_path() / target), target);
    }
  }
}

TEST_CASE_FIXTURE(Reader, "its commands run") {
  const std::string without_tuning =
      R"(fusion-cache() { [[ $1 != warm ]] || set -- "$@" --no-tune; command fusion-cache "$@"; })";
  write("model.fuse", replace_all(read("model.fuse"), "range(1, 1025)", "128"));
  for (const std::string& name : pages()) {
    for (const std::string& block : blocks(name, "sh")) {
      // These build and test the project itself.
      if (block.starts_with("scripts/") || block.find("build/") != std::string::npos) continue;
      succeed(
          {"bash", "-ec", without_tuning + "\n" + replace_all(block, "clFFT-client -x 1024", "fusion-cache devices")});
    }
  }
}

TEST_CASE_FIXTURE(Reader, "its launches start from a shipped cache") {
  json("warm model.fuse --dim T=128 --no-tune --cache kernels.db");
  cl_mem x = filled(DType::F32, 128UL * 1024, 1);
  cl_mem b = filled(DType::F32, 1024, 1);
  cl_mem y = filled(DType::F32, 128UL * 1024, 0);
  cl_command_queue queue = test::queue().get();
  {
#include "README.inc"
    CHECK(first_of(y) == doctest::Approx(gelu(2)));
    CHECK(cache.stats().compiles == 0);
  }
#include "library.inc"
  CHECK(first_of(y) == doctest::Approx(gelu(2) / 2));
  CHECK(cache.stats().compiles == 0);
}

TEST_CASE_FIXTURE(Reader, "its miss is launched before it is tuned") {
  cl_mem x = filled(DType::F32, 128UL * 1024, 1);
  cl_mem b = filled(DType::F32, 1024, 1);
  cl_mem y = filled(DType::F32, 128UL * 1024, 0);
  cl_command_queue queue = test::queue().get();
#include "waiting.inc"
  CHECK(first_of(y) == doctest::Approx(gelu(2)));
}

TEST_CASE_FIXTURE(Reader, "its hand-written kernel is tuned") {
  Cache cache(queue().get());
#include "own-kernels.inc"
  cl_mem y = filled(DType::F32, 99'999, 1);
  cache.launch(axpy, {{filled(DType::F32, 99'999, 3), {99'999}}}, {{y, {99'999}}});
  CHECK(numbers_of(DType::F32, queue().read(y, 0, 4L * 99'999)) == Numbers(99'999, 7));
  CHECK(cache.stats().trials > 0);
}

TEST_CASE_FIXTURE(Reader, "its tensors learn") {
  const Cache cache(queue().get());
  const std::vector<float> pixels(128UL * 784, 0.25F);
#include "tensors.inc"
  CHECK(value == doctest::Approx(std::pow(gelu(784 * 0.25 * 0.01) - 1, 2)).epsilon(1e-3));
  CHECK(w.read<float>()[0] < 0.01F);
}

TEST_CASE_FIXTURE(Reader, "its model runs") {
  Cache cache(queue().get());
  cl_mem ids = filled(DType::I64, 128, 0);
  cl_mem y = filled(DType::F32, 128UL * 384, 0);
#include "onnx.inc"
  CHECK(first_of(y) == 5);
}

TEST_CASE_FIXTURE(Reader, "its CMake finds an installation that was moved, and embeds a cache") {
  succeed({"cmake", "--install", build_folder(), "--prefix", *this / "first"});
  fs::rename(*this / "first", *this / "moved here");
  write("model.fuse", replace_all(read("model.fuse"), "range(1, 1025)", "128"));
  json("warm kernels/one.fuse --no-tune --cache h100.db");
  write("main.c", replace_all(page("examples/embedded.c"), "model_kernels", "kernels"));
  write("CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\nproject(mine C CXX)\nadd_executable(my_program main.c)\n" +
            blocks("docs/library.md", "cmake").at(0) +
            replace_all(blocks("docs/shipping.md", "cmake").at(0), "--budget 1m", "--budget 2s"));
  succeed({"cmake", "-B", "out", "-G", "Ninja", "-DCMAKE_PREFIX_PATH=" + *this / "moved here"});
  succeed({"cmake", "--build", "out"});
  const Ended ended = run({"out/my_program"}, on_a_new_machine());
  CHECK(ended.out == "gelu(2) / 2 = 0.97725, after 0 compiles\n");
  CHECK(!ended.compiled());
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
