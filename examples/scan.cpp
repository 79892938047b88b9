// A running total made of three kernels, which are tuned, stored and launched as one:
//
//   example-scan warm ci.db [SECONDS]
//   fusion-cache export shipped.db --cache ci.db
//   example-scan run shipped.db

#include <fusion_cache/fusion_cache.hpp>
#include <iostream>
#include <numeric>

namespace fc = fusion_cache;

namespace {

constexpr const char* kSource = R"(
// The sum of what the earlier work-items of the group pass.
uint sum_before(uint own, local uint* sums) {
  const int me = get_local_id(0);
  sums[me] = own;
  for (int step = 1; step < GROUP; step *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint earlier = me >= step ? sums[me - step] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[me] += earlier;
  }
  return sums[me] - own;
}

uint sum_of(global const uint* x, int first, int end) {
  uint sum = 0;
  for (int i = first; i < end; ++i) sum += x[i];
  return sum;
}

kernel void total_blocks(global const uint* x, global uint* totals, int n) {
  local uint sums[GROUP];
  const int first = get_global_id(0) * ITEMS;
  const uint own = sum_of(x, first, min(first + ITEMS, n));
  const uint before = sum_before(own, sums);
  if (get_local_id(0) == GROUP - 1) totals[get_group_id(0)] = before + own;
}

// One group turns each block's total into that of the blocks before it.
kernel void scan_totals(global uint* totals, int blocks) {
  local uint sums[GROUP];
  const int share = (blocks + GROUP - 1) / GROUP;
  const int first = get_local_id(0) * share;
  const int end = min(first + share, blocks);
  uint sum = sum_before(sum_of(totals, first, end), sums);
  for (int i = first; i < end; ++i) {
    const uint total = totals[i];
    totals[i] = sum;
    sum += total;
  }
}

kernel void scan_blocks(global const uint* x, global const uint* totals, global uint* y, int n) {
  local uint sums[GROUP];
  const int first = get_global_id(0) * ITEMS;
  const int end = min(first + ITEMS, n);
  uint sum = totals[get_group_id(0)] + sum_before(sum_of(x, first, end), sums);
  for (int i = first; i < end; ++i) y[i] = sum += x[i];
})";

fc::Fusion describe_scan() {
  const auto on_host = [](auto inputs, auto outputs, auto dimensions) {
    const auto* x = reinterpret_cast<const cl_uint*>(inputs[0].data());
    std::inclusive_scan(x, x + dimensions[0], reinterpret_cast<cl_uint*>(outputs[0].data()));
  };
  const std::string blocks = "ceil(N / (GROUP * ITEMS))";
  return fc::KernelBuilder("scan", kSource)
      .parameter("GROUP", {64, 1, 16, 256})
      .parameter("ITEMS", {4, 1, 16, 256, 4096})
      .input("x", fc::DType::U32, {"N"})
      .output("y", fc::DType::U32, {"N"})
      .temporary("totals", fc::DType::U32, {blocks})
      .size(fc::DType::I32, "N")
      .size(fc::DType::I32, blocks)
      .stage("total_blocks", {"x", "totals", "N"}, {blocks + " * GROUP"}, {"GROUP"})
      .stage("scan_totals", {"totals", blocks}, {"GROUP"}, {"GROUP"})
      .stage("scan_blocks", {"x", "totals", "y", "N"}, {blocks + " * GROUP"}, {"GROUP"})
      .reference(on_host)
      .finish();
}

void run(const char* shipped, std::int64_t count) {
  fc::Cache cache({.shipped = {shipped}});
  std::vector<cl_uint> values(static_cast<std::size_t>(count), 3);
  const std::size_t bytes = values.size() * sizeof(cl_uint);
  cl_mem x = clCreateBuffer(cache.context(), CL_MEM_COPY_HOST_PTR, bytes, values.data(), nullptr);
  cl_mem y = clCreateBuffer(cache.context(), CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
  cache.launch(describe_scan(), {{x, {count}}}, {{y, {count}}});
  clEnqueueReadBuffer(cache.queue(), y, CL_TRUE, 0, bytes, values.data(), 0, nullptr, nullptr);
  std::cout << values[0] << ", " << values[1] << ", ..., " << values.back() << ", after " << cache.stats().compiles
            << " compiles\n";
  clReleaseMemObject(x);
  clReleaseMemObject(y);
}

}  // namespace

int main(int count, char** words) try {
  constexpr std::int64_t kCount = 1'000'000;
  const std::string_view command = count > 2 ? words[1] : "";
  if (command == "warm") {
    fc::Cache cache({.path = words[2]});
    cache.warm(describe_scan(), {{"N", kCount}}, std::chrono::duration<double>(count > 3 ? std::stod(words[3]) : 30));
    std::cout << "Tried " << cache.stats().trials << " configurations.\n";
  } else if (command == "run") {
    run(words[2], kCount);
  } else {
    std::cerr << "Usage: example-scan warm CACHE [SECONDS], or example-scan run SHIPPED\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
