// The calls that make, build, launch and wait for programs.

#include "layer/chores.hpp"
#include "layer/completion.hpp"
#include "layer/journal.hpp"
#include "layer/programs.hpp"

namespace fusion_cache::layer {
namespace {

cl_program create_program(cl_context context, cl_uint count, const char** texts, const std::size_t* lengths,
                          cl_int* status) {
  cl_program program = next.clCreateProgramWithSource(context, count, texts, lengths, status);
  if (program == nullptr) return nullptr;
  intervene([&] {
    std::string text;
    for (cl_uint i = 0; i < count; ++i)
      text.append(texts[i], lengths != nullptr && lengths[i] > 0 ? lengths[i] : std::strlen(texts[i]));
    Programs::all().add(program, std::move(text));
  });
  return program;
}

/// A call that the driver would refuse is left to it.
cl_int build_or_compile(Step step, cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                        cl_uint header_count, const cl_program* headers, const char** names, Notify notify, void* data,
                        const PassOn& pass_on) {
  Programs::Verdict verdict;
  Devices meant;
  intervene([&] {
    Recipe recipe{step, context_of(program), {}, options_given(options)};
    recipe.devices = meant = devices_meant(recipe.context, count, devices);
    auto embedded = embedded_headers(header_count, headers, names);
    if (recipe.devices.empty() || !embedded || (notify == nullptr && data != nullptr)) return;
    recipe.headers = std::move(*embedded);
    verdict = Programs::all().build(program, std::move(recipe));
  });
  if (verdict.status == CL_SUCCESS && notify != nullptr) call_back(notify, program, data);
  if (verdict.status) return *verdict.status;
  if (!verdict.on_end) return pass_on(notify, data);
  return build_and_notify(program, std::move(meant), pass_on, std::move(verdict.on_end), notify, data);
}

cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options, Notify notify,
                     void* data) {
  return build_or_compile(Step::Build, program, count, devices, options, 0, nullptr, nullptr, notify, data,
                          [&](Notify callback, void* given) {
                            return next.clBuildProgram(program, count, devices, options, callback, given);
                          });
}

cl_int compile_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                       cl_uint header_count, const cl_program* headers, const char** names, Notify notify, void* data) {
  return build_or_compile(Step::Compile, program, count, devices, options, header_count, headers, names, notify, data,
                          [&](Notify callback, void* given) {
                            return next.clCompileProgram(program, count, devices, options, header_count, headers, names,
                                                         callback, given);
                          });
}

cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                        cl_uint input_count, const cl_program* inputs, Notify notify, void* data, cl_int* status) {
  if (is_inside || input_count == 0 || inputs == nullptr || (notify == nullptr && data != nullptr))
    return next.clLinkProgram(context, count, devices, options, input_count, inputs, notify, data, status);
  std::vector<cl_program> given(inputs, inputs + input_count);
  std::optional<cl_program> linked;
  cl_int outcome = CL_SUCCESS;
  const auto link = [&](const cl_program* objects) {
    return next.clLinkProgram(context, count, devices, options, input_count, objects, nullptr, nullptr, &outcome);
  };
  intervene([&] {
    const Devices meant = devices_meant(context, count, devices);
    if (meant.empty()) return;
    linked = Programs::all().link({Step::Link, context, count > 0 ? meant : Devices(), options_given(options)}, given,
                                  link, outcome);
  });
  if (!linked) {
    intervene([&] { Programs::all().compile_served(given); });
    linked = link(given.data());
  }
  if (status != nullptr) *status = outcome;
  if (notify != nullptr && (outcome == CL_SUCCESS || outcome == CL_LINK_PROGRAM_FAILURE))
    call_back(notify, *linked, data);
  return *linked;
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const std::size_t* offset,
              const std::size_t* global, const std::size_t* local, cl_uint count, const cl_event* wait_for,
              cl_event* event) {
  const auto given = [&](const std::size_t* sizes) {
    return std::span(sizes, sizes != nullptr && axes <= 3 ? axes : 0);
  };
  Programs::Kernel known;
  std::optional<Hash> signature;
  intervene([&] {
    if (Programs::all().watches_launches()) known = Programs::all().find(kernel);
    if (known.build) signature = known.build->new_launch(queue, known.name, given(offset), given(global), given(local));
  });
  if (!signature)
    return next.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, wait_for, event);
  cl_event done = nullptr;
  const cl_int status = next.clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, count, wait_for, &done);
  if (status != CL_SUCCESS) return status;
  if (event != nullptr) next.clRetainEvent(*event = done);
  intervene([&] {
    note(kNewLaunch);
    known.build->await_launch(*signature, opencl::Event(done));
  });
  return status;
}

/// For a call that always waits for the device.
template <auto Entry>
void do_chores_after(cl_icd_dispatch& table) {
  table.*Entry = [](auto... arguments) {
    const auto result = (next.*Entry)(arguments...);
    do_chores();
    return result;
  };
}

/// For a read or a map, which waits only if it is asked to.
template <auto Entry>
void do_chores_after_blocking(cl_icd_dispatch& table) {
  table.*Entry = [](cl_command_queue queue, cl_mem memory, cl_bool is_blocking, auto... rest) {
    const auto result = (next.*Entry)(queue, memory, is_blocking, rest...);
    if (is_blocking != CL_FALSE) do_chores();
    return result;
  };
}

/// Keeps the count of references in step with the driver's.
template <auto Retain, auto Release>
void count_references(cl_icd_dispatch& table) {
  table.*Retain = [](auto object) {
    intervene([&] { Programs::all().retain(object); });
    return (next.*Retain)(object);
  };
  table.*Release = [](auto object) {
    intervene([&] { Programs::all().release(object); });
    return (next.*Release)(object);
  };
}

}  // namespace

void hook_builds(cl_icd_dispatch& table) {
  table.clCreateProgramWithSource = create_program;
  table.clBuildProgram = build_program;
  table.clCompileProgram = compile_program;
  table.clLinkProgram = link_program;
  count_references<&cl_icd_dispatch::clRetainProgram, &cl_icd_dispatch::clReleaseProgram>(table);
  count_references<&cl_icd_dispatch::clRetainKernel, &cl_icd_dispatch::clReleaseKernel>(table);
  table.clEnqueueNDRangeKernel = launch;
  table.clEnqueueTask = [](cl_command_queue queue, cl_kernel kernel, cl_uint count, const cl_event* wait_for,
                           cl_event* event) {
    const std::size_t one = 1;
    return launch(queue, kernel, 1, nullptr, &one, &one, count, wait_for, event);
  };
  do_chores_after<&cl_icd_dispatch::clFinish>(table);
  do_chores_after<&cl_icd_dispatch::clWaitForEvents>(table);
  do_chores_after_blocking<&cl_icd_dispatch::clEnqueueReadBuffer>(table);
  do_chores_after_blocking<&cl_icd_dispatch::clEnqueueReadBufferRect>(table);
  do_chores_after_blocking<&cl_icd_dispatch::clEnqueueReadImage>(table);
  do_chores_after_blocking<&cl_icd_dispatch::clEnqueueMapBuffer>(table);
  do_chores_after_blocking<&cl_icd_dispatch::clEnqueueMapImage>(table);
  table.clEnqueueSVMMap = [](cl_command_queue queue, cl_bool is_blocking, auto... rest) {
    const cl_int status = next.clEnqueueSVMMap(queue, is_blocking, rest...);
    if (is_blocking != CL_FALSE) do_chores();
    return status;
  };
}

}  // namespace fusion_cache::layer
