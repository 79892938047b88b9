#include "device_limits.hpp"

#include "api/access.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "frontend/definitions.hpp"
#include "opencl/machine_code.hpp"
#include "output.hpp"
#include "run_data.hpp"
#include "verify/random_data.hpp"

namespace fusion_cache::cli {
namespace {

/// A group streams through one stretch of memory. Some drivers' own copies use only one core.
constexpr std::string_view kMemoryProbes = R"(
#define FIRST (get_group_id(0) * get_local_size(0) * STEPS + get_local_id(0))
kernel void copy_all(global const T* restrict x, global T* restrict y) {
  for (size_t i = 0; i < STEPS; ++i) y[FIRST + i * get_local_size(0)] = x[FIRST + i * get_local_size(0)];
}
kernel void read_all(global const T* restrict x, global T* restrict y) {
  T sum = 0;
  for (size_t i = 0; i < STEPS; ++i) sum += x[FIRST + i * get_local_size(0)];
  if (all(sum == (T)(12345))) y[0] = sum;
}
)";

/// Enough to hide the latency of two units, and few enough for 16 registers.
constexpr int kFmaChains = 12;
constexpr int kFmasInRound = 16 * kFmaChains;
/// Beside this, starting a kernel counts for nothing.
constexpr double kLongProbeNs = 5e6;

/// A kernel of a probe, over one dimension.
class Probe {
 public:
  Probe(const opencl::Queue& queue, cl_program program, const char* entry, std::int64_t items)
      : queue_(queue),
        kernel_(opencl::KernelHandle::make("finding a probe", clCreateKernel, program, entry)),
        global_(static_cast<std::size_t>(items)),
        local_(static_cast<std::size_t>(group_size(queue.device().target))) {}

  static std::int64_t group_size(const program::Target& target) {
    return target.is_cpu ? 1 : std::min<std::int64_t>(256, target.max_group);
  }

  template <class... Values>
  opencl::Timer::Work with(const Values&... values) const {
    cl_uint index = 0;
    (opencl::check(clSetKernelArg(kernel_.get(), index++, sizeof(Values[1]), &values), "setting up a probe"), ...);
    return [this](cl_event* first, cl_event* last) {
      enqueue(last);
      clRetainEvent(*first = *last);
    };
  }

  void enqueue(cl_event* event) const {
    opencl::check(clEnqueueNDRangeKernel(queue_.get(), kernel_.get(), 1, nullptr, &global_, &local_, 0, nullptr, event),
                  "launching a probe");
  }

 private:
  const opencl::Queue& queue_;
  opencl::KernelHandle kernel_;
  std::size_t global_;
  std::size_t local_;
};

/// A limit is the best that was seen. The first rounds also fault memory in, and raise the clocks.
double quickest_ns(const opencl::Timer& timer, const opencl::Timer::Work& work) {
  constexpr int kFewestSamples = 8;
  constexpr double kLeastSeconds = 0.2;
  double quickest = timer.time(work);
  const Stopwatch clock;
  for (int samples = 1; samples < kFewestSamples || clock.seconds() < kLeastSeconds; ++samples)
    quickest = std::min(quickest, timer.time(work));
  return quickest;
}

double measure_memory(const opencl::Queue& queue, const opencl::Timer& timer) {
  const opencl::Device& device = queue.device();
  const std::int64_t lanes = device.target.is_cpu ? 16 : 4;
  const std::int64_t steps = device.target.is_cpu ? 4096 : 4;
  const std::int64_t stretch = Probe::group_size(device.target) * steps * lanes * 4;
  const std::int64_t most =
      std::min({std::int64_t{device.target.is_cpu ? 128 : 512} << 20, device.largest_buffer, device.memory_bytes / 16});
  const std::int64_t bytes = std::max(most / stretch, std::int64_t{1}) * stretch;
  const opencl::Memory from = queue.allocate(bytes);
  const opencl::Memory to = queue.allocate(bytes);
  queue.repeat(from.get(), bytes, verify::random_pattern(DType::U8, bytes, 0));
  const opencl::ProgramHandle program = opencl::build_from_source(
      queue, {fmt::format("#define T uint{}\n#define STEPS {}{}", lanes, steps, kMemoryProbes), "-w"});
  const auto rate = [&](const char* entry) {
    const Probe probe(queue, program.get(), entry, bytes / (steps * lanes * 4));
    return static_cast<double>(bytes) / quickest_ns(timer, probe.with(from.get(), to.get()));
  };
  return std::max(2 * rate("copy_all"), rate("read_all"));
}

/// A contracted `a * b + c` is one instruction everywhere, which a driver's `fma` on vectors is not.
std::string fma_source(DType type, std::int64_t lanes) {
  const auto chains = [](const auto& text) { return join(tabulated(kFmaChains, text), ""); };
  const std::string step = chains([](int i) { return fmt::format(" a{0} = a{0} * b + c;", i); });
  return fmt::format(R"({}#pragma OPENCL FP_CONTRACT ON
#define T {}{}
kernel void fmas(global T* x, int rounds) {{
  const T b = x[0], c = x[1];
 {}
  for (int i = 0; i < rounds; ++i) {{
{}
  }}
  x[2 + get_global_id(0)] = c{};
}}
)",
                     type == DType::F64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                     type == DType::F64 ? "double" : "float", lanes > 1 ? std::to_string(lanes) : "",
                     chains([](int i) { return fmt::format(" T a{0} = c + (T)((int)get_global_id(0) + {0});", i); }),
                     join(std::vector<std::string>(kFmasInRound / kFmaChains, step), "\n"),
                     chains([](int i) { return fmt::format(" + a{}", i); }));
}

