// Hand-written kernels whose arguments are more than flat buffers of random numbers, and pipelines of them.

#include <numeric>

#include "base/text.hpp"
#include "opencl/image.hpp"
#include "support/workspace.hpp"

namespace fusion_cache::test {
namespace {

/// A cache in memory that only serves what was warmed, and keeps its warnings.
struct Warmed {
  void warm(const Fusion& kernel, const std::map<std::string, std::int64_t>& sizes = {}) {
    tuned.warm(kernel, sizes, std::chrono::seconds(300));
  }
  static Numbers read(DType type, const opencl::Memory& buffer, std::int64_t count) {
    return numbers_of(type, queue().read(buffer.get(), 0, count * ir::bytes_of(type)));
  }

  std::string warnings;
  Cache tuned{queue().get(),
              {.path = "", .on_miss = OnMiss::Fail, .log = [this](std::string_view text) { warnings += text; }}};
};

/// It reads far outside `x`, unless `from` holds valid indices.
KernelBuilder gather() {
  KernelBuilder kernel("gather", R"(
kernel void gather(global const float* x, global float* y, int n, global const int* from) {
  const int i = get_global_id(0);
  y[i] = x[from[i] < n ? from[i] : 1L << SHIFT];
})");
  kernel.parameter("SHIFT", {44, 43})
      .input("x", DType::F32, {"N"})
      .output("y", DType::F32, {"N"})
      .size(DType::I32, "N")
      .input("from", DType::I32, {"N"})
      .geometry({"N"});
  return kernel;
}

/// A sum in two stages. `blocks` is the length of its temporary.
KernelBuilder two_stage_sum(const std::string& blocks = "ceil(N / BLOCK)") {
  KernelBuilder kernel("sum", R"(
kernel void parts(global const int* x, global int* partial, int n) {
  const int block = get_global_id(0);
  partial[block] = 0;
  for (int i = block * BLOCK; i < min(n, (block + 1) * BLOCK); ++i) partial[block] += x[i];
}
kernel void whole(global const int* partial, global int* y, int blocks) {
  y[get_global_id(0)] = 0;
  for (int i = 0; i < blocks; ++i) y[get_global_id(0)] += partial[i];
})");
  kernel.parameter("BLOCK", {8, 3})
      .input("x", DType::I32, {"N"})
      .in_out("y", DType::I32, {"2"})
      .temporary("partial", DType::I32, {blocks})
      .size(DType::I32, "N")
      .size(DType::I32, "ceil(N / BLOCK)")
      .stage("parts", {"x", "partial", "N"}, {"ceil(N / BLOCK)"}, {"1"})
      .stage("whole", {"partial", "y", "ceil(N / BLOCK)"}, {"1"}, {"1"}, {"1"});
  return kernel;
}

TEST_SUITE_BEGIN("own arguments");

TEST_CASE_FIXTURE(Warmed, "a kernel on images is tuned and launched with its sampler, and refuses another image") {
  const cl_image_format pixel{CL_RGBA, CL_FLOAT};
  const Fusion shift = KernelBuilder("shift", R"(
kernel void shift(read_only image2d_t x, write_only image2d_t y, sampler_t edge) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(y, at, read_imagef(x, edge, at + (int2)(STEP, 0)));
})")
                           .parameter("STEP", {1, 2})
                           .input_image("x", pixel, {"H", "W"})
                           .output_image("y", pixel, {"H", "W"})
                           .sampler("edge", false, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST)
                           .geometry({"W", "H"}, {"1", "1"})
                           .finish();
  warm(shift, {{"H", 2}, {"W", 3}});
  CHECK(warnings.c_str() == doctest::Contains("every candidate of shift H=2, W=3 but STEP=1 fails"));

  const program::ImageFormat format{CL_MEM_OBJECT_IMAGE2D, CL_RGBA, CL_FLOAT};
  const opencl::Image x(queue(), {format, {3, 2, 1}}, false);
  const opencl::Image y(queue(), {format, {3, 2, 1}}, true);
  Numbers values(24);
  std::iota(values.begin(), values.end(), 0);
  const opencl::Memory pixels = queue().upload(bytes_of(DType::F32, values));
  x.copy_from(pixels.get());
  tuned.launch(shift, {{x.get(), {2, 3, 4}}}, {{y.get(), {2, 3, 4}}});
  y.copy_to(pixels.get());
  CHECK(read(DType::F32, pixels, 12) == Numbers{4, 5, 6, 7, 8, 9, 10, 11, 8, 9, 10, 11});

