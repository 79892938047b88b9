// The calls that `exec --capture` takes over, on top of the cache's.

#include <set>

#include "base/archive.hpp"
#include "base/collections.hpp"
#include "base/system.hpp"
#include "layer/capture_ledger.hpp"
#include "layer/capture_staging.hpp"

namespace fusion_cache::layer {
namespace {

cl_icd_dispatch below{};

/// What is known of the program's objects. An entry is replaced when the driver gives out its handle again.
struct Watched {
  /// A captured launch's event is a marker behind the copies of its results, so that nothing overtakes them.
  struct Marker {
    opencl::Event launch;
    std::size_t references = 1;
  };

  Ledger ledger{environment(kCaptureVariable)};
  std::mutex mutex;
  std::map<cl_program, std::shared_ptr<const Origin>> origins;
  std::map<cl_kernel, KernelSettings> kernels;
  std::set<cl_command_queue> unprofiled;  ///< as far as the program knows
  std::map<cl_event, Marker> markers;
};

Watched& watched() {
  static auto* const kWatched = new Watched;
  return *kWatched;
}

template <class Change>
void update(const Change& change) {
  intervene([&] {
    const std::lock_guard lock(watched().mutex);
    change(watched());
  });
}

std::shared_ptr<const Origin> origin_of(cl_program program) {
  const std::lock_guard lock(watched().mutex);
  const auto found = watched().origins.find(program);
  return found == watched().origins.end() ? nullptr : found->second;
}

void record_origin(cl_program program, const Recipe& recipe, Origin origin) {
  if (origin.obstacle.empty() && recipe.makes_executable()) {
    is_in_callback ? static_cast<void>(origin.obstacle = "is built in a callback") : origin.describe_kernels(recipe);
  }
  const std::lock_guard lock(watched().mutex);
  watched().origins[program] = std::make_shared<Origin>(std::move(origin));
}

void record_build(Step step, cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                  cl_uint header_count = 0, const cl_program* headers = nullptr, const char** names = nullptr) {
  intervene([&] {
    cl_context context = context_of(program);
    const Recipe recipe{step,
                        context,
                        devices_meant(context, count, devices),
                        options_given(options),
                        text_of(program),
                        embedded_headers(header_count, headers, names).value()};
    record_origin(program, recipe, Origin::of(recipe));
  });
}

void watch_builds(cl_icd_dispatch& table) {
  table.clBuildProgram = [](cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                            auto... callback) {
    const cl_int status = below.clBuildProgram(program, count, devices, options, callback...);
    if (status == CL_SUCCESS) record_build(Step::Build, program, count, devices, options);
    return status;
  };
  table.clCompileProgram = [](cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                              cl_uint header_count, const cl_program* headers, const char** names, auto... callback) {
    const cl_int status =
        below.clCompileProgram(program, count, devices, options, header_count, headers, names, callback...);
    if (status == CL_SUCCESS)
      record_build(Step::Compile, program, count, devices, options, header_count, headers, names);
    return status;
  };
  table.clLinkProgram = [](cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                           cl_uint input_count, const cl_program* inputs, auto... rest) {
    cl_program linked = below.clLinkProgram(context, count, devices, options, input_count, inputs, rest...);
    if (linked == nullptr) return linked;
    intervene([&] {
      const Recipe recipe{Step::Link, context, devices_meant(context, count, devices), options_given(options)};
      record_origin(linked, recipe, Origin::of(recipe, mapped(std::span(inputs, input_count), origin_of)));
    });
    return linked;
  };
  // An object from a binary is linked with no build.
  table.clCreateProgramWithBinary = [](auto... arguments) {
    cl_program program = below.clCreateProgramWithBinary(arguments...);
    update([&](Watched& all) { all.origins.erase(program); });
    return program;
  };
}

void watch_arguments(cl_icd_dispatch& table) {
  table.clCreateKernel = [](auto... arguments) {
    cl_kernel kernel = below.clCreateKernel(arguments...);
    update([&](Watched& all) { all.kernels.erase(kernel); });
    return kernel;
  };
  table.clCreateKernelsInProgram = [](cl_program program, cl_uint room, cl_kernel* kernels, cl_uint* count) {
    cl_uint made = 0;
    const cl_int status = below.clCreateKernelsInProgram(program, room, kernels, &made);
    if (count != nullptr) *count = made;
    for (cl_uint i = 0; status == CL_SUCCESS && kernels != nullptr && i < made; ++i)
      update([&](Watched& all) { all.kernels.erase(kernels[i]); });
    return status;
  };
  table.clCloneKernel = [](cl_kernel kernel, cl_int* status) {
    cl_kernel clone = below.clCloneKernel(kernel, status);
    update([&](Watched& all) { all.kernels[clone] = all.kernels[kernel]; });
    return clone;
  };
  table.clSetKernelArg = [](cl_kernel kernel, cl_uint index, std::size_t size, const void* value) {
    const cl_int status = below.clSetKernelArg(kernel, index, size, value);
    if (status != CL_SUCCESS) return status;
    update([&](Watched& all) {
      Setting& setting = all.kernels[kernel].arguments[index] = {size, std::nullopt};
      if (value != nullptr) setting.bytes.emplace(static_cast<const char*>(value), size);
    });
    return status;
  };
  table.clSetKernelArgSVMPointer = [](cl_kernel kernel, auto... rest) {
    update([&](Watched& all) { all.kernels[kernel].uses_shared_memory = true; });
    return below.clSetKernelArgSVMPointer(kernel, rest...);
  };
  table.clSetKernelExecInfo = [](cl_kernel kernel, auto... rest) {
    update([&](Watched& all) { all.kernels[kernel].uses_shared_memory = true; });
    return below.clSetKernelExecInfo(kernel, rest...);
  };
}

cl_command_queue noted(cl_command_queue queue, cl_command_queue_properties asked) {
  update([&](Watched& all) {
    all.unprofiled.erase(queue);
    if ((asked & CL_QUEUE_PROFILING_ENABLE) == 0) all.unprofiled.insert(queue);
  });
  return queue;
}

void profile_queues(cl_icd_dispatch& table) {
  table.clCreateCommandQueue = [](cl_context context, cl_device_id device, cl_command_queue_properties asked,
                                  cl_int* status) {
    return noted(below.clCreateCommandQueue(context, device, asked | CL_QUEUE_PROFILING_ENABLE, status), asked);
  };
  table.clCreateCommandQueueWithProperties = [](cl_context context, cl_device_id device,
                                                const cl_queue_properties* given, cl_int* status) {
    cl_command_queue_properties asked = 0;
    std::vector<cl_queue_properties> list;
    for (; given != nullptr && given[0] != 0; given += 2) {
      given[0] == CL_QUEUE_PROPERTIES ? static_cast<void>(asked = given[1]) : append(list, {given[0], given[1]});
    }
    append(list, {CL_QUEUE_PROPERTIES, asked | CL_QUEUE_PROFILING_ENABLE, 0});
    return noted(below.clCreateCommandQueueWithProperties(context, device, list.data(), status), asked);
  };
  table.clGetCommandQueueInfo = [](cl_command_queue queue, cl_command_queue_info name, std::size_t room, void* value,
                                   std::size_t* size) {
    const cl_int status = below.clGetCommandQueueInfo(queue, name, room, value, size);
    if (status != CL_SUCCESS || name != CL_QUEUE_PROPERTIES || value == nullptr) return status;
    update([&](Watched& all) {
      if (all.unprofiled.contains(queue))
        *static_cast<cl_command_queue_properties*>(value) &= ~cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE};
    });
    return status;
  };
}

cl_event launch_behind(cl_event event) {
  update([&](Watched& all) {
    if (const auto found = all.markers.find(event); found != all.markers.end()) event = found->second.launch.get();
  });
  return event;
}

void disguise_markers(cl_icd_dispatch& table) {
  table.clGetEventProfilingInfo = [](cl_event event, auto... rest) {
    return below.clGetEventProfilingInfo(launch_behind(event), rest...);
  };
  table.clGetEventInfo = [](cl_event event, cl_event_info name, auto... rest) {
    return below.clGetEventInfo(name == CL_EVENT_COMMAND_TYPE ? launch_behind(event) : event, name, rest...);
  };
  table.clRetainEvent = [](cl_event event) {
    update([&](Watched& all) {
      if (const auto found = all.markers.find(event); found != all.markers.end()) ++found->second.references;
    });
    return below.clRetainEvent(event);
  };
  table.clReleaseEvent = [](cl_event event) {
    intervene([&] {
      decltype(Watched::markers)::node_type ended;
      const std::lock_guard lock(watched().mutex);
      const auto found = watched().markers.find(event);
      if (found != watched().markers.end() && --found->second.references == 0) ended = watched().markers.extract(found);
    });
    return below.clReleaseEvent(event);
  };
}

/// What goes around one launch.
struct Interception {
  std::optional<Hash> id;
  std::shared_ptr<Snapshot> snapshot;
  std::vector<cl_event> copies;  ///< they wait for all that the launch was to wait for

