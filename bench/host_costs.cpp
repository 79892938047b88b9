#include "base/statistics.hpp"
#include "base/system.hpp"
#include "benchmarks.hpp"
#include "frontend/definitions.hpp"
#include "fusion_cache/cache.hpp"
#include "opencl/machine_code.hpp"
#include "opencl/queue.hpp"
#include "runtime/draft.hpp"

namespace fusion_cache::bench {
namespace {

constexpr int kRounds = 200;
constexpr int kLaunchesInRound = 100;

double nanoseconds_per_launch(const opencl::Queue& queue, const std::function<void()>& launch) {
  return host_nanoseconds(queue,
                          [&] {
                            for (int i = 0; i < kLaunchesInRound; ++i) launch();
                          }) /
         kLaunchesInRound;
}

}  // namespace

double host_nanoseconds(const opencl::Queue& queue, const std::function<void()>& work) {
  const auto gate = opencl::Event::make("creating an event", clCreateUserEvent, queue.context());
  cl_event closed = gate.get();
  if (queue.device().target.is_cpu)
    opencl::check(clEnqueueBarrierWithWaitList(queue.get(), 1, &closed, nullptr), "enqueueing a barrier");
  const Stopwatch clock;
  work();
  const double seconds = clock.seconds();
  clSetUserEventStatus(closed, CL_COMPLETE);
  queue.finish();
  return seconds * 1e9;
}

Json launch_overhead() {
  const opencl::Queue queue(opencl::select_device(""));
  const Fusion fusion =
      parse_fusions("def f(x: f32[T, 64], b: f32[64], gain: f32 = 2): return relu(x + b) * gain").at(0);
  const std::array<opencl::Memory, 3> buffers{queue.upload(std::string(4096, 0)), queue.upload(std::string(256, 0)),
                                              queue.allocate(4096)};
  Cache cache(queue.get(), {.path = ""});
  const auto through_cache = [&] {
    cache.launch(fusion, {{buffers[0].get(), {16, 64}}, {buffers[1].get(), {64}}}, {{buffers[2].get(), {16, 64}}});
  };

  // By hand, a kernel would have no offsets.
  const std::string source =
      R"(kernel void f(const global float4* x, const global float4* b, global float4* y, float gain, int n) {
    const int i = get_global_id(0);
    if (i < n) y[i] = fmax(x[i] + b[i % 16], 0.0f) * gain;
  })";
  const auto kernel = opencl::KernelHandle::make("creating a kernel", clCreateKernel,
                                                 opencl::build_from_source(queue, {source, ""}).get(), "f");
  const auto by_hand = [&] {
    const float gain = 2;
    const cl_int count = 256;
    const std::size_t items = 256;
    for (cl_uint i = 0; i < buffers.size(); ++i) {
      cl_mem buffer = buffers.at(i).get();
      clSetKernelArg(kernel.get(), i, sizeof(cl_mem), &buffer);
    }
    clSetKernelArg(kernel.get(), 3, sizeof gain, &gain);
    clSetKernelArg(kernel.get(), 4, sizeof count, &count);
    opencl::check(clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &items, &items, 0, nullptr, nullptr),
                  "launching by hand");
  };

  through_cache();
  std::vector<double> cached;
  std::vector<double> manual;
  for (int round = 0; round < kRounds; ++round) {
    cached.push_back(nanoseconds_per_launch(queue, through_cache));
    manual.push_back(nanoseconds_per_launch(queue, by_hand));
  }
  return {{"device", queue.device().name},
          {"by_hand_ns", median(manual)},
          {"cached_ns", median(cached)},
          {"added_ns", median(cached) - median(manual)}};
}

Json planning_time() {
  Json result = Json::object();
  for (const int operations : {100, 1000, 10000}) {
    // Ten operations to a layer, whose constants differ so that no two kernels are the same.
    std::string text = "def f(x: f32[T, 256], w: f32[256, 256], b: f32[256]):\n";
    for (int layer = 0; layer < operations / 10; ++layer)
      text += fmt::format("  h = gelu(x @ w + b) * {}.5\n  x = rms_norm(x + softmax(h), b) - tanh(h) / 3\n", layer);
    const auto definition = frontend::parse_definitions(text + "  return x\n", "chain").at(0);
    const Stopwatch clock;
    const plan::Partition cut =
        plan::partition(definition->fusion()->descriptor, definition->classify(std::vector<std::int64_t>{512}, true));
    result[fmt::format("{} operations", operations)] = {
        {"ms", clock.milliseconds()}, {"kernels", cut.kernels.size()}, {"temporaries", cut.temporaries.size()}};
  }
  return result;
}

}  // namespace fusion_cache::bench
