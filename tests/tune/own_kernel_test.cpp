#include "base/text.hpp"
#include "opencl/executable.hpp"
#include "opencl/machine_code.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kAxpy = R"(
kernel void axpy(const global float* x, global float* y, float a, int n) {
  const int i = get_global_id(0);
  if (i < n) y[i] += a * x[i] + BIAS;
})";

/// Only a `BIAS` of 0 is right, and it is not the default.
KernelBuilder axpy() {
  KernelBuilder kernel("axpy", kAxpy);
  kernel.parameter("BIAS", {1, 0})
      .parameter("GROUP", {16, 32, 64})
      .constraint("GROUP != 32")
      .input("x", DType::F32, {"N"})
      .in_out("y", DType::F32, {"N"})
      .scalar("a", DType::F32, 2)
      .size(DType::I32, "N")
      .geometry({"ceil(N / GROUP) * GROUP"}, {"GROUP"});
  return kernel;
}

void check_finds_right_one(const Fusion& kernel) {
  Cache tuned(queue().get(), {.path = "", .on_miss = OnMiss::Fail});
  tuned.warm(kernel, {{"N", 100}}, 300s);
  CHECK(tuned.stats().trials == 4);
  const opencl::Memory x = queue().upload(bytes_of(DType::F32, Numbers(77, 3)));
  const opencl::Memory y = queue().upload(bytes_of(DType::F32, Numbers(77, 1)));
  tuned.launch(kernel, {{x.get(), {77}}}, {{y.get(), {77}}}, {{10}});
  CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, 4L * 77)) == Numbers(77, 31));
}