  void begin(cl_command_queue queue, cl_kernel kernel, cl_program program, const Geometry& geometry, cl_uint count,
             const cl_event* wait_for) {
    std::shared_ptr<const Origin> origin = origin_of(program);
    if (!origin) origin = std::make_shared<Origin>(Origin{kNotFromSource});
    const auto name = opencl::info<std::string>(clGetKernelInfo, kernel, cl_uint{CL_KERNEL_FUNCTION_NAME});
    id = hash_of(origin->key, origin->obstacle, name, geometry.global, geometry.local);
    if (!watched().ledger.is_due(*id, name, geometry)) return;
    attempt([&] {
      std::unique_lock lock(watched().mutex);
      const KernelSettings settings = watched().kernels[kernel];
      lock.unlock();
      snapshot = std::make_shared<Snapshot>(queue, origin, name, geometry, settings);
      watched().ledger.reserve(*id, snapshot->bytes());
      copies = snapshot->copy_before(count, wait_for);
    });
  }

  /// Gives the program its event, if it wants one.
  void end(cl_int status, const opencl::Event& launch, cl_event* event) {
    if (snapshot) {
      attempt([&] {
        opencl::check(status, "the launch");
        snapshot->copy_after(launch.get());
      });
    }
    if (status != CL_SUCCESS) return;
    if (event != nullptr) *event = opencl::Event(snapshot ? snapshot->done : launch).release();
    if (event != nullptr && snapshot) {
      const std::lock_guard lock(watched().mutex);
      watched().markers[*event] = {launch};
    }
    watched().ledger.await(*id, launch, snapshot);
  }