  CHECK_REFUSED(tuned.launch(shift, {{pixels.get(), {2, 3, 4}}}, {{y.get(), {2, 3, 4}}}),
                "input 'x' must be a 2D RGBA FLOAT image of 3 x 2, and is a buffer");
  CHECK_REFUSED(tuned.launch(shift, {{x.get(), {3, 2, 4}}}, {{y.get(), {3, 2, 4}}}), "image of 2 x 3, and is a 2D");
}

TEST_CASE_FIXTURE(Warmed, "structs are filled and compared by their members, and one by value is set at launch") {
  struct Step {
    cl_float time = 2;
    cl_int charge = 5;
  };
  const Step step;
  // Each configuration leaves other padding and other last digits. Only the third is wrong.
  const Fusion move = KernelBuilder("move", R"(
typedef struct { float x; float speed; short charge; short padding; } Particle;
typedef struct { float time; int charge; } Step;
kernel void move(global Particle* all, Step step) {
  global Particle* one = all + get_global_id(0);
  one->x = (one->x + step.time * one->speed) * (1 + P * 0x1p-22f);
  one->charge = step.charge + (P == 2);
  one->padding = P;
})")
                          .parameter("P", {0, 1, 2})
                          .in_out("all", DType::U8, {"N", "12"})
                          .members({{"x", DType::F32, 0}, {"speed", DType::F32, 4}, {"charge", DType::I16, 8}})
                          .value("step", std::as_bytes(std::span(&step, 1)))
                          .members({{"time", DType::F32, offsetof(Step, time)}})
                          .geometry({"N"}, {"1"})
                          .finish();
  Workspace here;
  Cache kept(queue().get(), {.path = here / "cache.db"});
  kept.warm(move, {{"N", 1}}, std::chrono::seconds(300));
  here.json("export trials.csv");
  const std::string trials = here.read("trials.csv");
  CHECK(trials.c_str() == doctest::Contains("\"P=1\",ok"));
  CHECK(trials.c_str() == doctest::Contains("all.charge[0] is 6, and should be 5"));

  const opencl::Memory all = queue().upload(bytes_of(DType::F32, {1, 3, 0}));
  kept.launch(kept.find("move"), {}, {{all.get(), {1, 12}}}, {{10}});
  CHECK(read(DType::F32, all, 1).at(0) == doctest::Approx(31));
  CHECK(read(DType::I16, all, 5).at(4) == 5);
}

TEST_CASE_FIXTURE(Warmed, "a generator or a callback makes indices that are valid at every size") {
  const auto reversed = [](auto inputs, auto /*outputs*/, auto dimensions) {
    for (std::int64_t i = 0; i < dimensions[0]; ++i)
      reinterpret_cast<cl_int*>(inputs[1].data())[i] = static_cast<cl_int>(dimensions[0] - 1 - i);
  };
  for (const Fusion& kernel : {gather().generator("int(random() * N)").finish(), gather().data(reversed).finish()}) {
    const std::size_t before = tuned.stats().trials;
    warm(kernel, {{"N", 20}});
    CHECK(tuned.stats().trials == before + 2);
  }
  CHECK(warnings == "");

  Cache other(queue().get(), {.path = "", .log = [&](std::string_view text) { warnings += text; }});
  other.warm(Fusion::deserialize(gather().data(reversed).finish().serialize()), {{"N", 20}}, std::chrono::seconds(300));
  CHECK(other.stats().trials == 0);
  CHECK(warnings.c_str() == doctest::Contains("its test data comes from a callback"));
}

TEST_CASE_FIXTURE(Warmed, "an output that is unchecked may differ, and one that is not gets a hint") {
  const auto with_scratch = [] {
    KernelBuilder kernel("k", "kernel void k(global int* y, global int* scratch) { *y = 1; *scratch = P; }");
    kernel.parameter("P", {1, 2}).geometry({"1"}).output("y", DType::I32, {"1"}).output("scratch", DType::I32, {"1"});
    return kernel;
  };
  warm(with_scratch().unchecked().finish());
  CHECK(warnings == "");
  warm(with_scratch().finish());
  CHECK(warnings.c_str() == doctest::Contains("mark a scratch buffer as unchecked"));
}

TEST_CASE_FIXTURE(Warmed, "a pipeline is tuned, stored and launched as one, in order on any queue") {
  const Fusion sum = two_stage_sum().finish();
  CHECK(Fusion::deserialize(sum.serialize()).id() == sum.id());
  warm(sum, {{"N", 100}});
  CHECK(tuned.stats().trials == 2);
  CHECK(warnings == "");

  const auto unordered =
      opencl::QueueHandle::make("making a queue", clCreateCommandQueue, queue().context(), queue().device().id,
                                cl_command_queue_properties{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE});
  Cache loose(unordered.get(), {.path = ""});
  for (Cache* through : {&tuned, &loose}) {
    for (const std::int64_t count : {70, 128}) {
      const opencl::Memory x = queue().upload(bytes_of(DType::I32, Numbers(128, 2)));
      const opencl::Memory y = queue().upload(bytes_of(DType::I32, {-1, -1}));
      through->launch(sum, {{x.get(), {count}}}, {{y.get(), {2}}});
      clFinish(through->queue());
      CHECK(read(DType::I32, y, 2) == Numbers{-1, 2.0 * static_cast<double>(count)});
    }
  }
}

TEST_CASE("a description whose parts do not fit together is refused") {
  CHECK_REFUSED(two_stage_sum().stage("parts", {"partal"}, {"1"}).finish(), "did you mean 'partial'");
  CHECK_REFUSED(two_stage_sum().geometry({"1"}).finish(), "both a geometry and stages");
  CHECK_REFUSED(gather().generator("i % M").finish(), "'M' is neither i nor a dimension");
  CHECK_REFUSED(gather().generator("open(i)").finish(), "a generator has no 'open'");
  CHECK_REFUSED(gather().unchecked().finish(), "'from' is no output");
  CHECK_REFUSED(gather().members({{"a", DType::I32}}).finish(), "a fixed last axis");
  CHECK_REFUSED(gather().input("s", DType::U8, {"N", "4"}).members({{"a", DType::F32, 2}}).finish(),
                "does not lie within");
  CHECK_REFUSED(gather().input_image("p", {CL_RGBA, 1}, {"N"}), "unknown format");
  CHECK_REFUSED(KernelBuilder("k", "kernel void k(write_only /* , */ image2d_t y) {}")
                    .output("y", DType::F32, {"4"})
                    .geometry({"1"})
                    .finish(),
                "'y' is described as no image");
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("tuning faults");

TEST_CASE_FIXTURE(Warmed, "where no candidate works, the error names the likely cause") {
  CHECK_REFUSED(warm(gather().finish(), {{"N", 20}}), "random integers in 'from' are not valid as indices");
  CHECK_REFUSED(warm(two_stage_sum("N // BLOCK - 1").finish(), {{"N", 100}}), "writes past the end of temporary 1");
  CHECK_REFUSED(warm(gather().generator("0").geometry({"N"}, {"7"}).finish(), {{"N", 20}}),
                "does not divide the global size");
  const auto ones = [](auto /*inputs*/, auto outputs, auto /*dimensions*/) {
    std::ranges::fill(outputs[0], std::byte{0x3F});
  };
  CHECK_REFUSED(warm(gather().generator("i").reference(ones).finish(), {{"N", 20}}),
                "the reference computes something else");
}

TEST_CASE_FIXTURE(Warmed, "a reference that rejects one of two candidates is not doubted") {
  const auto sixes = [](auto /*inputs*/, auto outputs, auto /*dimensions*/) {
    std::ranges::fill(outputs[0], std::byte{6});
  };
  const auto fill = [&](const std::vector<std::int64_t>& values) {
    return KernelBuilder("fill", "kernel void fill(global uchar* y) { y[get_global_id(0)] = VALUE; }")
        .parameter("VALUE", values)
        .output("y", DType::U8, {"N"})
        .geometry({"N"}, {"1"})
        .reference(sixes)
        .finish();
  };
  warm(fill({5, 6}), {{"N", 8}});
  CHECK(warnings.empty());
  warm(fill({4, 5, 6}), {{"N", 8}});
  CHECK(warnings.c_str() == doctest::Contains("every candidate of fill N=8 but VALUE=6 fails"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
