#pragma once

#include <functional>

#include "layer/dispatch.hpp"

namespace fusion_cache::layer {

/// Asks the driver for a build or a compile, with this callback and its data.
using PassOn = std::function<cl_int(Notify, void*)>;

/// Passes a build on as the program asked for it, so that it blocks only if the driver's does. Once it has ended,
/// `on_end` is told whether it succeeded for all `devices`, and then the program's `notify` is called.
cl_int build_and_notify(cl_program program, Devices devices, const PassOn& pass_on, std::function<void(bool)> on_end,
                        Notify notify, void* data);

}  // namespace fusion_cache::layer
