#include "opencl/executable.hpp"

#include <array>
#include <atomic>

#include "base/collections.hpp"
#include "base/fail.hpp"
#include "ir/shape.hpp"
#include "opencl/clblast.hpp"
#include "program/pack.hpp"

namespace fusion_cache::opencl {
namespace {

using Kind = program::Argument::Kind;

std::array<std::size_t, 3> extents(const std::vector<ir::Size>& sizes, std::span<const std::int64_t> symbols) {
  std::array<std::size_t, 3> values{1, 1, 1};
  for (std::size_t i = 0; i < sizes.size(); ++i)
    values.at(i) = static_cast<std::size_t>(std::max<std::int64_t>(sizes[i].evaluate(symbols), 0));
  return values;
}

SamplerHandle make_sampler(cl_program program, const program::Sampler& sampler) {
  return SamplerHandle::make("creating a sampler", clCreateSampler,
                             info<cl_context>(clGetProgramInfo, program, cl_program_info{CL_PROGRAM_CONTEXT}),
                             sampler.has_normalized_coordinates ? 1U : 0U, sampler.addressing, sampler.filter);
}

std::string bytes_of(const program::Value& value, const std::vector<ir::Number>& scalars) {
  std::string bytes = value.bytes;
  for (const program::Value::Slot& slot : value.slots)
    bytes.replace(slot.offset, size_of(slot.type), ir::element_bytes(slot.type, scalars.at(slot.scalar)));
  return bytes;
}

/// This is asked only once a launch has failed, since NVIDIA's driver launches larger groups than it reports.
std::int64_t exceeded_group_limit(const Queue& queue, cl_kernel kernel, const std::array<std::size_t, 3>& local) {
  std::size_t limit = 0;
  clGetKernelWorkGroupInfo(kernel, queue.device().id, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, nullptr);
  return local[0] * local[1] * local[2] > limit ? static_cast<std::int64_t>(limit) : 0;
}

}  // namespace

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

void CommandChain::keep(cl_event event) {
  previous_ = Event(event);
  previous_handle_ = event;
  if (all_ != nullptr) all_->push_back(previous_);
  if (!queue_.is_in_order()) wait_for_ = {&previous_handle_, 1};
  if (first_ != nullptr) *std::exchange(first_, nullptr) = Event(previous_).release();
  if (left_ == 0 && last_ != nullptr) *last_ = previous_.release();
}

void CommandChain::add_marker() {
  add([&](cl_uint count, const cl_event* wait_for, cl_event* event) {
    return clEnqueueMarkerWithWaitList(queue_.get(), count, wait_for, event);
  });
}

Executable::Executable(ProgramHandle program, program::Schedule schedule, const std::optional<Hash>& source)
    : program_(std::move(program)), schedule_(std::move(schedule)) {
  // Asking for a kernel that is not there crashes PoCL where its log is on.
  const auto names = [&] {
    return info<std::string>(clGetProgramInfo, program_.get(), cl_program_info{CL_PROGRAM_KERNEL_NAMES});
  };
  const bool is_packed = source && names().find(source->hex()) != std::string::npos;
  for (program::Launch& launch : schedule_.launches) {
    if (is_packed) launch.entry = program::packed_name(launch.entry, *source);
    auto handle = KernelHandle::make(fmt::format("finding the kernel '{}'", launch.entry), clCreateKernel,
                                     program_.get(), launch.entry.c_str());
    if (const auto count = info<cl_uint>(clGetKernelInfo, handle.get(), cl_kernel_info{CL_KERNEL_NUM_ARGS});
        count != launch.arguments.size()) {
      refuse("the kernel '{}' has {} parameters, but {} arguments are described", launch.entry, count,
             launch.arguments.size());
    }
    kernels_.push_back({std::move(handle), std::vector<std::optional<Setting>>(launch.arguments.size())});
    for (const program::Sampler& sampler : launch.samplers)
      kernels_.back().samplers.push_back(make_sampler(program_.get(), sampler));
    for (const program::Argument& argument : launch.arguments) {
      if (argument.kind != Kind::Temporary) continue;
      temporaries_.resize(std::max(temporaries_.size(), std::size_t{argument.index} + 1));
      temporaries_[argument.index] = argument.size;
    }
  }
}

void Executable::set_arguments(const Queue& queue, Kernel& kernel, const program::Launch& launch,
                               const Bindings& bindings, bool dry) {
  for (cl_uint i = 0; i < launch.arguments.size(); ++i) {
    const program::Argument& argument = launch.arguments[i];
    const auto set = [&](const Setting& setting, bool is_known, std::size_t bytes, const void* value) {
      if (is_known && kernel.settings[i] == setting) return;
      if (const cl_int status = clSetKernelArg(kernel.handle.get(), i, bytes, value); status != CL_SUCCESS)
        report_failure(status, fmt::format("setting argument {}", i + 1));
      kernel.settings[i] = setting;
    };
    const auto set_buffer = [&](cl_mem buffer, std::uint64_t serial) {
      set({serial, buffer}, serial != 0, sizeof(cl_mem), &buffer);
    };
    const auto set_number = [&](std::int64_t bits) {
      set({static_cast<std::uint64_t>(bits)}, true, size_of(argument.type), &bits);
    };
    const auto size = [&] { return argument.size.evaluate(bindings.symbols); };
    switch (argument.kind) {
      case Kind::Tensor:
        set_buffer(dry ? nullptr : bindings.buffers.at(argument.index),
                   argument.index < bindings.serials.size() ? bindings.serials[argument.index] : 0);
        break;
      case Kind::Scratch: set_buffer(bindings.scratch, 0); break;
      case Kind::Temporary: set_buffer(bindings.temporaries.at(argument.index), 0); break;
      case Kind::Sampler: {
        cl_sampler sampler = kernel.samplers.at(argument.index).get();
        set({}, true, sizeof(cl_sampler), &sampler);
        break;
      }
      case Kind::Value: {
        const std::string bytes = bytes_of(launch.values.at(argument.index), bindings.scalars);
        set({}, false, bytes.size(), bytes.data());
        break;
      }
      case Kind::Counters:
        if (kernel.counters.get() == nullptr) kernel.counters = queue.zeros(size());
        set_buffer(kernel.counters.get(), 1);
        break;
      case Kind::Local: set({}, false, static_cast<std::size_t>(size()), nullptr); break;
      case Kind::DryRun: set_number(dry ? 1 : 0); break;
      case Kind::Offset: set_number(dry ? 0 : bindings.offsets.at(argument.index) + size()); break;
      case Kind::Size: set_number(size()); break;
      case Kind::Scalar: {
        std::int64_t bits = 0;
        if (!dry) ir::store_element(&bits, argument.type, bindings.scalars.at(argument.index));
        set_number(bits);
      }
    }
  }
}

void Executable::enqueue(CommandChain& chain, const Bindings& bindings, bool dry) {
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    const program::Launch& launch = schedule_.launches[i];
    const auto global = extents(launch.global, bindings.symbols);
    const auto local = extents(launch.local, bindings.symbols);
    const auto offset = extents(launch.offset, bindings.symbols);
    if (contains(global, 0U)) {
      chain.add_marker();
      continue;
    }
    try {
      set_arguments(chain.queue(), kernels_[i], launch, bindings, dry);
      chain.add([&](cl_uint count, const cl_event* wait_for, cl_event* event) {
        return clEnqueueNDRangeKernel(chain.queue().get(), kernels_[i].handle.get(),
                                      static_cast<cl_uint>(launch.global.size()),
                                      launch.offset.empty() ? nullptr : offset.data(), global.data(),
                                      launch.local.empty() ? nullptr : local.data(), count, wait_for, event);
      });
    } catch (const Error& error) {
      const std::int64_t limit = exceeded_group_limit(chain.queue(), kernels_[i].handle.get(), local);
      const std::string message = fmt::format("{} (kernel '{}', global size {}, local size {}{})", error.what(),
                                              launch.entry, ir::to_string(evaluate(launch.global, bindings.symbols)),
                                              ir::to_string(evaluate(launch.local, bindings.symbols)),
                                              limit > 0 ? fmt::format(", where its limit is {}", limit) : "");
      if (error.kind() == ErrorKind::Device) throw LaunchError(message, limit);
      throw Error(error.kind(), message);
    }
  }
}

void Executable::enqueue(CommandChain& chain, const Bindings& bindings) {
  if (schedule_.gemm) {
    // CLBlast takes no wait list, and gives only the last of its events.
    chain.add_marker();
    chain.add([&](cl_uint, const cl_event*, cl_event* event) {
      enqueue_gemm(chain.queue(), *schedule_.gemm, bindings, event);
      return CL_SUCCESS;
    });
  }
  enqueue(chain, bindings, false);
}

bool Executable::dry_run(const Queue& queue, std::span<const std::int64_t> symbols) {
  const auto can_idle = [](const program::Launch& launch) {
    return !launch.arguments.empty() && launch.arguments[0].kind == Kind::DryRun;
  };
  if (!std::ranges::all_of(schedule_.launches, can_idle)) return false;
  CommandChain chain(queue, {}, kernels_.size(), nullptr, nullptr);
  enqueue(chain, {{symbols.begin(), symbols.end()}, {}, {}, {}}, true);
  queue.finish();
  return true;
}

}  // namespace fusion_cache::opencl
