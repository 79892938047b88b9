#pragma once

#include <dlfcn.h>

#include "base/fail.hpp"

namespace fusion_cache::opencl {

/// A library that only some machines have, or that is too large to load at every start. It is never unloaded.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : name_(name), handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}

  [[nodiscard]] bool is_loaded() const { return handle_ != nullptr; }

  template <class Function>
  Function* function(const char* symbol) const {
    void* address = is_loaded() ? dlsym(handle_, symbol) : nullptr;
    if (address == nullptr) fail(ErrorKind::Device, "{} is missing, or lacks {}", name_, symbol);
    return reinterpret_cast<Function*>(address);
  }

 private:
  const char* name_;
  void* handle_;
};

}  // namespace fusion_cache::opencl