  template <class Work>
  void attempt(const Work& work) try {
    work();
  } catch (const std::exception& error) {
    snapshot = nullptr;
    watched().ledger.leave_out(*id, error.what());
  }
};

cl_int capture_launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* offset,
                      const std::size_t* global, const std::size_t* local, cl_uint count, const cl_event* wait_for,
                      cl_event* event) {
  Interception interception;
  cl_program program = nullptr;
  if (!is_inside && queue != nullptr && axes >= 1 && axes <= 3 && global != nullptr &&
      below.clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, nullptr) == CL_SUCCESS) {
    const auto given = [&](const std::size_t* sizes) {
      return std::vector(sizes, sizes + (sizes != nullptr ? axes : 0));
    };
    intervene([&] {
      interception.begin(queue, kernel, program, {given(offset), given(global), given(local)}, count, wait_for);
    });
  }
  if (!interception.id)
    return below.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, wait_for, event);
  if (interception.snapshot) {
    count = static_cast<cl_uint>(interception.copies.size());
    wait_for = interception.copies.data();
  }
  cl_event launch = nullptr;
  const cl_int status =
      below.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, wait_for, &launch);
  intervene([&] { interception.end(status, opencl::Event(launch), event); });
  return status;
}

}  // namespace

void hook_capture(cl_icd_dispatch& table) {
  if (environment(kCaptureVariable).empty()) return;
  below = table;
  watch_builds(table);
  watch_arguments(table);
  profile_queues(table);
  disguise_markers(table);
  table.clEnqueueNDRangeKernel = capture_launch;
  table.clEnqueueTask = [](cl_command_queue queue, cl_kernel kernel, auto... events) {
    const std::size_t one = 1;
    return capture_launch(queue, kernel, 1, nullptr, &one, &one, events...);
  };
}

}  // namespace fusion_cache::layer
