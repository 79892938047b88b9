#pragma once

#include "opencl/device.hpp"

namespace fusion_cache::opencl {

/// A context and one of its devices: all that building a program needs.
class Context {
 public:
  Context(Device device, ContextHandle context) : device_(std::move(device)), context_(std::move(context)) {}

  [[nodiscard]] cl_context context() const { return context_.get(); }
  [[nodiscard]] const Device& device() const { return device_; }

 private:
  Device device_;
  ContextHandle context_;
};

}  // namespace fusion_cache::opencl
