#include <dlfcn.h>

#include <cmath>

#include "base/statistics.hpp"
#include "base/system.hpp"
#include "benchmarks.hpp"
#include "fusion_cache/tensor.hpp"
#include "opencl/queue.hpp"

namespace fusion_cache::bench {
namespace {

/// While it has a value, the time inside the driver's enqueue is added to it.
std::optional<double> driver_ns;

Tensor erf_positive(const Tensor& z) {
  const Tensor t = 1 / (1 + 0.3275911 * abs(z));
  const Tensor poly = (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592;
  return 1 - poly * t * exp(-z * z);
}

Tensor burn_gelu_custom_erf(const Tensor& x) {
  const Tensor z = x / std::sqrt(2);
  return x * (where(z > 0, erf_positive(z), -erf_positive(-z)) + 1) / 2;
}

double gelu_microseconds(const Cache& cache, bool fusion, std::int64_t batch) {
  const Stream stream(cache, {.fusion = fusion});
  const Tensor x = reshape(sin(cast(stream.arange(batch * 512 * 2048), DType::F32)) * 2, {batch, 512, 2048});
  stream.sync();
  std::vector<double> times;
  while (times.size() < 9) {
    const Stopwatch clock;
    const Tensor y = burn_gelu_custom_erf(x);
    stream.sync();
    times.push_back(clock.seconds() * 1e6);
  }
  return median(times);
}

/// Recording and draining, less the driver's enqueue.
double nanoseconds_per_operation(const Cache& cache, int length) {
  const opencl::Queue queue(cache.queue());
  const Stream stream(cache);
  const Tensor b = stream.tensor({256}, std::vector<float>(256, 0.5));
  Tensor x = b * 1;
  stream.sync();
  const int chains = std::max(2000 / length, 1);
  std::vector<double> times;
  while (times.size() < 41) {
    driver_ns = 0;
    const double total = host_nanoseconds(queue, [&] {
      for (int chain = 0; chain < chains; ++chain) {
        for (int done = 0; done < length; done += 2) x = x * 0.5 + b;
        stream.flush();
      }
    });
    times.push_back((total - *std::exchange(driver_ns, std::nullopt)) / (chains * length));
  }
  return median(times);
}

}  // namespace

Json stream_costs() {
  const Cache cache({.path = ""});
  const opencl::Device device = opencl::Queue(cache.queue()).device();
  Json by_length = Json::object();
  for (const int length : {10, 20, 100, 1000, 10'000})
    by_length[std::to_string(length)] = nanoseconds_per_operation(cache, length);
  const std::int64_t batch = device.is_gpu ? 32 : 8;
  const double fused = gelu_microseconds(cache, true, batch);
  const double unfused = gelu_microseconds(cache, false, batch);
  return {{"device", device.name}, {"ns_per_op", by_length["20"]}, {"ns_per_op_by_length", by_length},
          {"fused_us", fused},     {"unfused_us", unfused},        {"fused_speedup", unfused / fused}};
}

}  // namespace fusion_cache::bench

/// Stands in front of the loader's.
cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t* global_work_offset, const size_t* global_work_size,
                              const size_t* local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event* event_wait_list, cl_event* event) {
  static auto* const kEnqueue =
      reinterpret_cast<decltype(clEnqueueNDRangeKernel)*>(dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel"));
  std::optional<double>& total = fusion_cache::bench::driver_ns;
  const auto clock = total ? std::optional(fusion_cache::Stopwatch()) : std::nullopt;
  const cl_int status = kEnqueue(command_queue, kernel, work_dim, global_work_offset, global_work_size, local_work_size,
                                 num_events_in_wait_list, event_wait_list, event);
  if (clock) *total += clock->seconds() * 1e9;
  return status;
}
