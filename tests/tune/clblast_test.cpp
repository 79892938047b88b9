#include "opencl/clblast.hpp"

#include <clblast_c.h>
#include <dlfcn.h>
#include <cmath>
#include "base/collections.hpp"
#include "runtime/draft.hpp"
#include "support/harness.hpp"

namespace fusion_cache::test {
namespace {

/// What is wrong with the first way of calling CLBlast, which was planned for some sizes and runs at others.
std::string fault_of_rival(const std::string& text, const Sizes& planned, const Sizes& sizes, verify::Layout layout) {
  runtime::Problems problems;
  const build::Problem* problem =
      runtime::Draft(runtime::Case::of(definition_of(text), planned), queue().device(), problems).problems().at(0);
  INFO(text);
  REQUIRE(!problem->candidates().rivals.empty());
  const program::Program program = problem->program(problem->candidates().rivals.at(0));
  REQUIRE(program.schedule.gemm);
  opencl::Executable built(opencl::build_from_source(queue(), program.source), program.schedule);
  return verify::Rig(queue(), problem->test_case({.sizes = sizes, .layout = layout, .work = 1'000'000}))
      .check(built)
      .value_or("");
}

TEST_SUITE_BEGIN("CLBlast");

TEST_CASE("CLBlast with a generated epilogue is right, also for batches at offsets whose sizes fit its tiles") {
  CHECK(fault_of_rival("def f(a: f32[20, 33], w: f32[17, 33], b: f32[17]): return relu(a @ transpose(w) + b)", {}, {},
                       verify::Layout::Plain) == "");
  const std::string sliced = "def f(a: f32[2, N, N], b: f32[3, N, N]): return a @ b[1:]";
  CHECK(fault_of_rival(sliced, {200}, {256}, verify::Layout::Plain) == "");
  CHECK(fault_of_rival("def f(a: f32[2, N, N], b: f32[2, N, N]): return a @ b", {200}, {256}, verify::Layout::Word) ==
        "");
}

TEST_CASE("applying stored parameters changes no result of the program's own batched calls") {
  constexpr std::size_t kSide = 64;
  constexpr std::size_t kMatrix = kSide * kSide;
  runtime::Problems problems;
  const auto fusion = definition_of("def f(a: f32[64, 64], b: f32[64, 64]): return a @ b");
  const build::Problem* problem =
      runtime::Draft(runtime::Case::of(fusion, {}), queue().device(), problems).problems()[0];
  opencl::override_gemm_parameters(queue().device(), DType::F32, problem->candidates().rivals.at(0));

  // Matrix i is full of i.
  const auto counting =
      tabulated(3 * kMatrix, [](std::size_t i) { return std::floor(static_cast<double>(i) / kMatrix); });
  const opencl::Memory factors = queue().upload(bytes_of(DType::F32, counting));
  const opencl::Memory products = queue().upload(std::string(8 * kMatrix, 0));
  const auto multiply = reinterpret_cast<decltype(&CLBlastSgemmStridedBatched)>(
      dlsym(dlopen("libclblast.so.1", RTLD_NOW), "CLBlastSgemmStridedBatched"));
  REQUIRE(static_cast<bool>(multiply));
  cl_command_queue own = queue().get();
  REQUIRE(multiply(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, kSide, kSide, kSide, 1, factors.get(),
                   kMatrix, kSide, kMatrix, factors.get(), kMatrix, kSide, kMatrix, 0, products.get(), 0, kSide,
                   kMatrix, 2, &own, nullptr) == CLBlastSuccess);
  const Numbers results = numbers_of(DType::F32, queue().read(products.get(), 0, 8 * kMatrix));
  CHECK(part_of(results, 0, kMatrix) == Numbers(kMatrix, kSide));
  CHECK(part_of(results, kMatrix, 2 * kMatrix) == Numbers(kMatrix, 4 * kSide));
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