struct Blur : Workspace {
  Blur() { write("blur.cl", read_file(PROJECT_FOLDER "/examples/blur/blur.cl", 10'000)); }
  Fusion load(const std::string& from = "", const std::string& to = "") {
    const std::string text = read_file(PROJECT_FOLDER "/examples/blur/blur.json", 10'000);
    return load_fusions(write("blur.json", from.empty() ? text : replace_all(text, from, to))).at(0);
  }
};

TEST_SUITE_BEGIN("own kernels");

TEST_CASE("a reference kernel outranks the default configuration") {
  check_finds_right_one(axpy().reference("axpy", replace_all(kAxpy, "+ BIAS", ""), {"N"}).finish());
}

TEST_CASE("a reference callback outranks the default configuration") {
  const auto on_host = [](auto inputs, auto outputs, auto dimensions) {
    for (std::int64_t i = 0; i < dimensions[0]; ++i)
      reinterpret_cast<float*>(outputs[0].data())[i] += 2 * reinterpret_cast<const float*>(inputs[0].data())[i];
  };
  check_finds_right_one(axpy().reference(on_host).finish());
}

TEST_CASE("a kernel keeps its ID when stored, and a malformed one is refused") {
  const Fusion kernel = axpy().finish();
  CHECK(Fusion::deserialize(kernel.serialize()).id() == kernel.id());
  CHECK(axpy().parameter("MORE", {1}).finish().id() != kernel.id());
  CHECK_REFUSED(axpy().constraint("GRUOP < 4").finish(), "did you mean 'GROUP'");
  CHECK_REFUSED(axpy().geometry({"M"}).finish(), "'M' is no parameter or dimension");
  CHECK(axpy().constraint("GROUP in [2**i for i in range(5)]").finish().id() != kernel.id());
  for (const char* value : {"float\n#define X", "float \\", "float /*",
                            "float ??"
                            "/"})
    CHECK_REFUSED(axpy().text_parameter("T", {value}).finish(), "must be one line of ASCII");
  CHECK_REFUSED(axpy().parameter("GROUP", {1}).finish(), "GROUP");
}

TEST_CASE_FIXTURE(Blur, "mistakes that would tune the wrong thing are refused") {
  CHECK_REFUSED(load("\"int32\"", "\"float\""), "argument 'size' is described as f32");
  CHECK_REFUSED(load("\"Conditions\"", "\"Condition\""), "did you mean 'Conditions'");
  CHECK_REFUSED(load("ROWS > 1", "ROW > 1"), "blur.json: a constraint of blur");
  const std::string source = read("blur.cl");
  write("blur.cl", "#define ROWS 7\n" + source);
  CHECK_REFUSED(cache().warm(load(), {}, {}), "redefines the parameter ROWS");
  write("blur.cl",
        "#ifndef kernel_tuner\n#define ROWS 7\n#define block_size_z 1\n#endif\nconstant int depth = block_size_z;\n" +
            source);
  CHECK_NOTHROW(cache().warm(load(), {}, {}));
  write("blur.cl", "\n\noops\n" + source);
  CHECK_REFUSED(cache().warm(load(), {}, {}), "blur:3:");
}

TEST_CASE_FIXTURE(Blur, "a T1 file's ID depends on its kernel and includes, and not on how it was saved") {
  const std::string id = load().id();
  CHECK(load("\n", "\r\n").id() == id);
  CHECK(load("{\n  \"Conf", "\xEF\xBB\xBF{\t// résumé\n\n\"Conf").id() == id);
  CHECK(load("1024 }", "1024, /* a 5\" disk */ }, // ]").id() == id);
  CHECK(load("<= 256", "<= 128").id() != id);
  write("blur.cl", "\xEF\xBB\xBF" + replace_all(read("blur.cl"), "\n", "\r\n"));
  CHECK(load().id() == id);

  write("blur.cl", "#include \"my headers/extra.h\"\n" + read("blur.cl"));
  write("my headers/extra.h", "#define A 1");
  const std::string with_header = load().id();
  write("my headers/extra.h", "#define A 2");
  CHECK(load().id() != with_header);
}

TEST_CASE_FIXTURE(Blur, "a T1 file's default is found by its value, however that is spelt") {
  const auto with_default = [&](const std::string& text) {
    return load("\"[1, 5]\"", "[1, 5], \"Default\": " + text).id();
  };
  const std::string five_first = load("[1, 5]", "[5, 1]").id();
  for (const char* five : {"5", "5.0", "\"5\"", "[5]"}) CHECK(with_default(five) == five_first);
  for (const char* neither : {"7", "null"}) CHECK(with_default(neither) == load().id());
}

TEST_CASE_FIXTURE(Blur, "a T1 file's expressions are never executed, and its errors name the place") {
  CHECK_REFUSED(load("[1, 5]", "__import__('os').system('touch x')"), "TuningParameters[4].Values");
  CHECK_REFUSED(load("\"KernelName\"", "\"Name\""), "KernelSpecification.KernelName is missing");
  CHECK_REFUSED(load("\"OpenCL\"", "\"CUDA\""), "only OpenCL is supported");
  CHECK_REFUSED(load("\"int32\"", "\"int33\""), "Arguments[2].Type");
  CHECK_REFUSED(load("\"Conditions\":", "\"Conditions\""), "line 11");
}

TEST_CASE_FIXTURE(Blur, "a T1 file past a stated limit is refused") {
  std::string parameters;
  for (int i = 0; i < 30; ++i) parameters += fmt::format(R"x({{"Name": "P{}", "Values": "range(100)"}},)x", i);
  const std::string list = "\"TuningParameters\": [";
  CHECK_REFUSED(load(list, list + parameters + parameters), "at most 64 items");
  Cache quiet(queue().get(), {.path = "", .log = [](std::string_view /*warning*/) {}});
  CHECK_REFUSED(quiet.warm(load(list, list + parameters), {}, {}), "more than 8000000 configurations");
  for (int level = 0; level < 20; ++level)
    write(fmt::format("{}.h", level), fmt::format("#include <{0}.h>\n#include <{0}.h>", level + 1));
  CHECK_REFUSED(load("blur.cl", "0.h"), "more than 20000 times");
}

TEST_CASE("plain source is built once, and again when its options or its included file change") {
  Workspace here;
  const auto compiles = [&](const std::string& options, double expected) {
    Cache through(queue().get(), {.path = here / "cache.db"});
    const opencl::ProgramHandle program(through.build(
        "#include <value.h>\nkernel void f(global float* y) { *y = VALUE * SCALE; }", options + " -I " + here / ""));
    opencl::Executable kernel(program, {{{"f", {{program::Argument::Kind::Tensor}}, {1}, {1}}}});
    const opencl::Memory y = queue().allocate(4);
    opencl::CommandChain sequence(queue(), {}, 1, nullptr, nullptr);
    kernel.enqueue(sequence, {{}, {y.get()}, {0}, {}});
    CHECK(numbers_of(DType::F32, queue().read(y.get(), 0, 4)).at(0) == expected);
    return through.stats().compiles;
  };
  here.write("value.h", "#define VALUE 3");
  CHECK(compiles("-DSCALE=1", 3) == 1);
  CHECK(compiles("-DSCALE=1", 3) == 0);
  CHECK(compiles("-DSCALE=2", 6) == 1);
  here.write("value.h", "#define VALUE 4");
  CHECK(compiles("-DSCALE=2", 8) == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
