#include "layer/completion.hpp"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

namespace fusion_cache::layer {
namespace {

struct Completion {
  Devices devices;
  std::function<void(bool)> on_end;
  Notify notify;
  void* data;

  void end(cl_program program) const {
    const auto has_succeeded = [&](cl_device_id device) {
      cl_build_status status = CL_BUILD_ERROR;
      next.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_STATUS, sizeof status, &status, nullptr);
      return status == CL_BUILD_SUCCESS;
    };
    end(program, std::ranges::all_of(devices, has_succeeded));
  }

  void end(cl_program program, bool has_succeeded) const {
    intervene([&] { on_end(has_succeeded); });
    if (notify != nullptr) call_back(notify, program, data);
  }
};

/// The build that this thread is passing on, until the driver calls back from within that call.
thread_local Completion* passing_on = nullptr;

void when_built(cl_program program, void* data) {
  if (passing_on == data) return static_cast<void>(passing_on = nullptr);
  const std::unique_ptr<Completion> completion(static_cast<Completion*>(data));
  call_back([&] { completion->end(program); });
}

}  // namespace

cl_int build_and_notify(cl_program program, Devices devices, const PassOn& pass_on, std::function<void(bool)> on_end,
                        Notify notify, void* data) {
  auto completion = std::make_unique<Completion>(Completion{std::move(devices), std::move(on_end), notify, data});
  Completion* const outer = std::exchange(passing_on, notify != nullptr ? completion.get() : nullptr);
  const cl_int status = pass_on(notify != nullptr ? when_built : nullptr, passing_on);
  // A driver that builds on a thread of its own calls back later. One that has refused the call never does.
  if (std::exchange(passing_on, outer) != nullptr) {
    std::ignore = completion.release();  // `when_built` owns it now.
  } else {
    completion->end(program, status == CL_SUCCESS);
  }
  return status;
}

}  // namespace fusion_cache::layer
