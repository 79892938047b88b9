#include "base/text.hpp"
#include "benchmarks.hpp"
#include "opencl/executable.hpp"
#include "opencl/machine_code.hpp"

namespace fusion_cache::bench {
namespace {

// OpenCL's compiler targets sm_90, which has no wgmma, so the instructions pass through it as comments. Factors of ones
// make each of the 64 x 8 sums 16, whatever the layout.
constexpr const char* kSource = R"(
kernel void probe(global float4* sums) {
  local uint4 ones[256];
  for (int i = get_local_id(0); i < 256; i += 128) ones[i] = (uint4)(0x3C003C00);
  asm volatile("//HOPPER fence.proxy.async.shared::cta;" ::: "memory");
  barrier(CLK_LOCAL_MEM_FENCE);
  const ulong matrix = ((ulong)(size_t)ones & 0x3FFFF) >> 4 | 8UL << 16 | 16UL << 32;
  float a = 0, b = 0, c = 0, d = 0;
  asm volatile("//HOPPER wgmma.fence.sync.aligned;\n"
               "//HOPPER wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;\n"
               "//HOPPER wgmma.commit_group.sync.aligned;\n"
               "//HOPPER wgmma.wait_group.sync.aligned 0;"
               : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(matrix) : "memory");
  sums[get_local_id(0)] = (float4)(a, b, c, d);
})";

}  // namespace

Json wgmma_probe() {
  constexpr std::int64_t kItems = 128;
  const opencl::Queue queue(opencl::select_device(""));
  Json result{{"device", queue.device().name}, {"runs", false}};
  if (queue.device().target.compute_capability != 90) return result;
  opencl::Binary ptx = opencl::driver_binary(queue, opencl::build_from_source(queue, {kSource, ""}).get());
  ptx.bytes = replace_all(replace_all(ptx.bytes, "//HOPPER ", ""), ".target sm_90", ".target sm_90a");
  const program::Launch launch{"probe", {{program::Argument::Kind::Tensor}}, {kItems}, {kItems}};
  opencl::Executable kernel(opencl::build_from_binary(queue, opencl::finish_ptx(queue.device(), ptx, "")), {{launch}});
  const opencl::Memory sums = queue.upload(std::string(16 * kItems, 0));
  opencl::CommandChain sequence(queue, {}, 1, nullptr, nullptr);
  kernel.enqueue(sequence, {{}, {sums.get()}, {0}, {}});
  std::string expected;
  for (int i = 0; i < 4 * kItems; ++i) expected += ir::element_bytes(DType::F32, ir::Number::of_real(16));
  result["runs"] = queue.read(sums.get(), 0, 16 * kItems) == expected;
  return result;
}

}  // namespace fusion_cache::bench