double measure_fmas(const opencl::Queue& queue, const opencl::Timer& timer, DType type) {
  const program::Target& target = queue.device().target;
  const std::int64_t lanes =
      target.is_cpu ? std::clamp<std::int64_t>(target.vector_bytes / ir::bytes_of(type), 1, 16) : 1;
  // The target has a fixed number for a CPU.
  const auto units =
      opencl::info<cl_uint>(clGetDeviceInfo, queue.device().id, cl_device_info{CL_DEVICE_MAX_COMPUTE_UNITS});
  const std::int64_t items = std::int64_t{units} * Probe::group_size(target) * 48;
  const std::int64_t bytes = (items + 2) * lanes * ir::bytes_of(type);
  const opencl::Memory values = queue.allocate(bytes);
  // With 0.5 for both, the chains settle at 1, far from any slow subnormal.
  queue.repeat(values.get(), bytes, ir::element_bytes(type, ir::Number::of_real(0.5)));
  const opencl::ProgramHandle program = opencl::build_from_source(queue, {fma_source(type, lanes), "-w"});
  const Probe probe(queue, program.get(), "fmas", items);
  cl_int rounds = 16;
  const auto is_short = [&] { return timer.time(probe.with(values.get(), rounds)) < kLongProbeNs; };
  // One sample may include a compile, or another program's turn.
  while (rounds < 1 << 20 && contains(tabulated(3, [&](int) { return is_short(); }), true)) rounds *= 2;
  return 2.0 * kFmasInRound * rounds * static_cast<double>(items * lanes) /
         quickest_ns(timer, probe.with(values.get(), rounds));
}

/// OpenCL C cannot reach tensor cores, so the generator's own large product stands for their peak.
double measure_product(const opencl::Queue& queue, const opencl::Timer& timer, DType type) {
  constexpr std::int64_t kSide = 4096;
  const definition::SharedDefinition product = frontend::parse_definitions(
      fmt::format("def peak(a: {0}[{1}, {1}], b: {0}[{1}, {1}]): return a @ b", name_of(type), kSide), "a probe")[0];
  Cache in_memory(queue.get(), {.path = std::filesystem::path(), .remote = std::string()});
  DeviceData data(queue, runtime::Case::of(product, {}), {});
  return 2.0 * kSide * kSide * kSide / quickest_ns(timer, [&](cl_event* first, cl_event* last) {
           data.launch(in_memory, detail::Access::fusion(product), {{}, {}, last, first});
         });
}

/// Compares two chains of empty kernels, of which one has an event for each.
double measure_event(const opencl::Queue& queue, const opencl::Timer& timer) {
  constexpr int kInnerKernels = 32;
  constexpr int kFlushes = 16;
  const opencl::ProgramHandle program = opencl::build_from_source(queue, {"kernel void nothing() {}", "-w"});
  const Probe probe(queue, program.get(), "nothing", Probe::group_size(queue.device().target));
  const opencl::CacheFlusher flusher(queue);
  const auto chain_ns = [&](bool has_events) {
    return quickest_ns(timer, [&](cl_event* first, cl_event* last) {
      // These keep the device busy until the whole chain is enqueued.
      for (int i = 0; i < kFlushes; ++i) flusher.flush();
      std::vector<opencl::Event> events(kInnerKernels);
      probe.enqueue(first);
      for (opencl::Event& event : events) probe.enqueue(has_events ? event.out() : nullptr);
      probe.enqueue(last);
    });
  };
  return std::max(0.0, chain_ns(true) - chain_ns(false)) / kInnerKernels;
}

double measured_or_zero(std::string_view what, const std::function<double()>& measure) {
  try {
    return measure();
  } catch (const Error& error) {
    print_warning(fmt::format("the device's {} could not be measured: {}", what, error.what()));
    return 0;
  }
}

}  // namespace

double DeviceLimits::bandwidth() {
  if (!bandwidth_) bandwidth_ = measured_or_zero("bandwidth", [&] { return measure_memory(queue_, timer_); });
  return *bandwidth_;
}

double DeviceLimits::event_cost() {
  if (queue_.device().target.is_cpu) return 0;
  if (!event_cost_) event_cost_ = measured_or_zero("cost of an event", [&] { return measure_event(queue_, timer_); });
  return *event_cost_;
}

double DeviceLimits::peak(DType type) {
  if (!queue_.device().target.has_mma()) type = ir::arithmetic_type(type);
  if (peaks_.contains(type)) return peaks_.at(type);
  return peaks_[type] = measured_or_zero(fmt::format("peak in {}", name_of(type)), [&] {
           return ir::is_narrow_float(type) ? measure_product(queue_, timer_, type)
                                            : measure_fmas(queue_, timer_, type);
         });
}

}  // namespace fusion_cache::cli
